"""The pipelines, data loaders and evaluator of a generated config."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..config.serialize import Code, format_value
from ..constants import COCO_MAX_DETECTIONS
from ..data.aligned_crop import CROP_META_KEYS
from ..data.flip_labels import get_flipped_labels
from ..data.formats import ResolvedDataset, ResolvedSplit
from ..task import Task
from .catalog import ModelSpec
from .recipe import Recipe, View

READ_IMAGE = Code('dict(pixels, type="ReadImage")')
RANDOM_TILE = Code('dict(tiles, type="RandomTile")')
RANDOM_FLIP = dict(type="RandomFlip", prob=0.5)
RESIZE_OPTIONS = dict(scale=Code("scale"), keep_ratio=True)
RESIZE = dict(type="Resize", **RESIZE_OPTIONS)
LABEL_MAP_RESIZE_TYPE = "CenteredResize"


def _format_relative_path(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _format_absolute_path(path: Path, root: Path) -> str:
    """Return ``path`` in terms of the ``data_root`` variable, if it is under ``root``."""
    if not path.is_relative_to(root):
        return path.as_posix()
    return Code(f"data_root + {format_value('/' + _format_relative_path(path, root))}")


def _build_subset_option(split: ResolvedSplit) -> dict[str, Any]:
    subset = {key: list(paths) for key, paths in asdict(split.subset).items() if paths}
    return dict(subset=subset) if subset else {}


def _build_label_options(dataset: ResolvedDataset, split: ResolvedSplit) -> Code:
    """Name the class file relative to the split's labels, so that it moves with the data."""
    if dataset.class_file is None:
        return Code("label_options")
    class_file = Path(os.path.relpath(dataset.class_file, split.label_path)).as_posix()
    return Code(f"dict(label_options, class_file={format_value(class_file)})")


def _get_resize_transforms(recipe: Recipe) -> list[dict]:
    if recipe.resize_transforms is not None:
        return list(recipe.resize_transforms)
    return [] if recipe.resize_policy.tiling else [RESIZE]


def _build_view_transforms(view: View, resize_type: str) -> list[dict]:
    resize = dict(RESIZE, type=resize_type)
    if view.scale_factor != 1:
        sides = ", ".join(f"round({view.scale_factor} * scale[{axis}])" for axis in (0, 1))
        resize["scale"] = Code(f"({sides})")
    return [resize, dict(type="RandomFlip", prob=1.0)] if view.is_flipped else [resize]


def _build_cached_transforms(recipe: Recipe, resize_type: str = "Resize") -> list[dict]:
    """Return the transforms that crop one of the views whose feature maps are cached."""
    views = [_build_view_transforms(view, resize_type) for view in recipe.views]
    choice = views[0] if len(views) == 1 else [dict(type="RandomChoice", transforms=views)]
    crop = dict(type="AlignedCrop", crop_size=Code("crop_size"))
    if recipe.class_weights:
        crop["class_weights"] = Code("class_weights")
    return [*choice, crop]


def _build_detection_transforms(model: ModelSpec, recipe: Recipe) -> tuple[list, list]:
    """Return the training and the test transforms that follow ``ReadImage``."""
    load = dict(type="LoadAnnotations", with_mask=model.task is Task.INSTANCE_SEGMENTATION)
    pack = dict(type="PackDetInputs")
    if recipe.resize_policy.tiling:
        return [RANDOM_TILE, load, RANDOM_FLIP, pack], [dict(type="LoadAnnotations"), pack]
    resize = train_resize = _get_resize_transforms(recipe)
    if recipe.views:
        train_pack = dict(pack, meta_keys=("img_path", "img_shape", *CROP_META_KEYS))
        return [load, *_build_cached_transforms(recipe), train_pack], [*resize, load, pack]
    if model.has_vit and resize == [RESIZE]:
        train_resize = [dict(type="RandomResize", ratio_range=(0.75, 1.25), **RESIZE_OPTIONS)]
    return [load, *train_resize, RANDOM_FLIP, pack], [*resize, load, pack]


def _build_segmentation_transforms(model: ModelSpec, recipe: Recipe) -> tuple[list, list]:
    """Return the training and the test transforms that follow ``ReadImage``."""
    load = dict(type="LoadLabelMap")
    pack = dict(type="PackSegInputs")
    crop = dict(type="RandomCrop", crop_size=Code("crop_size"))
    test = [*_get_resize_transforms(recipe), load, pack]
    # At half the resolution, the loss takes a quarter of the time.
    subsample = [dict(type="Pad", size=Code("crop_size[::-1]")), dict(type="SubsampleLabelMap")]
    if recipe.views:
        train_pack = dict(pack, meta_keys=("img_path", "seg_map_path", *CROP_META_KEYS))
        cached = _build_cached_transforms(recipe, LABEL_MAP_RESIZE_TYPE)
        return [load, *cached, *subsample, train_pack], test
    train: list = [load]
    if recipe.resize_policy.splits_images:
        train.append(RANDOM_TILE)
    elif model.has_vit:
        resize = dict(type="RandomResize", ratio_range=(0.85, 1.25), **RESIZE_OPTIONS)
        train += [dict(resize, resize_type=LABEL_MAP_RESIZE_TYPE), crop]
    else:
        train.append(dict(type="RandomResize", ratio_range=(0.5, 2.0), **RESIZE_OPTIONS))
        train.append(dict(crop, cat_max_ratio=0.75))
    train.append(RANDOM_FLIP)
    train += subsample if model.has_vit else [dict(type="PhotoMetricDistortion")]
    return [*train, pack], test


