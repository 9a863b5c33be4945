"""Ground-truth instance masks whose memory is proportional to their boxes. Requires mmdet."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import mmcv
import numpy as np
import torch
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.structures.mask import BitmapMasks
from torchvision.ops import roi_align

from ..errors import UsageError
from .masks import convert_to_rle, decode_rle_crop, get_rle_box


class MaskCrop(NamedTuple):
    """A bitmap, and the image coordinates of its first pixel. The mask is zero outside it."""

    bitmap: np.ndarray
    left: int
    top: int

    @property
    def right(self) -> int:
        return self.left + self.bitmap.shape[1]

    @property
    def bottom(self) -> int:
        return self.top + self.bitmap.shape[0]


def _get_source_indices(length: int, new_length: int) -> np.ndarray:
    """Return the index that mmcv's nearest-neighbor resize reads for each index of its output."""
    indices = np.arange(length, dtype=np.float32)[None]
    return mmcv.imresize(indices, (new_length, 1), interpolation="nearest")[0].astype(int)


class CroppedMasks(BitmapMasks):
    """``BitmapMasks`` that stores each mask only inside its bounding box.

    Indexing, resizing, flipping, padding, cropping and the mask targets work on the crops, with
    upstream's results. Any other use builds the full-size ``masks``, and then every method is
    upstream's.

    Args:
        crops: The masks.
        height: The image's height.
        width: The image's width.
    """

    def __init__(self, crops: Sequence[MaskCrop], height: int, width: int) -> None:
        self.crops = list(crops)
        self.height = height
        self.width = width

    @cached_property
    def masks(self) -> np.ndarray:
        """The full-size bitmaps, as (instances, height, width)."""
        masks = np.zeros((len(self.crops), self.height, self.width), np.uint8)
        for mask, crop in zip(masks, self.crops, strict=True):
            mask[crop.top : crop.bottom, crop.left : crop.right] = crop.bitmap
        return masks

    @property
    def is_materialized(self) -> bool:
        """Whether ``masks`` exists. Transforms edit it in place, so ``crops`` may be outdated."""
        return "masks" in vars(self)

    def __len__(self) -> int:
        return len(self.masks if self.is_materialized else self.crops)

    def __getitem__(self, index: Any) -> BitmapMasks:
        if self.is_materialized:
            return super().__getitem__(index)
        if isinstance(index, torch.Tensor):
            index = index.cpu().numpy()
        indices = np.atleast_1d(np.arange(len(self))[index])
        return CroppedMasks([self.crops[i] for i in indices], self.height, self.width)

    @classmethod
    def cat(cls, masks: Sequence[BitmapMasks]) -> BitmapMasks:
        """Return the concatenation of ``masks``."""
        if not all(isinstance(item, cls) and not item.is_materialized for item in masks):
            return BitmapMasks.cat(masks)
        crops = [crop for item in masks for crop in item.crops]
        return cls(crops, masks[0].height, masks[0].width)

    def rescale(self, scale: Any, interpolation: str = "nearest") -> BitmapMasks:
        """Return the masks resized as ``mmcv.imrescale`` resizes their image."""
        width, height = mmcv.rescale_size((self.width, self.height), scale)
        return self.resize((height, width), interpolation)

    def resize(self, out_shape: Sequence[int], interpolation: str = "nearest") -> BitmapMasks:
        """Return the masks resized to ``out_shape``, a height and a width."""
        if self.is_materialized or interpolation != "nearest":
            return super().resize(out_shape, interpolation)
        rows = _get_source_indices(self.height, out_shape[0])
        columns = _get_source_indices(self.width, out_shape[1])
        crops = []
        for crop in self.crops:
            top, bottom = rows.searchsorted([crop.top, crop.bottom]).tolist()
            left, right = columns.searchsorted([crop.left, crop.right]).tolist()
            bitmap = crop.bitmap[rows[top:bottom] - crop.top]
            crops.append(MaskCrop(bitmap.take(columns[left:right] - crop.left, 1), left, top))
        return CroppedMasks(crops, *out_shape)

    def flip(self, flip_direction: str = "horizontal") -> BitmapMasks:
        """Return the masks flipped in the ``horizontal``, ``vertical`` or ``diagonal`` sense."""
        if self.is_materialized or flip_direction != "horizontal":
            return super().flip(flip_direction)
        crops = [
            MaskCrop(crop.bitmap[:, ::-1], self.width - crop.right, crop.top) for crop in self.crops
        ]
        return CroppedMasks(crops, self.height, self.width)

    def pad(self, out_shape: Sequence[int], pad_val: int = 0) -> BitmapMasks:
        """Return the masks padded on the bottom and the right to ``out_shape``."""
        if self.is_materialized or pad_val != 0:
            return super().pad(out_shape, pad_val)
        return CroppedMasks(self.crops, *out_shape)

    def crop(self, bbox: np.ndarray) -> BitmapMasks:
        """Return the masks inside ``bbox``: a left, top, right and bottom."""
        left, top, right, bottom = np.clip(bbox, 0, [self.width, self.height] * 2).tolist()
        if self.is_materialized or right <= left or bottom <= top:
            return super().crop(bbox)
        crops = []
        for crop in self.crops:
            x, y = np.clip([crop.left, crop.top], [left, top], [right, bottom]).tolist()
            rows = slice(max(top - crop.top, 0), max(bottom - crop.top, 0))
            columns = slice(max(left - crop.left, 0), max(right - crop.left, 0))
            crops.append(MaskCrop(crop.bitmap[rows, columns], x - left, y - top))
        return CroppedMasks(crops, bottom - top, right - left)

    def _align_rois(self, crop: MaskCrop, boxes: torch.Tensor, out_shape: Any) -> torch.Tensor:
        # RoIAlign replicates its input's edge, so add zeros wherever the image continues.
        left = min(crop.left, 1)
        top = min(crop.top, 1)
        padding = (top, int(crop.bottom < self.height)), (left, int(crop.right < self.width))
        bitmap = torch.from_numpy(np.pad(crop.bitmap, padding).astype(np.float32))
        offset = boxes.new_tensor([crop.left - left, crop.top - top] * 2)
        return roi_align(bitmap[None, None], [boxes - offset], out_shape, aligned=True)[:, 0]

    def crop_and_resize(
        self,
        bboxes: Any,
        out_shape: tuple[int, int],
        inds: Any,
        device: Any = "cpu",
        interpolation: str = "bilinear",
        binarize: bool = True,
    ) -> BitmapMasks:
        """Return the mask target of each of ``bboxes``, from the mask at its index in ``inds``."""
        if self.is_materialized or not self.crops:
            return super().crop_and_resize(bboxes, out_shape, inds, device, interpolation, binarize)
        boxes = torch.as_tensor(bboxes).float().cpu()
        indices = torch.as_tensor(inds).cpu()
        targets = torch.zeros(len(boxes), *out_shape)
        for index in indices.unique().tolist():
            if self.crops[index].bitmap.size:
                is_selected = indices == index
                targets[is_selected] = self._align_rois(
                    self.crops[index], boxes[is_selected], out_shape
                )
        return BitmapMasks((targets >= 0.5 if binarize else targets).numpy(), *out_shape)


class LoadCroppedAnnotations(LoadAnnotations):
    """mmdet's ``LoadAnnotations``, with ``gt_masks`` as :class:`CroppedMasks`."""

    def _load_masks(self, results: dict) -> None:
        if not self.poly2mask:
            super()._load_masks(results)
            return
        height, width = results["ori_shape"]
        crops = []
        for mask in self._process_masks(results):
            rle = convert_to_rle(mask, (width, height))
            if tuple(rle["size"]) != (height, width):
                raise UsageError(
                    f"{results.get('img_path')} is {width}x{height}, but one of its RLE masks is "
                    f"{rle['size'][1]}x{rle['size'][0]}"
                )
            box = get_rle_box(rle)
            crops.append(MaskCrop(decode_rle_crop(rle, box), *box[:2]))
        results["gt_masks"] = CroppedMasks(crops, height, width)


def use_cropped_masks(pipeline: Sequence) -> list:
    """Return ``pipeline`` with :class:`LoadCroppedAnnotations` for each ``LoadAnnotations``."""
    return [
        dict(item, type=LoadCroppedAnnotations)
        if isinstance(item, dict) and item.get("type") == "LoadAnnotations"
        else item
        for item in pipeline
    ]
