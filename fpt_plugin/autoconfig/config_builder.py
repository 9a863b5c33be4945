"""A generated config as a dict. Values that depend on its variables are ``Code`` expressions."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from mmengine.utils import digit_version

from ..config.serialize import Code
from ..data.formats import LabelOptions, ResolvedDataset
from ..task import Task
from .catalog import ModelSpec
from .data_config import build_data_config
from .model_config import build_model_config
from .recipe import Recipe
from .stats import DatasetStats

PRIMARY_METRICS = {
    Task.OBJECT_DETECTION: "coco/bbox_mAP",
    Task.INSTANCE_SEGMENTATION: "coco/segm_mAP",
    Task.SEMANTIC_SEGMENTATION: "mIoU",
}


def _build_header(model: ModelSpec, recipe: Recipe) -> dict[str, Any]:
    """Inherit upstream's bases only, so that the config is independent of the built-in ones."""
    is_detector = model.task.predicts_instances
    imports = ["fpt_plugin", f"fpt_plugin.data.{'coco' if is_detector else 'label_maps'}"]
    if recipe.resize_policy.tiling:
        imports.append(f"fpt_plugin.tiled.{'detector' if is_detector else 'segmentor'}")
    return dict(
        _base_=[*filter(None, [model.base_config]), f"{model.library}::_base_/default_runtime.py"],
        custom_imports=dict(imports=list(dict.fromkeys([*imports, *recipe.imports]))),
    )


def _build_variables(
    dataset: ResolvedDataset, stats: DatasetStats, recipe: Recipe, val_list: Path | None
) -> dict[str, Any]:
    """Return the variables that users are likely to edit."""
    variables: dict[str, Any] = dict(
        data_root=dataset.root.as_posix(), classes=list(dataset.classes)
    )
    if val_list is not None:
        variables["val_list"] = val_list.as_posix()
    if dataset.label_options is None:
        variables["label_values"] = list(dataset.label_values)
        variables["ignore_values"] = list(dataset.ignore_values)
    else:
        # Each split names the class file itself.
        defaults = asdict(LabelOptions(class_file=dataset.label_options.class_file))
        options = asdict(dataset.label_options).items()
        variables["label_options"] = {k: v for k, v in options if v != defaults[k]}
    variables["pixels"] = dict(stats.read_options)
    policy = recipe.resize_policy
    is_segmentor = not dataset.task.predicts_instances
    if policy.tiling:
        variables["tiles"] = dict(size=policy.tiling.size, zooms=list(policy.tiling.zooms))
    if not policy.tiling or (is_segmentor and not policy.splits_images):
        variables["scale"] = policy.scale
    if is_segmentor or recipe.views:
        variables["crop_size"] = recipe.crop_size
    if recipe.class_weights:
        variables["class_weights"] = list(recipe.class_weights)
    variables["batch_size"] = recipe.batch_size
    variables["learning_rate"] = recipe.learning_rate
    variables["epochs"] = recipe.epochs
    if recipe.validation_count is not None:
        variables["steps"] = Code(f"max(round(epochs * {stats.train_count} / batch_size), 1)")
    return variables


def supports_fused_optimizer() -> bool:
    """Return whether this version of torch has fused optimizers for the CPU too."""
    return digit_version(torch.__version__) >= digit_version("2.4")


def _build_optim_wrapper(model: ModelSpec) -> dict[str, Any]:
    learning_rate = Code("learning_rate")
    if not model.has_vit:
        weight_decay = 1e-4 if model.task.predicts_instances else 5e-4
        sgd = dict(type="SGD", lr=learning_rate, momentum=0.9, weight_decay=weight_decay)
        return dict(optimizer=sgd)
    adamw = dict(type="AdamW", lr=learning_rate, weight_decay=0.05)
    if supports_fused_optimizer():
        adamw["fused"] = True
    custom_keys = {"backbone.vit": dict(lr_mult=0.005), "sharpness": dict(lr_mult=10)}
    return dict(
        type="AutoAmpOptimWrapper",
        optimizer=adamw,
        constructor="LayerDecay",
        paramwise_cfg=dict(layer_decay=0.85, custom_keys=custom_keys),
    )


def _build_schedule(task: Task, recipe: Recipe) -> dict[str, Any]:
    warmup = dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=200)
    checkpoint: dict[str, Any] = dict(
        type="CheckpointHook", save_best=PRIMARY_METRICS[task], rule="greater"
    )
    logger = dict(type="LoggerHook", interval=20)
    loop: dict[str, Any]
    if recipe.validation_count is None:
        interval = max(int(recipe.epochs) // 12, 1)
        loop = dict(type="EpochBasedTrainLoop", max_epochs=Code("epochs"), val_interval=interval)
        decay = dict(type="CosineAnnealingLR", convert_to_iter_based=True)
        checkpoint.update(interval=interval, max_keep_ckpts=3)
    else:
        loop = dict(
            type="IterBasedTrainLoop",
            max_iters=Code("steps"),
            val_interval=Code(f"-(-steps // {recipe.validation_count})"),
        )
        decay = dict(type="CosineAnnealingLR", by_epoch=False)
        warmup["end"] = Code(f"min(2 + steps // {recipe.warmup_divisor}, 200)")
        checkpoint.update(by_epoch=False, interval=Code("1 + steps // 10"), max_keep_ckpts=1)
        logger["log_metric_by_epoch"] = False
    visualization = dict(type=f"{'Det' if task.predicts_instances else 'Seg'}VisualizationHook")
    return dict(
        auto_scale_lr=dict(base_batch_size=recipe.batch_size),
        param_scheduler=[warmup, decay],
        train_cfg=loop,
        val_cfg=dict(),
        test_cfg=dict(),
        log_processor=dict(by_epoch=recipe.validation_count is None),
        default_hooks=dict(logger=logger, checkpoint=checkpoint, visualization=visualization),
    )


def build_config(
    dataset: ResolvedDataset,
    stats: DatasetStats,
    model: ModelSpec,
    catalog_model: dict[str, Any],
    recipe: Recipe,
    val_list: Path | None = None,
) -> dict[str, Any]:
    """Return the config's top-level values, in the order of their assignments.

    Args:
        dataset: The user's dataset.
        stats: Its statistics.
        model: The catalog's row.
        catalog_model: The result of ``load_model_config`` for that row, or a source's model.
        recipe: The chosen hyperparameters.
        val_list: The file that lists an automatic val split. Without it, a dataset that has no
            val split is validated on its training images, which is of use for timing only.
    """
    has_bands = "bands" in stats.read_options
    return {
        **_build_header(model, recipe),
        **_build_variables(dataset, stats, recipe, val_list),
        "model": build_model_config(model, catalog_model, recipe),
        **build_data_config(dataset, model, recipe, has_bands, val_list is not None),
        "optim_wrapper": _build_optim_wrapper(model),
        **_build_schedule(model.task, recipe),
        **(dict(custom_hooks=[dict(type="FeatureCacheHook")]) if recipe.views else {}),
        **recipe.settings,
    }


def _evaluate_value(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, Code):
        # This package writes every expression, and user text enters one only as a literal.
        return eval(value, dict(variables))
    if isinstance(value, dict):
        return {key: _evaluate_value(item, variables) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(_evaluate_value(item, variables) for item in value)
    return value


def evaluate_expressions(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a config from :func:`build_config` with each expression's value."""
    values: dict[str, Any] = {}
    for name, value in config.items():
        values[name] = _evaluate_value(value, values)
    return values
