"""Replaces a config's test split with a whole labeled directory, for ``fpt test --data``."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from ..config.loaded import LoadedConfig
from ..config.query import (
    LABEL_LOADERS,
    get_custom_imports,
    get_image_loaders,
    get_image_task,
    get_metrics,
    iter_datasets,
)
from ..constants import COCO_MAX_DETECTIONS
from ..data.files import normalize_name
from ..data.formats import BACKGROUND, DatasetOptions, ResolvedDataset, resolve_dataset
from ..data.formats.annotation_set import MissingMasksError
from ..data.formats.class_list import ClassList
from ..data.formats.mask_images import parse_label_value
from ..engine.build import get_model_metainfo
from ..errors import UsageError, format_truncated_list
from ..task import Task

logger = logging.getLogger(__name__)


def _get_training_class_list(cfg: LoadedConfig, dataset_cfg: dict, classes: list[str]) -> ClassList:
    """Return the value or color that each class has in the model's own label maps."""
    path = Path(cfg.filename)
    if "label_values" not in dataset_cfg:
        # mmseg's convention: the value is the label, or with reduce_zero_label the label plus one.
        transforms = dataset_cfg["pipeline"]
        offset = int(any(item.get("reduce_zero_label") for item in [dataset_cfg, *transforms]))
        values = list(range(offset, offset + len(classes)))
        return ClassList(path, classes, values, ignore_values=(0,) * offset)
    values = list(map(parse_label_value, dataset_cfg["label_values"]))
    ignore_values = tuple(map(parse_label_value, dataset_cfg.get("ignore_values", ())))
    if isinstance(dataset_cfg["label_values"][0], str):
        return ClassList(path, classes, colors=values, ignore_values=ignore_values)
    return ClassList(path, classes, values, ignore_values=ignore_values)


def _resolve_for_task(data_dir: Path, options: DatasetOptions) -> ResolvedDataset:
    try:
        return resolve_dataset(data_dir, options)
    except MissingMasksError:
        if options.task is not Task.INSTANCE_SEGMENTATION:
            raise
    dataset = resolve_dataset(data_dir, replace(options, task=Task.OBJECT_DETECTION))
    note = "some objects have no mask, so only the boxes are evaluated"
    return replace(dataset, notes=(*dataset.notes, note))


def _check_shared_classes(dataset: ResolvedDataset, classes: list[str]) -> None:
    names = set(map(normalize_name, classes))
    if (names & set(dataset.classes)) - {BACKGROUND}:
        return
    raise UsageError(
        f"{dataset.root} has none of the model's classes, {format_truncated_list(classes)}. It "
        f"has {format_truncated_list(dataset.classes)}. Classes are matched by name: rename them "
        "or, for YOLO labels and masks, name them with --classes"
    )


def _match_label_values(dataset: ResolvedDataset, classes: list[str]) -> dict[str, list]:
    """Return ``label_values`` in the model's order. The dataset's other classes are ignored."""
    values = dict(zip(dataset.classes, dataset.label_values, strict=True))
    label_values = [values.pop(normalize_name(name), None) for name in classes]
    if values:
        names = format_truncated_list(list(values))
        logger.warning("The model has no class named %s, so those pixels are not evaluated", names)
    other_values = [value for value in dataset.label_values if value not in label_values]
    return dict(label_values=label_values, ignore_values=[*dataset.ignore_values, *other_values])


def _describe_splits(dataset: ResolvedDataset) -> list[dict[str, Any]]:
    """Return the ``ann_file``, ``img_dir`` and ``subset`` of each of the dataset's splits."""
    return [
        dict(
            ann_file=str(split.label_path),
            img_dir=str(split.image_dir),
            subset={key: list(paths) for key, paths in asdict(split.subset).items() if paths},
        )
        for split in dataset.splits.values()
    ]


def _adapt_pipeline(pipeline: Sequence[dict], task: Task) -> list[dict]:
    """Return a test pipeline that loads images and labels as a config from ``fpt init`` does."""
    *transforms, pack = [dict(item) for item in pipeline if item["type"] not in LABEL_LOADERS]
    (loader, *other_loaders) = get_image_loaders(transforms)
    is_default_loader = not any(loader[key] for key in loader.keys() - {"type", "_scope_"})
    if loader["type"] == "LoadImageFromFile" and is_default_loader and not other_loaders:
        transforms.insert(1, dict(type="ReadImage"))
    label_loader = "LoadAnnotations" if task.predicts_instances else "LoadLabelMap"
    return [*transforms, dict(type=label_loader), pack]


