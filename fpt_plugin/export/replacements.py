"""Equivalents of the layers that are slow in an exported graph, or specialize it on one size."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..functional.adaptive_pooling import adaptive_avg_pool2d
from ..models.layers.grounding import Grounding
from .attention import StridedAttention, is_plain_timm_attention
from .grounding import BatchedGrounding


class AdaptiveAvgPool2d(nn.Module):
    """``nn.AdaptiveAvgPool2d`` for a symbolic input size."""

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = (output_size,) * 2 if isinstance(output_size, int) else output_size

    def forward(self, x: Tensor) -> Tensor:
        size = [side or x.shape[2 + axis] for axis, side in enumerate(self.output_size)]
        return adaptive_avg_pool2d(x, size)


class ChannelAffine(nn.Module):
    """``nn.BatchNorm2d`` in evaluation, without its branch on an empty batch."""

    scale: Tensor
    shift: Tensor

    def __init__(self, norm: Any) -> None:
        super().__init__()
        weight, bias = (norm.weight.detach(), norm.bias.detach()) if norm.affine else (1, 0)
        scale = weight * (norm.running_var + norm.eps).rsqrt()
        self.register_buffer("scale", scale[:, None, None])
        self.register_buffer("shift", (bias - norm.running_mean * scale)[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift


def _build_replacement(module: Any, takes_rois: bool) -> nn.Module | None:
    if takes_rois and isinstance(module, _BatchNorm) and module.track_running_stats:
        return ChannelAffine(module)
    if type(module) is Grounding:
        return BatchedGrounding(module)
    if is_plain_timm_attention(module):
        return StridedAttention(module)
    if type(module) is nn.AdaptiveAvgPool2d and module.output_size not in (1, (1, 1)):
        return AdaptiveAvgPool2d(module.output_size)
    # mmseg's Upsample converts its output size to int.
    if (
        f"{type(module).__module__}.{type(module).__name__}"
        == "mmseg.models.utils.wrappers.Upsample"
    ):
        options = dict(mode=module.mode, align_corners=module.align_corners)
        return nn.Upsample(module.size, module.scale_factor, **options)
    return None


def replace_layers(model: nn.Module) -> nn.Module:
    """Return a copy of ``model`` in which each such layer is replaced. It shares the parameters."""
    model = copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    for parent_name, parent in list(model.named_modules()):
        takes_rois = parent_name.startswith("roi_head")
        for name, child in parent.named_children():
            if (replacement := _build_replacement(child, takes_rois)) is not None:
                setattr(parent, name, replacement.eval())
    return model


@contextmanager
def disable_resize_warning() -> Iterator[None]:
    """Skip the alignment check of mmseg's ``resize`` in a block: it converts the sizes to int."""
    if (wrappers := sys.modules.get("mmseg.models.utils.wrappers")) is None:
        yield
        return
    # Each head has imported the function itself. Its last argument is ``warning=True``.
    defaults = wrappers.resize.__defaults__
    wrappers.resize.__defaults__ = (*defaults[:-1], False)
    try:
        yield
    finally:
        wrappers.resize.__defaults__ = defaults
