"""Mask R-CNN with grounded masks. Importing this needs mmdet, and registers its classes."""

from .roi_head import GroundedRoIHead, GuidedMaskRCNN

__all__ = ["GroundedRoIHead", "GuidedMaskRCNN"]
