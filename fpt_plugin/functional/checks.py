"""Argument validation. Each error names the parameter and its value."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from numbers import Integral

import torch
from torch import Tensor

from .graph_capture import is_exporting

SIMILARITIES = ("dot", "euclidean")


def check_int(name: str, value: object, minimum: int = 1) -> None:
    """Raise ``ValueError`` unless ``value`` is an integer, not a bool, of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}")


def check_ints(name: str, values: object) -> None:
    """Raise ``ValueError`` unless ``values`` is a non-empty list or tuple of positive integers."""
    if not isinstance(values, (list, tuple)) or not values:
        raise ValueError(f"{name} must be a list of positive integers, got {values!r}")
    for index, value in enumerate(values):
        check_int(f"{name}[{index}]", value)


def check_flags(**flags: object) -> None:
    """Raise ``ValueError`` unless every keyword argument is a bool."""
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be True or False, got {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise ``ValueError`` unless ``value`` is one of ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_divisor(name: str, divisor: int, channels: int) -> None:
    """Raise ``ValueError`` unless ``divisor`` is a positive integer that divides ``channels``."""
    check_int(name, divisor)
    if channels % divisor:
        raise ValueError(f"{name} must divide the {channels} channels, got {divisor}")


def check_window(window: int) -> None:
    """Raise ``ValueError`` unless ``window`` is a positive odd integer."""
    check_int("window", window)
    if window % 2 == 0:
        raise ValueError(f"window must be odd, so that it has a center; got {window}")


def check_features(name: str, x: object, channels: int, *, any_rank: bool = False) -> None:
    """Raise unless ``x`` is a non-empty floating-point tensor of shape (B, channels, H, W).

    With ``any_rank``, any positive number of spatial dimensions is accepted.
    """
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(x).__name__}")
    # An exporter would record a comparison of sizes as a constant.
    if is_exporting():
        return
    has_valid_rank = x.dim() >= 3 if any_rank else x.dim() == 4
    if not has_valid_rank or x.shape[1] != channels or 0 in x.shape:
        expected = f"(B, {channels}, {'*positions' if any_rank else 'H, W'})"
        message = f"{name} must have a non-empty shape {expected}, got {tuple(x.shape)}"
        if x.dim() == 4 and x.shape[1] != channels == x.shape[3]:
            message += ". If it is (B, H, W, C), pass x.permute(0, 3, 1, 2)"
        raise ValueError(message)
    if not x.is_floating_point():
        raise TypeError(f"{name} must have a floating-point dtype, got {x.dtype}")


def resolve_scale(scale: float | None, query: Tensor) -> float:
    """Return the validated attention ``scale``, or ``head_dim ** -0.5`` if it is ``None``."""
    if scale is None:
        return query.shape[-1] ** -0.5
    if not isinstance(scale, (int, float)) or not math.isfinite(scale):
        raise ValueError(f"scale must be a finite number, got {scale!r}")
    return float(scale)


def check_attention_inputs(
    query: Tensor, key: Tensor, value: Tensor, weights: Tensor, similarity: str, spatial_dims: int
) -> None:
    """Validate the inputs of global (``spatial_dims=1``) or local (2) mixture attention."""
    check_choice("similarity", similarity, SIMILARITIES)
    if is_exporting():
        return
    query_dims = ["Lq"] if spatial_dims == 1 else ["H", "W"]
    key_dims = ["Lk"] if spatial_dims == 1 else ["h", "w"]
    layouts = {
        "query": (query, ["B", "N", *query_dims, "D"]),
        "key": (key, ["B", "N", *key_dims, "D"]),
        "value": (value, ["B", *key_dims, "C"]),
        "weights": (weights, ["B", "N"]),
    }
    known_sizes: dict[str, int] = {}
    for name, (tensor, dims) in layouts.items():
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            actual_type = getattr(tensor, "dtype", type(tensor).__name__)
            raise TypeError(f"{name} must be a floating-point tensor, got {actual_type}")
        shape = tuple(tensor.shape)
        sizes = dict(zip(dims, shape, strict=False))
        has_mismatch = any(known_sizes.get(dim, size) != size for dim, size in sizes.items())
        if len(shape) != len(dims) or has_mismatch or 0 in shape:
            expected = ", ".join(
                f"{dim}={known_sizes[dim]}" if dim in known_sizes else dim for dim in dims
            )
            raise ValueError(f"{name} must have a non-empty shape ({expected}), got {shape}")
        known_sizes.update(sizes)
        if tensor.device != query.device:
            raise ValueError(f"{name} is on {tensor.device}, but query is on {query.device}")
        # Autocast mixes the lower-precision dtypes freely, so only float64 has to match.
        if name != "weights" and (tensor.dtype == torch.float64) != (query.dtype == torch.float64):
            raise TypeError(f"{name} is {tensor.dtype}, but query is {query.dtype}")


def check_feature_pair(fine: Tensor, coarse: Tensor, channels: int) -> None:
    """Raise unless both feature maps have ``channels`` channels and the same batch size."""
    check_features("fine", fine, channels)
    check_features("coarse", coarse, channels)
    if not is_exporting() and len(fine) != len(coarse):
        raise ValueError(f"fine has a batch of {len(fine)}, but coarse has {len(coarse)}")


def _matches_stride(fine: Tensor, coarse: Tensor, stride: int) -> bool:
    """Return whether ``coarse`` has the size of ``fine`` over ``stride``, rounded up or down."""
    sizes = zip(fine.shape[2:], coarse.shape[2:], strict=True)
    return is_exporting() or all(abs(large - small * stride) < stride for large, small in sizes)


def check_reduction(fine: Tensor, coarse: Tensor, stride: int) -> None:
    """Raise ``ValueError`` unless downsampling ``fine`` by ``stride`` gives ``coarse``'s size."""
    if not _matches_stride(fine, coarse, stride):
        raise ValueError(
            f"stride={stride} does not reduce the fine feature map's size, "
            f"{tuple(fine.shape[2:])}, to the coarse one's, {tuple(coarse.shape[2:])}"
        )


def check_strides(levels: Sequence[Tensor], strides: Sequence[int]) -> None:
    """Raise ``ValueError`` unless the sizes of adjacent ``levels`` agree with ``strides``."""
    pairs = zip(pairwise(levels), pairwise(strides), strict=True)
    if not all(_matches_stride(*features, coarse // fine) for features, (fine, coarse) in pairs):
        raise ValueError(
            f"strides={tuple(strides)} does not match feature maps of sizes "
            f"{[tuple(x.shape[2:]) for x in levels]}. Set strides to the backbone's, "
            "such as (4, 8, 8, 8) for a dilated ResNet"
        )


def check_levels(inputs: object, channels: Sequence[int]) -> None:
    """Raise unless ``inputs`` has one feature map per entry of ``channels``, of one batch size."""
    if not isinstance(inputs, (list, tuple)):
        raise TypeError(
            f"inputs must be a list, tuple or dict of feature maps, got {type(inputs).__name__}"
        )
    if len(inputs) != len(channels):
        raise ValueError(
            f"inputs has {len(inputs)} levels, but in_channels={list(channels)} has {len(channels)}"
        )
    for level, (x, level_channels) in enumerate(zip(inputs, channels, strict=True)):
        check_features(f"inputs[{level}]", x, level_channels)
        if not is_exporting() and len(x) != len(inputs[0]):
            raise ValueError(
                f"inputs[{level}] has a batch of {len(x)}, but inputs[0] has {len(inputs[0])}"
            )