def _build_dataset_and_evaluator(
    cfg: LoadedConfig, dataset: ResolvedDataset, classes: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    first, *other_splits = _describe_splits(dataset)
    common = dict(data_root=str(dataset.root), subset=first["subset"], other_splits=other_splits)
    if dataset.label_options is None:
        data_prefix = dict(img_path=first["img_dir"], seg_map_path=first["ann_file"])
        common |= dict(_match_label_values(dataset, classes), data_prefix=data_prefix)
        return dict(common, type="LabelMapDataset"), dict(type="CountedIoUMetric")
    label_options = asdict(dataset.label_options)
    common |= dict(ann_file=first["ann_file"], label_options=label_options, test_mode=True)
    if not dataset.task.predicts_instances:
        if classes[0].strip("_").casefold() != BACKGROUND:
            raise UsageError(
                f"{dataset.root} has objects, whose surroundings are background, but the model's "
                f"first class is {classes[0]!r}. Evaluate it on label maps"
            )
        dataset_cfg = dict(
            common, type="PaintedDataset", data_prefix=dict(img_path=first["img_dir"])
        )
        return dataset_cfg, dict(type="CountedIoUMetric")
    limits = [metric.get("max_detections", 0) for _, metric in get_metrics(cfg, "test")]
    evaluator = dict(
        first,
        type="NamedCocoMetric",
        metric=["bbox", "segm"] if dataset.task is Task.INSTANCE_SEGMENTATION else ["bbox"],
        classwise=True,
        label_options=label_options,
        other_splits=other_splits,
        max_detections=max(limits, default=0) or COCO_MAX_DETECTIONS,
    )
    return dict(common, type="NamedCocoDataset", data_prefix=dict(img=first["img_dir"])), evaluator


def replace_test_data(
    cfg: LoadedConfig, checkpoint: dict, data_dir: Path, options: DatasetOptions
) -> LoadedConfig:
    """Return a copy of ``cfg`` whose test split is every labeled image of ``data_dir``.

    Args:
        cfg: A config of mmdet or mmseg.
        checkpoint: The loaded checkpoint, whose classes take precedence over the config's.
        data_dir: A dataset in any format that ``fpt init`` reads.
        options: The user's options. If they name any split's path, only train and val are used.

    Raises:
        UsageError: If the dataset is invalid, or has none of the model's classes.
    """
    task = get_image_task(cfg)
    metainfo = get_model_metainfo(cfg, checkpoint)
    classes = list(metainfo["classes"])
    _, old_dataset = next(iter_datasets(cfg, "test"))
    paths = options.train_images, options.train_labels, options.val_images, options.val_labels
    options = replace(
        options,
        task=task,
        uses_all_splits=not any(paths),
        default_class_list=_get_training_class_list(cfg, old_dataset, classes),
    )
    dataset = _resolve_for_task(data_dir, options)
    for note in dataset.notes:
        logger.warning("%s: %s", data_dir, note)
    _check_shared_classes(dataset, classes)
    dataset_cfg, evaluator = _build_dataset_and_evaluator(cfg, dataset, classes)
    dataset_cfg["metainfo"] = {
        key: metainfo[key] for key in ("classes", "palette") if key in metainfo
    }
    dataset_cfg["pipeline"] = _adapt_pipeline(old_dataset["pipeline"], task)

    cfg = copy.deepcopy(cfg)
    cfg.test_dataloader = dict(cfg.test_dataloader, dataset=dataset_cfg)
    # The user's --cfg-options for the evaluator, such as outfile_prefix, apply to the new one.
    prefix = "test_evaluator."
    overrides = {k: v for k, v in cfg.applied_options.items() if k.startswith(prefix)}
    cfg.test_evaluator = evaluator
    cfg.merge_from_dict(overrides)
    module = f"fpt_plugin.data.{'coco' if task.predicts_instances else 'label_maps'}"
    import_module(module)
    cfg.custom_imports = dict(imports=list(dict.fromkeys([*get_custom_imports(cfg), module])))
    return cfg
