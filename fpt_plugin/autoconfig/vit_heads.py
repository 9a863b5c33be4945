"""The neck and heads on a ViT, as overrides by dotted key. They are small, and converge quickly."""

from typing import Any

from ..config.serialize import Code
from ..constants import COCO_MAX_DETECTIONS
from ..task import Task
from .anchors import STRIDES
from .catalog import DEFAULT_MODELS, ModelSpec
from .resize_policy import ResizePolicy
from .stats import DatasetStats

CHANNELS = 64
NORM = dict(type="BN")
PROPOSALS_PER_INSTANCE = 6
# A pyramid without stride 4 takes half of a detector's time for a step.
COARSE_STRIDES = STRIDES[1:]
# What small objects, thin ones and thin regions need for such a pyramid, in pixels of the input.
MIN_COARSE_OBJECT_SIDE = 16
MIN_COARSE_THICKNESS = 8
MIN_COARSE_REGION_THICKNESS = 12
# The index of the ViT's own feature map, at stride 16.
VIT_LEVEL = 2


def get_segmentor_overrides(
    model: ModelSpec, stats: DatasetStats, policy: ResizePolicy
) -> dict[str, Any]:
    """Return a neck up to stride 16, under a linear classifier of all its levels.

    Where no region is thin, the neck starts at stride 8, and twice the channels cost the same.
    """
    thickness = stats.thin_object_size * stats.typical_size[0] * policy.scale_factor
    start_level = int(thickness >= MIN_COARSE_REGION_THICKNESS)
    level_count = VIT_LEVEL + 1 - start_level
    channels = CHANNELS * 2**start_level
    is_grounded = model == DEFAULT_MODELS[Task.SEMANTIC_SEGMENTATION]
    is_fpn = model.name.startswith("fpn")
    # Unlike mmdet's FPN and LatentFPT, mmseg's excludes its end_level.
    end_level = VIT_LEVEL + 1 if is_fpn else VIT_LEVEL
    neck = dict(
        out_channels=channels, start_level=start_level, end_level=end_level, num_outs=level_count
    )
    overrides: dict[str, Any] = {
        # Without a feature cache, training the last blocks helps a segmentor in equal time.
        "backbone.frozen": 9,
        "neck": dict(neck, norm_cfg=NORM, act_cfg=dict(type="ReLU")),
        "decode_head": dict(
            _delete_=True,
            type="GroundedFCNHead" if is_grounded else "FCNHead",
            in_channels=[channels] * level_count,
            in_index=list(range(level_count)),
            input_transform="resize_concat",
            channels=channels * level_count,
            num_convs=0,
            concat_input=False,
            dropout_ratio=0,
            num_classes=Code("len(classes)"),
            norm_cfg=NORM,
            loss_decode=[
                dict(type="PriorCorrectedLoss", class_weight=Code("class_weights"), loss_weight=2),
                dict(type="BatchDiceLoss"),
            ],
        ),
    }
    if is_grounded:
        # Either window spans about 20 pixels of the input.
        overrides["decode_head.window"] = 3 if start_level else 5
    if not is_fpn:
        # In docs/results.md, latent nodes gain a segmentor nothing.
        overrides["neck.num_nodes"] = None
    return overrides


def get_detector_overrides(model: ModelSpec, stats: DatasetStats) -> dict[str, Any]:
    """Return narrow heads with BatchNorm, and as many training proposals as the objects need."""
    instance_count = min(stats.max_instances, COCO_MAX_DETECTIONS)
    proposal_count = max(100, PROPOSALS_PER_INSTANCE * instance_count)
    # A new image may have more objects than any in the dataset.
    test_proposal_count = PROPOSALS_PER_INSTANCE * COCO_MAX_DETECTIONS
    roi_extractor = dict(out_channels=CHANNELS, roi_layer=dict(sampling_ratio=2))
    head = dict(in_channels=CHANNELS, conv_out_channels=CHANNELS, norm_cfg=NORM)
    overrides: dict[str, Any] = {
        "backbone.frozen": True,
        "neck": dict(out_channels=CHANNELS, norm_cfg=NORM),
        "rpn_head": dict(in_channels=CHANNELS, feat_channels=CHANNELS),
        "roi_head.bbox_roi_extractor": roi_extractor,
        "roi_head.bbox_head": dict(
            head,
            type="ConvFCBBoxHead",
            num_shared_convs=1,
            num_shared_fcs=1,
            fc_out_channels=4 * CHANNELS,
            reg_decoded_bbox=True,
            loss_bbox=dict(type="GIoULoss", loss_weight=10.0),
        ),
        "train_cfg.rpn_proposal": dict(nms_pre=proposal_count, max_per_img=proposal_count),
        "train_cfg.rcnn.sampler.num": min(max(48, 4 * instance_count), 256),
        "test_cfg.rpn": dict(nms_pre=test_proposal_count, max_per_img=test_proposal_count),
    }
    if stats.task is Task.INSTANCE_SEGMENTATION:
        overrides["roi_head.mask_roi_extractor"] = roi_extractor
        overrides["roi_head.mask_head"] = dict(head, num_convs=3)
    if model == DEFAULT_MODELS[Task.INSTANCE_SEGMENTATION]:
        overrides |= {"type": "GuidedMaskRCNN", "roi_head.type": "GroundedRoIHead"}
    return overrides


def can_skip_finest_level(stats: DatasetStats, policy: ResizePolicy) -> bool:
    """Return whether the dataset's small and thin objects are visible at stride 8."""
    long_side = stats.typical_size[0] * policy.scale_factor
    return (
        stats.small_object_size * long_side >= MIN_COARSE_OBJECT_SIDE
        and stats.thin_object_size * long_side >= MIN_COARSE_THICKNESS
    )


def get_coarse_level_overrides(task: Task) -> dict[str, Any]:
    """Return the overrides for a detector whose pyramid has ``COARSE_STRIDES``."""
    overrides: dict[str, Any] = {
        "neck.start_level": 1,
        "neck.num_outs": len(COARSE_STRIDES),
        "rpn_head.anchor_generator.strides": list(COARSE_STRIDES),
    }
    for head in ("bbox", "mask") if task is Task.INSTANCE_SEGMENTATION else ("bbox",):
        # Twice mmdet's finest_scale, so that each larger box keeps its stride.
        overrides[f"roi_head.{head}_roi_extractor.finest_scale"] = 112
        overrides[f"roi_head.{head}_roi_extractor.featmap_strides"] = list(COARSE_STRIDES[:-1])
    return overrides
