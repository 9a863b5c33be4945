"""Checks that reject a checkpoint that would silently give wrong results."""

import re
from collections.abc import Sequence

from mmengine import Config
from torch import nn

from ..config.query import iter_datasets
from ..config.serialize import parse_setting
from ..errors import UsageError, format_truncated_list
from .migrations import migrate_state_dict
from .resume import get_checkpoint_hook_config
from .state_dict import (
    describe_missing_tensors,
    find_non_finite_tensor,
    get_checkpoint_classes,
    get_state_dict,
)

# These number their labels in the order of the config's classes, so an edit changes the labels.
DATASETS_LABELED_BY_NAME = ("NamedCocoDataset", "LabelMapDataset")
# A config may omit an auxiliary head that the checkpoint has, but no part of a neck or a block.
NECK_OR_BLOCK_KEY = re.compile(
    r"^neck\.|^decode_head\.upsampler\.|\.non_local\.|\.(gate|centring)$"
)


def _check_class_order(trained_classes: Sequence[str], path: str, cfg: Config, split: str) -> None:
    for key, dataset in iter_datasets(cfg, split):
        classes = list((dataset.get("metainfo") or {}).get("classes", ()))
        pairs = zip(trained_classes, classes, strict=False)
        is_reordered = any(old != new and old in classes for old, new in pairs)
        if is_reordered and dataset.get("type") in DATASETS_LABELED_BY_NAME:
            raise UsageError(
                f"{path} was trained with the classes {trained_classes}, and {key} has {classes}. "
                "Give the config's classes the checkpoint's order"
            )


def check_compatible(checkpoint: dict, path: str, model: nn.Module, cfg: Config) -> None:
    """Check that ``checkpoint`` has finite weights for all of ``model``. mmengine only logs.

    Args:
        checkpoint: The loaded checkpoint.
        path: Its path, for the error message.
        model: The model that was built from ``cfg``.
        cfg: The config, whose classes must be in the checkpoint's order.

    Raises:
        UsageError: If it does not.
    """
    state_dict, added_modules = migrate_state_dict(model, get_state_dict(checkpoint))
    if missing := describe_missing_tensors(model, state_dict, added_modules):
        raise UsageError(f"{path} {missing}. Was it trained with another config?")
    model_keys = model.state_dict().keys()
    unused = [key for key in state_dict if key not in model_keys and NECK_OR_BLOCK_KEY.search(key)]
    if unused:
        raise UsageError(
            f"{path} was trained with modules that this config's model lacks "
            f"({format_truncated_list(unused, 3)})"
        )
    if key := find_non_finite_tensor(state_dict):
        raise UsageError(f"{path} is from a run that diverged: {key} is not finite")
    _check_class_order(get_checkpoint_classes(checkpoint), path, cfg, "test")


def check_resumable(
    checkpoint: dict, path: str, model: nn.Module, cfg: Config, group_count: int | None
) -> None:
    """Check that ``checkpoint`` is compatible, and has the training state for ``cfg``.

    Otherwise mmengine would resume with a new optimizer, or restart the schedule.

    Args:
        checkpoint: The loaded checkpoint.
        path: Its path, for the error message.
        model: The model that was built from ``cfg``.
        cfg: The current config.
        group_count: The number of the optimizer's parameter groups. ``None`` skips that check.

    Raises:
        UsageError: If the run cannot be resumed.
    """
    check_compatible(checkpoint, path, model, cfg)
    _check_class_order(get_checkpoint_classes(checkpoint), path, cfg, "train")
    hint = f"start a new run from its weights with --cfg-options load_from={path}"

    hook_cfg = get_checkpoint_hook_config(cfg)
    required = ["message_hub"]
    if hook_cfg.get("save_optimizer", True):
        required.append("optimizer")
    if cfg.get("param_scheduler") and hook_cfg.get("save_param_scheduler", True):
        required.append("param_schedulers")
    missing = [key for key in required if key not in checkpoint]
    if missing := missing or migrate_state_dict(model, get_state_dict(checkpoint))[1]:
        raise UsageError(
            f"{path} cannot be resumed: it has no {' or '.join(missing)}. Instead, {hint}"
        )

    meta = checkpoint["meta"]
    type_key = "optim_wrapper.optimizer.type"
    saved_groups = checkpoint.get("optimizer", {}).get("param_groups")
    settings = {
        type_key: [
            parse_setting(text, type_key) for text in (meta.get("cfg", ""), cfg.pretty_text)
        ],
        # Iteration counts depend on the number of processes.
        "--gpus": [
            parse_setting(meta.get("cfg", ""), "process_count") or 1,
            cfg.get("process_count", 1),
        ],
        "randomness.seed": [meta.get("seed"), (cfg.get("randomness") or {}).get("seed")],
        "the number of groups from paramwise_cfg": [
            saved_groups and len(saved_groups),
            group_count,
        ],
    }
    for name, (old, new) in settings.items():
        if None not in (old, new) and old != new:
            raise UsageError(
                f"{path} cannot be resumed: {name} was {old}, and is now {new}. "
                f"Undo that, or {hint}"
            )
