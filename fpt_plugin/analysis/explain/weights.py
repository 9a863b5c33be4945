"""Attention weights and latent-node affinities, computed by the blocks' own methods."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...models.layers import LatentGNN
from ...models.layers.attention import MixtureAttentionBlock
from ...models.layers.grounding import Grounding
from ...models.layers.latent_exchange import LatentExchange


def compute_attention_weights(
    block: MixtureAttentionBlock, x: Tensor, source: Tensor, row: int, column: int
) -> Tensor:
    """Return the weights (B, h, w) of ``x``'s query at (row, column) on the pooled ``source``."""
    with torch.no_grad():
        query, key, value, mixture_weights = block.project_qkv(x, source)
    if block.window is None:
        query = query[:, :, row, column][:, :, None, None]
        row = column = 0
    # The output is linear in the values, so its gradient with respect to them is the weights.
    with torch.enable_grad():
        probe = torch.zeros_like(value[..., :1], requires_grad=True)
        output = block.compute_attention(query, key, probe, mixture_weights)[:, row, column]
        return torch.autograd.grad(output.sum(), probe)[0][..., 0]


def compute_grounding_weights(
    block: Grounding, fine: Tensor, coarse: Tensor, row: int, column: int
) -> Tensor:
    """Return the weights (B, h, w) of the output's position (row, column) on ``coarse``."""
    with torch.enable_grad():
        probe = torch.zeros_like(coarse[:, :1], requires_grad=True)
        # This runs in a forward hook of the block, which calling the block would trigger again.
        output = block.forward(fine, probe)[..., row, column]
        return torch.autograd.grad(output.sum(), probe)[0][:, 0]


def compute_latent_gnn_weights(block: LatentGNN, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the visible-to-latent and latent-to-visible affinities of ``block`` on ``x``.

    Each is (B, nodes, H, W), with the nodes of all kernels concatenated.
    """
    kernels: Any = block.kernels
    reduced = block.reduce_channels(x)
    pairs = [kernel.compute_affinities(*reduced) for kernel in kernels]
    to_latent, to_visible = (
        torch.cat(affinities, 1).unflatten(2, x.shape[2:])
        for affinities in zip(*pairs, strict=True)
    )
    return to_latent, to_visible


def compute_exchange_weights(
    exchange: LatentExchange, features: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Return two lists of weights, with one tensor for each pyramid level of ``features``.

    The first pools a level into its own d nodes, (B, d, H, W). The second is the level's attention
    to all D nodes, (B, D, H, W).
    """

    def unflatten_levels(levels: list[Tensor]) -> list[Tensor]:
        return [w.unflatten(2, x.shape[2:]) for w, x in zip(levels, features, strict=True)]

    _, to_latent, to_visible = exchange.compute_affinities(features)
    return unflatten_levels(to_latent), unflatten_levels(to_visible)
