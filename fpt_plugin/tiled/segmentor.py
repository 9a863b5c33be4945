"""Semantic segmentation in tiles. Requires mmseg."""

import math
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import MODELS
from mmengine.structures import PixelData

from ..data.tiles import OVERLAP, Tile
from ..segmentation import GuidedEncoderDecoder
from .base import TiledModel

# If a tile has more logits than this at its size in the image, its labels are upsampled instead.
MAX_LOGITS = 2**25


@MODELS.register_module()
class TiledSegmentor(TiledModel, GuidedEncoderDecoder):
    """Stores one byte for each pixel. mmseg's sliding window stores every logit, several times."""

    def _predict_labels(self, image: np.ndarray, tile: Tile, sample_type: type) -> np.ndarray:
        ratio = min(1, (MAX_LOGITS / self.out_channels / math.prod(tile.size)) ** 0.5)
        width, height = (max(round(side * ratio), 1) for side in tile.size)
        labels = self.predict_tile(image, tile, sample_type, (width, height)).pred_sem_seg.data[0]
        return cv2.resize(labels.byte().numpy(), tile.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def predict_image(self, image: np.ndarray, sample: Any) -> Any:
        """Set ``sample.pred_sem_seg`` for ``image`` (height, width, 3), and return ``sample``."""
        image_size = image.shape[1], image.shape[0]
        label_map = np.zeros(image.shape[:2], np.uint8)
        scale_factor = self.tiling.get_scale_factors(image_size)[0]
        for tile in self.tiling.iter_tiles(scale_factor, image_size):
            labels = self._predict_labels(image, tile, type(sample))
            # The previous tile keeps the half of the overlap that is at this tile's edge.
            x = int(tile.size[0] * OVERLAP / 2) if tile.left > 0 else 0
            y = int(tile.size[1] * OVERLAP / 2) if tile.top > 0 else 0
            label_map[tile.top + y : tile.bottom, tile.left + x : tile.right] = labels[y:, x:]
        sample.pred_sem_seg = PixelData(data=torch.from_numpy(label_map)[None])
        return sample
