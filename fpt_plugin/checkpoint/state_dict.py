"""Queries about a checkpoint's contents, and about how much of a module they cover."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from ..errors import format_truncated_list


def get_state_dict(checkpoint: dict, prefix: str | None = None) -> dict[str, Tensor]:
    """Return the tensors of ``checkpoint`` under ``prefix``, by the keys that mmengine loads."""
    state_dict = checkpoint.get("state_dict", checkpoint)
    if prefix is None:
        return {key.removeprefix("module."): value for key, value in state_dict.items()}
    prefix = prefix.removesuffix(".") + "."
    return {
        key.removeprefix(prefix): value
        for key, value in state_dict.items()
        if key.startswith(prefix)
    }


def get_checkpoint_classes(checkpoint: dict) -> list[str]:
    """Return the class names that ``checkpoint`` was trained with, or ``[]`` if it has none."""
    return list((checkpoint.get("meta", {}).get("dataset_meta") or {}).get("classes") or ())


def get_source_classes(checkpoint: dict) -> list[str]:
    """Return :func:`get_checkpoint_classes`, also for the formats of the libraries' model zoos."""
    meta = checkpoint.get("meta", {})
    # mmdet 2 and mmseg 0 saved the key CLASSES.
    old_classes = meta.get("CLASSES") or (meta.get("dataset_meta") or {}).get("CLASSES")
    return get_checkpoint_classes(checkpoint) or list(old_classes or ())


def get_learned_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the parameters of ``module`` and its normalization layers' running statistics."""
    statistics = {name: buffer for name, buffer in module.named_buffers() if "running_" in name}
    return dict(module.named_parameters()) | statistics


def find_missing_tensors(
    module: nn.Module, state_dict: Mapping[str, Tensor], exempt: Sequence[str] = ()
) -> list[str]:
    """Return the keys of ``module`` that ``state_dict`` lacks, or has with another shape.

    Keys under the prefixes in ``exempt`` are ignored.
    """
    prefixes = tuple(f"{prefix}." for prefix in exempt)
    return [
        key
        for key, tensor in get_learned_tensors(module).items()
        if not f"{key}.".startswith(prefixes)
        and (key not in state_dict or state_dict[key].shape != tensor.shape)
    ]


def describe_missing_tensors(
    module: nn.Module, state_dict: Mapping[str, Tensor], exempt: Sequence[str] = ()
) -> str | None:
    """Return :func:`find_missing_tensors` as a phrase for an error, or ``None`` if it is empty."""
    if not (missing := find_missing_tensors(module, state_dict, exempt)):
        return None
    return (
        f"would leave {len(missing)} parameters of {type(module).__name__} randomly initialized "
        f"({format_truncated_list(missing, 3)}): they are missing or have another shape"
    )


def find_non_finite_tensor(state_dict: Mapping[str, object]) -> str | None:
    """Return the key of the first tensor that contains NaN or infinity, if there is one."""
    for key, value in state_dict.items():
        # A quantization observer initializes its range to infinity.
        is_observer_range = key.endswith(("min_val", "max_val"))
        if isinstance(value, Tensor) and not is_observer_range and not value.isfinite().all():
            return key
    return None
