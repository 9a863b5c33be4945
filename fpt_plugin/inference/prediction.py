"""A model's result for one image, and its conversion from mmdet's and mmseg's data samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..data.images import convert_bgr_to_bands, convert_to_rgb
from ..data.masks import Size, decode_rle_crop, encode_rle, get_rle_box
from .colors import Color, get_color
from .drawing import Canvas
from .fonts import select_font

DEFAULT_SCORE_THRESHOLD = 0.3
# The commands downscale a larger drawing to this many pixels. A 4K frame is just below it.
MAX_DRAWN_PIXELS = 2**23


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's result for one image, in that image's pixels.

    A detector sets ``boxes``, ``scores`` and ``labels``, in descending order of score, and
    ``masks`` if it predicts them. A segmentor sets ``label_map``. The others are None.

    Attributes:
        image: The image as the model read it: uint8 RGB, (height, width, 3).
        class_names: The name of each label.
        boxes: float32, (N, 4): left, top, right and bottom.
        scores: float32, (N,).
        labels: int64, (N,).
        rle_masks: Each mask in COCO's compressed RLE, which is JSON serializable.
        label_map: (height, width): uint8, or uint16 with more than 256 classes.
        palette: The RGB color of each label of ``label_map``.
        reached_limit: The detection limit that the result reached, as ``KEY=VALUE``.
    """

    image: np.ndarray = field(repr=False)
    class_names: list[str]
    boxes: np.ndarray | None = None
    scores: np.ndarray | None = None
    labels: np.ndarray | None = None
    rle_masks: list[dict] | None = field(default=None, repr=False)
    label_map: np.ndarray | None = None
    palette: Sequence[Color] = field(default=(), repr=False)
    reached_limit: str | None = None

    @cached_property
    def masks(self) -> np.ndarray | None:
        """bool, (N, height, width). It is decoded from ``rle_masks`` on first access."""
        if self.rle_masks is None:
            return None
        masks = np.zeros((len(self.rle_masks), *self.image.shape[:2]), bool)
        for mask, rle in zip(masks, self.rle_masks, strict=True):
            left, top, right, bottom = box = get_rle_box(rle)
            mask[top:bottom, left:right] = decode_rle_crop(rle, box)
        return masks

    def draw(
        self,
        score_threshold: float = 0,
        *,
        max_pixels: float = math.inf,
        colors: Sequence[Color] | None = None,
    ) -> Image.Image:
        """Return a copy of the image with the result drawn on it.

        Each instance has its own color, and a caption with its class and its confidence.

        Args:
            score_threshold: Instances with a lower score are omitted.
            max_pixels: A larger image is downscaled to this many pixels.
            colors: The RGB color of each instance, in place of the default ones.
        """
        font = select_font(self.class_names)
        canvas = Canvas(self.image, font.path, max_pixels)
        if self.label_map is not None:
            canvas.draw_label_map(self.label_map, self.palette, font.names)
        if self.boxes is None or self.labels is None:
            return canvas.to_image()
        # The highest scores are drawn last, so that they are on top.
        for index in reversed(range(len(self.boxes))):
            caption = font.names[self.labels[index]]
            if self.scores is not None:
                if self.scores[index] < score_threshold:
                    continue
                caption += f" {self.scores[index]:.2f}"
            color = get_color(index) if colors is None else tuple(map(int, colors[index]))
            if self.rle_masks is not None:
                canvas.draw_mask(self.rle_masks[index], color)
            canvas.draw_box(self.boxes[index], color, caption)
        return canvas.to_image()


def _convert_label_map(pixel_data: Any, metainfo: dict, size: Size) -> dict[str, Any]:
    class_count = len(metainfo["classes"])
    labels = pixel_data.data[0].cpu().numpy().astype(np.uint8 if class_count <= 256 else np.uint16)
    palette = metainfo.get("palette")
    if palette is None or isinstance(palette, str) or len(palette) != class_count:
        palette = map(get_color, range(class_count))
    return dict(
        label_map=cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT),
        palette=[tuple(map(int, color)) for color in palette],
    )


def _convert_instances(
    instances: Any, sample_size: Size, size: Size, score_threshold: float
) -> dict[str, Any]:
    # An image without annotations has gt_instances with no fields.
    if not instances.keys():
        return dict(boxes=np.zeros((0, 4), np.float32), labels=np.zeros(0, np.int64))
    fields: dict[str, Any] = {}
    order = np.arange(len(instances))
    if "scores" in instances:
        scores = instances.scores.float().cpu().numpy()
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= score_threshold)]
        fields["scores"] = scores[order]
    boxes = getattr(instances.bboxes, "tensor", instances.bboxes).float().cpu().numpy()[order]
    fields["boxes"] = (boxes * np.tile(np.divide(size, sample_size), 2)).astype(np.float32)
    fields["labels"] = instances.labels.long().cpu().numpy()[order]
    if "masks" in instances:
        # Annotated masks are in one of mmdet's containers.
        masks = instances.masks
        masks = masks.to_ndarray() if hasattr(masks, "to_ndarray") else masks
        fields["rle_masks"] = [encode_rle(masks[index], size) for index in order.tolist()]
    return fields


def convert_sample(
    bgr: np.ndarray,
    sample: Any,
    metainfo: dict,
    score_threshold: float = 0,
    *,
    is_ground_truth: bool = False,
) -> Prediction:
    """Return a data sample's prediction, scaled from ``sample.ori_shape`` to the image's size.

    Args:
        bgr: The image as the pipeline loads it.
        sample: The output of a detector or a segmentor.
        metainfo: The dataset's ``classes`` and ``palette``.
        score_threshold: Instances with a lower score are omitted.
        is_ground_truth: Whether to convert the sample's annotations instead. They have no scores.
    """
    if bgr.dtype == np.uint8 and bgr.shape[2:] == (3,):
        # numpy's copy of a reversed channel axis takes ten times as long.
        rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    else:
        rgb = np.ascontiguousarray(convert_to_rgb(convert_bgr_to_bands(bgr)))
    size = rgb.shape[1], rgb.shape[0]
    prefix = "gt" if is_ground_truth else "pred"
    if "pred_instances" in sample:
        instances = sample.get(f"{prefix}_instances", {})
        fields = _convert_instances(instances, sample.ori_shape[1::-1], size, score_threshold)
    else:
        fields = _convert_label_map(sample.get(f"{prefix}_sem_seg"), metainfo, size)
    return Prediction(rgb, list(metainfo["classes"]), **fields)
