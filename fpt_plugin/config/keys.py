"""Which top-level names have an effect, and which key to set instead of one that has none."""

import difflib
from collections.abc import Collection, Iterator
from typing import Any

from mmengine import Config

from .query import SPLITS, iter_datasets

# The keys that the Runner and the upstream scripts read.
RUNNER_KEYS = {
    *(f"{split}_{part}" for split in SPLITS for part in ("dataloader", "cfg", "evaluator")),
    *("model", "data_preprocessor", "optim_wrapper", "param_scheduler", "auto_scale_lr"),
    *("default_hooks", "custom_hooks", "custom_imports", "default_scope", "runner_type"),
    *("work_dir", "load_from", "resume", "launcher", "env_cfg", "randomness", "experiment_name"),
    *("log_processor", "log_level", "visualizer", "model_wrapper_cfg", "find_unused_parameters"),
    *("sync_bn", "compile", "activation_checkpointing", "efficient_conv_bn_eval"),
    *("tta_model", "tta_pipeline"),
}
# The variables at the top of a config from ``fpt init``. A child config can set them too.
GENERATED_VARIABLES = {
    *("data_root", "classes", "label_values", "ignore_values", "pixels", "label_options"),
    *("scale", "crop_size", "batch_size", "learning_rate", "epochs", "steps"),
    *("tiles", "val_list", "class_weights"),
}
# The key that a common name stands for.
ALIASES = {
    **dict.fromkeys(("lr", "base_lr", "learning_rate"), "optim_wrapper.optimizer.lr"),
    **dict.fromkeys(("epochs", "max_epochs", "total_epochs"), "train_cfg.max_epochs"),
    **dict.fromkeys(("max_iters", "iters", "steps"), "train_cfg.max_iters"),
    **dict.fromkeys(("batch", "batch_size", "samples_per_gpu"), "train_dataloader.batch_size"),
    **dict.fromkeys(("workers", "num_workers"), "train_dataloader.num_workers"),
    "optimizer": "optim_wrapper.optimizer",
    "seed": "randomness.seed",
}
# The split of each pipeline variable. Its key depends on the dataset wrappers.
PIPELINE_SPLITS = {"train_pipeline": "train", "test_pipeline": "test"}
# The names that look like settings. Upstream bases copy the last three into several keys.
SETTING_NAMES = {
    *GENERATED_VARIABLES,
    *ALIASES,
    *PIPELINE_SPLITS,
    *("norm_cfg", "num_classes", "metainfo"),
}
LENGTH_KEYS = ("train_cfg.max_epochs", "train_cfg.max_iters")
# No constructor validates the keys under these prefixes, so a misspelled one would be ignored.
UNVALIDATED_PREFIXES = (
    "model.train_cfg.",
    "model.test_cfg.",
    "default_hooks.checkpoint.",
    "auto_scale_lr.",
)


def _iter_entries(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    yield key, value
    if isinstance(value, (dict, list)):
        for child_key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_entries(f"{key}.{child_key}", child)


def _get_entries(cfg: Config) -> dict[str, Any]:
    """Return every value under the keys that the Runner reads, by dotted key."""
    keys = sorted(RUNNER_KEYS & set(cfg))
    return dict(entry for key in keys for entry in _iter_entries(key, cfg[key]))


def get_alias_target(cfg: Config, name: str) -> str | None:
    """Return the key of ``cfg`` that ``name`` stands for, or None if it is not an alias."""
    if name in PIPELINE_SPLITS:
        keys = (f"{key}.pipeline" for key, _ in iter_datasets(cfg, PIPELINE_SPLITS[name]))
        return next(keys, None)
    if ALIASES.get(name) in LENGTH_KEYS:
        # A training loop accepts only one of the two units.
        is_iteration_based = "max_iters" in (cfg.get("train_cfg") or {})
        return "train_cfg.max_iters" if is_iteration_based else "train_cfg.max_epochs"
    return ALIASES.get(name)


def suggest_keys(cfg: Config, name: str, variables: Collection[str]) -> list[str]:
    """Return the keys and ``variables`` that have the effect that the user expects of ``name``."""
    if name == "data_root":
        return ["--data-root"]
    if target := get_alias_target(cfg, name):
        return [*(v for v in sorted(variables) if get_alias_target(cfg, v) == target), target]
    entries = _get_entries(cfg)
    if same_name_keys := [key for key in entries if key.endswith(f".{name}")]:
        return same_name_keys
    if name not in cfg:
        return difflib.get_close_matches(name, {*RUNNER_KEYS, *variables}, n=1)
    # A scalar or an empty container could equal an unrelated value.
    is_distinctive = isinstance(cfg[name], (dict, list, tuple)) and cfg[name]
    return [key for key, value in entries.items() if is_distinctive and value == cfg[name]]


def suggest_spelling(cfg: Config, key: str) -> str | None:
    """Return the existing key that ``key`` misspells, where no constructor would reject it."""
    if not key.startswith(UNVALIDATED_PREFIXES):
        return None
    parent_key, _, name = key.rpartition(".")
    parent = _get_entries(cfg).get(parent_key)
    if not isinstance(parent, dict) or name in parent:
        return None
    matches = difflib.get_close_matches(name, list(map(str, parent)), n=1, cutoff=0.85)
    return f"{parent_key}.{matches[0]}" if matches else None


def is_value_applied(cfg: Config, name: str) -> bool:
    """Return whether the key that the variable ``name`` stands for already has its value."""
    value = cfg[name]
    entries = _get_entries(cfg)
    if target := ALIASES.get(name) or get_alias_target(cfg, name):
        return entries.get(target) == value
    if same_name_values := [v for key, v in entries.items() if key.endswith(f".{name}")]:
        return value in same_name_values
    if isinstance(value, dict):
        # Generated configs merge a dict into a transform's arguments: dict(pixels, type=...).
        return any(isinstance(v, dict) and {**v, **value} == v for v in entries.values())
    return not isinstance(value, (int, float)) and value in entries.values()
