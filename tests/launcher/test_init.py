"""``fpt init``, and the commands that follow it."""

from pathlib import Path

import pytest

from fpt_launcher import main
from fpt_plugin.apis import load_config
from tests.support.datasets import format_cfg_options
from tests.support.formats import (
    encode_instance_mask,
    encode_labelme,
    encode_voc,
    encode_yolo,
    write_dataset,
)
from tests.support.user_data import TINY_VIT, run_init, write_coco_dataset, write_label_map_dataset

TINY_OPTIONS = format_cfg_options(TINY_VIT)


def test_the_list_has_each_neck_and_its_baseline(capsys):
    assert main(["init", "--list"]) == 0
    words = set(capsys.readouterr().out.split())
    for neck in ("fpn", "fpt", "latent-fpt"):
        assert {f"faster-rcnn_r50_{neck}", f"mask-rcnn_r50_{neck}", f"{neck}_r50"} <= words


def test_the_summary_is_printed_and_no_file_is_overwritten(in_tmp_path, capsys):
    def read_files():
        return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}

    root = write_coco_dataset(in_tmp_path / "pets")
    original_files = read_files()
    assert run_init("pets", "faster-rcnn_r50_fpt") == 0
    output = capsys.readouterr().out
    assert "train: 3 images" in output and "cat, dog, bird" in output and "scale: 64x48" in output
    assert read_files() == original_files
    Path("config.py").write_text("mine")
    assert run_init("pets", "faster-rcnn_r50_fpt") == 1
    assert "--force" in capsys.readouterr().err and Path("config.py").read_text() == "mine"
    assert run_init("pets", "faster-rcnn_r50_fpt", "--force") == 0
    assert load_config("config.py").data_root == str(root)


def test_the_expected_time_is_printed(in_tmp_path, fixed_step_times, capsys):
    assert run_init(write_label_map_dataset(Path("pets")), None, "--minutes", 2) == 0
    assert "about 2.0 minutes" in capsys.readouterr().out


@pytest.mark.parametrize(
    "encode, labels, model, metric",
    [
        pytest.param(encode_voc, "xml/{n}.xml", None, "box AP", id="voc"),
        pytest.param(encode_labelme, "images/{n}.json", None, "mask AP", id="labelme"),
        pytest.param(
            encode_labelme, "images/{n}.json", "grounded-logits_dinov2-s", "mIoU", id="rasterized"
        ),
        pytest.param(
            encode_yolo, "labels/{n}.txt", None, "box AP", id="yolo", marks=pytest.mark.slow
        ),
        pytest.param(
            encode_instance_mask,
            "masks/{n}.png",
            "mask-rcnn_dinov2-s_fpn",
            "mask AP",
            id="instances",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_train_test_and_predict_use_the_generated_config(
    in_tmp_path, fixed_step_times, capsys, encode, labels, model, metric
):
    assert run_init(write_dataset(Path("pets"), encode, "images/{n}.png", labels), model) == 0
    assert main(["train", "config.py", *TINY_OPTIONS]) == 0
    *_, metrics, checkpoint, report = capsys.readouterr().out.splitlines()
    best = checkpoint.removeprefix("Checkpoint: ")
    assert metric in metrics and Path(best).name.startswith("best_") and Path(best).is_file()
    assert Path(report.removeprefix("Report: ")) == in_tmp_path / "work_dirs/config/report.html"
    assert main(["test", "config.py", *TINY_OPTIONS]) == 0
    assert capsys.readouterr().out.splitlines()[-3:-1] == [metrics, checkpoint]
    images = ["pets/images/0.png", "pets/images/1.png"]
    assert main(["predict", "config.py", *images, *TINY_OPTIONS]) == 0
    assert best in capsys.readouterr().err
    assert len(list(Path("work_dirs/predictions/drawn").glob("*.jpg"))) == 2


def test_evaluation_before_training_gives_a_hint(in_tmp_path, capsys):
    assert run_init(write_label_map_dataset(Path("pets")), "fpn_r50") == 0
    assert main(["test", "config.py"]) == 1
    assert "contains no checkpoint. Run fpt train first" in capsys.readouterr().err
