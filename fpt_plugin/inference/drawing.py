"""Draws boxes, masks, label maps and their captions on an image.

The visualizers of mmdet and mmseg render with matplotlib, which takes longer than a small network
and cannot run in a background thread.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..data.masks import decode_rle_crop, get_rle_box
from .colors import Color, get_text_color

MASK_OPACITY = 0.4
LABEL_MAP_OPACITY = 0.5
MIN_FONT_SIZE = 10
# The font size and the line width, as fractions of the geometric mean of the image's sides.
FONT_FRACTION = 1 / 45
LINE_FRACTION = 1 / 320
# Captions are placed on a subsampled label map, with at least this many cells on its longer side.
CAPTION_GRID_SIZE = 96


@lru_cache(maxsize=8)
def _load_font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def _find_region_centers(label_map: np.ndarray) -> dict[int, np.ndarray]:
    """Return, for each label in the map, the (x, y) that is farthest from its regions' edges."""
    stride = max(max(label_map.shape) // CAPTION_GRID_SIZE, 1)
    padded = np.pad(label_map[::stride, ::stride].astype(np.int32), 1, constant_values=-1)
    centers = {}
    for label in np.unique(padded)[1:].tolist():
        distances = cv2.distanceTransform((padded == label).astype(np.uint8), cv2.DIST_L2, 3)
        centers[label] = stride * (np.array(cv2.minMaxLoc(distances)[3]) - 1)
    return centers


class Canvas:
    """A copy of an image to draw on. Its methods take coordinates in the original image.

    Args:
        rgb: The image, (height, width, 3).
        font_path: The font of the captions.
        max_pixels: A larger image is downscaled to this many pixels.
    """

    def __init__(self, rgb: np.ndarray, font_path: str, max_pixels: float = math.inf) -> None:
        height, width = rgb.shape[:2]
        ratio = min(1, math.sqrt(max_pixels / (height * width)))
        self.size = max(round(width * ratio), 1), max(round(height * ratio), 1)
        self.scale_factor = np.divide(self.size, (width, height))
        # Area averaging is several times slower, and only a stronger reduction needs it.
        interpolation = cv2.INTER_LINEAR if ratio >= 0.5 else cv2.INTER_AREA
        self.pixels = cv2.resize(rgb, self.size, interpolation=interpolation)
        mean_side = math.sqrt(math.prod(self.size))
        self.line_width = max(round(mean_side * LINE_FRACTION), 1)
        self.font = _load_font(font_path, max(round(mean_side * FONT_FRACTION), MIN_FONT_SIZE))
        # Each caption's text, background color, (x, y), and anchor as fractions of its size.
        self._captions: list[tuple[str, Color, np.ndarray, tuple[float, float]]] = []

    def draw_box(self, box: np.ndarray, color: Color, caption: str) -> None:
        """Draw an xyxy ``box``, with ``caption`` above it."""
        corners = (box.reshape(2, 2) * self.scale_factor).round().astype(int)
        top_left, bottom_right = corners.tolist()
        cv2.rectangle(self.pixels, top_left, bottom_right, color, self.line_width)
        self._captions.append((caption, color, corners[0], (0, 1)))

    def draw_mask(self, rle: dict, color: Color) -> None:
        """Fill a mask translucently, and outline it."""
        box = get_rle_box(rle)
        if not (crop := decode_rle_crop(rle, box)).size:
            return
        left, top = (self.scale_factor * box[:2]).astype(int).tolist()
        right, bottom = np.ceil(self.scale_factor * box[2:]).astype(int).tolist()
        region = self.pixels[top:bottom, left:right]
        # Area averaging keeps every pixel that the mask touches, so thin objects stay visible.
        crop = cv2.resize(crop * 255, region.shape[1::-1], interpolation=cv2.INTER_AREA)
        blend = np.column_stack([np.eye(3) * (1 - MASK_OPACITY), np.multiply(color, MASK_OPACITY)])
        cv2.copyTo(cv2.transform(region, blend), crop, region)
        contours, _ = cv2.findContours(crop, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.polylines(region, contours, isClosed=True, color=color)

    def draw_label_map(
        self, label_map: np.ndarray, palette: Sequence[Color], names: Sequence[str]
    ) -> None:
        """Tint each pixel with its class's color. Labels that have no name are not drawn."""
        labels: np.ndarray = cv2.resize(label_map, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        colors = np.array(palette, np.uint8).take(labels, axis=0, mode="clip")
        tinted = cv2.addWeighted(self.pixels, 1 - LABEL_MAP_OPACITY, colors, LABEL_MAP_OPACITY, 0)
        cv2.copyTo(tinted, (labels < len(names)).view(np.uint8), self.pixels)
        for label, center in _find_region_centers(labels).items():
            if label < len(names):
                self._captions.append((names[label], tuple(palette[label]), center, (0.5, 0.5)))

    def to_image(self) -> Image.Image:
        """Return the drawing, with the captions above all shapes and inside the image."""
        image = Image.fromarray(self.pixels)
        draw = ImageDraw.Draw(image)
        padding = self.line_width
        for text, color, position, anchor in self._captions:
            size = np.array([self.font.getlength(text) + 2 * padding, sum(self.font.getmetrics())])
            corner = np.minimum(position - size * anchor, self.size - size).clip(0).round()
            left, top = corner.tolist()
            draw.rectangle((left, top, *(corner + size - 1).tolist()), color)
            draw.text((left + padding, top), text, get_text_color(color), self.font)
        return image
