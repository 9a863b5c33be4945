"""Training that starts from the weights in ``load_from``."""

import re
from collections.abc import Iterable

from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...checkpoint.class_mapping import remap_class_weights
from ...checkpoint.migrations import migrate_state_dict
from ...checkpoint.state_dict import (
    find_missing_tensors,
    get_learned_tensors,
    get_source_classes,
    get_state_dict,
)
from ...errors import UsageError, format_truncated_list


def _list_prefixes(key: str) -> list[str]:
    return [key[: match.start()] for match in re.finditer(r"\.|$", key)]


def _group_by_module(missing_keys: Iterable[str], loaded_keys: Iterable[str]) -> list[str]:
    """Return, once each, the shortest prefixes of ``missing_keys`` that have no loaded key."""
    loaded_prefixes = {prefix for key in loaded_keys for prefix in _list_prefixes(key)}
    prefixes = (
        next(prefix for prefix in _list_prefixes(key) if prefix not in loaded_prefixes)
        for key in missing_keys
    )
    return list(dict.fromkeys(prefixes))


def _match_classes_by_name(runner: Runner, checkpoint: dict) -> None:
    """Convert the per-class tensors of ``checkpoint``, in place, to the train dataset's classes."""
    old_classes = get_source_classes(checkpoint)
    metainfo = getattr(runner.train_dataloader.dataset, "metainfo", {})
    new_classes = list(metainfo.get("classes") or ())
    if not old_classes or not new_classes or old_classes == new_classes:
        return
    state_dict = get_state_dict(checkpoint)
    remapped = remap_class_weights(runner.unwrapped_model, state_dict, old_classes, new_classes)
    if not remapped:
        runner.logger.warning(
            f"{runner.checkpoint_path} has the classes {format_truncated_list(old_classes)}, and "
            f"the dataset has {format_truncated_list(new_classes)}. No compatible classifier was "
            "found, so no weights were matched by class name"
        )
        return
    checkpoint["state_dict"].update(remapped)
    added_classes = [name for name in new_classes if name not in old_classes]
    runner.logger.info(
        f"Matched {len(new_classes) - len(added_classes)} of {len(new_classes)} classes by name. "
        f"Newly initialized classes: {format_truncated_list(added_classes) or 'none'}"
    )


class WarmStartHook(Hook):
    """Matches the classes of ``load_from`` by name, and logs the modules that it does not cover.

    A checkpoint that covers none of the model is rejected.
    """

    # Before EMAHook copies the checkpoint's weights.
    priority = "HIGHEST"

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        _match_classes_by_name(runner, checkpoint)
        model = runner.unwrapped_model
        state_dict, _ = migrate_state_dict(model, get_state_dict(checkpoint))
        missing_keys = find_missing_tensors(model, state_dict)
        loaded_keys = get_learned_tensors(model).keys() - missing_keys
        if not loaded_keys:
            raise UsageError(f"load_from={runner.checkpoint_path} has none of this model's weights")
        modules = ", ".join(_group_by_module(missing_keys, loaded_keys)) or "none"
        runner.logger.info(
            f"Warm start from {runner.checkpoint_path}. Newly initialized modules: {modules}"
        )
