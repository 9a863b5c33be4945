"""The Feature Pyramid Transformer neck."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...functional.checkpointing import checkpoint_module
from ...functional.checks import (
    SIMILARITIES,
    check_choice,
    check_divisor,
    check_flags,
    check_int,
    check_ints,
    check_strides,
    check_window,
)
from ...functional.drop_block import drop_block
from ...functional.memory_format import to_channels_last
from ..layers import GroundingTransformer, RenderingTransformer, SelfTransformer
from .feature_dicts import accept_feature_dicts
from .pyramid import PyramidNeck, add_top_down


@MODELS.register_module()
class FPT(PyramidNeck):
    """A drop-in replacement for ``FPN`` whose levels interact through attention.

    Each level is concatenated with its ST, a GT from each coarser level and an RT from each
    finer one, and a 3x3 convolution projects the result to ``out_channels``. The arguments up
    to ``act_cfg``, and ``init_cfg``, are those of mmdet's ``FPN``.

    Args:
        with_st: Whether to build the self-transformers.
        with_gt: Whether to build the grounding transformers.
        with_rt: Whether to build the rendering transformers.
        st_parts: ST's number of mixture components.
        gt_parts: GT's number of mixture components.
        st_similarity: ST's similarity, ``"dot"`` or ``"euclidean"``.
        gt_similarity: GT's similarity, ``"euclidean"`` or ``"dot"``.
        window: If set, GT is local (LGT), over ``window`` x ``window`` keys.
        links: GT and RT link ``"all"`` pairs of levels, or the ``"adjacent"`` ones.
        drop_rate: The fraction of each output that DropBlock zeroes in training.
        drop_block_size: The side length of DropBlock's blocks.
        strides: Each level's stride; only the ratios matter. By default each is twice the last.
        key_strides: The average pooling factor of each level's keys and values in global
            attention, or one factor for all.
        top_down: If set, FPN's top-down path runs before the blocks, with a learned weight
            initialized to this value. The paper has none.
        with_cp: Whether to recompute the blocks in the backward pass, to save memory.

    Example:
        >>> neck = FPT([8, 16, 32], 16, num_outs=4, key_strides=(4, 2, 1))
        >>> inputs = [torch.randn(1, c, s, s) for c, s in [(8, 19), (16, 10), (32, 5)]]
        >>> [tuple(out.shape[1:]) for out in neck(inputs)]
        [(16, 19, 19), (16, 10, 10), (16, 5, 5), (16, 3, 3)]
    """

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
        *,
        with_st: bool = True,
        with_gt: bool = True,
        with_rt: bool = True,
        st_parts: int = 2,
        gt_parts: int = 4,
        st_similarity: str = "dot",
        gt_similarity: str = "euclidean",
        window: int | None = None,
        links: str = "all",
        drop_rate: float = 0.1,
        drop_block_size: int = 5,
        strides: Sequence[int] | None = None,
        key_strides: int | Sequence[int] | None = None,
        top_down: float | None = None,
        with_cp: bool = False,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            num_outs,
            start_level=start_level,
            end_level=end_level,
            add_extra_convs=add_extra_convs,
            relu_before_extra_convs=relu_before_extra_convs,
            no_norm_on_lateral=no_norm_on_lateral,
            conv_cfg=conv_cfg,
            norm_cfg=norm_cfg,
            act_cfg=act_cfg,
            init_cfg=init_cfg,
        )
        self.extra_convs = nn.ModuleList(self.build_extra_convs())
        levels = range(len(self.stages))
        check_flags(with_st=with_st, with_gt=with_gt, with_rt=with_rt, with_cp=with_cp)
        if with_st:
            check_divisor("st_parts", st_parts, out_channels)
        if with_gt and len(levels) > 1:
            check_divisor("gt_parts", gt_parts, out_channels)
        check_choice("st_similarity", st_similarity, SIMILARITIES)
        check_choice("gt_similarity", gt_similarity, SIMILARITIES)
        if window is not None:
            check_window(window)
        check_choice("links", links, ("all", "adjacent"))
        if not isinstance(drop_rate, (int, float)) or not 0 <= drop_rate < 1:
            raise ValueError(f"drop_rate must be at least 0 and less than 1, got {drop_rate!r}")
        check_int("drop_block_size", drop_block_size)
        self.drop_rate = drop_rate
        self.drop_block_size = drop_block_size
        self.with_rt = with_rt
        self.with_cp = with_cp
        self.top_down = None if top_down is None else self.build_top_down_weights(top_down)

        if strides is None:
            self.strides = [2**level for level in levels]
        else:
            self.strides = self._select_levels("strides", strides)
        for fine, coarse in pairwise(self.strides):
            if coarse % fine or (coarse // fine).bit_count() != 1:
                raise ValueError(f"strides must be equal or grow by powers of two, got {strides!r}")
        if key_strides is None or isinstance(key_strides, int):
            key_strides = [1 if key_strides is None else key_strides] * len(levels)
        key_strides = self._select_levels("key_strides", key_strides)

        def build_block(level: int, source: int) -> nn.Module | None:
            if links == "adjacent" and abs(source - level) > 1:
                return None
            if source == level and with_st:
                return SelfTransformer(
                    out_channels,
                    st_parts,
                    similarity=st_similarity,
                    key_stride=key_strides[source],
                    norm_cfg=norm_cfg,
                    residual=False,
                )
            if source > level and with_gt:
                return GroundingTransformer(
                    out_channels,
                    gt_parts,
                    similarity=gt_similarity,
                    window=window,
                    key_stride=key_strides[source] if window is None else 1,
                    norm_cfg=norm_cfg,
                )
            if source < level and with_rt:
                stride = self.strides[level] // self.strides[source]
                return RenderingTransformer(out_channels, stride, norm_cfg=norm_cfg)
            return None

        # blocks[level][str(source)] transforms the source level's features for this level.
        self.blocks = nn.ModuleList()
        self.fuse_convs = nn.ModuleList()
        for level in levels:
            blocks = {str(s): b for s in levels if (b := build_block(level, s)) is not None}
            self.blocks.append(nn.ModuleDict(blocks))
            self.fuse_convs.append(self.build_output_conv((1 + len(blocks)) * out_channels))

    @accept_feature_dicts(PyramidNeck.name_outputs)
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        # Each (B, C, H, W), finest first. Attention needs each position's channels contiguous.
        levels = [to_channels_last(x) for x in self.compute_laterals(inputs)]
        if self.with_rt:
            check_strides(levels, self.strides)
        add_top_down(levels, self.top_down)
        # On a GPU, autocast upsamples in float32.
        levels = [x.to(levels[-1].dtype) for x in levels]
        outs = []
        for level, (x, fuse_conv) in enumerate(zip(levels, self.fuse_convs, strict=True)):
            out = fuse_conv(torch.cat([x, *self._apply_blocks(level, levels)], 1))
            if self.training and self.drop_rate:
                out = drop_block(out, self.drop_rate, self.drop_block_size)
            outs.append(out)
        return self.add_extra_levels(outs, inputs, levels[-1], self.extra_convs)

    def _apply_blocks(self, level: int, levels: list[Tensor]) -> list[Tensor]:
        """Return the level's RT from each finer level, its ST, and its GT from each coarser one."""
        x = levels[level]
        outs = []
        for source, block in self.blocks[level].named_children():
            inputs = [x] if int(source) == level else [x, levels[int(source)]]
            outs.append(checkpoint_module(block, *inputs) if self.with_cp else block(*inputs))
        return outs

    def _select_levels(self, name: str, values: Sequence[int]) -> list[int]:
        """Return one value per level in ``stages``, given one per such level or per input."""
        check_ints(name, values)
        if len(values) == len(self.in_channels):
            return [int(values[stage]) for stage in self.stages]
        if len(values) == len(self.stages):
            return [int(value) for value in values]
        raise ValueError(
            f"{name} needs one entry for each of in_channels={self.in_channels}, got {values!r}"
        )
