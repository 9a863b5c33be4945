"""Loads a path, a PIL image or an array as a config's test pipeline loads a file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from mmengine.dataset import Compose
from PIL import Image, ImageOps

from ..data.images import (
    check_not_truncated,
    check_pixel_count,
    convert_to_rgb,
    is_tiff,
    read_header,
    wrap_decode_errors,
)
from ..data.masks import Size
from ..data.transforms import ReadImage
from ..errors import UsageError, wrap_errors

ImageSource: TypeAlias = str | os.PathLike | Image.Image | np.ndarray
# The band counts of grayscale, RGB and RGBA.
COLOR_BAND_COUNTS = (1, 3, 4)


class ImageLoader:
    """Returns a pipeline's dict, with the full-size BGR image in ``img``.

    Args:
        transform_cfgs: The transforms of the test pipeline that load the image.
    """

    def __init__(self, transform_cfgs: Sequence[dict]) -> None:
        self.transforms = Compose(list(transform_cfgs))
        self.reader: Any = self.transforms.transforms[0]
        self.value_range = getattr(self.reader, "value_range", None)
        self.band_groups = getattr(self.reader, "bands", None)

    def load(self, source: ImageSource, annotated_size: Size | None = None) -> dict:
        """Load an image.

        Args:
            source: A file, a PIL image, or an array of (height, width, bands) in RGB order.
            annotated_size: The width and height in a file's annotations, which decide whether
                its EXIF orientation applies.
        """
        if isinstance(source, (str, os.PathLike)):
            return self._load_file(Path(source).expanduser(), annotated_size)
        if isinstance(source, Image.Image):
            return self._load_bands(self._decode_pil_image(source))
        if not isinstance(source, np.ndarray):
            type_name = type(source).__name__
            raise UsageError(f"an image must be a path, a PIL image or an array, got {type_name}")
        self._check_array(source)
        return self._load_bands(np.atleast_3d(source))

    def _load_file(self, path: Path, annotated_size: Size | None) -> dict:
        results: dict[str, Any] = dict(img_path=str(path), img_id=0)
        # Another loader may accept a TIFF that read_header rejects.
        if isinstance(self.reader, ReadImage) or not is_tiff(path):
            header = read_header(path)
            check_not_truncated(path)
            if annotated_size in (header.oriented_size, header.stored_size):
                results["width"], results["height"] = annotated_size
        with wrap_errors(f"{path} is not a readable image", (AssertionError,)):
            return self.transforms(results)

    def _decode_pil_image(self, image: Image.Image) -> np.ndarray:
        check_pixel_count("the image", image.size)
        with wrap_decode_errors(getattr(image, "filename", None) or "the PIL image"):
            if getattr(self.reader, "apply_orientation", True):
                image = ImageOps.exif_transpose(image)
            is_high_depth = image.mode.startswith(("I", "F"))
            if not (is_high_depth or image.mode == "RGB" or self.band_groups):
                image = image.convert("RGB")
            return np.atleast_3d(np.asarray(image))

    def _check_array(self, array: np.ndarray) -> None:
        has_valid_shape = array.size and array.ndim in (2, 3)
        if not has_valid_shape or not (
            self.band_groups or np.atleast_3d(array).shape[2] in COLOR_BAND_COUNTS
        ):
            raise UsageError(
                f"an image array must have the shape (height, width, 3), got {array.shape}. "
                "Pass several images as a list"
            )
        if array.dtype != np.uint8 and self.value_range is None:
            raise UsageError(
                f"this model takes uint8 arrays with values from 0 to 255, got {array.dtype}"
            )
        check_pixel_count("the image", (array.shape[1], array.shape[0]))

    def _load_bands(self, bands: np.ndarray) -> dict:
        if self.band_groups is None:
            bands = bands[..., :3]  # Without the alpha channel.
        with wrap_errors("the image does not suit this model", (ValueError,)):
            rgb = convert_to_rgb(bands, self.value_range, self.band_groups)
        is_gray = "grayscale" in getattr(self.reader, "color_type", "")
        pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY if is_gray else cv2.COLOR_RGB2BGR)
        if getattr(self.reader, "to_float32", False):
            pixels = pixels.astype(np.float32)
        shape = pixels.shape[:2]
        return dict(img=pixels, img_shape=shape, ori_shape=shape, img_path=None, img_id=0)