def _build_dataset(
    dataset: ResolvedDataset, split: ResolvedSplit, test_mode: bool
) -> dict[str, Any]:
    image_dir = _format_relative_path(split.image_dir, dataset.root)
    label_path = _format_relative_path(split.label_path, dataset.root)
    common = dict(metainfo=dict(classes=Code("classes")), data_root=Code("data_root"))
    if dataset.label_options is None:
        return dict(
            type="LabelMapDataset",
            **common,
            label_values=Code("label_values"),
            ignore_values=Code("ignore_values"),
            data_prefix=dict(img_path=image_dir, seg_map_path=label_path),
            **_build_subset_option(split),
        )
    is_detector = dataset.task.predicts_instances
    return dict(
        type="NamedCocoDataset" if is_detector else "PaintedDataset",
        **common,
        ann_file=label_path,
        data_prefix={"img" if is_detector else "img_path": image_dir},
        label_options=_build_label_options(dataset, split),
        test_mode=test_mode,
        **_build_subset_option(split),
    )


def _build_evaluator(
    dataset: ResolvedDataset, split: ResolvedSplit, recipe: Recipe
) -> dict[str, Any]:
    if not dataset.task.predicts_instances:
        return dict(type="CountedIoUMetric")
    evaluator: dict[str, Any] = dict(
        type="NamedCocoMetric",
        ann_file=_format_absolute_path(split.label_path, dataset.root),
        img_dir=_format_absolute_path(split.image_dir, dataset.root),
        metric=["bbox", "segm"] if dataset.task is Task.INSTANCE_SEGMENTATION else ["bbox"],
        classwise=True,
        label_options=_build_label_options(dataset, split),
        **_build_subset_option(split),
    )
    if recipe.max_detections > COCO_MAX_DETECTIONS:
        evaluator["max_detections"] = recipe.max_detections
    return evaluator


def _get_splits(dataset: ResolvedDataset, has_val_list: bool) -> tuple[ResolvedSplit, ...]:
    """Return the training and the val split, which are equal with no val split and no list."""
    train = dataset.splits["train"]
    if not has_val_list:
        return train, dataset.splits.get("val", train)
    val_list = (Code("val_list"),)
    return (
        replace(train, subset=replace(train.subset, without=train.subset.without + val_list)),
        replace(train, subset=replace(train.subset, only=train.subset.only + val_list)),
    )


def build_data_config(
    dataset: ResolvedDataset, model: ModelSpec, recipe: Recipe, has_bands: bool, has_val_list: bool
) -> dict[str, Any]:
    """Return the config's ``test_pipeline``, data loaders and evaluators.

    Args:
        dataset: The user's dataset.
        model: The catalog's row.
        recipe: The chosen hyperparameters.
        has_bands: Whether the images are multispectral TIFFs.
        has_val_list: Whether the ``val_list`` variable divides the training split's images.
    """
    is_detector = model.task.predicts_instances
    build = _build_detection_transforms if is_detector else _build_segmentation_transforms
    train_transforms, test_transforms = build(model, recipe)
    if get_flipped_labels(dataset.classes) and not recipe.views:
        # A flipped image would label a left object as right.
        train_transforms.remove(RANDOM_FLIP)
    # mmdet's and mmseg's inferencers require a test pipeline to start with this transform.
    upstream_loader = dict(type="LoadImageFromFile", color_type="unchanged")
    if has_bands:
        upstream_loader["imdecode_backend"] = "tifffile"
    train, val = _get_splits(dataset, has_val_list)
    train_sampler = "DefaultSampler" if recipe.validation_count is None else "InfiniteSampler"
    train_dataloader = dict(
        batch_size=Code("batch_size"),
        num_workers=recipe.num_workers,
        sampler=dict(type=train_sampler, shuffle=True),
        dataset=dict(
            _build_dataset(dataset, train, test_mode=False),
            pipeline=[READ_IMAGE, *train_transforms],
        ),
    )
    if is_detector:
        train_dataloader["batch_sampler"] = dict(type="AspectRatioBatchSampler")
    val_dataloader = dict(
        batch_size=1,
        num_workers=recipe.num_workers,
        sampler=dict(type="DefaultSampler", shuffle=False),
        dataset=dict(_build_dataset(dataset, val, test_mode=True), pipeline=Code("test_pipeline")),
    )
    return dict(
        test_pipeline=[upstream_loader, READ_IMAGE, *test_transforms],
        train_dataloader=train_dataloader,
        val_dataloader=val_dataloader,
        val_evaluator=_build_evaluator(dataset, val, recipe),
        test_dataloader=Code("val_dataloader"),
        test_evaluator=Code("val_evaluator"),
    )
