import json
from pathlib import Path

import pytest
import torch

from benchmarks import grounding
from tests.support.cached_runs import write_cached_config
from tests.support.datasets import format_cfg_options
from tests.support.helpers import load_trusted_checkpoint


@pytest.mark.slow
def test_the_variants_start_from_the_same_weights(in_tmp_path):
    options = write_cached_config("segmentor")
    del options["steps"], options["train_cfg.val_interval"]
    channels = options["model.neck.in_channels"]
    config = Path("config.py")
    config.write_text(config.read_text().replace("[64, 128, 384, 384]", str(channels)))
    Path("out").mkdir()
    seconds = {"fpn": 1, "neck": 2, "control": 2, "neck-and-logits": 2}
    Path("out/step_seconds.json").write_text(json.dumps(seconds))
    arguments = ["--steps", "1", "--work-dir", "out", "--seeds", "1"]
    arguments += format_cfg_options(options | {"learning_rate": 0.0})
    assert grounding.main(["config.py", *arguments]) == 0

    def load_weights(name, steps=1):
        (path,) = Path("out", name).glob(f"*/seed-0/iter_{steps}.pth")
        return load_trusted_checkpoint(path)["state_dict"]

    expected = load_weights("neck-and-logits")
    for actual in (*map(load_weights, seconds), load_weights("fpn_equal-time", 2)):
        for key in ("neck.fpn_convs.0.conv.weight", "decode_head.conv_seg.weight"):
            assert torch.equal(actual[key], expected[key])
    assert torch.equal(
        load_weights("control")["decode_head.guide.mix.conv.weight"],
        expected["decode_head.upsampler.grounding.projection.mix.conv.weight"],
    )
