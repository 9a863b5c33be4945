"""Anchors and detection limits that fit a dataset's objects, as overrides by dotted key."""

import math
from typing import Any

import numpy as np

from ..constants import COCO_MAX_DETECTIONS

# mmdet's RPN.
STRIDES = (4, 8, 16, 32, 64)
DEFAULT_SCALES = [8]
DEFAULT_RATIOS = [0.5, 1.0, 2.0]
DEFAULT_PROPOSAL_COUNT = 1000


def fit_anchors(
    box_sizes: np.ndarray, strides: tuple[int, ...] = STRIDES
) -> tuple[dict[str, Any], list[str]]:
    """Return the model overrides that give every box an anchor, and notes that describe them.

    Args:
        box_sizes: (N, 2) widths and heights, in pixels of the model's input.
        strides: Those of the pyramid's levels.
    """
    overrides: dict[str, Any] = {}
    notes = []
    min_side, max_side = np.percentile(np.sqrt(box_sizes.prod(1)), [1, 99])
    max_aspect_ratio = np.percentile(box_sizes.max(1) / box_sizes.min(1), 98)
    # An anchor matches a box of 0.55 to 1.8 times its side, and 3 times its aspect ratio.
    scales = [next((scale for scale in (8, 4) if min_side >= 0.6875 * scale * strides[0]), 2)]
    while scales[-1] * strides[-1] * 1.5 < max_side:
        scales.append(2 * scales[-1])
    extra_ratios = [ratio for ratio in (5.0, 12.5) if max_aspect_ratio > 0.8 * ratio]
    ratios = sorted([*DEFAULT_RATIOS, *extra_ratios, *(1 / ratio for ratio in extra_ratios)])
    if scales != DEFAULT_SCALES or ratios != DEFAULT_RATIOS:
        overrides["rpn_head.anchor_generator"] = dict(scales=scales, ratios=ratios)
        notes.append(
            f"for objects of {min_side:.0f} to {max_side:.0f} pixels, anchors have the scales "
            f"{scales} and the ratios {ratios}"
        )
    if np.percentile(box_sizes.min(1), 1) < 1.5 * strides[0] or max_aspect_ratio > 25:
        # A thin object can lie between anchors. It is then assigned its best one at any IoU.
        overrides["train_cfg.rpn.assigner.min_pos_iou"] = 0.01
    return overrides, notes


def choose_max_detections(max_instances: int) -> int:
    """Return the detection limit for a dataset with up to ``max_instances`` in an image."""
    if max_instances <= COCO_MAX_DETECTIONS:
        return COCO_MAX_DETECTIONS
    return 100 * math.ceil(1.5 * max_instances / 100)


def _choose_proposal_count(max_detections: int) -> int:
    return max(DEFAULT_PROPOSAL_COUNT, 4 * max_detections)


def fit_test_limits(max_detections: int) -> dict[str, Any]:
    """Return the model overrides with which an R-CNN can make ``max_detections`` in an image."""
    proposal_count = _choose_proposal_count(max_detections)
    return {
        "test_cfg.rpn": dict(nms_pre=proposal_count, max_per_img=proposal_count),
        "test_cfg.rcnn.max_per_img": max_detections,
    }


def fit_detection_limits(max_instances: int) -> dict[str, Any]:
    """Return the model overrides that raise mmdet's limits for ``max_instances`` in an image."""
    if max_instances <= COCO_MAX_DETECTIONS:
        return {}
    max_detections = choose_max_detections(max_instances)
    proposal_count = _choose_proposal_count(max_detections)
    return {
        "train_cfg.rpn.sampler.num": min(max(256, 2 * max_instances), 2048),
        "train_cfg.rpn_proposal": dict(nms_pre=2 * proposal_count, max_per_img=proposal_count),
        **fit_test_limits(max_detections),
    }
