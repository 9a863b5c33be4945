"""The hyperparameters for fine-tuning a trained model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...config.paths import INITIAL_CHECKPOINT_SUFFIX
from ...config.query import get_base_batch_size, get_custom_imports
from ...config.serialize import Code
from ...data.detection_limit import get_detection_limit
from ...engine.hooks.feature_cache import is_frozen
from ...engine.scaling import compute_lr_factor
from ...errors import UsageError
from ..anchors import fit_test_limits
from ..config_builder import supports_fused_optimizer
from ..data_config import RESIZE
from ..recipe import Recipe, choose_num_workers, choose_recipe
from ..resize_policy import ResizePolicy, describe_resize_policy
from ..stats import DatasetStats
from .preprocessing import get_crop_size, get_resize_policy, get_resize_transforms
from .source import SourceModel, remove_scopes

# The learning rate and the default length, relative to those of a run from a pretrained backbone.
LEARNING_RATE_FACTOR = 0.5
EPOCHS_FACTOR = 0.5
# The optimizer has no state yet, and its first steps at the full rate would undo trained weights.
WARMUP_DIVISOR = 10
OPTIM_WRAPPER_KEYS = ("optimizer", "constructor", "paramwise_cfg", "clip_grad")


def _get_optim_wrapper(source: SourceModel) -> dict[str, Any]:
    """Return the source's optimizer and parameter groups, in a wrapper that suits this machine."""
    wrapper = remove_scopes(source.cfg.to_dict()["optim_wrapper"], source.spec.library)
    if "lr" not in (wrapper.get("optimizer") or {}):
        raise UsageError(f"--from needs optim_wrapper.optimizer.lr in {source.spec.config}")
    kept = {key: wrapper[key] for key in OPTIM_WRAPPER_KEYS if wrapper.get(key)}
    kept["optimizer"]["lr"] = Code("learning_rate")
    if not supports_fused_optimizer():
        kept["optimizer"].pop("fused", None)
    return dict(type="AutoAmpOptimWrapper", **kept) if "Amp" in wrapper.get("type", "") else kept


def _choose_learning_rate(source: SourceModel, batch_size: int) -> float:
    cfg = source.cfg
    optimizer = cfg.optim_wrapper.optimizer
    base_batch_size = get_base_batch_size(cfg) or cfg.train_dataloader.get("batch_size", 1)
    learning_rate = optimizer.lr * compute_lr_factor(optimizer.type, batch_size / base_batch_size)
    # Otherwise the rate would decay with each generation of a model.
    if not str(cfg.get("load_from")).endswith(INITIAL_CHECKPOINT_SUFFIX):
        learning_rate *= LEARNING_RATE_FACTOR
    return float(f"{learning_rate:.3g}")


def _iter_increases(
    settings: Any, overrides: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, float]]:
    """Yield the dotted key and value of each of ``overrides`` that exceeds that of ``settings``."""
    for key, value in overrides.items():
        current = settings
        for name in key.split("."):
            current = current.get(name) if isinstance(current, dict) else None
        if isinstance(value, dict):
            yield from _iter_increases(current, value, f"{prefix}{key}.")
        elif isinstance(current, (int, float)) and current < value:
            yield prefix + key, value


def _raise_limits(source: SourceModel, stats: DatasetStats, fresh: Recipe) -> tuple[dict, list]:
    """Return the overrides for a dataset with more objects than the source allows, and notes."""
    overrides = {k: v for k, v in fresh.model_overrides.items() if k.startswith("train_cfg.")}
    notes = []
    if (limit := get_detection_limit(source.model)) and limit.value < stats.max_instances:
        overrides |= fit_test_limits(fresh.max_detections)
        overrides["test_cfg.max_per_img"] = fresh.max_detections
        notes.append(
            f"an image has {stats.max_instances} objects, and the source has {limit}, so the "
            f"limit is raised to {fresh.max_detections}. That can change its detections"
        )
    return dict(_iter_increases(source.model_config, overrides)), notes


def _describe_resolution(policy: ResizePolicy, fresh: ResizePolicy, stats: DatasetStats) -> list:
    notes = [] if policy.splits_images else describe_resize_policy(policy, stats)
    if fresh.scale_factor > 2 * policy.scale_factor:
        notes.append(
            f"without --from, the images would be seen at {fresh.scale_factor:.0%} of their size. "
            "If small objects are missed, compare with such a run"
        )
    return notes


def choose_finetuning_recipe(source: SourceModel, stats: DatasetStats, weights: Path) -> Recipe:
    """Return the recipe that fine-tunes ``source`` on a dataset, before any time budget.

    Args:
        source: The trained model, whose resolution, anchors and optimizer are kept.
        stats: The dataset's statistics.
        weights: The file of the initial weights.
    """
    fresh = choose_recipe(stats, source.spec)
    policy = get_resize_policy(source, stats)
    batch_size = min(source.cfg.train_dataloader.get("batch_size", 1), fresh.batch_size)
    overrides, notes = _raise_limits(source, stats, fresh)
    settings: dict[str, Any] = dict(optim_wrapper=_get_optim_wrapper(source))
    if source.cfg.get("find_unused_parameters"):
        settings["find_unused_parameters"] = True
    resize_transforms = get_resize_transforms(source)
    # Cached views have only the usual resizing.
    is_cacheable = (
        fresh.is_cacheable and resize_transforms == (RESIZE,) and is_frozen(source.model.backbone)
    )
    return replace(
        fresh,
        resize_policy=policy,
        resize_transforms=resize_transforms,
        crop_size=get_crop_size(source) or fresh.crop_size,
        batch_size=batch_size,
        learning_rate=_choose_learning_rate(source, batch_size),
        epochs=EPOCHS_FACTOR * fresh.epochs,
        warmup_divisor=WARMUP_DIVISOR,
        validation_count=1,
        num_workers=choose_num_workers(),
        model_overrides=MappingProxyType(overrides),
        max_detections=max(fresh.max_detections, source.model_config.get("max_detections", 0)),
        class_weights=fresh.class_weights if is_cacheable else (),
        is_cacheable=is_cacheable,
        imports=tuple(get_custom_imports(source.cfg)),
        settings=MappingProxyType(dict(settings, load_from=weights.as_posix())),
        notes=(*notes, *_describe_resolution(policy, fresh.resize_policy, stats)),
    )
