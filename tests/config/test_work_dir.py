from pathlib import Path

import pytest

from fpt_plugin.apis import load_config
from fpt_plugin.config.files import find_config
from fpt_plugin.errors import UsageError


def write_saved_config(path, model="A", marker=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"model = dict(type={model!r})\nwork_dir = '/gone'\nmarker = {marker!r}")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["pets"], "pets"),
        (["pets", "pets_test", "pets_test_2", "child_test"], "pets"),
        (["pets", "pets_train", "pets_train_2", "pets_train_10", "pets_test"], "pets_train_10"),
        (["pets_test", "pets_test_test"], "pets_test"),
    ],
)
def test_a_work_directory_stands_for_its_latest_training_config(in_tmp_path, names, expected):
    for name in names:
        write_saved_config(f"run/{name}.py", model=name, marker=name)
    Path("run/script.py").write_text("model = 1\nraise SystemExit")
    Path("run/child.py").write_text("_base_ = 'pets.py'\nmodel = {}\nwork_dir = 'x'")
    cfg = load_config("run/")
    assert (cfg.marker, cfg.work_dir) == (expected, "run")
    assert load_config("run", work_dir="other").work_dir == "other"
    assert load_config(f"run/{expected}.py").work_dir == "/gone"


def test_configs_of_different_models_are_ambiguous(in_tmp_path):
    write_saved_config("run/first.py")
    write_saved_config("run/renamed.py")
    assert load_config("run").model.type == "A"
    write_saved_config("run/second.py", model="B")
    with pytest.raises(UsageError, match=r"first\.py, second\.py, renamed\.py"):
        load_config("run")


def test_the_parent_of_a_work_directory_gets_a_hint(in_tmp_path):
    write_saved_config("work_dirs/pets/pets.py")
    with pytest.raises(UsageError, match=r"such as work_dirs.pets"):
        load_config("work_dirs")


def test_a_directory_without_a_config_does_not_hide_a_builtin_config(in_tmp_path):
    Path("camvid_fpn").mkdir()
    assert load_config("camvid_fpn").work_dir == str(Path("work_dirs/camvid_fpn"))


def test_a_config_that_an_editor_saved_with_a_byte_order_mark_is_found(in_tmp_path):
    write_saved_config(path := Path("run/pets.py"))
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert find_config("run") == path
