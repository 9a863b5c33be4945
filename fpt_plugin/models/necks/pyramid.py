"""The base class of the drop-in replacements for FPN, and their top-down path."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...functional.checks import check_choice, check_flags, check_int, check_ints, check_levels
from ...functional.memory_format import match_memory_format
from ..layers.conv import NeckConv, build_norm

# Takes a level's index, its feature map, the next coarser one, and the top-down weight.
Merger = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def upsample_like(coarse: Tensor, fine: Tensor, **upsample_cfg: Any) -> Tensor:
    """Return ``coarse`` upsampled to the size of ``fine``, under FPN's ``upsample_cfg``."""
    size = None if "scale_factor" in upsample_cfg else fine.shape[2:]
    return F.interpolate(coarse, size, **upsample_cfg)


def _merge_nearest(level: int, fine: Tensor, coarse: Tensor, weight: Tensor) -> Tensor:
    return upsample_like(weight * coarse, fine).add_(fine)


def add_top_down(
    levels: list[Tensor], weights: Tensor | None, merge: Merger = _merge_nearest
) -> None:
    """Run FPN's top-down path, with a weight for each channel.

    Each entry of ``levels`` is replaced by its sum with the upsampled next coarser result.
    Updating the list in place frees each lateral as soon as it is used.

    Args:
        levels: The feature maps, finest first.
        weights: (levels - 1, C, 1, 1), or None for no top-down path.
        merge: Returns the finer feature map plus the weighted coarser one, upsampled.
    """
    if weights is None:
        return
    for level in reversed(range(len(levels) - 1)):
        fine, coarse = levels[level : level + 2]
        levels[level] = merge(level, fine, coarse, weights[level].to(coarse.dtype))


class PyramidNeck(BaseModule):
    """FPN's laterals, top-down path and extra levels, with FPN's arguments."""

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        num_outs: int,
        start_level: int = 0,
        end_level: int = -1,
        add_extra_convs: bool | str = False,
        relu_before_extra_convs: bool = False,
        no_norm_on_lateral: bool = False,
        conv_cfg: dict | None = None,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_ints("in_channels", in_channels)
        check_int("out_channels", out_channels)
        last_level = len(in_channels) - 1
        check_int("start_level", start_level, minimum=0)
        check_choice("start_level", start_level, range(last_level + 1))
        check_int("end_level", end_level, minimum=-1)
        check_choice("end_level", end_level, (-1, *range(start_level, last_level + 1)))
        self.stages = range(start_level, (last_level if end_level == -1 else end_level) + 1)
        check_int("num_outs", num_outs, minimum=len(self.stages))
        sources = (False, True, "on_input", "on_lateral", "on_output")
        check_choice("add_extra_convs", add_extra_convs, sources)
        check_flags(
            relu_before_extra_convs=relu_before_extra_convs, no_norm_on_lateral=no_norm_on_lateral
        )
        build_norm(norm_cfg, out_channels)  # Validates norm_cfg; ConvModule only asserts.
        self.in_channels = list(in_channels)
        self.out_channels = out_channels
        self.num_outs = num_outs
        self.add_extra_convs = "on_input" if add_extra_convs == 1 else add_extra_convs
        self.relu_before_extra_convs = relu_before_extra_convs

        self.conv_options: dict[str, Any] = dict(
            conv_cfg=conv_cfg, norm_cfg=norm_cfg, act_cfg=act_cfg
        )
        lateral_norm = None if no_norm_on_lateral else norm_cfg
        self.lateral_convs = nn.ModuleList(
            NeckConv(
                in_channels[stage],
                out_channels,
                1,
                conv_cfg=conv_cfg,
                norm_cfg=lateral_norm,
                act_cfg=act_cfg,
            )
            for stage in self.stages
        )

    def build_output_conv(self, in_channels: int, stride: int = 1) -> NeckConv:
        """Build a 3x3 convolution from ``in_channels`` to the neck's ``out_channels``."""
        return NeckConv(in_channels, self.out_channels, 3, stride=stride, **self.conv_options)

    def build_extra_convs(self) -> list[NeckConv]:
        """Build the strided convolution of each extra level, if ``add_extra_convs`` is set."""
        if not self.add_extra_convs:
            return []
        in_channels = [self.out_channels] * (self.num_outs - len(self.stages))
        if in_channels and self.add_extra_convs == "on_input":
            in_channels[0] = self.in_channels[self.stages[-1]]
        return [self.build_output_conv(channels, stride=2) for channels in in_channels]

    def build_top_down_weights(self, initial_value: float) -> nn.Parameter | None:
        """Build a weight for each channel of each level but the coarsest; None for one level."""
        if not isinstance(initial_value, (int, float)) or not 0 <= initial_value <= 1:
            raise ValueError(f"top_down must be a number from 0 to 1, got {initial_value!r}")
        weights = torch.full((len(self.stages) - 1, self.out_channels, 1, 1), float(initial_value))
        return nn.Parameter(weights) if len(weights) else None

    def name_outputs(self, input_names: Sequence[str]) -> list[str]:
        """Return the outputs' keys for a dict of inputs with the keys ``input_names``.

        A level keeps its input's name. Extra levels have torchvision's names: ``pool``, or with
        ``add_extra_convs``, ``p6`` and ``p7``. A name that an input has is skipped.
        """
        names = [input_names[stage] for stage in self.stages]
        count = self.num_outs + len(input_names)
        if self.add_extra_convs:
            extra_names = [f"p{6 + index}" for index in range(count)]
        else:
            extra_names = ["pool", *(f"pool{2 + index}" for index in range(count))]
        names += [name for name in extra_names if name not in input_names]
        return names[: self.num_outs]

    def compute_laterals(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the 1x1 convolution of each backbone feature map in ``stages``."""
        check_levels(inputs, self.in_channels)
        return [conv(inputs[i]) for conv, i in zip(self.lateral_convs, self.stages, strict=True)]

    def add_extra_levels(
        self,
        outs: list[Tensor],
        inputs: Sequence[Tensor],
        last_lateral: Tensor,
        extra_convs: Iterable[nn.Module],
    ) -> tuple[Tensor, ...]:
        """Extend ``outs`` to ``num_outs`` levels, and return them in the inputs' memory format.

        Args:
            outs: The output of each level in ``stages``.
            inputs: The backbone's feature maps.
            last_lateral: The coarsest lateral feature map.
            extra_convs: The result of :meth:`build_extra_convs`.
        """
        sources = {
            "on_input": inputs[self.stages[-1]],
            "on_lateral": last_lateral,
            "on_output": outs[-1],
        }
        for index, conv in enumerate(extra_convs):
            if index == 0:
                outs.append(conv(sources[str(self.add_extra_convs)]))
            else:
                outs.append(conv(outs[-1].relu() if self.relu_before_extra_convs else outs[-1]))
        while len(outs) < self.num_outs:
            outs.append(F.max_pool2d(outs[-1], 1, stride=2))
        return tuple(match_memory_format(out, inputs[self.stages[0]]) for out in outs)
