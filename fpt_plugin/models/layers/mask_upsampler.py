"""Grounding for the masks of a RoI head."""

import torch
import torchvision.ops  # noqa: F401  (registers roi_align)
from torch import Tensor, nn

from ...functional.precision import disable_autocast, upcast_to_float32
from .conv import NeckConv
from .grounding import IMAGE_GUIDE_CHANNELS, Grounding, LogitUpsampler

# RoIAlign's samples along each axis of a bin.
SAMPLING_RATIO = 2


class RoIGrounding(Grounding):
    """Grounding of a batch of RoIs, whose positions are not those of the image."""


class MaskUpsampler(nn.Module):
    """Doubles the resolution of each RoI's mask logits, by grounding in its crop of the image."""

    def __init__(self, window: int) -> None:
        super().__init__()
        channels = IMAGE_GUIDE_CHANNELS
        norm_cfg = dict(type="BN")
        guide = nn.Sequential(
            NeckConv(3, channels, 3, norm_cfg=norm_cfg, act_cfg=dict(type="ReLU")),
            NeckConv(channels, channels, 3, norm_cfg=norm_cfg),
        )
        self.logits = LogitUpsampler(RoIGrounding(guide, window))

    def forward(self, image: Tensor, rois: Tensor, logits: Tensor) -> Tensor:
        """Upsample ``logits`` (N, C, h, w) of ``rois`` (N, 5) in ``image`` (B, 3, H, W)."""
        height, width = (2 * side for side in logits.shape[2:])
        image = upcast_to_float32(image)
        options = 1.0, height, width, SAMPLING_RATIO, True
        with disable_autocast(image):
            crops = torch.ops.torchvision.roi_align(image, rois.to(image.dtype), *options)
        return self.logits(crops, logits)
