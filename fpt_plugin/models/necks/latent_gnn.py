"""LatentGNN as a neck, for backbones that cannot take a block between their stages."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...functional.checks import check_ints, check_levels
from ..layers.latent_gnn import build_latent_gnns
from .feature_dicts import accept_feature_dicts, keep_names


@MODELS.register_module()
class LatentGNNNeck(BaseModule):
    """One :class:`LatentGNN` per level. Shapes are unchanged, so another neck can follow it.

    Args:
        in_channels: Each level's channels.
        latent_dims: For each level, its number of nodes, a tuple of them for several
            kernels, or None for no block. One number applies to every level.
        block_cfg: Other arguments of ``LatentGNN``, for every block.
        init_cfg: As in any mmengine module.

    Example:
        >>> import torch
        >>> neck = LatentGNNNeck([16, 32], latent_dims=(None, 10))
        >>> neck([torch.randn(1, 16, 8, 8), torch.randn(1, 32, 4, 4)])[1].shape
        torch.Size([1, 32, 4, 4])
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        latent_dims: int | Sequence[int | Sequence[int] | None] = 100,
        *,
        block_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_ints("in_channels", in_channels)
        self.in_channels = list(in_channels)
        if isinstance(latent_dims, int):
            latent_dims = [latent_dims] * len(in_channels)
        blocks = build_latent_gnns(in_channels, latent_dims, block_cfg)
        self.blocks = nn.ModuleList(blocks.get(i, nn.Identity()) for i in range(len(in_channels)))

    @accept_feature_dicts(keep_names)
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        check_levels(inputs, self.in_channels)
        return tuple(block(x) for block, x in zip(self.blocks, inputs, strict=True))
