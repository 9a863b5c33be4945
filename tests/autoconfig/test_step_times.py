import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from fpt_plugin import ViTPyramid
from fpt_plugin.apis import generate_config, load_config
from fpt_plugin.autoconfig.step_times import measure_step_times
from tests.support.cached_runs import write_cached_config
from tests.support.user_data import write_label_map_dataset


def test_real_steps_are_timed_with_no_download(in_tmp_path, monkeypatch):
    monkeypatch.setattr("fpt_plugin.autoconfig.step_times.MAX_TIMED_STEPS", 1)
    monkeypatch.setattr("fpt_plugin.ViTPyramid.init_weights", None)
    generate_config(write_label_map_dataset(Path("pets")), minutes=10)
    assert 10 < load_config("config.py").train_cfg.max_iters < 10**6


def test_a_cached_step_is_timed_apart_from_the_backbone(in_tmp_path, monkeypatch):
    monkeypatch.setattr("fpt_plugin.autoconfig.step_times.MAX_TIMED_STEPS", 1)
    options = write_cached_config("segmentor") | {"batch_size": 1}
    clock = SimpleNamespace(seconds=0.0)
    forward = ViTPyramid.forward

    def run_slow_backbone(self, x):
        clock.seconds += 1000
        return forward(self, x)

    read_clock = time.perf_counter
    monkeypatch.setattr(ViTPyramid, "forward", run_slow_backbone)
    monkeypatch.setattr(time, "perf_counter", lambda: read_clock() + clock.seconds)
    config = load_config("config.py", options).to_dict()
    times = measure_step_times(config, "mmseg")
    assert times.backbone_image == pytest.approx(1050, abs=40)
    assert 0 < times.train_step < 100 and 0 < times.val_image < 100
