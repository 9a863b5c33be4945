"""Generating a config for a user's dataset."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..autoconfig.budget import fit_to_budget
from ..autoconfig.catalog import DEFAULT_MODELS, ModelSpec, get_model_spec
from ..autoconfig.config_builder import build_config, evaluate_expressions
from ..autoconfig.finetune.neck_swap import NECK_TYPES
from ..autoconfig.finetune.plan import (
    describe_trained_val_images,
    plan_finetuning,
    resolve_source_dataset,
)
from ..autoconfig.finetune.source import load_source
from ..autoconfig.model_config import check_weights, load_model_config
from ..autoconfig.recipe import Recipe, choose_recipe, choose_upscaled_recipe
from ..autoconfig.render import render_config
from ..autoconfig.schedule import limit_detections_for_timing
from ..autoconfig.stats import DatasetStats, compute_stats
from ..autoconfig.step_times import StepTimes, measure_step_times
from ..autoconfig.val_split import choose_val_split
from ..config.load import ConfigSource
from ..config.paths import INITIAL_CHECKPOINT_SUFFIX, VAL_LIST_SUFFIX
from ..data.cache import enable_cache
from ..data.flip_labels import get_flipped_labels
from ..data.formats import DatasetOptions, LabelValue, ResolvedDataset, resolve_dataset
from ..data.val_list import format_val_list
from ..errors import UsageError, wrap_errors
from ..task import Task
from ..utils.atomic_write import write_atomically


@dataclass(frozen=True)
class GenerationResult:
    """What :func:`generate_config` found, chose and wrote.

    Attributes:
        config_path: The config file.
        val_list: The file that lists the automatic val split, or None if the dataset has its own.
        model: The catalog's row for the model, with its ``name`` and ``task``.
        dataset: The label format, the classes and the splits.
        stats: The dataset's statistics, with ``train_count`` and ``val_count``.
        recipe: The hyperparameters.
        expected_minutes: The estimated training time, or None if no step was timed.
        notes: What the user should know about the dataset and the choices.
        source_checkpoint: The checkpoint that is fine-tuned, if any.
        initial_checkpoint: Its weights for the config's classes and neck, beside the config.
    """

    config_path: Path
    val_list: Path | None
    model: ModelSpec
    dataset: ResolvedDataset
    stats: DatasetStats
    recipe: Recipe
    expected_minutes: float | None
    notes: tuple[str, ...]
    source_checkpoint: str | None = None
    initial_checkpoint: Path | None = None


def _check_unused(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise UsageError(f"{path} exists. Name another with -o, or add --force")


def _check_arguments(output: Path, force: bool, minutes: float | None) -> None:
    # mmengine selects a parser by the suffix.
    if output.suffix != ".py" or output.is_dir():
        raise UsageError(f"the config must be a file whose name ends in .py, got {output}")
    _check_unused(output, force)
    if minutes is not None and not 0 < minutes < float("inf"):
        raise UsageError(f"minutes must be a positive number, got {minutes}")


def _check_source_arguments(has_source: bool, neck: str | None, **arguments: object) -> None:
    if neck is not None and neck not in NECK_TYPES:
        raise UsageError(f"neck must be {' or '.join(NECK_TYPES)}, got {neck!r}")
    if has_source:
        for name in ("model", "weights"):
            if arguments[name]:
                raise UsageError(f"--from determines the model and its weights, so omit --{name}")
    elif neck is not None:
        raise UsageError("--neck needs --from. For a new model, choose its neck with --model")
    elif arguments["checkpoint"] is not None:
        raise UsageError("checkpoint needs source, the config that it was trained with")


def _convert_to_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def _resolve_weights(weights: str | Path | None) -> str | None:
    """Make a local path absolute, so that the config works from any directory."""
    if not weights:
        return None
    path = Path(weights).expanduser()
    return str(path.resolve() if path.exists() else weights)


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temp_path:
        temp_path.write_text(text, encoding="utf-8")


def _write_checkpoint(path: Path, checkpoint: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # On a full disk, torch raises a RuntimeError.
    with (
        wrap_errors(f"could not write {path}", (RuntimeError,)),
        write_atomically(path) as temp_path,
    ):
        torch.save(checkpoint, temp_path)


@enable_cache()
def generate_config(
    data_dir: str | Path,
    output: str | Path = "config.py",
    *,
    model: str | None = None,
    minutes: float | None = None,
    weights: str | Path | None = None,
    source: ConfigSource | None = None,
    checkpoint: str | Path | None = None,
    neck: str | None = None,
    force: bool = False,
    label_format: str | None = None,
    class_file: str | Path | None = None,
    ignore_values: Sequence[LabelValue] | None = None,
    train_images: str | Path | None = None,
    train_labels: str | Path | None = None,
    val_images: str | Path | None = None,
    val_labels: str | Path | None = None,
) -> GenerationResult:
    """Write a config that trains a model on a directory of labeled images, as ``fpt init`` does.

    If the dataset has no val split, one is made and listed in ``OUTPUT.val.txt``. With
    ``source``, the initial weights are saved as ``OUTPUT.init.pth``. The dataset's own files are
    never changed, and nothing is written if an error is raised.

    Args:
        data_dir: The dataset's directory.
        output: The config file to write.
        model: A name from ``fpt init --list``. By default, the annotations determine the task,
            and the task the model.
        minutes: The time from this call to the end of training, on this machine.
        weights: The backbone's pretrained weights, in place of the model hub's.
        source: A trained model to fine-tune, in place of ``model``: a work directory, or a config
            as :func:`load_config` takes it. Its architecture and preprocessing are kept, and so
            are the weights of each class with the same name.
        checkpoint: The path or URL of the source's weights. The default is its run's best.
        neck: ``latent-fpt`` or ``fpt``, to replace the source's FPN without changing its outputs.
        force: Whether to overwrite ``output``.
        label_format: ``coco``, ``voc``, ``yolo``, ``labelme``, ``instances`` or ``maps``. By
            default it is detected.
        class_file: A file with one class name per line, or a YOLO ``data.yaml``.
        ignore_values: The values of unlabeled pixels in label maps.
        train_images: The directory of the training images. This path, the next three and
            ``class_file`` may be relative to ``data_dir``.
        train_labels: The COCO JSON, or the directory of the label files, for training.
        val_images: As ``train_images``, for validation.
        val_labels: As ``train_labels``, for validation.

    Returns:
        The paths of the written files, and what was found and chosen.

    Raises:
        UsageError: If an argument or the dataset is invalid, if ``weights`` do not load, or if
            ``source`` is for another task or is not supported.
    """
    output = Path(output)
    spec = None if model is None else get_model_spec(model)
    _check_arguments(output, force, minutes)
    _check_source_arguments(
        source is not None, neck, checkpoint=checkpoint, model=model, weights=weights
    )
    initial_path = output.absolute().with_suffix(INITIAL_CHECKPOINT_SUFFIX)
    if source is not None:
        _check_unused(initial_path, force)
    options = DatasetOptions(
        task=spec.task if spec else None,
        label_format=label_format,
        class_file=_convert_to_path(class_file),
        ignore_values=ignore_values,
        train_images=_convert_to_path(train_images),
        train_labels=_convert_to_path(train_labels),
        val_images=_convert_to_path(val_images),
        val_labels=_convert_to_path(val_labels),
        model_name=model or "the model",
        box_model=(spec or DEFAULT_MODELS[Task.OBJECT_DETECTION]).box_model,
    )
    source_model = None if source is None else load_source(source, checkpoint)
    if source_model:
        spec = source_model.spec
        dataset = resolve_source_dataset(source_model, Path(data_dir), options)
    else:
        dataset = resolve_dataset(Path(data_dir), options)
        spec = spec or DEFAULT_MODELS[dataset.task]
        model_config = load_model_config(spec, _resolve_weights(weights))
        if weights:
            check_weights(spec, model_config)

    stats = compute_stats(dataset)
    val_list = None
    if "val" in dataset.splits:
        val_paths = [image.path for image in dataset.splits["val"].images]
    else:
        val_list = output.absolute().with_suffix(VAL_LIST_SUFFIX)
        train = dataset.splits["train"]
        known_splits = source_model.known_splits if source_model else None
        val_split = choose_val_split(train.images, train.image_dir, val_list, known_splits)
        val_paths = [train.image_dir / entry.name for entry in val_split.entries if entry.is_val]
        stats = replace(
            stats,
            train_count=stats.train_count - val_split.val_count,
            val_count=val_split.val_count,
            notes=stats.notes + val_split.notes,
        )

    if source_model:
        plan = plan_finetuning(source_model, dataset, stats, neck, initial_path)
        overlap_notes = describe_trained_val_images(source_model, val_paths)
        stats = replace(plan.stats, notes=(*plan.stats.notes, *overlap_notes))
        model_config = plan.model_config
        recipe = plan.recipe
    else:
        recipe = choose_recipe(stats, spec)

    def measure_recipe(candidate: Recipe) -> StepTimes:
        timed_recipe = limit_detections_for_timing(candidate, stats)
        timed_config = build_config(dataset, stats, spec, model_config, timed_recipe)
        # A source may be any model, and some need other inputs than our pipelines give.
        message = f"could not run a training step of {spec.config} on this dataset"
        with wrap_errors(message) if source_model else nullcontext():
            return measure_step_times(evaluate_expressions(timed_config), spec.library)

    expected_minutes = None
    if minutes is not None or recipe.validation_count is not None:
        can_flip = not get_flipped_labels(dataset.classes)
        # A source keeps the resolution that it was trained at.
        upscaled = None if source_model else choose_upscaled_recipe(stats, spec)
        recipe, expected_minutes = fit_to_budget(
            recipe, stats, minutes, can_flip, measure_recipe, upscaled
        )

    text = render_config(build_config(dataset, stats, spec, model_config, recipe, val_list), spec)
    notes = (*dataset.notes, *stats.notes, *recipe.notes)
    result = GenerationResult(
        output, val_list, spec, dataset, stats, recipe, expected_minutes, notes
    )
    if source_model:
        _write_checkpoint(initial_path, plan.checkpoint)
        result = replace(
            result, source_checkpoint=source_model.checkpoint, initial_checkpoint=initial_path
        )
    if val_list is not None:
        _write_text(val_list, format_val_list(val_split.entries))
    _write_text(output, text)
    return result
