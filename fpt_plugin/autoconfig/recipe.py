"""The hyperparameters for a model on a dataset: upstream's for a ResNet, and ours for a ViT."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch

from ..constants import COCO_MAX_DETECTIONS
from ..data.tiles import Tiling
from ..task import Task
from .anchors import STRIDES, choose_max_detections, fit_anchors, fit_detection_limits
from .catalog import ModelSpec
from .resize_policy import (
    ResizeLimits,
    ResizePolicy,
    choose_resize_policy,
    compute_scale_factor,
    describe_resize_policy,
)
from .stats import DatasetStats
from .vit_heads import (
    COARSE_STRIDES,
    can_skip_finest_level,
    get_coarse_level_overrides,
    get_detector_overrides,
    get_segmentor_overrides,
)

# From ImageNet weights, fewer steps underfit a small dataset.
MIN_RESNET_STEPS = 2000
# Above this, a result at the image's own size for each mask or class takes too much memory.
MAX_UNTILED_PIXELS = 2_500_000
# The same limit for any backbone, in bytes of all the masks that are predicted for one image.
MAX_UNTILED_MASK_BYTES = 2**29
# A segmentor's long budget goes to this much more resolution, and then to further cached views.
UPSCALE_FACTOR = 4 / 3


class View(NamedTuple):
    """A fixed augmentation of an image, whose feature maps are cached."""

    scale_factor: float
    is_flipped: bool = False


@dataclass(frozen=True)
class Recipe:
    """The settings of a generated config that depend on the dataset or the hardware.

    Attributes:
        resize_policy: The resolution of the model's input.
        batch_size: The number of images in a training step.
        learning_rate: The peak learning rate.
        epochs: The length of training. It may be fractional if ``validation_count`` is set.
        num_workers: The number of data loader processes.
        crop_size: The height and width of the training crops of a segmentor, or of cached views.
        validation_count: The number of validations in an iteration-based run. With None, the run
            is epoch-based.
        model_overrides: Changes to the catalog's model, by dotted key.
        max_detections: The number of detections in an image that the metric counts.
        resize_transforms: The test transforms that resize and pad, if not the task's usual ones.
        warmup_divisor: The warm-up of an iteration-based run takes its steps divided by this.
        class_weights: A ViT segmentor's weights, for its loss and for the choice of its crops.
        is_cacheable: Whether the backbone is a ``ViTPyramid`` that may be frozen.
        upscale_factor: The factor on the default resolution that a long budget affords.
        views: The views of each training image in the feature cache. Without any, there is none.
        imports: Further modules for ``custom_imports``.
        settings: Top-level values that replace or extend those of the generated config.
        notes: What the user should know about these choices.
    """

    resize_policy: ResizePolicy
    batch_size: int
    learning_rate: float
    epochs: float
    num_workers: int
    crop_size: tuple[int, int]
    validation_count: int | None = None
    model_overrides: Mapping[str, Any] = field(default_factory=dict)
    max_detections: int = COCO_MAX_DETECTIONS
    resize_transforms: tuple[dict[str, Any], ...] | None = None
    warmup_divisor: int = 20
    class_weights: tuple[float, ...] = ()
    is_cacheable: bool = False
    upscale_factor: float = 1
    views: tuple[View, ...] = ()
    imports: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def choose_num_workers() -> int:
    """Return few workers for a CPU, where they take cores from the model."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(8, (cores or 1) - 1 if torch.cuda.is_available() else (cores or 1) // 8)


def _choose_crop_size(
    stats: DatasetStats, policy: ResizePolicy, long_side: int, short_side: int
) -> tuple[int, int]:
    if policy.tiling is not None and policy.splits_images:
        return policy.tiling.size, policy.tiling.size
    return (short_side, long_side) if stats.is_landscape else (long_side, short_side)


def _choose_resnet_recipe(stats: DatasetStats) -> Recipe:
    """Return mmdet's or mmseg's recipe, with its SGD learning rate scaled to one GPU's batch."""
    if stats.task.predicts_instances:
        default_scale = (1333, 800)
        max_scale = (2666, 1600)
        batch_size = 2
        learning_rate = 0.0025
        min_epochs = 12
        max_epochs = math.inf
    else:
        default_scale = max_scale = (2048, 1024)
        batch_size = 4
        learning_rate = 0.005
        min_epochs = 100
        max_epochs = math.ceil(160_000 * batch_size / stats.train_count)
    limits = ResizeLimits(
        default_scale_factor=min(1, *np.divide(default_scale, stats.typical_size)),
        max_scale_factor=min(np.divide(max_scale, stats.typical_size)),
        tile_size=800,
    )
    policy = choose_resize_policy(stats, limits)
    steps_per_epoch = math.ceil(stats.train_count / batch_size)
    epochs = min(max(min_epochs, math.ceil(MIN_RESNET_STEPS / steps_per_epoch)), max_epochs)
    long_side, short_side = policy.scale
    crop_size = _choose_crop_size(stats, policy, min(long_side, 1024), min(short_side, 512))
    return Recipe(policy, batch_size, learning_rate, epochs, num_workers=2, crop_size=crop_size)


