"""The variant of a recipe that trains on a frozen backbone's cached feature maps."""

import math
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import torch

from ..data.aligned_crop import CROP_ALIGNMENT
from ..engine.feature_cache.store import MAX_CACHE_BYTES, get_free_bytes
from .recipe import Recipe, View
from .stats import DatasetStats

# In the order in which they are added.
VIEWS = (View(1), View(1, True), View(0.8, True), View(1.2), View(0.8), View(1.2, True))
# ViTPyramid's feature maps have 7.9 values for each input pixel.
VALUES_PER_PIXEL = 8
SEGMENTOR_CROP_SIDE = 128
SEGMENTOR_BATCH_SIZE = 8
MIN_DETECTOR_CROP_SIDE = 256
# The default budget ends after this many passes over the pixels of each view. A segmentor's head
# starts to memorize its views much sooner than a detector's heads converge.
MAX_DETECTOR_PASSES = 30
MAX_SEGMENTOR_PASSES = 3


def _align(side: float) -> int:
    return CROP_ALIGNMENT * math.ceil(side / CROP_ALIGNMENT)


def _compute_input_sizes(recipe: Recipe, stats: DatasetStats) -> np.ndarray:
    """Return the (N, 2) widths and heights of the resized training images."""
    sizes = np.array(stats.image_sizes)
    long_side, short_side = recipe.resize_policy.scale
    return sizes * np.minimum(long_side / sizes.max(1), short_side / sizes.min(1))[:, None]


def count_view_passes(views: tuple[View, ...]) -> float:
    """Return the pixel count of ``views``, relative to that of the image at the test scale."""
    return sum(view.scale_factor**2 for view in views)


def fits_on_disk(recipe: Recipe, stats: DatasetStats) -> bool:
    """Return whether the cache of ``recipe`` is within its limit and the free disk space."""
    pixel_count = (_compute_input_sizes(recipe, stats) + CROP_ALIGNMENT / 2).prod(1).mean()
    # Training views are in float16, and val images in float32.
    image_bytes = 2 * count_view_passes(recipe.views) * stats.train_count + 4 * stats.val_count
    size = VALUES_PER_PIXEL * pixel_count * image_bytes
    return size <= min(MAX_CACHE_BYTES, get_free_bytes(Path("work_dirs")))


def _choose_crop_size(recipe: Recipe, stats: DatasetStats) -> tuple[int, int]:
    """Return a small crop: the cached feature maps already have the whole image's context."""
    width, height = _compute_input_sizes(recipe, stats).max(0)
    if stats.task.predicts_instances:
        object_side = np.percentile(recipe.resize_policy.resize_boxes(stats.boxes).max(1), 95)
        side = max(2 * object_side, MIN_DETECTOR_CROP_SIDE)
    else:
        side = CROP_ALIGNMENT * round(recipe.upscale_factor * SEGMENTOR_CROP_SIDE / CROP_ALIGNMENT)
    return _align(min(side, height)), _align(min(side, width))


def with_views(recipe: Recipe, stats: DatasetStats, view_count: int, can_flip: bool) -> Recipe:
    """Return a cached ``recipe`` with up to ``view_count`` views, and their epoch limit."""
    views = tuple(view for view in VIEWS if can_flip or not view.is_flipped)[:view_count]
    crop_count = max(math.prod(recipe.resize_policy.scale) / math.prod(recipe.crop_size), 1)
    pass_count = MAX_DETECTOR_PASSES if stats.task.predicts_instances else MAX_SEGMENTOR_PASSES
    return replace(recipe, views=views, epochs=pass_count * len(views) * crop_count)


def choose_cached_recipe(recipe: Recipe, stats: DatasetStats) -> Recipe | None:
    """Return ``recipe`` with one cached view, or None if it must compute its backbone each step.

    Tiles are at random positions, and so never repeat. On a GPU, the backbone is cheap enough
    for full augmentation.
    """
    if not recipe.is_cacheable or recipe.resize_policy.tiling or torch.cuda.is_available():
        return None
    cached = replace(
        recipe,
        views=VIEWS[:1],
        crop_size=_choose_crop_size(recipe, stats),
        batch_size=recipe.batch_size if stats.task.predicts_instances else SEGMENTOR_BATCH_SIZE,
        model_overrides=MappingProxyType({**recipe.model_overrides, "backbone.frozen": True}),
    )
    return cached if fits_on_disk(cached, stats) else None
