"""Local mixture attention as masked matrix products.

Neighboring queries share most of their keys. So the queries are split into tiles, and each tile
attends, under a mask, to the patch of keys that its windows cover. Tiles are processed one band
of rows at a time, and the backward pass recomputes the softmax.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..graph_capture import register_custom_op
from ..precision import disable_autocast, upcast_to_float32
from ..workspace import Workspace
from .tile_plan import AxisPlan, plan_bands


def _compute_outer_sum(y_terms: Tensor, x_terms: Tensor) -> Tensor:
    """Add two per-axis (tiles, tile_size, patch_size) tensors to (tiles, tile_area, patch_area)."""
    total = y_terms[:, None, :, None, :, None] + x_terms[None, :, None, :, None, :]
    return total.flatten(4, 5).flatten(2, 3).flatten(0, 1)


def _is_channel_major(x: Tensor) -> bool:
    """Return whether ``x`` (..., H, W, C) is a view of NCHW memory.

    Its tiles then get that layout too: copying whole rows is four times as fast as transposing.
    """
    return x.stride(-1) > x.stride(-2)


def _allocate_like(x: Tensor, *shape: int) -> Tensor:
    """Return an empty (..., H, W, C) tensor of ``shape``, which is channel-major if ``x`` is."""
    if _is_channel_major(x):
        return x.new_empty(*shape[:-3], shape[-1], *shape[-3:-1]).movedim(-3, -1)
    return x.new_empty(shape)


class _Band:
    """A band of query rows: its tiled inputs, and the softmax that both passes need.

    Tiles are (B, ..., tiles, tile_area, C), and patches (B, ..., tiles, patch_area, C).
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        key_mean: Tensor | None,
        scale: float,
        y_plan: AxisPlan,
        x_plan: AxisPlan,
        workspace: Workspace,
    ) -> None:
        query, key, value, self.weights, *distance_weight = inputs
        self.y_plan = y_plan
        self.x_plan = x_plan
        self.workspace = workspace
        self.is_euclidean = key_mean is not None
        padding = (0, 0, *x_plan.key_padding, *y_plan.key_padding)
        key, value = (
            F.pad(upcast_to_float32(self._slice_keys(x)), padding).contiguous()
            for x in (key, value)
        )
        self.padded_size = value.shape[1:3]
        row_offsets = y_plan.patch_indices[:, None, :, None] * value.shape[2]
        patch_indices = row_offsets + x_plan.patch_indices[None, :, None, :]
        self.patch_indices = patch_indices.flatten(2).flatten(0, 1)
        self.flat_index_cache: dict[int, Tensor] = {}

        bias = _compute_outer_sum(y_plan.mask, x_plan.mask)
        self.squared_distances = None
        if y_plan.distances is not None and x_plan.distances is not None:
            self.squared_distances = _compute_outer_sum(
                y_plan.distances.square(), x_plan.distances.square()
            )
            bias.addcmul_(self.squared_distances, *distance_weight, value=-1)

        self.query_tiles = self._read_tiles("queries", query, key_mean)
        # -|q - k|^2 = 2 q.k - |k|^2 - |q|^2, and the softmax is invariant to the last term.
        self.scale = scale if key_mean is None else 2 * scale
        self.key = key if key_mean is None else key - key_mean
        self.key_patches = self._gather_patches("keys", self.key)
        self.value_patches = self._gather_patches("values", value)
        scores = self._matmul("scores", self.query_tiles, self.key_patches.mT)
        if self.is_euclidean:
            norms = torch.linalg.vector_norm(self.key, dim=4, keepdim=True)
            scores -= self._gather_patches("norms", norms.square() / 2).mT
        torch.add(bias, scores, alpha=self.scale, out=scores)
        self.probabilities = scores.softmax(4)
        mixture = torch.bmm(self.weights[:, None], self.probabilities.flatten(2))
        self.mixture = mixture.view(len(mixture), *scores.shape[2:])

    def _matmul(self, name: str, left: Tensor, right: Tensor) -> Tensor:
        buffer = self.workspace.get_buffer(name, *left.shape[:-1], right.shape[-1])
        return torch.matmul(left, right, out=buffer)

    def _slice_keys(self, x: Tensor) -> Tensor:
        return x[..., self.y_plan.keys, self.x_plan.keys, :]

    def _view_as_tiles(self, rows: Tensor) -> Tensor:
        """View padded rows (..., H, W, C) as (..., y_tiles, x_tiles, tile_h, tile_w, C)."""
        rows = rows.unflatten(-2, self.x_plan.mask.shape[:2])
        return rows.unflatten(-4, self.y_plan.mask.shape[:2]).transpose(-4, -3)

    def _get_tile_padding(self, rows: Tensor) -> tuple[int, int]:
        """Return the numbers of rows and columns that complete the last tiles."""
        height, width = rows.shape[-3:-1]
        return -height % self.y_plan.mask.shape[1], -width % self.x_plan.mask.shape[1]

    def _read_tiles(self, name: str, x: Tensor, mean: Tensor | None = None) -> Tensor:
        """Copy the band's rows of ``x``, minus ``mean`` if given, into tiles."""
        rows = x[..., self.y_plan.queries, :, :]
        pad_y, pad_x = self._get_tile_padding(rows)
        if (pad_y or pad_x) and _is_channel_major(x):
            rows = F.pad(rows.movedim(-1, -3), (0, pad_x, 0, pad_y)).movedim(-3, -1)
        elif pad_y or pad_x:
            rows = F.pad(rows, (0, 0, 0, pad_x, 0, pad_y))
        source = self._view_as_tiles(rows)
        if _is_channel_major(rows):
            tiles = self.workspace.get_buffer(name, *source.movedim(-1, -3).shape).movedim(-3, -1)
        else:
            tiles = self.workspace.get_buffer(name, *source.shape)
        if mean is None:
            tiles.copy_(source)
        else:
            torch.sub(source, mean[..., None, None, :], out=tiles)
        return tiles.flatten(-3, -2).flatten(-4, -3)

    def _write_tiles(self, tiles: Tensor, x: Tensor) -> None:
        """Copy ``tiles`` into the band's rows of ``x``."""
        rows = x[..., self.y_plan.queries, :, :]
        *leading_dims, height, width, channels = rows.shape
        pad_y, pad_x = self._get_tile_padding(rows)
        padded = rows
        if pad_y or pad_x:
            padded = _allocate_like(x, *leading_dims, height + pad_y, width + pad_x, channels)
        destination = self._view_as_tiles(padded)
        destination.copy_(tiles.view(destination.shape))
        if pad_y or pad_x:
            rows.copy_(padded[..., :height, :width, :])

    def _get_flat_indices(self, map_count: int) -> Tensor:
        """Return the patch indices into ``map_count`` flattened, padded feature maps."""
        if map_count not in self.flat_index_cache:
            area = self.padded_size.numel()
            starts = torch.arange(0, map_count * area, area, device=self.patch_indices.device)
            indices = starts[:, None, None] + self.patch_indices
            self.flat_index_cache[map_count] = indices.flatten()
        return self.flat_index_cache[map_count]

    def _gather_patches(self, name: str, padded: Tensor) -> Tensor:
        indices = self._get_flat_indices(padded.shape[:-3].numel())
        rows = self.workspace.get_buffer(name, len(indices), padded.shape[-1])
        torch.index_select(padded.flatten(0, -2), 0, indices, out=rows)
        return rows.view(*padded.shape[:-3], *self.patch_indices.shape, -1)

    def _scatter_patches(self, patches: Tensor) -> Tensor:
        """Sum ``patches`` into a padded feature map: the transpose of ``_gather_patches``."""
        padded = patches.new_zeros(*patches.shape[:-3], *self.padded_size, patches.shape[-1])
        indices = self._get_flat_indices(patches.shape[:-3].numel())
        padded.flatten(0, -2).index_add_(0, indices, patches.flatten(0, -2))
        return padded

    def write_output(self, out: Tensor) -> None:
        """Write the band's rows of the output (B, H, W, C)."""
        if _is_channel_major(out):
            tiles = self._matmul("out", self.value_patches.mT, self.mixture.mT).mT
        else:
            tiles = self._matmul("out", self.mixture, self.value_patches)
        self._write_tiles(tiles, out)

    def accumulate_gradients(self, grad_out: Tensor, grads: Sequence[Tensor]) -> None:
        """Write the band's rows of the query gradient, and add to the other ``grads``."""
        grad_query, grad_key, grad_value, grad_weights, *grad_distance_weight = grads
        grad_tiles = self._read_tiles("grad_out", grad_out)
        grad_mixture = self._matmul("out", grad_tiles, self.value_patches.mT)
        grad_scores = self.probabilities * grad_mixture[:, None]
        del grad_mixture  # Its buffer is replaced below if a later product is larger.
        # Each query's mean of grad_mixture under the softmax.
        delta = grad_scores.sum(4, keepdim=True)
        grad_weights += delta.sum((2, 3, 4))
        grad_scores.addcmul_(self.probabilities, delta, value=-1)
        grad_scores *= self.scale * self.weights[..., None, None, None]
        if self.squared_distances is not None:
            total = (grad_scores * self.squared_distances).sum()
            grad_distance_weight[0].sub_(total, alpha=1 / self.scale)
        self._write_tiles(self._matmul("out", grad_scores, self.key_patches), grad_query)

        band_grad_key = self._scatter_patches(self._matmul("out", grad_scores.mT, self.query_tiles))
        if self.is_euclidean:
            column_sums = self._scatter_patches(grad_scores.sum(3)[..., None])
            band_grad_key.addcmul_(self.key, column_sums, value=-1)
        band_grad_value = self._scatter_patches(self._matmul("out", self.mixture.mT, grad_tiles))
        top = self.y_plan.key_padding[0]
        left = self.x_plan.key_padding[0]
        for grad, padded in ((grad_key, band_grad_key), (grad_value, band_grad_value)):
            region = self._slice_keys(grad)
            region += padded[..., top : top + region.shape[-3], left : left + region.shape[-2], :]


