"""The unscathed feature pyramid, FPT's pyramid for segmentation."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...functional.checks import check_features, check_int, check_ints, check_levels
from ...functional.memory_format import match_memory_format
from ...functional.optional_norm import apply_norm
from ..layers.conv import Conv2d, build_norm
from .feature_dicts import accept_feature_dicts


class GlobalConv(nn.Module):
    """The sum of a k x 1 then 1 x k convolution and its transpose, and an optional norm."""

    def __init__(
        self, in_channels: int, channels: int, kernel_size: int, norm_cfg: dict | None
    ) -> None:
        super().__init__()

        def build_path(first: tuple[int, int], second: tuple[int, int]) -> nn.Sequential:
            padding = (first[0] // 2, first[1] // 2)
            return nn.Sequential(
                Conv2d(in_channels, channels, first, padding=padding, bias=False),
                Conv2d(channels, channels, second, padding=padding[::-1], bias=False),
            )

        self.vertical_first = build_path((kernel_size, 1), (1, kernel_size))
        self.horizontal_first = build_path((1, kernel_size), (kernel_size, 1))
        self.norm = build_norm(norm_cfg, channels)

    def forward(self, x: Tensor) -> Tensor:
        return apply_norm(self.norm, self.vertical_first(x) + self.horizontal_first(x))


@MODELS.register_module()
class UFP(BaseModule):
    """Global convolutions of several sizes on a backbone's last feature map.

    The outputs all have that feature map's size. A larger kernel counts as a coarser level.

    Args:
        in_channels: The channels of the last feature map, or a list with those of every level.
        out_channels: The channels of each output.
        kernel_sizes: One odd size for each output.
        norm_cfg: The norm layer of each output, if any.
        init_cfg: As in any mmengine module.

    Example:
        >>> import torch
        >>> outs = UFP(32, 8)([torch.randn(1, 32, 9, 7)])
        >>> len(outs), outs[0].shape
        (4, torch.Size([1, 8, 9, 7]))
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        out_channels: int,
        kernel_sizes: Sequence[int] = (1, 7, 15, 31),
        *,
        norm_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        in_channels = [in_channels] if isinstance(in_channels, int) else in_channels
        check_ints("in_channels", in_channels)
        check_int("out_channels", out_channels)
        check_ints("kernel_sizes", kernel_sizes)
        if any(size % 2 == 0 for size in kernel_sizes):
            raise ValueError(f"kernel_sizes must be odd, got {kernel_sizes!r}")
        self.in_channels = list(in_channels)
        self.out_channels = out_channels
        self.branches = nn.ModuleList(
            GlobalConv(in_channels[-1], out_channels, size, norm_cfg) for size in kernel_sizes
        )

    @accept_feature_dicts()
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if len(self.in_channels) == 1 and isinstance(inputs, (list, tuple)) and inputs:
            check_features("inputs[-1]", inputs[-1], self.in_channels[0])
        else:
            check_levels(inputs, self.in_channels)
        return tuple(
            match_memory_format(branch(inputs[-1]), inputs[-1]) for branch in self.branches
        )
