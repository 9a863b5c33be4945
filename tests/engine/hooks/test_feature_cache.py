import errno
import shutil
import subprocess
import sys
from pathlib import Path

import mmseg
import pytest
import torch
from mmengine.hooks import Hook

from fpt_launcher import main
from fpt_plugin import ViTPyramid
from fpt_plugin.apis import evaluate, load_config, train
from fpt_plugin.engine.feature_cache import store
from fpt_plugin.engine.hooks.feature_cache import is_frozen
from fpt_plugin.engine.hooks.progress import ProgressBarHook
from tests.support.cached_runs import write_cached_config
from tests.support.datasets import format_cfg_options
from tests.support.helpers import load_trusted_checkpoint
from tests.support.user_data import make_image
from tests.support.vit import VIT_ARGS, build_backbone

CACHE_DIR = Path("run/.feature_cache")
SHARED = {"custom_hooks.0.directory": "shared"}


@pytest.fixture(autouse=True)
def train_in_float32(monkeypatch, in_tmp_path):
    monkeypatch.setattr("fpt_plugin.engine.optimizers.cpu_supports_bfloat16", lambda: False)


@pytest.fixture
def backbone_inputs(monkeypatch):
    """The inputs that the backbone really computes, except the probe of its strides."""
    inputs = []
    forward = ViTPyramid.forward

    def record_input(self, x):
        inputs.extend([x] if x.any() else [])
        return forward(self, x)

    monkeypatch.setattr(ViTPyramid, "forward", record_input)
    return inputs


class RecordingHook(Hook):
    """Records each training step's samples and neck inputs, and each evaluated sample."""

    def __init__(self):
        self.steps = []
        self.outputs = []

    def before_train(self, runner):
        self.model = runner.model
        self.model.neck.register_forward_pre_hook(lambda _, x: setattr(self, "features", x[0]))

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.steps.append((data_batch, self.features))

    def _after_iter(self, runner, batch_idx, data_batch=None, outputs=None, mode=""):
        self.outputs += outputs if mode != "train" else []