def _allocate_output(inputs: list[Tensor], *_: object) -> Tensor:
    query, _key, value, _weights, *distance_weight = inputs
    shape = query.shape[0], *query.shape[2:4], value.shape[3]
    # Grounding keeps the values' layout: a band is cheaper to transpose than the whole output.
    return _allocate_like(value, *shape) if distance_weight else value.new_empty(shape)


@register_custom_op(_allocate_output)
def _compute_tiled_forward(
    inputs: list[Tensor], key_mean: Tensor | None, window: int, scale: float
) -> Tensor:
    query, _, value, weights, *distance_weight = inputs
    out = _allocate_output(inputs)
    workspace = Workspace(weights)
    for plans in plan_bands(query, value, window, bool(distance_weight), weights):
        _Band(inputs, key_mean, scale, *plans, workspace).write_output(out)
    return out


def _allocate_gradients(inputs: list[Tensor], *_: object) -> list[Tensor]:
    query, *accumulated_inputs = inputs
    dtype = accumulated_inputs[-1].dtype
    accumulators = [torch.zeros_like(x, dtype=dtype) for x in accumulated_inputs]
    return [torch.empty_like(query), *accumulators]


@register_custom_op(_allocate_gradients)
def _compute_tiled_backward(
    inputs: list[Tensor], key_mean: Tensor | None, window: int, scale: float, grad_out: Tensor
) -> list[Tensor]:
    query, _, value, weights, *distance_weight = inputs
    grads = _allocate_gradients(inputs)
    workspace = Workspace(weights)
    for plans in plan_bands(query, value, window, bool(distance_weight), weights):
        _Band(inputs, key_mean, scale, *plans, workspace).accumulate_gradients(grad_out, grads)
    return grads


