"""LatentFPT: FPN, with FPT's context across space and scale carried by latent nodes."""

from collections.abc import Collection, Sequence
from functools import partial

from mmengine.registry import MODELS
from torch import Tensor, nn

from ...functional.checks import check_choice
from ..layers.conv import Conv2d
from ..layers.grounding import INITIAL_SHARPNESS, Grounding, build_feature_guide
from ..layers.latent_exchange import LatentExchange
from ..migration import MigratingModule, Migration
from .feature_dicts import accept_feature_dicts
from .pyramid import PyramidNeck, add_top_down, upsample_like


def predates_grounding(keys: Collection[str]) -> bool:
    """Return whether a neck's state dict ``keys`` are those of a LatentFPT without grounding."""
    return "top_down" in keys and "grounding_share" not in keys


@MODELS.register_module()
class LatentFPT(MigratingModule, PyramidNeck):
    """An ``FPN`` that connects all positions of all levels, at a cost linear in their number.

    The levels exchange context through latent nodes, and it is added to FPN's laterals. With a
    ``window``, each position of the top-down path attends to the coarser neighbors that are similar
    to it. An FPN's weights load under their own keys, and then give that FPN's outputs. The
    arguments up to ``init_cfg`` are those of mmdet's ``FPN``.

    Args:
        num_nodes: The number of latent nodes per level, or None for no exchange.
        node_channels: The channels of a node, a multiple of 4.
        top_down: The initial value of the top-down path's learned weight: 1 as in FPN, down to 0.
        window: The side length of grounding's window in the coarser level, 3, 5 or 7, or None for
            FPN's upsampling alone.

    Example:
        >>> import torch
        >>> neck = LatentFPT([8, 16, 32], 16, num_outs=4)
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
        upsample_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
        *,
        num_nodes: int | None = 16,
        node_channels: int = 64,
        top_down: float = 1.0,
        window: int | None = None,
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
            # So that an FPN's weights give bit-exact outputs.
            conv_cfg=conv_cfg or dict(type=Conv2d, exact=True),
            norm_cfg=norm_cfg,
            act_cfg=act_cfg,
            init_cfg=init_cfg,
        )
        check_choice("window", window, (*INITIAL_SHARPNESS, None))
        self.upsample_cfg = dict(upsample_cfg or dict(mode="nearest"))
        num_levels = len(self.stages)
        # FPN keeps its extra convolutions in this list too.
        self.fpn_convs = nn.ModuleList(
            self.build_output_conv(out_channels) for _ in range(num_levels)
        )
        self.fpn_convs.extend(self.build_extra_convs())
        level_channels = [in_channels[stage] for stage in self.stages]
        lateral_norm = None if no_norm_on_lateral else norm_cfg
        self.exchange = None
        if num_nodes is not None:
            self.exchange = LatentExchange(
                level_channels, out_channels, num_nodes, node_channels, lateral_norm
            )
        self.top_down = self.build_top_down_weights(top_down)
        self.grounding = None
        self.grounding_share = None
        if window is not None and num_levels > 1:
            self.grounding = nn.ModuleList(
                Grounding(build_feature_guide(channels, lateral_norm), window)
                for channels in level_channels[:-1]
            )
            # The fraction of each channel that grounding upsamples. The rest is as in FPN.
            self.grounding_share = self.build_top_down_weights(1.0)

    def plan_migration(self, keys: Collection[str]) -> Migration:
        """Disable each part that the state dict of an FPN, or of a smaller LatentFPT, lacks."""
        if "fpn_convs.0.conv.weight" not in keys:
            return Migration()
        neutral_values = {"top_down": 1, "exchange.values": 0, "grounding_share": 0}
        missing_keys = self.state_dict().keys() - keys
        constants = {key: value for key, value in neutral_values.items() if key in missing_keys}
        # An FPN's state dict is only a warm start: a strict load reports the keys that it lacks.
        if self.grounding is not None and predates_grounding(keys):
            return Migration(constants=constants, added_parts=("grounding", "grounding_share"))
        return Migration(constants=constants)

    @accept_feature_dicts(PyramidNeck.name_outputs)
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = self.compute_laterals(inputs)  # Each (B, C, H, W), finest first.
        features = [inputs[stage] for stage in self.stages]
        if self.exchange is not None:
            levels = self.exchange(levels, features)
        add_top_down(levels, self.top_down, partial(self._merge_level, features))
        convs = list(self.fpn_convs)
        outs = [conv(x) for conv, x in zip(convs, levels, strict=False)]
        return self.add_extra_levels(outs, inputs, levels[-1], convs[len(levels) :])

    def _merge_level(
        self, features: Sequence[Tensor], level: int, fine: Tensor, coarse: Tensor, weight: Tensor
    ) -> Tensor:
        """Return ``fine + upsample(weight (1 - g) coarse) + ground(weight g coarse)``."""
        if self.grounding is None or self.grounding_share is None:
            return upsample_like(weight * coarse, fine, **self.upsample_cfg).add_(fine)
        grounded_weight = weight * self.grounding_share[level].to(coarse.dtype)
        out = upsample_like((weight - grounded_weight) * coarse, fine, **self.upsample_cfg)
        out.add_(fine)
        return out.add_(self.grounding[level](features[level], grounded_weight * coarse))
