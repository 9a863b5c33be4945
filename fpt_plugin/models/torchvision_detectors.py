"""Context for torchvision's detectors, whose backbones pass ordered dicts of feature maps."""

import copy
from collections import OrderedDict
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork

from ..functional.checks import check_choice
from .necks.fpt import FPT
from .necks.latent_context import LatentContext
from .necks.latent_fpt import LatentFPT

Detector = TypeVar("Detector", bound=nn.Module)
NamedFeatures = dict[str, Tensor]
PROBE_IMAGE_SIZE = 512


def _to_dict(features: NamedFeatures | Tensor) -> NamedFeatures:
    return OrderedDict({"0": features}) if isinstance(features, Tensor) else features


class ContextAfterBackbone(LatentContext):
    """For a detector without a feature pyramid, such as SSD. Here ``neck`` is its backbone."""

    def forward(self, images: Any) -> NamedFeatures:
        return self.add_context(_to_dict(self.neck(images)))


class NamedPyramid(nn.Module):
    """One of the plugin's necks, followed by torchvision's extra levels."""

    def __init__(self, neck: nn.Module, extra_blocks: nn.Module | None) -> None:
        super().__init__()
        self.neck = neck
        self.extra_blocks = extra_blocks

    def forward(self, features: NamedFeatures) -> NamedFeatures:
        names = list(features)
        inputs = list(features.values())
        outs = list(self.neck(inputs))
        if self.extra_blocks is not None:
            outs, names = self.extra_blocks(outs, inputs, names)
        return OrderedDict(zip(names, outs, strict=True))


def _get_backbone(model: nn.Module) -> Any:
    if not isinstance(backbone := getattr(model, "backbone", None), nn.Module):
        raise TypeError(f"model must be a detector with a backbone, got {type(model).__name__}")
    return backbone


@torch.no_grad()
def _probe_features(body: nn.Module) -> list[Tensor]:
    """Return the outputs for a zero image. A copy runs, so no norm's statistics or mode change."""
    stem = next(module for module in body.modules() if isinstance(module, nn.Conv2d))
    image = stem.weight.new_zeros(1, stem.in_channels, PROBE_IMAGE_SIZE, PROBE_IMAGE_SIZE)
    return list(_to_dict(copy.deepcopy(body).eval()(image)).values())


def add_context(model: Detector, **options: Any) -> Detector:
    """Add ``LatentContext`` to a detector, in place. Its detections are unchanged until it trains.

    Args:
        model: A torchvision detector.
        options: Keyword arguments of ``LatentContext``.

    Returns:
        ``model``.
    """
    backbone = _get_backbone(model)
    has_pyramid = hasattr(backbone, "body") and hasattr(backbone, "fpn")
    features = _probe_features(backbone.body if has_pyramid else backbone)
    in_channels = [x.shape[1] for x in features]
    if has_pyramid:
        wrapper = backbone.fpn = LatentContext(in_channels, backbone.fpn, **options)
    else:
        wrapper = model.backbone = ContextAfterBackbone(in_channels, backbone, **options)
    wrapper.context.to(features[0]).train(backbone.training)
    wrapper.training = backbone.training
    return model


def _convert_to_latent_fpt(fpn: Any, features: list[Tensor], **options: Any) -> nn.Module:
    neck = LatentFPT(**options).to(features[0]).train(fpn.training)
    neck.lateral_convs = fpn.inner_blocks
    neck.fpn_convs = fpn.layer_blocks
    if neck.grounding_share is not None:
        nn.init.zeros_(neck.grounding_share)
    return neck


@torch.no_grad()
def _convert_to_fpt(fpn: Any, features: list[Tensor], **options: Any) -> nn.Module:
    strides = [PROBE_IMAGE_SIZE // x.shape[2] for x in features]
    key_strides = [strides[-1] // stride for stride in strides]
    defaults: dict[str, Any] = dict(
        strides=strides, key_strides=key_strides, top_down=1, drop_rate=0
    )
    neck: Any = FPT(**defaults | options).to(features[0]).train(fpn.training)
    for fuse_conv, block in zip(neck.fuse_convs, fpn.layer_blocks, strict=True):
        # The level itself is first in the concatenation. The blocks' outputs are initially zero.
        fuse_conv.conv.weight[:, : block[0].in_channels] = block[0].weight
        fuse_conv.conv.bias = block[0].bias
        block[0] = fuse_conv.conv
    neck.lateral_convs = fpn.inner_blocks
    neck.fuse_convs = fpn.layer_blocks
    return neck


def replace_pyramid(model: Detector, neck: str = "LatentFPT", **options: Any) -> Detector:
    """Replace a detector's FPN, in place, by a neck that takes over its weights.

    The detections are unchanged until the model trains; with FPT, up to rounding.

    Args:
        model: A torchvision detector with a ``FeaturePyramidNetwork``.
        neck: ``"LatentFPT"`` or ``"FPT"``.
        options: Keyword arguments of the neck.

    Returns:
        ``model``.
    """
    check_choice("neck", neck, ("LatentFPT", "FPT"))
    backbone = _get_backbone(model)
    if not isinstance(fpn := getattr(backbone, "fpn", None), FeaturePyramidNetwork):
        raise ValueError(
            "model.backbone.fpn must be torchvision's FeaturePyramidNetwork, got "
            f"{type(fpn).__name__}. add_context takes any detector"
        )
    features = _probe_features(backbone.body)
    convert = _convert_to_fpt if neck == "FPT" else _convert_to_latent_fpt
    channels = dict(in_channels=[x.shape[1] for x in features], out_channels=backbone.out_channels)
    new_neck = convert(
        fpn, features, **channels, num_outs=len(features), start_level=0, end_level=-1, **options
    )
    backbone.fpn = NamedPyramid(new_neck, fpn.extra_blocks)
    backbone.fpn.training = fpn.training
    return model
