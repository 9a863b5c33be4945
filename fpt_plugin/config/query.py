"""Queries of a config's datasets, metrics, heads and task."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict

from ..errors import UsageError
from ..task import Task

LIBRARIES = ("mmdet", "mmseg")
SPLITS = ("train", "val", "test")
# The transforms that load labels.
LABEL_LOADERS = ("LoadAnnotations", "LoadLabelMap")
IMAGE_LOADERS = ("LoadImageFromFile", "MatchLabelledSize", "ReadImage")


def get_image_loaders(pipeline: Sequence[dict]) -> list[dict]:
    """Return the transforms of ``pipeline`` that load the image. ``ReadImage`` suffices alone."""
    loaders = [transform for transform in pipeline if transform["type"] in IMAGE_LOADERS]
    readers = [transform for transform in loaders if transform["type"] == "ReadImage"]
    return readers or loaders or list(pipeline[:1])


def _unwrap_datasets(key: str, dataset: ConfigDict) -> Iterator[tuple[str, ConfigDict]]:
    if "dataset" in dataset:
        yield from _unwrap_datasets(f"{key}.dataset", dataset["dataset"])
    elif "datasets" in dataset:
        for index, child in enumerate(dataset["datasets"]):
            yield from _unwrap_datasets(f"{key}.datasets.{index}", child)
    else:
        yield key, dataset


def iter_datasets(cfg: Config, split: str) -> Iterator[tuple[str, ConfigDict]]:
    """Yield the dotted key and the config of each dataset of ``split``, inside any wrappers."""
    if dataloader := cfg.get(f"{split}_dataloader"):
        yield from _unwrap_datasets(f"{split}_dataloader", dataloader)


def get_metrics(cfg: Config, split: str) -> list[tuple[str, ConfigDict]]:
    """Return the dotted key and the config of each metric of ``split``."""
    key = f"{split}_evaluator"
    evaluator = cfg.get(key) or []
    if isinstance(evaluator, dict) and "metrics" in evaluator:
        key += ".metrics"
        evaluator = evaluator["metrics"]
    if isinstance(evaluator, dict):
        return [(key, evaluator)]
    return [(f"{key}.{index}", metric) for index, metric in enumerate(evaluator)]


def get_custom_imports(cfg: Config) -> list[str]:
    """Return the modules that the config's ``custom_imports`` names."""
    imports = (cfg.get("custom_imports") or {}).get("imports") or []
    return [imports] if isinstance(imports, str) else list(imports)


def get_base_batch_size(cfg: Config) -> int | None:
    """Return the total batch size that the learning rate was tuned for, if ``cfg`` states it."""
    if batch_size := (cfg.get("auto_scale_lr") or {}).get("base_batch_size"):
        return batch_size
    # mmseg states it only in the file name, as GPUs x images per GPU: 4xb2.
    match = re.search(r"_(\d+)xb(\d+)", Path(cfg.filename or "").name)
    return int(match[1]) * int(match[2]) if match else None


def iter_class_heads(module: Any, key: str = "model") -> Iterator[tuple[str, dict]]:
    """Yield the dotted key and the config of each head with ``num_classes``.

    Args:
        module: The config of a model, or of a part of it.
        key: The dotted key of ``module``.
    """
    if isinstance(module, dict) and "num_classes" in module:
        yield key, module
    elif isinstance(module, dict):
        for name in ("roi_head", "bbox_head", "mask_head", "decode_head", "auxiliary_head"):
            yield from iter_class_heads(module.get(name), f"{key}.{name}")
    elif isinstance(module, (list, tuple)):
        for index, child in enumerate(module):
            yield from iter_class_heads(child, f"{key}.{index}")


def _has_mask_head(settings: Any) -> bool:
    if not isinstance(settings, dict):
        return False
    return bool(settings.get("mask_head")) or _has_mask_head(settings.get("roi_head"))


def get_task(cfg: Config) -> Task | None:
    """Return the task of the model in ``cfg``, or None if it belongs to another library."""
    if cfg.model.get("type") == "PointNet2":
        return Task.POINT_CLOUD_SEGMENTATION
    if cfg.get("default_scope") == "mmseg":
        return Task.SEMANTIC_SEGMENTATION
    if cfg.get("default_scope") != "mmdet":
        return None
    return Task.INSTANCE_SEGMENTATION if _has_mask_head(cfg.model) else Task.OBJECT_DETECTION


def get_image_task(cfg: Config) -> Task:
    """Return the task of ``cfg``. Raise a ``UsageError`` unless it tests a model on images."""
    task = get_task(cfg)
    if task is None or task is Task.POINT_CLOUD_SEGMENTATION or not cfg.get("test_dataloader"):
        raise UsageError(f"{cfg.filename} needs a test_dataloader of mmdet or mmseg")
    return task
