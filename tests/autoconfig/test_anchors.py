import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.registry import METRICS, TASK_UTILS
from mmengine.structures import InstanceData

from fpt_plugin.apis import generate_config, load_config
from fpt_plugin.autoconfig.anchors import STRIDES, fit_anchors, fit_detection_limits
from tests.support.user_data import build_dataset, write_coco_dataset


def test_ordinary_boxes_keep_the_default_anchors():
    assert fit_anchors(np.array([[40.0, 60], [200, 100]])) == ({}, [])


@given(st.floats(6, 1500), st.floats(1, 15), st.sampled_from([STRIDES, STRIDES[1:]]))
def test_an_anchor_of_the_same_center_overlaps_each_box(side, aspect_ratio, strides):
    side *= strides[0] / STRIDES[0]
    box = np.array([side * aspect_ratio**0.5, side / aspect_ratio**0.5])
    overrides, _ = fit_anchors(box[None], strides)
    generator = overrides.get("rpn_head.anchor_generator", dict(scales=[8], ratios=[0.5, 1, 2]))
    anchors = np.array(
        [
            (stride * scale / ratio**0.5, stride * scale * ratio**0.5)
            for stride in strides
            for scale in generator["scales"]
            for ratio in generator["ratios"]
        ]
    )
    intersections = np.minimum(anchors, box).prod(1)
    # mmdet's min_pos_iou.
    assert (intersections / (anchors.prod(1) + box.prod() - intersections)).max() > 0.3


@pytest.mark.parametrize("max_instances, expected", [(100, None), (101, 200), (700, 1100)])
def test_detection_limits_rise_only_above_100_objects(max_instances, expected):
    assert fit_detection_limits(max_instances).get("test_cfg.rcnn.max_per_img") == expected


def generate_grid_config(box_size, column_count, row_count):
    """Generate a config for a dataset whose first image has a grid of boxes."""

    def set_annotations(coco, image_dir, split):
        coco["annotations"] = [
            dict(image_id=1, category_id=1, bbox=[3 * x, 3 * y, *box_size])
            for x, y in itertools.product(range(column_count), range(row_count))
        ]

    root = write_coco_dataset(Path("pets"), set_annotations)
    return generate_config(root, model="faster-rcnn_r50_fpn")


def test_a_perfect_detector_has_an_ap_of_one_on_hundreds_of_objects(in_tmp_path):
    assert "COCO's mAP counts 100" in " ".join(generate_grid_config((2, 2), 20, 15).notes)
    cfg = load_config("config.py")
    assert cfg.model.test_cfg.rpn.max_per_img > cfg.model.test_cfg.rcnn.max_per_img >= 300
    dataset = build_dataset("config.py", "val")
    metric = METRICS.build(cfg.val_evaluator)
    metric.dataset_meta = dataset.metainfo
    for sample in (item["data_samples"] for item in dataset):
        instances = sample.gt_instances
        scores = torch.ones(len(instances))
        prediction = dict(bboxes=instances.bboxes.tensor, labels=instances.labels, scores=scores)
        metric.process({}, [dict(sample.metainfo, pred_instances=prediction)])
    assert metric.evaluate(len(dataset))["coco/bbox_mAP"] == 1


@pytest.mark.parametrize("box_size", [(3, 3), (12, 12), (2, 40), (40, 36)], ids=str)
def test_the_assigner_gives_each_object_an_anchor(in_tmp_path, box_size):
    generate_grid_config(box_size, 3, 2)
    sample = build_dataset("config.py", "train")[0]["data_samples"]
    model = load_config("config.py").model
    generator = TASK_UTILS.build(model.rpn_head.anchor_generator)
    sizes = [[-(-x // stride) for x in sample.img_shape] for stride, _ in generator.strides]
    anchors = InstanceData(priors=torch.cat(generator.grid_priors(sizes, device="cpu")))
    instances = sample.gt_instances
    targets = InstanceData(bboxes=instances.bboxes.tensor, labels=instances.labels)
    assigner = TASK_UTILS.build(model.train_cfg.rpn.assigner)
    for index in range(len(targets)):
        assert assigner.assign(anchors, targets[index]).gt_inds.max() == 1
