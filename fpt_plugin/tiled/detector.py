"""Faster R-CNN and Mask R-CNN in tiles. Requires mmdet."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmdet.models import TwoStageDetector
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torchvision.ops import batched_nms

from ..constants import COCO_MAX_DETECTIONS
from ..data.detection_limit import get_detection_limit
from ..data.masks import Size, import_mask_api, serialize_rle
from ..data.tiles import OVERLAP, Tile
from ..models.guided_features import GuidedModel
from .base import TiledModel
from .fragments import TileDetection, group_fragments

# Merged fragments are a part of a larger detection if this fraction of their box is inside it.
MIN_CONTAINED_FRACTION = 0.8


class _Instance:
    """An object in the image: one whole detection, or the fragments of a long object."""

    def __init__(self, parts: Sequence[TileDetection], image_size: Size) -> None:
        self.parts = parts
        self.image_size = image_size
        boxes = np.array([part.box for part in parts])
        self.box = np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
        self.score = max(part.score for part in parts)
        self.label = parts[0].label

    @cached_property
    def rle(self) -> dict:
        rles = [part.encode_mask(self.image_size) for part in self.parts]
        return serialize_rle(import_mask_api().merge(rles)) if len(rles) > 1 else rles[0]

    def is_part_of(self, other: "_Instance") -> bool:
        if other.label != self.label or other.score < self.score:
            return False
        sides = np.minimum(self.box[2:], other.box[2:]) - np.maximum(self.box[:2], other.box[:2])
        return sides.clip(0).prod() >= MIN_CONTAINED_FRACTION * (self.box[2:] - self.box[:2]).prod()


def _iter_tile_detections(tile: Tile, instances: InstanceData) -> Iterator[TileDetection]:
    instances = instances.numpy()
    boxes = tile.to_image_coordinates(instances.bboxes)
    for index, box in enumerate(boxes):
        mask_crop = None
        if "masks" in instances:
            left, top, right, bottom = instances.bboxes[index].round().astype(int).clip(0)
            mask_crop = instances.masks[index, top:bottom, left:right].astype(np.uint8)
        yield TileDetection(tile, box, instances.scores[index], instances.labels[index], mask_crop)


def _assemble_instances(detections: list[TileDetection], image_size: Size) -> list[_Instance]:
    """Merge fragments, and drop the other cut detections: their objects are whole elsewhere."""
    groups = group_fragments(detections)
    fragments = {detection for group in groups for detection in group}
    whole = [[item] for item in detections if item not in fragments and not item.is_cut(image_size)]
    return [_Instance(parts, image_size) for parts in whole + groups]


def _convert_to_instance_data(instances: list[_Instance]) -> InstanceData:
    return InstanceData(
        bboxes=torch.from_numpy(np.reshape([item.box for item in instances], (-1, 4))).float(),
        scores=torch.tensor([item.score for item in instances], dtype=torch.float),
        labels=torch.tensor([item.label for item in instances], dtype=torch.long),
    )


@MODELS.register_module()
class TiledDetector(TiledModel, GuidedModel, TwoStageDetector):
    """Detects objects in overlapping tiles at each scale factor. Its masks are RLEs.

    A small object is whole in some tile, and a large one at a lower scale factor. An object that
    is whole in no tile is merged from its fragments. NMS removes the duplicates.

    Args:
        max_detections: An image has at most this many detections times its number of tiles.
    """

    def __init__(
        self, *args: Any, max_detections: int = COCO_MAX_DETECTIONS, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.max_detections = max_detections

    def _detect_in_tiles(
        self, image: np.ndarray, tiles: Sequence[Tile], sample: Any
    ) -> list[TileDetection]:
        limit = get_detection_limit(self)
        detections: list[TileDetection] = []
        for tile in tiles:
            output = self.predict_tile(image, tile, type(sample), tile.scaled_size)
            if limit is not None and len(output.pred_instances) >= limit.value:
                sample.set_metainfo(dict(reached_limit=str(limit)))
            detections += _iter_tile_detections(tile, output.pred_instances)
        return detections

    def _remove_duplicates(self, instances: list[_Instance]) -> list[_Instance]:
        """Return the instances that NMS keeps, in descending order of score."""
        iou_threshold = self.test_cfg.rcnn.nms.iou_threshold
        data = _convert_to_instance_data(instances)
        indices = batched_nms(data.bboxes, data.scores, data.labels, iou_threshold).tolist()
        kept = [instances[index] for index in indices]
        if not self.with_mask:
            return kept
        # Parallel diagonal objects have almost the same box, so their masks decide.
        suppressed = [instances[index] for index in sorted({*range(len(instances))} - {*indices})]
        for item in sorted(suppressed, key=lambda item: -item.score):
            if len(item.parts) == 1:
                continue
            rles = [other.rle for other in kept if other.label == item.label]
            ious = import_mask_api().iou([item.rle], rles, [0] * len(rles))
            if np.max(ious, initial=0) <= iou_threshold:
                kept.append(item)
        return sorted(kept, key=lambda item: -item.score)

    def predict_image(self, image: np.ndarray, sample: Any) -> Any:
        """Set ``sample.pred_instances`` for ``image`` (height, width, 3), and return ``sample``.

        If the image or a tile reaches a detection limit, ``sample.reached_limit`` names it.
        """
        image_size = image.shape[1], image.shape[0]
        instances: list[_Instance] = []
        tile_count = 0
        min_length = 0.0
        for scale_factor in self.tiling.get_scale_factors(image_size):
            tiles = list(self.tiling.iter_tiles(scale_factor, image_size))
            tile_count += len(tiles)
            detections = self._detect_in_tiles(image, tiles, sample)
            added = [
                item
                for item in _assemble_instances(detections, image_size)
                if (item.box[2:] - item.box[:2]).max() >= min_length
            ]
            instances = [
                item
                for item in instances
                if len(item.parts) == 1 or not any(map(item.is_part_of, added))
            ]
            instances += added
            # This scale factor detects smaller objects better than the next one does.
            min_length = OVERLAP * self.tiling.size / scale_factor / 2
        kept = self._remove_duplicates(instances)
        if len(kept) > self.max_detections * tile_count:
            kept = kept[: self.max_detections * tile_count]
            sample.set_metainfo(dict(reached_limit=f"model.max_detections={self.max_detections}"))
        sample.pred_instances = _convert_to_instance_data(kept)
        if self.with_mask:
            sample.pred_instances.masks = [item.rle for item in kept]
        return sample
