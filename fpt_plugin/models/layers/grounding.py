"""Guided upsampling, for LatentFPT's top-down path and for a head's logits."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...functional.checks import check_choice
from ...functional.local_attention.grounding import upsample_by_grounding
from .conv import NeckConv

GUIDE_CHANNELS = 32
IMAGE_GUIDE_CHANNELS = 16
# The initial weights of feature distance (a) and of spatial distance (b), for each window size.
INITIAL_SHARPNESS = {3: (4.0, 1.0), 5: (6.0, 0.4), 7: (8.0, 0.2)}
# Without a norm, the features' common offset would make all positions similar.
DEFAULT_NORM = dict(type="ImageNorm", centered=True)


class Grounding(nn.Module):
    """Upsamples a coarse feature map, so that it follows the edges of a finer one.

    The queries and keys share one projection. That makes it a joint bilateral upsampling at
    initialization, where two random projections would give a blur.

    Args:
        projection: Computes the guide from the finer feature map.
        window: The side length of the window in the coarse feature map.
    """

    def __init__(self, projection: nn.Module, window: int) -> None:
        super().__init__()
        check_choice("window", window, tuple(INITIAL_SHARPNESS))
        self.window = window
        self.projection = projection
        # The logarithms of a and b relative to their initial values, where weight decay leads.
        self.sharpness = nn.Parameter(torch.zeros(2))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """Upsample ``coarse`` (B, C, h, w) to the size of the guide that ``fine`` gives."""
        a, b = INITIAL_SHARPNESS[self.window]
        a_gain, b_gain = self.sharpness.exp().unbind()
        return upsample_by_grounding(
            self.projection(fine), coarse, a * a_gain, b * b_gain, self.window
        )


def build_feature_guide(channels: int, norm_cfg: dict | None) -> nn.Module:
    """Return the projection from a feature map with ``channels`` to a guide of the same size."""
    return NeckConv(channels, GUIDE_CHANNELS, 1, norm_cfg=norm_cfg or DEFAULT_NORM)


def build_image_guide(norm_cfg: dict | None) -> nn.Module:
    """Return the projection from an image (B, 3, H, W) to a guide at stride 2."""
    channels = IMAGE_GUIDE_CHANNELS
    norm_cfg = norm_cfg or DEFAULT_NORM
    relu = dict(type="ReLU")
    layers = OrderedDict[str, nn.Module](
        # An even kernel is centered on its 2x2 pixels. The extra padding completes an odd border.
        pad=nn.ZeroPad2d((1, 2, 1, 2)),
        reduce=NeckConv(3, channels, 4, stride=2, padding=0, norm_cfg=norm_cfg, act_cfg=relu),
        mix=NeckConv(channels, channels, 3, norm_cfg=norm_cfg),
    )
    return nn.Sequential(layers)


class LogitUpsampler(nn.Module):
    """Upsamples logits by a ``grounding`` whose guide comes from the image.

    Its ``gate`` is 1, and is not learned. At 0, the upsampling in evaluation is bilinear.
    """

    gate: Tensor

    def __init__(self, grounding: Grounding) -> None:
        super().__init__()
        self.grounding = grounding
        self.register_buffer("gate", torch.ones(()), persistent=False)

    def forward(self, image: Tensor, logits: Tensor) -> Tensor:
        """Return ``logits`` (B, C, h, w) at the size of the guide of ``image`` (B, 3, H, W)."""
        grounded = self.grounding(image, logits)
        if self.training:
            return grounded
        bilinear = F.interpolate(logits, grounded.shape[2:], mode="bilinear")
        return bilinear + self.gate * (grounded - bilinear)
