"""Disabling a model's context blocks, by zeroing their gates."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..errors import UsageError
from .layers import LatentGNN, RenderingTransformer
from .layers.attention import MixtureAttentionBlock
from .layers.grounding import LogitUpsampler
from .layers.latent_exchange import LatentExchange
from .necks.latent_fpt import LatentFPT

# The tensor of each block that disables it when zero. Grounding then becomes plain upsampling.
GATE_NAMES = {
    MixtureAttentionBlock: "gate",
    RenderingTransformer: "gate",
    LatentGNN: "gate",
    LatentExchange: "values",
    LatentFPT: "grounding_share",
    LogitUpsampler: "gate",
}


def get_gates(model: nn.Module) -> list[Tensor]:
    """Return the gate of each of the plugin's blocks in ``model``.

    Raises:
        UsageError: If the model has no such block.
    """
    gates = [
        gate
        for module in model.modules()
        for block_type, name in GATE_NAMES.items()
        if isinstance(module, block_type) and (gate := getattr(module, name)) is not None
    ]
    if not gates:
        raise UsageError("the model has none of the plugin's blocks, so no context to disable")
    return gates


@contextmanager
def without_context(model: nn.Module) -> Iterator[None]:
    """Zero the gate of each of the plugin's blocks in ``model``, and restore it on exit.

    Example:
        >>> block = LatentGNN(16)
        >>> x = torch.randn(1, 16, 9)
        >>> _ = nn.init.ones_(block.gate)
        >>> with without_context(block):
        ...     torch.equal(block(x), x)
        True
    """
    saved_gates = [(gate, gate.data) for gate in get_gates(model)]
    for gate, values in saved_gates:
        gate.data = torch.zeros_like(values)
    try:
        yield
    finally:
        for gate, values in saved_gates:
            gate.data = values
