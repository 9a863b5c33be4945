import sys

import pytest

from benchmarks.export import main
from tests.support.export import needs_exporter, write_base_config, write_tiny_model

pytest.importorskip("onnxruntime")


@pytest.mark.slow
@needs_exporter
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_each_case_is_reported(tmp_path, capsys):
    tiny = write_tiny_model(tmp_path, write_base_config(tmp_path, "fpn_r50"))
    (tmp_path / "last_checkpoint").write_text(str(tiny.checkpoint))
    paths = [tiny.config, tmp_path / "data/images/val", tiny.export().path]
    main([*map(str, paths), "--count", "7", "--shrink", "20"])
    assert capsys.readouterr().out.count("| inferencer: ") == 4