class InterruptHook(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == 3:
            raise KeyboardInterrupt


class ProgressRecordingHook(Hook):
    """Records the progress bar's text and its excluded seconds before each training step."""

    def __init__(self):
        self.states = []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        (self.bar,) = (hook.bar for hook in runner.hooks if isinstance(hook, ProgressBarHook))
        self.states.append((str(self.bar), self.bar.excluded_seconds))


def train_weights(options, work_dir="run", **kwargs):
    train("config.py", options=options, work_dir=work_dir, **kwargs)
    return load_trusted_checkpoint(f"{work_dir}/iter_4.pth")["state_dict"]


def get_scores(sample):
    return sample.seg_logits.data if "seg_logits" in sample else sample.pred_instances.scores


@pytest.mark.parametrize("kind", ["segmentor", "detector"])
def test_a_run_computes_each_view_once_and_tests_the_same_without_the_cache(kind, backbone_inputs):
    options = write_cached_config(kind) | {"steps": 8, "train_cfg.val_interval": 4}
    hooks = [RecordingHook(), RecordingHook()]
    trained = train("config.py", options=options, work_dir="run", hooks=hooks[:1])
    # Two views of three training images, and three val images. Without the cache it is 16 + 6.
    assert 6 < len(backbone_inputs) <= 9 and not CACHE_DIR.exists()
    assert "forward" not in vars(hooks[0].model.backbone)

    backbone_inputs.clear()
    tested = evaluate("run", "run/iter_8.pth", hooks=hooks[1:])
    assert len(backbone_inputs) == 3 and tested.metrics.keys() == trained.metrics.keys()
    for actual, expected in zip(hooks[0].outputs[3:], hooks[1].outputs, strict=True):
        assert len(get_scores(expected)) and torch.equal(get_scores(actual), get_scores(expected))


@pytest.mark.parametrize("kind", ["segmentor", "detector"])
def test_the_neck_gets_the_crop_of_the_whole_views_feature_maps(kind):
    # The last row and column of crops pass the border of a 100x75 view.
    options = write_cached_config(kind) | {"scale": (100, 75)}
    train("config.py", options=options, work_dir="run", hooks=[hook := RecordingHook()])
    offsets = set()
    for batch, levels in hook.steps:
        for index, sample in enumerate(batch["data_samples"]):
            view = torch.from_numpy(sample.uncropped_img).permute(2, 0, 1)
            data = dict(inputs=[view], data_samples=[type(sample)()])
            whole = hook.model.backbone(hook.model.data_preprocessor(data)["inputs"])
            top, left = sample.crop_offset
            offsets.add((top, left))
            for stride, actual, features in zip((4, 8, 16, 32), levels, whole, strict=True):
                padded = torch.nn.functional.pad(features[0], (0, 32, 0, 32))
                expected = padded[:, top // stride :, left // stride :]
                expected = expected[:, : actual.shape[2], : actual.shape[3]]
                torch.testing.assert_close(actual[index], expected, atol=2e-3, rtol=2e-3)
    assert len(offsets) > 1


def test_a_transform_after_the_crop_goes_through_the_backbone():
    cfg = load_config("config.py", write_cached_config("segmentor"), "run")
    cfg.train_dataloader.dataset.pipeline.insert(-3, dict(type="RandomFlip", prob=1.0))
    train(cfg, hooks=[hook := RecordingHook()])
    batch, levels = hook.steps[-1]
    inputs = hook.model.data_preprocessor(dict(inputs=batch["inputs"]))["inputs"]
    torch.testing.assert_close(levels, hook.model.backbone(inputs))


@pytest.mark.parametrize(
    "cause", ["reached its limit", "disk is nearly full", "No space left on device"]
)
def test_a_cache_that_stops_growing_gives_the_same_weights(cause, monkeypatch, caplog):
    options = write_cached_config("segmentor")
    expected = train_weights(options, "reference")
    save = torch.save

    def fill_disk(value, file, **kwargs):
        if isinstance(value, list):
            Path(file).write_bytes(b"PK")
            raise OSError(errno.ENOSPC, cause)
        save(value, file, **kwargs)

    if "limit" in cause:
        options["custom_hooks.0.max_bytes"] = 200_000
    elif "nearly" in cause:
        monkeypatch.setattr(store, "RESERVED_BYTES", 2**60)
    else:
        monkeypatch.setattr(torch, "save", fill_disk)
    torch.testing.assert_close(train_weights(options | SHARED), expected, atol=0, rtol=0)
    assert caplog.text.count(cause) == 1
    size = sum(path.stat().st_size for path in Path("shared").rglob("*") if path.is_file())
    assert 0 < size <= 210_000 if "limit" in cause else size == 0


def test_an_interrupted_run_resumes_from_its_cache_and_repairs_it(backbone_inputs):
    options = write_cached_config("segmentor")
    with pytest.raises(KeyboardInterrupt):
        train_weights(options, hooks=[InterruptHook()])
    paths = sorted(CACHE_DIR.glob("*/*.pt"), key=lambda path: path.stat().st_size)
    assert len(paths) == len(backbone_inputs)
    # The largest are the val images, in float32.
    paths[-1].write_bytes(paths[-1].read_bytes()[:1000])
    backbone_inputs.clear()
    train_weights(options, resume=True)
    assert 1 <= len(backbone_inputs) <= 3 and not CACHE_DIR.exists()


@pytest.mark.parametrize(
    "change, computed_count",
    [
        ({}, 0),
        ({"randomness.seed": 1}, 4),
        ({"model.data_preprocessor.mean": [0, 0, 0]}, 4),
        ({"model.backbone.input_is_rgb": False}, 4),
        ({"scale": (96, 64)}, 4),
        ("pets/images/val/0.png", 1),
    ],
    ids=["nothing", "weights", "normalization", "backbone setting", "scale", "image"],
)
@pytest.mark.filterwarnings("ignore:The backbone uses")
def test_a_shared_cache_is_recomputed_where_its_inputs_changed(
    change, computed_count, backbone_inputs
):
    options = write_cached_config("segmentor") | SHARED | {"steps": 1, "batch_size": 1}
    train("config.py", options=options, work_dir="first")
    if isinstance(change, str):
        make_image(7).save(change)
    else:
        options |= change
    backbone_inputs.clear()
    shutil.rmtree("first")
    train("config.py", options=options, work_dir="second")
    assert len(backbone_inputs) == computed_count


@pytest.mark.slow
def test_mmsegs_own_script_trains_with_the_cache():
    cfg = load_config("config.py", write_cached_config("segmentor") | SHARED)
    Path("tiny.py").write_text(cfg.pretty_text)
    script = Path(mmseg.__file__).with_name(".mim") / "tools/train.py"
    subprocess.run([sys.executable, script, "tiny.py", "--work-dir", "run"], check=True)
    assert Path("run/iter_4.pth").is_file() and len(list(Path("shared").glob("*/*.pt"))) > 3


@pytest.mark.slow
def test_two_processes_share_the_cache_and_remove_it():
    flags = format_cfg_options(write_cached_config("detector"))
    assert main(["train", "config.py", "--gpus", "2", "--work-dir", "run", *flags]) == 0
    assert Path("run/iter_2.pth").is_file() and not CACHE_DIR.exists()


def test_a_trainable_backbone_is_not_cached(capsys):
    options = write_cached_config("segmentor") | SHARED | {"model.backbone.frozen": False}
    train_weights(options)
    assert "is not frozen" in capsys.readouterr().out and not Path("shared").exists()


def test_a_backbone_with_statistics_or_dropout_in_training_mode_is_not_frozen():
    assert is_frozen(build_backbone(model_args=dict(VIT_ARGS, drop_path_rate=0.5)).train())
    for layer in (torch.nn.BatchNorm2d(3).requires_grad_(False), torch.nn.Dropout(0.5)):
        assert not is_frozen(layer) and is_frozen(layer.eval())


def test_the_remaining_time_omits_filling_the_cache_only_while_it_grows():
    options = write_cached_config("segmentor") | SHARED
    # An empty cache that takes nothing, one that is filled, and that filled one again.
    for index, (max_bytes, is_filling) in enumerate([(0, False), (2**30, True), (2**30, False)]):
        hook = ProgressRecordingHook()
        run_options = options | {"custom_hooks.0.max_bytes": max_bytes}
        train("config.py", options=run_options, work_dir=f"run{index}", hooks=[hook])
        text, excluded_seconds = hook.states[-1]
        assert ("plus filling the feature cache" in text) == (excluded_seconds > 0) == is_filling
        assert "filling" not in str(hook.bar)
