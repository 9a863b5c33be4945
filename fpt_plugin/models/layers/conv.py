"""The convolution and norm layers of the blocks and necks."""

from typing import Any

from mmcv.cnn import ConvModule, build_norm_layer
from torch import Tensor, nn

from ...errors import wrap_config_errors
from ...functional import dispatch
from ...functional.convolution.reference import conv2d
from ...functional.optional_norm import apply_norm


class Conv2d(nn.Conv2d):
    """``nn.Conv2d`` with FPN's initialization. If ``exact``, it is bit-exact with torch's.

    Only the arithmetic is replaced, so hooks, pruning and parametrizations work as usual.
    """

    def __init__(self, *args: Any, exact: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.exact = exact

    def reset_parameters(self) -> None:
        _init_like_fpn(self)

    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        is_simple = (self.padding_mode, self.dilation, self.groups) == ("zeros", (1, 1), 1)
        if not (is_simple and isinstance(self.padding, tuple) and isinstance(self.stride, tuple)):
            return super()._conv_forward(x, weight, bias)
        if not self.exact and (backend := dispatch.select_convolution_backend(self, x, weight)):
            return backend(x, weight, bias)
        return conv2d(x, weight, bias, self.stride, self.padding)


class NeckConv(ConvModule):
    """The ``ConvModule`` of mmdet's FPN, with the same keys. It also trains on a 1x1 input."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        *,
        stride: int = 1,
        padding: int | None = None,
        conv_cfg: dict | None = None,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=kernel_size // 2 if padding is None else padding,
            conv_cfg=conv_cfg or dict(type=Conv2d),
            norm_cfg=norm_cfg,
            act_cfg=act_cfg,
            inplace=False,
        )

    def init_weights(self) -> None:
        _init_like_fpn(self.conv)

    def forward(self, x: Tensor, activate: bool = True, norm: bool = True) -> Tensor:
        x = apply_norm(self.norm if norm and self.with_norm else None, self.conv(x))
        return self.activate(x) if activate and self.with_activation else x


def _init_like_fpn(conv: nn.Conv2d) -> None:
    nn.init.xavier_uniform_(conv.weight)
    if conv.bias is not None:
        nn.init.zeros_(conv.bias)


def build_norm(norm_cfg: dict | None, channels: int) -> nn.Module | None:
    """Build the norm layer of ``norm_cfg`` for ``channels``, or return None without a config."""
    if norm_cfg is None:
        return None
    with wrap_config_errors(f"norm_cfg={norm_cfg!r} is invalid for {channels} channels"):
        return build_norm_layer(norm_cfg, channels)[1]
