"""The thumbnail of an image, with overlays of its ground truth and its prediction."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from ...data.masks import Size, find_contours
from ...inference.colors import get_color
from .records import DetectionRecord, Instances, SegmentationRecord, get_thumbnail_size

# These limits bound the size of the file, however many instances an image has.
MAX_SHAPES = 300
MAX_VERTICES = 3000
MAX_POLYGONS_PER_SHAPE = 20
MAX_LEGEND_LABELS = 12


@dataclass(frozen=True)
class Shape:
    """One instance in thumbnail pixels. ``box`` is xywh, and ground truth has no ``score``."""

    label: int
    box: list[float]
    polygons: list[list[int]]
    score: float | None


@dataclass(frozen=True)
class Overlay:
    """Instances, or a label map as a data URL with the labels that its legend lists."""

    legend_labels: list[int] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    label_map_url: str = ""


@dataclass(frozen=True)
class Visualization:
    """A thumbnail of ``size``, as a data URL, and its two overlays."""

    path: str
    size: Size
    image_url: str
    ground_truth: Overlay
    prediction: Overlay


def _encode_data_url(image: Image.Image, image_format: str, **options: object) -> str:
    image.save(buffer := io.BytesIO(), image_format, **options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _build_label_map_overlay(png: bytes, class_count: int) -> Overlay:
    label_map = Image.open(io.BytesIO(png))
    counts = np.array(label_map.histogram()[:class_count])
    largest = np.argsort(-counts)[:MAX_LEGEND_LABELS].tolist()
    legend_labels = [label for label in largest if counts[label] > counts.sum() / 500]
    label_map.putpalette([channel for label in range(256) for channel in get_color(label)])
    # Ignored pixels are transparent.
    alpha = bytes([255] * class_count + [0] * (256 - class_count))
    url = _encode_data_url(label_map, "png", transparency=alpha)
    return Overlay(legend_labels, label_map_url=url)


def _simplify_contour(contour: np.ndarray) -> list[int]:
    vertices = cv2.approxPolyDP(contour.astype(np.float32), epsilon=0.5, closed=True)
    return vertices.ravel().round().astype(int).tolist()


def _build_instance_overlay(
    instances: Instances, scores: Sequence[float | None], size: Size
) -> Overlay:
    """Return the overlay of the first ``len(scores)`` of ``instances`` in an image of ``size``."""
    scale_factor = np.divide(get_thumbnail_size(size), size)
    shapes = []
    vertex_count = 0
    for index, score in enumerate(scores[:MAX_SHAPES]):
        top_left, bottom_right = instances.boxes[index].reshape(2, 2) * scale_factor
        polygons = []
        if vertex_count < MAX_VERTICES and index < len(instances.masks) and instances.masks[index]:
            contours = find_contours(instances.masks[index], size)[:MAX_POLYGONS_PER_SHAPE]
            polygons = [_simplify_contour(contour * scale_factor) for contour in contours]
        vertex_count += sum(map(len, polygons)) // 2
        box = np.r_[top_left, bottom_right - top_left].round(1).tolist()
        shapes.append(Shape(int(instances.labels[index]), box, polygons, score))
    return Overlay(shapes=shapes)


def build_visualization(
    record: DetectionRecord | SegmentationRecord,
    rgb: np.ndarray,
    class_count: int,
    confidence_threshold: float,
) -> Visualization:
    """Return the visualization of ``record`` on its image ``rgb``.

    Detections below ``confidence_threshold`` are omitted.
    """
    size = get_thumbnail_size(record.size)
    thumbnail = Image.fromarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    if isinstance(record, SegmentationRecord):
        ground_truth = _build_label_map_overlay(record.ground_truth, class_count)
        prediction = _build_label_map_overlay(record.prediction, class_count)
    else:
        no_scores = [None] * len(record.ground_truth.labels)
        scores = record.scores[record.scores >= confidence_threshold].tolist()
        ground_truth = _build_instance_overlay(record.ground_truth, no_scores, record.size)
        prediction = _build_instance_overlay(record.prediction, scores, record.size)
    image_url = _encode_data_url(thumbnail, "jpeg", quality=75)
    return Visualization(record.path, size, image_url, ground_truth, prediction)
