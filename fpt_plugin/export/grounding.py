"""Grounding as batched matrix products, which suits onnxruntime.

The reference implementation has several operators on whole feature maps for each offset of the
window. They would be most of an exported graph's nodes, and most of its neck's time.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..functional.adaptive_pooling import adaptive_avg_pool2d
from ..functional.normalize import l2_normalize
from ..models.layers.grounding import INITIAL_SHARPNESS, Grounding


class _AxisPlan(NamedTuple):
    """Groups the H fine positions of an axis by the h coarse cells that their centers are in.

    A group has r = ceil(H / h) entries. The results of any surplus entries are not used.

    Attributes:
        queries: (h, r), the fine positions of each group.
        keys: (h, window), the coarse positions of its window, with the border replicated.
        squared_distances: (h, r, window), between the two, in coarse pixels.
        cells: (H,), the group of each fine position.
        offsets: (H,), its index in that group.
    """

    queries: Tensor
    keys: Tensor
    squared_distances: Tensor
    cells: Tensor
    offsets: Tensor


def _plan_axis(fine_size: int, coarse_size: int, window: int) -> _AxisPlan:
    fine = torch.arange(fine_size)
    coarse = torch.arange(coarse_size)
    starts = (coarse * (2 * fine_size) + (coarse_size - 1)) // (2 * coarse_size)
    queries = starts[:, None] + torch.arange((fine_size + coarse_size - 1) // coarse_size)
    keys = coarse[:, None] + (torch.arange(window) - window // 2)
    distances = ((queries + 0.5) * coarse_size / fine_size)[:, :, None] - (keys + 0.5)[:, None]
    cells = (2 * fine + 1) * coarse_size // (2 * fine_size)
    return _AxisPlan(
        queries.clamp(max=fine_size - 1),
        keys.clamp(min=0).clamp(max=coarse_size - 1),
        distances * distances,
        cells,
        fine - starts[cells],
    )


def _add_axes(rows: Tensor, columns: Tensor) -> Tensor:
    """Return the outer sum (h w, m n) of ``rows`` (h, m) and ``columns`` (w, n)."""
    return (rows[:, None, :, None] + columns[None, :, None, :]).flatten(2).flatten(0, 1)


def _flatten_positions(x: Tensor) -> Tensor:
    """Return ``x`` (1, C, H, W) as (H W, C)."""
    return x.flatten(2)[0].T


class BatchedGrounding(nn.Module):
    """Computes the result of ``grounding`` for one image, with one small attention per cell."""

    def __init__(self, grounding: Grounding) -> None:
        super().__init__()
        self.window = grounding.window
        self.projection = grounding.projection
        weights = torch.tensor(INITIAL_SHARPNESS[self.window]) * grounding.sharpness.exp()
        self.feature_weight, self.distance_weight = weights.tolist()

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        guide = l2_normalize(self.projection(fine), 1)
        rows, columns = (_plan_axis(guide.shape[d], coarse.shape[d], self.window) for d in (2, 3))
        keys = _flatten_positions(adaptive_avg_pool2d(guide, coarse.shape[2:]))
        query_indices = _add_axes(rows.queries * guide.shape[3], columns.queries)  # (h w, r r)
        key_indices = _add_axes(rows.keys * coarse.shape[3], columns.keys)  # (h w, window window)
        # F.embedding exports as Gather, which copies whole rows.
        queries = F.embedding(query_indices, _flatten_positions(guide))
        # -|q - k|^2 = 2 q.k - |k|^2 - |q|^2, and the softmax is invariant to the last term.
        windows = F.embedding(key_indices, 2 * self.feature_weight * keys)
        key_terms = self.feature_weight * (keys * keys).sum(1, keepdim=True)
        row_terms, column_terms = (
            self.distance_weight * x.squared_distances for x in (rows, columns)
        )
        distance_terms = row_terms[:, None, :, None, :, None] + column_terms[:, None, :, None, :]
        scores = queries @ windows.mT - F.embedding(key_indices, key_terms).mT
        weights = (scores - distance_terms.reshape(scores.shape)).softmax(2)
        out = weights @ F.embedding(key_indices, _flatten_positions(coarse))
        row_count = rows.queries.shape[1]
        column_count = columns.queries.shape[1]
        row_starts = (rows.cells * coarse.shape[3] * row_count + rows.offsets) * column_count
        column_starts = columns.cells * row_count * column_count + columns.offsets
        indices = row_starts[:, None] + column_starts
        return F.embedding(indices, out.flatten(0, 1)).permute(2, 0, 1)[None]
