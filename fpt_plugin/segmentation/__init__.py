"""Decode heads, losses and a segmentor. Importing this needs mmseg, and registers them."""

from .heads import (
    GroundedFCNHead,
    GroundedFPNHead,
    GroundedLogits,
    GroundedUPerHead,
    GuidedEncoderDecoder,
)
from .losses import BatchDiceLoss, PriorCorrectedLoss

__all__ = [
    "BatchDiceLoss",
    "GroundedFCNHead",
    "GroundedFPNHead",
    "GroundedLogits",
    "GroundedUPerHead",
    "GuidedEncoderDecoder",
    "PriorCorrectedLoss",
]
