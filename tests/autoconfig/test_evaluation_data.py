"""`fpt test --data`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.structures import InstanceData, PixelData
from PIL import Image

from fpt_launcher import main
from fpt_plugin.apis import evaluate, load_config
from fpt_plugin.autoconfig.evaluation_data import replace_test_data
from fpt_plugin.data.formats import DatasetOptions
from fpt_plugin.errors import UsageError
from tests.support import formats
from tests.support.running import DETECTOR, SEGMENTOR
from tests.support.user_data import (
    CLASSES,
    OBJECTS,
    build_dataset,
    make_image,
    make_label_map,
    save_image,
    write_coco_dataset,
    write_label_map_dataset,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")
# The model's labels are in another order than the datasets', and it has one more class.
MODEL_CLASSES = ["bird", "fish", "cat", "dog"]
SPLITS = ["train", "valid", "test", "extra"]


def get_objects(path):
    return OBJECTS[formats.get_image_number(path) % 3]


def load_test_data(config, classes=MODEL_CLASSES, **options):
    checkpoint = dict(meta=dict(dataset_meta=dict(classes=classes)))
    cfg = replace_test_data(
        load_config(config), checkpoint, Path("data"), DatasetOptions(**options)
    )
    return build_dataset(cfg, "test")


def write_splits(encode, images, labels, splits=SPLITS):
    """Write three images for each split, with the numbers from 0."""
    for index in range(3 * len(splits)):
        names = dict(split=splits[index // 3], n=index)
        save_image(make_image(index), Path("data", images.format(**names)))
        formats.write_file(Path("data", labels.format(**names)), encode(index))


class OracleHook(Hook):
    """Replaces the network by one that predicts the annotations of `OBJECTS`."""

    def before_test(self, runner):
        runner.model.test_step = lambda data: list(map(self.predict, data["data_samples"]))

    def predict(self, sample):
        if "gt_sem_seg" in sample:
            label_map = make_label_map(formats.get_image_number(sample.img_path) % 3)
            sample.pred_sem_seg = PixelData(data=torch.from_numpy(label_map)[None].long())
            return sample
        labels, boxes = map(torch.tensor, zip(*get_objects(sample.img_path), strict=True))
        boxes[:, 2:] += boxes[:, :2]
        scores = torch.ones(len(labels))
        sample.pred_instances = InstanceData(bboxes=boxes.float(), labels=labels, scores=scores)
        return sample


@pytest.mark.parametrize("splits", [SPLITS, ["test"], ["holdout"]], ids=["all", "test", "flat"])
@pytest.mark.parametrize(
    ("encode", "images", "labels"),
    [
        (formats.encode_yolo, *formats.ULTRALYTICS),
        (formats.encode_yolo_polygons, "{split}/images/{n}.png", "{split}/labels/{n}.txt"),
        (formats.encode_voc, "{split}/{n}.png", "{split}/{n}.xml"),
        (formats.encode_labelme, "{split}/{n}.png", "{split}/{n}.json"),
    ],
    ids=["ultralytics", "roboflow", "voc", "labelme"],
)
def test_every_labeled_image_is_used_with_the_models_labels(encode, images, labels, splits):
    write_splits(lambda n: encode(OBJECTS[n % 3], f"{n}.png"), images, labels, splits)
    if labels.endswith(".txt"):
        Path("data/classes.txt").write_text("\n".join(CLASSES))
    dataset = load_test_data(DETECTOR)
    records = list(map(dataset.get_data_info, range(len(dataset))))
    assert len(records) == len({record["img_id"] for record in records}) == 3 * len(splits)
    for record in records:
        actual = [MODEL_CLASSES[instance["bbox_label"]] for instance in record["instances"]]
        assert actual == [CLASSES[label] for label, _ in get_objects(record["img_path"])]
    assert dataset[0]["inputs"].shape[0] == 3


def test_a_perfect_detector_scores_100_on_splits_with_different_ids(detector, caplog):
    names = load_config(detector[1]).test_dataloader.dataset.metainfo.classes

    def renumber(coco, image_dir, split):
        for category in coco["categories"]:
            category["name"] = names[category["id"] - 1]
            category["id"] = 7 - category["id"] if split == "test" else category["id"]
        for annotation in coco["annotations"]:
            del annotation["segmentation"]
            if split == "test":
                annotation["category_id"] = 7 - annotation["category_id"]

    write_coco_dataset(Path("data"), renumber)
    write_coco_dataset(Path("data"), renumber, val="test")
    result = evaluate(detector[1].parent, data="data", work_dir="out", hooks=[OracleHook()])
    assert result.metrics["coco/bbox_mAP"] == 1 and "coco/segm_mAP" not in result.metrics
    assert "only the boxes are evaluated" in caplog.text
    assert "9 test images" in result.report_path.read_text()


def test_a_perfect_segmentor_scores_100_on_other_label_values(segmentor, caplog):
    def encode(index):
        label_map = np.array([30, 10, 20], np.uint8)[make_label_map(index % 3)]
        label_map[-2:] = 40
        return Image.fromarray(label_map)

    write_splits(encode, "{split}/{n}.png", "{split}annot/{n}.png", ["train", "val", "test"])
    Path("data/classes.txt").write_text("10 dog\n20 bird\n30 cat\n40 fish")
    result = evaluate(segmentor[1].parent, data="data", work_dir="out", hooks=[OracleHook()])
    assert result.metrics["mIoU"] == 100 and "no class named 'fish'" in caplog.text
    assert "9 test images" in result.report_path.read_text()


@pytest.mark.parametrize("fixture", ["detector", "segmentor"])
def test_the_command_gives_the_test_splits_metrics_on_that_split(fixture, request, capsys):
    root, config, _ = request.getfixturevalue(fixture)
    command = ["test", str(config.parent), "--work-dir", "out"]
    labels = "annotations/val.json" if fixture == "detector" else "labels/val"
    outputs = []
    for flags in ([], ["--data", str(root), "--train-labels", labels]):
        assert main(command + flags) == 0
        outputs += [x for x in capsys.readouterr().out.splitlines() if x.startswith("Metrics")]
    assert outputs[0] == outputs[1]


def test_label_maps_without_names_have_the_values_of_the_training_data(segmentor):
    write_label_map_dataset(Path("data"), lambda x: Image.fromarray(x * 50), names=None)
    cfg = load_config(segmentor[1], {"test_dataloader.dataset.label_values": [0, 50, 100]})
    dataset = load_test_data(cfg, CLASSES)
    actual = dataset[0]["data_samples"].gt_sem_seg.data[0]
    assert len(dataset) == 6 and np.array_equal(actual, make_label_map(0))


def test_an_upstream_segmentor_reads_a_directory_that_lacks_some_classes():
    write_label_map_dataset(Path("data"))
    actual = load_test_data(SEGMENTOR)[0]["data_samples"].gt_sem_seg.data[0]
    assert np.array_equal(actual, np.array([2, 3, 0])[make_label_map(0)])


def test_a_segmentor_reads_polygons_if_its_first_class_is_the_background():
    write_coco_dataset(Path("data"))
    dataset = load_test_data(SEGMENTOR, ["background", "bird", "cat"])
    actual = dataset[0]["data_samples"].gt_sem_seg.data[0]
    assert len(dataset) == 6 and (actual[0, 0], actual[10, 10], actual[30, 40]) == (0, 2, 1)
    with pytest.raises(UsageError, match="first class is 'bird'"):
        load_test_data(SEGMENTOR)


def test_a_directory_without_any_of_the_models_classes_is_rejected():
    write_coco_dataset(Path("data"))
    with pytest.raises(UsageError, match=r"none of the model's classes, 'Cat'\. It has 'cat'"):
        load_test_data(DETECTOR, ["Cat"])


def test_an_image_with_two_label_files_is_rejected():
    write_coco_dataset(Path("data"))
    coco = json.loads(Path("data/annotations/val.json").read_text())
    Path("data/annotations/val_old.json").write_text(json.dumps(coco))
    with pytest.raises(UsageError, match=r"val\.json and .*val_old\.json annotate"):
        load_test_data(DETECTOR)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "voc"], "--data is missing"),
        (["--data", "a", "--data-root", "b"], "Use one of them"),
        (["--data", "missing"], "missing is not a directory"),
    ],
)
def test_invalid_flags_are_rejected(detector, capsys, flags, message):
    assert main(["test", str(detector[1].parent), *flags]) == 1
    assert message in capsys.readouterr().err