def compute_class_weights(stats: DatasetStats) -> list[float]:
    """Return a segmentor's loss weights. Without them, a short run never predicts rare classes."""
    counts = np.array(stats.class_pixel_counts)
    return np.sqrt(np.median(counts[counts > 0]) / counts.clip(1)).clip(0.1, 5).round(2).tolist()


def _choose_vit_resize_policy(stats: DatasetStats, upscale_factor: float) -> ResizePolicy:
    """Return smaller inputs for a CPU, as a ViT's time is superlinear in the pixel count."""
    has_gpu = torch.cuda.is_available()
    pixel_count = 1024 * 768 if has_gpu else 512 * 384
    scale_factor = min(
        compute_scale_factor(stats, pixel_count), max(1, compute_scale_factor(stats, 224**2))
    )
    limits = ResizeLimits(
        default_scale_factor=upscale_factor * scale_factor,
        max_scale_factor=compute_scale_factor(stats, 2.5 * pixel_count),
        tile_size=800 if has_gpu else 384,
    )
    policy = choose_resize_policy(stats, limits)
    if policy.tiling is None and max(map(math.prod, stats.image_sizes)) > MAX_UNTILED_PIXELS:
        return replace(policy, tiling=Tiling(policy.scale[0]))
    return policy


def _choose_vit_recipe(stats: DatasetStats, model: ModelSpec, upscale_factor: float) -> Recipe:
    batch_size = 4
    policy = _choose_vit_resize_policy(stats, upscale_factor)
    long_side, short_side = (max(int(0.9 * side) // 32, 1) * 32 for side in policy.scale)
    crop_size = _choose_crop_size(stats, policy, long_side, short_side)
    # An epoch has one tile of each image.
    tile_count = math.prod(policy.scale) / math.prod(crop_size) if policy.splits_images else 1
    is_detector = stats.task.predicts_instances
    if is_detector:
        overrides = get_detector_overrides(model, stats)
    else:
        overrides = get_segmentor_overrides(model, stats, policy)
    return Recipe(
        policy,
        batch_size,
        learning_rate=4e-3,
        epochs=max(60 * min(tile_count, 10), 400 * batch_size / stats.train_count),
        num_workers=choose_num_workers(),
        crop_size=crop_size,
        validation_count=1,
        model_overrides=overrides,
        is_cacheable=True,
        upscale_factor=upscale_factor,
        class_weights=() if is_detector else tuple(compute_class_weights(stats)),
        imports=("fpt_plugin.detection" if is_detector else "fpt_plugin.segmentation",),
    )


def _fit_to_instances(recipe: Recipe, stats: DatasetStats, model: ModelSpec) -> Recipe:
    """Return ``recipe`` with the levels, anchors and detection limits that the objects need."""
    policy = recipe.resize_policy
    is_coarse = model.has_vit and can_skip_finest_level(stats, policy)
    strides = COARSE_STRIDES if is_coarse else STRIDES
    overrides, notes = fit_anchors(policy.resize_boxes(stats.boxes), strides)
    if is_coarse:
        overrides |= get_coarse_level_overrides(stats.task)
    overrides |= fit_detection_limits(stats.max_instances)
    max_detections = choose_max_detections(stats.max_instances)
    mask_bytes = max_detections * max(map(math.prod, stats.image_sizes))
    if stats.task is Task.INSTANCE_SEGMENTATION and mask_bytes > MAX_UNTILED_MASK_BYTES:
        policy = replace(policy, tiling=policy.tiling or Tiling(policy.scale[0]))
    if max_detections > COCO_MAX_DETECTIONS:
        notes.append(
            f"an image has up to {stats.max_instances} objects, so the model detects up to "
            f"{max_detections} and the metric counts them all. COCO's mAP counts "
            f"{COCO_MAX_DETECTIONS}, and would be lower"
        )
    if stats.has_ignore_regions or policy.tiling:
        # mmdet would otherwise learn ignore regions, and objects that a tile clips, as background.
        for stage in ("rpn", "rcnn"):
            overrides[f"train_cfg.{stage}.assigner.ignore_iof_thr"] = 0.5
    return replace(
        recipe,
        resize_policy=policy,
        model_overrides={**recipe.model_overrides, **overrides},
        max_detections=max_detections,
        notes=tuple(notes),
    )


def choose_recipe(stats: DatasetStats, model: ModelSpec, upscale_factor: float = 1) -> Recipe:
    """Return the recipe for ``model`` on a dataset with these ``stats``, before any time budget."""
    if model.has_vit:
        recipe = _choose_vit_recipe(stats, model, upscale_factor)
    else:
        recipe = _choose_resnet_recipe(stats)
    if stats.task.predicts_instances:
        recipe = _fit_to_instances(recipe, stats, model)
    return replace(
        recipe,
        model_overrides=MappingProxyType(recipe.model_overrides),
        notes=(*recipe.notes, *describe_resize_policy(recipe.resize_policy, stats)),
    )


def choose_upscaled_recipe(stats: DatasetStats, model: ModelSpec) -> Recipe | None:
    """Return a ViT segmentor's recipe at a higher resolution, or None if ``model`` has none."""
    if not model.has_vit or stats.task.predicts_instances:
        return None
    default = choose_recipe(stats, model)
    upscaled = choose_recipe(stats, model, UPSCALE_FACTOR)
    # Thin regions may have raised the default resolution as far already.
    return None if upscaled.resize_policy == default.resize_policy else upscaled
