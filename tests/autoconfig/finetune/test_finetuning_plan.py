"""`fpt init --from WORK_DIR`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fpt_launcher import main
from fpt_plugin.apis import evaluate, generate_config, load_config, load_model, train
from fpt_plugin.checkpoint.resume import find_best_checkpoint
from fpt_plugin.data.fingerprints import compute_checksums
from fpt_plugin.data.val_list import read_val_list
from fpt_plugin.errors import UsageError
from tests.stored.store import STORED_DIR
from tests.support.finetuning import assert_same_predictions, predict_sample, write_named_dataset
from tests.support.formats import encode_voc, write_dataset
from tests.support.helpers import load_trusted_checkpoint
from tests.support.photos import make_photo, write_yolo_photos
from tests.support.user_data import CLASSES, write_coco_dataset, write_label_map_dataset

pytestmark = pytest.mark.usefixtures("in_tmp_path", "fixed_step_times")
# Reordered, without "cat", and with a name that must stay text in a config.
NEW_CLASSES = ["dog", 'l\'"été" {{ x }}', "bird"]
# The stored detectors keep five detections, which would depend on the removed class.
NO_LIMIT = {"model.test_cfg.rcnn.max_per_img": 100}


def copy_run(name):
    return Path(shutil.copytree(STORED_DIR / "generated" / name / "run", "source"))


@pytest.mark.parametrize(
    "name", ["detector", "segmentor", "default-detector", "default-segmentor", "tiled-detector"]
)
def test_a_released_work_directory_keeps_its_predictions_and_settings(name):
    is_segmentor = "segmentor" in name
    root = write_named_dataset("data", NEW_CLASSES, is_segmentor)
    source = load_config(copy_run(name))
    checkpoint = find_best_checkpoint(source)
    result = generate_config(root, "v2.py", source="source")
    assert Path(result.source_checkpoint) == Path(checkpoint)
    make_photo(0, (400, 90)).save("photo.png")
    options = None if is_segmentor else NO_LIMIT
    expected = predict_sample("source", checkpoint, "photo.png", options)
    shutil.rmtree("source")
    actual = predict_sample("v2.py", "v2.init.pth", "photo.png", options)
    cfg = load_config("v2.py")
    assert cfg.classes == NEW_CLASSES and cfg.load_from == str(Path("v2.init.pth").absolute())
    assert_same_predictions(actual, expected, NEW_CLASSES, CLASSES)
    for key in ("scale", "tiles", "crop_size"):
        assert cfg.get(key) == source.get(key)
    assert cfg.model.get("rpn_head") == source.model.get("rpn_head")
    assert "classes removed, as the dataset lacks them: 'cat'" in result.notes


def test_a_fine_tuned_model_learns_a_new_class_and_is_the_next_source(capsys):
    copy_run("default-detector")
    write_named_dataset("project/data", NEW_CLASSES)
    assert main(["init", "project/data", "-o", "project/v2.py", "--from", "source"]) == 0
    output = capsys.readouterr().out
    assert "best_coco_segm_mAP_iter_1.pth" in output and "v2.init.pth. Next: fpt train" in output
    shutil.rmtree("source")
    Path("project").rename("moved")
    options = {"steps": 3, "scale": (64, 48), "randomness.seed": 0}
    run = train("moved/v2.py", options=options, data_root="moved/data")
    assert "Newly initialized modules: none" in capsys.readouterr().out
    before, after = (
        load_trusted_checkpoint(path)["state_dict"]
        for path in ("moved/v2.init.pth", run.work_dir / "iter_3.pth")
    )
    key = "roi_head.bbox_head.fc_cls.bias"
    assert after[key][1] > before[key][1]

    classes = ["fish", NEW_CLASSES[1], "dog"]
    generate_config(write_named_dataset("next", classes), "v3.py", source=run.work_dir)
    options = NO_LIMIT | {"model.test_cfg.rcnn.score_thr": 1e-4}
    expected = predict_sample(run.work_dir, run.checkpoint, "next/val/0.png", options)
    actual = predict_sample("v3.py", "v3.init.pth", "next/val/0.png", options)
    assert_same_predictions(actual, expected, classes, NEW_CLASSES)
    assert load_config("v3.py").learning_rate == load_config("moved/v2.py").learning_rate < 0.002


def test_a_segmentor_trains_with_more_classes_and_its_loss_weights():
    copy_run("default-segmentor")
    write_label_map_dataset(Path("data"), names=[*CLASSES, "fish"])
    for path in Path("data/labels").rglob("*.png"):
        labels = np.array(Image.open(path))
        labels[-4:] = 3
        Image.fromarray(labels).save(path)
    generate_config("data", "v2.py", source="source")
    assert len(load_config("v2.py").model.decode_head.loss_decode.class_weight) == 4
    expected = load_model("source").predict("data/images/val/0.png")
    actual = load_model("v2.py", "v2.init.pth").predict("data/images/val/0.png")
    assert actual.class_names[-1] == "fish" and np.array_equal(actual.label_map, expected.label_map)
    assert "mIoU" in train("v2.py", options={"steps": 1}).metrics


@pytest.mark.parametrize(
    "name, write_labels, message",
    [
        ("detector", write_label_map_dataset, "instance segmentation, .* for semantic segm"),
        ("detector", None, "for instance segmentation, and the labels in data are for object det"),
        ("segmentor", None, "for semantic segmentation, and the labels in data are for object det"),
    ],
)
def test_a_dataset_for_another_task_is_rejected(name, write_labels, message):
    if write_labels is None:
        write_dataset(Path("data"), encode_voc, "images/{n}.png", "xml/{n}.xml", range(10))
    else:
        write_labels(Path("data"))
    with pytest.raises(UsageError, match=message):
        generate_config("data", source=copy_run(name))
    assert sorted(path.name for path in Path().iterdir()) == ["data", "source"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (dict(source="source", model="fpn_r50"), "omit --model"),
        (dict(source="source", weights="resnet.pth"), "omit --weights"),
        (dict(source="source", neck="pan"), "neck must be latent-fpt or fpt, got 'pan'"),
        (dict(neck="fpt"), "--neck needs --from"),
        (dict(checkpoint="epoch_1.pth"), "checkpoint needs source"),
        (dict(source="source", output="mine.py"), r"mine\.init\.pth exists"),
        (dict(source="source", checkpoint="missing.pth"), r"could not load missing\.pth"),
        (dict(source="source", checkpoint="mine.init.pth"), "is not a"),
        (dict(source="source", checkpoint=STORED_DIR / "run-default.pth"), "another config"),
        (dict(source="source/epoch_1.pth"), "is not a config"),
        (dict(source="source", neck="fpt"), "has the neck LatentFPT"),
        (dict(source="pointnet2_1xb32-200e_scannet"), "test_dataloader of mmdet or mmseg"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    copy_run("detector")
    Path("mine.init.pth").write_text("mine")
    with pytest.raises(UsageError, match=message):
        generate_config(write_coco_dataset(Path("data")), **arguments)
    assert not Path("config.py").exists() and Path("mine.init.pth").read_text() == "mine"


@pytest.mark.parametrize(
    "arguments, message",
    [("--from run data", "DATA_DIR, before --from"), ("data --from a b c", "one checkpoint")],
)
def test_the_command_line_rejects_misplaced_paths(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(["init", *arguments.split()])
    assert message in capsys.readouterr().err


def test_a_name_that_differs_in_case_and_a_low_detection_limit_get_notes():
    def add_objects(coco, image_dir, split):
        coco["categories"][0]["name"] = "Cat"
        coco["annotations"] += [dict(coco["annotations"][0], id=100 + i) for i in range(6)]

    result = generate_config(
        write_coco_dataset(Path("data"), add_objects), source=copy_run("detector")
    )
    notes = "\n".join(result.notes)
    assert "'Cat' is new, but the source has 'cat'" in notes and "raised to 100" in notes
    assert load_config("config.py").model.test_cfg.rcnn.max_per_img == 100


def test_the_sources_value_range_is_kept_and_its_bands_are_required():
    def set_read_options(options):
        config.write_text(
            text.replace('dict(type="ReadImage")', f'dict({options}, type="ReadImage")')
        )

    config = copy_run("default-segmentor") / "pets.py"
    text = config.read_text()
    for path in (write_label_map_dataset(Path("data")) / "images").rglob("*.png"):
        Image.fromarray(np.array(Image.open(path).convert("L"), np.uint16) * 4).save(path)
    set_read_options("value_range=(0, 4000)")
    result = generate_config("data", source="source")
    assert load_config("config.py").pixels == dict(value_range=(0, 4000))
    assert [note for note in result.notes if "become" in note] == [
        "values from 0 to 4000 become 0 to 255"
    ]
    set_read_options("bands=[[0], [1], [4]]")
    with pytest.raises(UsageError, match="other bands"):
        generate_config("data", "other.py", source="source")


def write_manifest(train_paths, val_paths):
    train_images, val_images = (
        dict(zip(map(str, paths), compute_checksums(paths), strict=True))
        for paths in (train_paths, val_paths)
    )
    manifest = dict(train=train_images, val=val_images, previously_trained=[])
    Path("source/dataset_manifest.json").write_text(json.dumps(manifest))


def test_an_automatic_split_keeps_the_sources_images_where_they_were():
    root = write_yolo_photos("data", {f"{index}.png": make_photo(index) for index in range(20)})
    for path in (root / "labels").iterdir():
        path.write_text("0 0.2 0.2 0.8 0.2 0.5 0.8\n")
    copy_run("detector")

    def get_val_names(output):
        result = generate_config(root, output, source="source")
        return {entry.name for entry in read_val_list(result.val_list) if entry.is_val}, result

    # The source was trained on exactly the images that the split would hold out.
    trained_names, _ = get_val_names("first.py")
    held_out_name = min({f"{index}.png" for index in range(20)} - trained_names)
    write_manifest([root / "images" / x for x in trained_names], [root / "images" / held_out_name])
    val_names, result = get_val_names("second.py")
    assert held_out_name in val_names and not val_names & trained_names
    assert "was trained on" not in str(result.notes)

    write_manifest(list((root / "images").iterdir()), [])
    val_names, result = get_val_names("third.py")
    assert f"was trained on {len(val_names)} of the {len(val_names)} val" in str(result.notes)


def test_the_initial_weights_remember_the_sources_training_images(caplog):
    copy_run("segmentor")
    write_label_map_dataset(Path("data"))
    write_manifest([Path("data/images/val/0.png")], [])
    generate_config("data", source="source")
    shutil.rmtree("source")
    evaluate("config.py", "config.init.pth")
    assert "was trained on 1 of the 3 evaluated images" in caplog.text