class _TiledAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, window: int, scale: float, key_mean: Tensor | None, *inputs: Tensor
    ) -> Tensor:
        ctx.save_for_backward(key_mean, *inputs)
        ctx.window = window
        ctx.scale = scale
        return _compute_tiled_forward(list(inputs), key_mean, window, scale)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_out: Tensor) -> tuple[Tensor | None, ...]:
        key_mean, *inputs = ctx.saved_tensors
        with disable_autocast(grad_out):
            grads = _compute_tiled_backward(inputs, key_mean, ctx.window, ctx.scale, grad_out)
        return None, None, None, *grads


def tiled_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    weights: Tensor,
    window: int,
    similarity: str,
    scale: float,
    distance_weight: Tensor | None = None,
) -> Tensor:
    """Compute ``reference_local_attention`` with matrix products, in at least float32."""
    key_mean = None
    if similarity == "euclidean":
        # A shared offset changes no distance, but would cause cancellation in its expansion.
        key_mean = upcast_to_float32(key.detach()).mean((2, 3), keepdim=True)
    inputs = [query, key, value, weights.to(torch.promote_types(value.dtype, torch.float32))]
    if distance_weight is not None:
        inputs.append(distance_weight)
    return _TiledAttention.apply(window, scale, key_mean, *inputs)
