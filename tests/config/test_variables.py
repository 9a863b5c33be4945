import re
import shutil
from pathlib import Path

import pytest

from fpt_plugin.apis import load_config
from fpt_plugin.errors import UsageError
from tests.support.helpers import ROOT
from tests.support.running import DETECTOR, SEGMENTOR

GENERATED_DIR = ROOT / "tests/stored/generated"


@pytest.fixture
def generated_path(in_tmp_path):
    """A config from `fpt init` with `steps = max(round(epochs * 3 / batch_size), 1)`."""
    return Path(shutil.copy(GENERATED_DIR / "default-detector/pets.py", "pets.py"))


def edit_variable(path, name, value):
    text, count = re.subn(rf"(?m)^{name} = .*$", f"{name} = {value!r}", path.read_text())
    assert count == 1
    path.write_text(text)


def test_a_variable_reaches_the_values_computed_from_it(generated_path):
    cfg = load_config(generated_path, dict(epochs=10, batch_size=3, classes=["a", "b"]))
    assert (cfg.train_cfg.max_iters, cfg.train_dataloader.batch_size) == (10, 3)
    assert cfg.model.roi_head.bbox_head.num_classes == 2


def test_a_key_inside_a_variable_reaches_its_copies():
    options = {"test_pipeline.1.scale": (96, 64), "data_preprocessor.pad_val": 7}
    cfg = load_config(SEGMENTOR, options)
    assert cfg.test_dataloader.dataset.pipeline[1].scale == (96, 64)
    assert cfg.model.data_preprocessor.pad_val == 7
    assert cfg.model.data_preprocessor.size == (512, 1024)


def test_a_variable_that_a_child_uses_does_not_reach_its_base(in_tmp_path):
    lines = 'data_root = "x/"\ntrain_dataloader = dict(dataset=dict(data_root=data_root))'
    Path("child.py").write_text(f'_base_ = "fpt_plugin::fpt/{DETECTOR}.py"\n{lines}')
    assert load_config("child.py").val_dataloader.dataset.data_root == "data/coco/"


def test_steps_can_be_edited_in_a_generated_config(generated_path):
    edit_variable(generated_path, "steps", 500)
    cfg = load_config(generated_path)
    assert cfg.train_cfg.max_iters == 500 and not cfg.ignored_settings
    with pytest.raises(UsageError, match=r"sets epochs, which nothing reads\. Set steps or"):
        load_config(generated_path, dict(epochs=3))


@pytest.mark.parametrize(
    "config, key, suggestion",
    [
        (DETECTOR, "lr", "optim_wrapper.optimizer.lr"),
        (DETECTOR, "epochs", "train_cfg.max_epochs"),
        (DETECTOR, "steps", "train_cfg.max_epochs"),
        (SEGMENTOR, "epochs", "train_cfg.max_iters"),
        (DETECTOR, "num_classes", "model.roi_head.bbox_head.num_classes"),
        (DETECTOR, "modle.neck.window", "model"),
        (DETECTOR, "model.test_cfg.rcnn.max_per_image", "model.test_cfg.rcnn.max_per_img"),
        (DETECTOR, "default_hooks.checkpoint.intervall", "default_hooks.checkpoint.interval"),
    ],
)
def test_an_option_without_effect_is_rejected(config, key, suggestion):
    with pytest.raises(UsageError, match=f"sets {key}, which nothing reads. Set {suggestion} "):
        load_config(config, {key: 3})


@pytest.mark.parametrize(
    "line, suggestion",
    [("lr = 3", "optim_wrapper.optimizer.lr"), ('norm_cfg = dict(type="GN")', "backbone.norm_cfg")],
)
def test_a_child_assignment_without_effect_is_recorded(in_tmp_path, line, suggestion):
    base = "mmseg::sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py"
    Path("child.py").write_text(f'_base_ = "{base}"\n{line}')
    (setting,) = load_config("child.py").ignored_settings
    assert suggestion in setting.message


@pytest.mark.parametrize(
    "path", sorted(GENERATED_DIR.glob("*/run/pets.py")), ids=lambda path: path.parts[-3]
)
def test_only_the_outdated_variable_of_a_saved_config_is_recorded(path):
    # The cached runs are from a version that saves no top-level variables.
    expected = [] if path.parts[-3].startswith("cached") else ["epochs"]
    assert [setting.name for setting in load_config(path).ignored_settings] == expected


@pytest.mark.parametrize(
    "name, value",
    dict(
        learning_rate=0.5,
        batch_size=7,
        steps=7,
        scale=(64, 32),
        crop_size=(32, 32),
        classes=["a", "b", "c"],
        label_values=[0, 1, 5],
        ignore_values=[],
        pixels=dict(bands=[0]),
        data_root="other",
    ).items(),
)
def test_an_edited_variable_of_a_saved_config_is_recorded(tmp_path, name, value):
    path = Path(shutil.copy(GENERATED_DIR / "default-segmentor/run/pets.py", tmp_path))
    edit_variable(path, name, value)
    assert {setting.name for setting in load_config(path).ignored_settings} == {"epochs", name}
