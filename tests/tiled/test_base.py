import subprocess
import sys
from pathlib import Path

import pytest

from fpt_launcher import main
from tests.support.datasets import format_cfg_options
from tests.support.large_images import write_large_dataset
from tests.support.prediction import read_json
from tests.support.user_data import TINY_VIT, run_init

pytestmark = pytest.mark.usefixtures("fixed_step_times")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mask-rcnn_dinov2-s_latent-fpt", "grounded-logits_dinov2-s"])
def test_every_command_accepts_a_tiled_model(in_tmp_path, model):
    boxes = [(97 * n, 7 * n, 3, 3) for n in range(20)]
    assert run_init(write_large_dataset(in_tmp_path / "pets", (4800, 200), boxes), model) == 0
    options = TINY_VIT | {"tiles.size": 96, "tiles.zooms": [0.1], "steps": 1}
    if model.startswith("mask-rcnn"):
        options["model.test_cfg.rpn.max_per_img"] = 10
    flags = format_cfg_options(options)
    assert main(["train", "config.py", *flags]) == 0
    assert main(["test", "config.py", "--tta", "--show-dir", "shown", *flags]) == 0
    assert main(["predict", "config.py", "pets/val", *flags]) == 0
    assert main(["explain", "config.py", "pets/val/0.png", "--point", "4799", "9", *flags]) == 0
    (record,) = read_json("work_dirs/predictions/images.json")["images"]
    assert (record["width"], record["height"]) == (4800, 200)
    assert len(list(Path("work_dirs/config").rglob("report.html"))) == 2


@pytest.mark.slow
def test_a_run_on_large_images_has_bounded_memory(in_tmp_path):
    root = write_large_dataset(in_tmp_path / "large")
    assert run_init(root, "mask-rcnn_dinov2-s_latent-fpt") == 0
    options = TINY_VIT | {"model.test_cfg.rpn.max_per_img": 5, "model.backbone.model_args.depth": 1}
    program = (
        "import sys; from fpt_launcher import main; assert main(sys.argv[1:]) == 0; "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", program, "train", "config.py", *format_cfg_options(options)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # A full-size bitmap for each instance would add 1.5 GB. VmHWM is in kB.
    assert "Report:" in output and int(output.split()[-1]) < 2.5 * 2**20
