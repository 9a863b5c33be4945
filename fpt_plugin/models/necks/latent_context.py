"""LatentContext: LatentFPT's context, in front of any neck."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from mmengine.model import BaseModule, Sequential
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...functional.checks import check_ints, check_levels
from ..layers.conv import build_norm
from ..layers.latent_exchange import LatentExchange
from ..migration import MigratingModule, Migration
from .feature_dicts import accept_feature_dicts, keep_names, number_features

Neck = dict | nn.Module


def _build_neck(neck: Neck | Sequence[Neck] | None) -> nn.Module:
    if neck is None:
        return nn.Identity()
    if isinstance(neck, nn.Module):
        return neck
    if isinstance(neck, dict):
        return MODELS.build(neck)
    if isinstance(neck, (list, tuple)):
        return Sequential(*map(_build_neck, neck))
    raise TypeError(f"neck must be a config, a module, a list of them or None, got {neck!r}")


def _has_upstream_neck(neck: nn.Module) -> bool:
    """Return whether ``neck`` has a module of mmdet or mmseg, none of which takes a dict."""
    return any(type(x).__module__.startswith(("mmdet.", "mmseg.")) for x in neck.modules())


@MODELS.register_module()
class LatentContext(MigratingModule, BaseModule):
    """Adds context from all levels to each backbone feature map, and then runs ``neck``.

    The context is zero-initialized. The weights of the model without this wrapper load,
    and give exactly that model's outputs.

    Args:
        in_channels: The channels of the backbone's feature maps, in its order.
        neck: A config, a module, a list of them, or None for a model that has no neck.
        num_nodes: The number of latent nodes per level.
        node_channels: The channels of a node, a multiple of 4.
        norm_cfg: The norm layer after each level's channel reduction, if any.
        init_cfg: As in any mmengine module.

    Example:
        >>> import torch
        >>> neck = LatentContext([8, 16], dict(type="UFP", in_channels=16, out_channels=4))
        >>> neck([torch.randn(1, 8, 9, 9), torch.randn(1, 16, 5, 5)])[0].shape
        torch.Size([1, 4, 5, 5])
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        neck: Neck | Sequence[Neck] | None = None,
        *,
        num_nodes: int = 8,
        node_channels: int = 32,
        norm_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_ints("in_channels", in_channels)
        self.in_channels = list(in_channels)
        build_norm(norm_cfg, node_channels)  # Validates norm_cfg; ConvModule only asserts.
        self.context = LatentExchange(in_channels, None, num_nodes, node_channels, norm_cfg)
        self.neck = _build_neck(neck)
        # DetectoRS's backbone passes the image first, so that RFP can run the backbone again.
        self.takes_image = any(hasattr(module, "rfp_steps") for module in self.neck.modules())

    def forward(self, inputs: Any) -> Any:
        if isinstance(inputs, Mapping) and _has_upstream_neck(self.neck):
            return number_features(self.forward(list(inputs.values())))
        if self.takes_image:
            return self.neck((inputs[0], *self.add_context(inputs[1:])))
        return self.neck(self.add_context(inputs))

    @accept_feature_dicts(keep_names)
    def add_context(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Return each of the backbone's feature maps in ``inputs`` plus its context."""
        check_levels(inputs, self.in_channels)
        return tuple(self.context(inputs, inputs))

    def plan_migration(self, keys: Collection[str]) -> Migration:
        """Move the weights of the unwrapped neck under ``neck``, and disable the context."""
        # A state dict without any key matches the unwrapped neck only if that has no weights.
        if "context.queries" in keys or (not keys and self.neck.state_dict()):
            return Migration()
        return Migration(
            renamed_keys={key: f"neck.{key}" for key in keys},
            constants={"context.values": 0},
            added_parts=("context",),
        )
