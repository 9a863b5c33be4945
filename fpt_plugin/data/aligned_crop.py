"""Random crops on the grid of a backbone's coarsest feature map, so that cached maps can be cut."""

import math

import numpy as np

CROP_ALIGNMENT = 32
# What a pipeline's last transform must pack for FeatureCacheHook.
CROP_META_KEYS = ("uncropped_img", "crop_offset")


def _draw_axis_offset(side: int, crop_side: int) -> int:
    last_index = max(math.ceil((side - crop_side) / CROP_ALIGNMENT), 0)
    # The first and the last offset are more likely, as no other crop covers the image's border.
    margin = crop_side // (4 * CROP_ALIGNMENT)
    index = np.random.randint(-margin, last_index + margin + 1)
    return CROP_ALIGNMENT * min(max(index, 0), last_index)


def draw_aligned_offset(image: np.ndarray, crop_size: tuple[int, int]) -> tuple[int, int]:
    """Return the top and left of a random crop of ``crop_size`` (height, width) in ``image``.

    Both are multiples of ``CROP_ALIGNMENT``, so a crop at the bottom or right may be smaller.
    """
    top, left = map(_draw_axis_offset, image.shape[:2], crop_size)
    return top, left


def record_crop(results: dict, offset: tuple[int, int]) -> None:
    """Set the keys of ``CROP_META_KEYS``, before ``results["img"]`` is cropped at ``offset``."""
    results.update(uncropped_img=np.ascontiguousarray(results["img"]), crop_offset=offset)
