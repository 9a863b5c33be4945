import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope, init_default_scope
from PIL import Image
from pycocotools.mask import decode

from fpt_launcher import main
from fpt_plugin.apis import load_config, load_model, predict_images
from fpt_plugin.data import images
from fpt_plugin.errors import UsageError
from tests.support.prediction import read_json, run_predict
from tests.support.user_data import CLASSES, HEIGHT, WIDTH, make_image, save_image


def assert_same_result(actual, expected):
    for name in ("boxes", "scores", "labels", "masks", "label_map"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize("fixture", ["detector", "segmentor"])
def test_a_path_a_pil_image_and_an_array_give_one_result(fixture, request, in_tmp_path):
    model = load_model(request.getfixturevalue(fixture)[1].parent)
    rgb = np.random.default_rng(0).integers(0, 256, (37, 90, 3), np.uint8)
    Image.fromarray(rgb).save("a.png")
    expected = model.predict("a.png", score_threshold=0)
    assert np.array_equal(expected.image, rgb) and expected.draw().size == (90, 37)
    results = model.predict([Path("a.png"), Image.open("a.png"), rgb], score_threshold=0)
    assert len(results) == 3 and model.predict([]) == []
    for actual in results:
        assert_same_result(actual, expected)


def test_a_detectors_result_equals_the_commands(detector, in_tmp_path):
    path = detector[0] / "val/0.png"
    result = load_model(detector[1].parent).predict(path, score_threshold=0)
    assert run_predict(detector, path) == 0
    expected = read_json("out/results.json")
    assert result.scores.tolist() == [x["score"] for x in expected] != []
    assert result.boxes[:, :2].tolist() == [x["bbox"][:2] for x in expected]
    assert np.array_equal(result.masks, [decode(x["segmentation"]) for x in expected])
    assert result.masks.shape == (5, HEIGHT, WIDTH) and result.label_map is None


def test_a_threshold_removes_lower_scores_and_changes_nothing_else(detector):
    model = load_model(detector[1].parent)
    expected = model.predict(make_image(0), score_threshold=0)
    actual = model.predict(make_image(0), score_threshold=float(expected.scores[2]))
    assert np.array_equal(actual.boxes, expected.boxes[:3])
    assert (actual.masks == expected.masks[:3]).mean() > 0.999
    assert expected.reached_limit and not actual.reached_limit
    empty = model.predict(make_image(0), score_threshold=1)
    assert (empty.boxes.shape, empty.masks.shape) == ((0, 4), (0, HEIGHT, WIDTH))
    assert_same_result(model.predict(make_image(0), score_threshold=0), expected)
    with pytest.raises(UsageError, match="from 0 to 1, got 50"):
        model.predict(make_image(0), score_threshold=50)


def test_a_detector_and_a_segmentor_share_a_process_and_threads(detector, segmentor):
    init_default_scope("mmengine")
    random_state = torch.get_rng_state()
    first = load_model(detector[1].parent)
    expected = first.predict(make_image(0), 0)
    second = load_model(segmentor[1].parent)
    calls = [(first, 0), (second, 0), (first, 1)] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda call: call[0].predict(make_image(0), call[1]), calls))
    for actual in results[::3]:
        assert_same_result(actual, expected)
    assert results[1].label_map.shape == (HEIGHT, WIDTH) and results[1].class_names == CLASSES
    assert DefaultScope.get_current_instance().scope_name == "mmengine"
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.slow
def test_a_copied_work_directory_predicts_silently_with_no_network_or_dataset(tmp_path):
    """The stored runs have a ViT backbone, and their datasets do not exist."""
    for name in ("default-detector", "default-segmentor"):
        shutil.copytree(
            Path(__file__).parents[1] / "stored/generated" / name / "run", tmp_path / name
        )
    program = """
import socket
import numpy as np
from fpt_plugin.apis import load_model
socket.socket.connect = None
for name in ("default-detector", "default-segmentor"):
    assert load_model(name).predict(np.zeros((40, 50, 3), np.uint8)).draw().size == (50, 40)
"""
    paths = sorted(tmp_path.rglob("*"))
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
    assert sorted(tmp_path.rglob("*")) == paths


def test_the_commands_take_a_copied_work_directory(detector, in_tmp_path, capsys):
    shutil.copytree(detector[1].parent, "copy", copy_function=shutil.copyfile)
    image = str(detector[0] / "val/0.png")
    assert main(["test", "copy"]) == main(["predict", "copy", image]) == 0
    assert capsys.readouterr().err.count(f"Using {in_tmp_path / 'copy/best_'}") == 2
    assert main(["train", "copy", "--resume", "--cfg-options", "train_cfg.max_epochs=2"]) == 0
    assert Path("copy/epoch_2.pth").exists() and load_config("copy").train_cfg.max_epochs == 2
    assert main(["train", "copy"]) == 1
    assert Path(load_model("copy", work_dir="new").checkpoint).parent.name == "copy"
    shutil.copytree("copy", "new")
    assert Path(load_model("copy", work_dir="new").checkpoint).parent.name == "new"


def test_the_summary_has_the_outcome_of_each_image(detector, in_tmp_path):
    root, config, checkpoint = detector
    path = root / "val/0.png"
    summary = predict_images(config, [path, "missing.png"], checkpoint, output_dir="out")
    assert summary.checkpoint == str(checkpoint) and summary.predicted == [path]
    assert list(summary.failures) == [Path("missing.png")]
    assert summary.reached_limits == {path: "model.test_cfg.rcnn.max_per_img=5"}


def test_unreadable_images_are_reported_and_the_others_predicted(segmentor, in_tmp_path, capsys):
    valid_names = ["a/x.png", "b/X.JPG", "b/x-2.png"]
    for index, name in enumerate(valid_names):
        image = make_image(index).resize((40 + index, 30))
        save_image(image.convert("L" if index else "RGBA"), Path(name))
    Path("text.png").write_text("not an image")
    Path("truncated.jpg").write_bytes(Path("b/X.JPG").read_bytes()[:-200])
    assert run_predict(segmentor, "text.png", *valid_names, "missing.png", "truncated.jpg") == 1
    stdout, stderr = capsys.readouterr()
    assert "3 of 6 images done" in stdout and "6/6" in stderr
    for name in ("text.png", "missing.png", "truncated.jpg"):
        assert f"{name} is not a readable image" in stderr
    records = read_json("out/images.json")["images"]
    assert [record["file_name"] for record in records] == valid_names
    for key in ("drawn", "label_map"):
        assert [Image.open(Path("out", record[key])).width for record in records] == [40, 41, 42]


def test_an_image_above_the_pixel_limit_is_skipped(segmentor, in_tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 5000)
    save_image(make_image(0).resize((100, 100)), Path("a.png"))
    save_image(make_image(0), Path("b.png"))
    assert run_predict(segmentor, "a.png", "b.png") == 1
    assert "a.png is 100x100, which exceeds the limit" in capsys.readouterr().err
    assert Path("out/drawn/b.jpg").exists()
