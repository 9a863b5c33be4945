"""Everything that a config for fine-tuning takes from its source, for one dataset."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...data.fingerprints import compute_checksums
from ...data.formats import DatasetOptions, ResolvedDataset, resolve_dataset
from ...errors import UsageError
from ..config_builder import evaluate_expressions
from ..image_stats import describe_read_options
from ..recipe import Recipe
from ..stats import DatasetStats
from .model import adapt_model_config, build_initial_model, create_checkpoint, describe_classes
from .neck_swap import plan_neck_swap
from .preprocessing import get_read_options
from .recipe import choose_finetuning_recipe
from .source import SourceModel


@dataclass(frozen=True)
class FineTuningPlan:
    """The inputs of ``build_config`` that depend on the source, and the initial weights.

    Attributes:
        stats: The dataset's statistics, with the source's ``read_options``.
        model_config: The source's model, for the dataset's classes.
        recipe: The hyperparameters, before any time budget.
        checkpoint: The initial weights of that model.
    """

    stats: DatasetStats
    model_config: dict[str, Any]
    recipe: Recipe
    checkpoint: dict


def resolve_source_dataset(
    source: SourceModel, root: Path, options: DatasetOptions
) -> ResolvedDataset:
    """Return ``resolve_dataset`` for the source's task, or raise an error that names both tasks."""
    task = source.spec.task
    try:
        return resolve_dataset(root, replace(options, task=task))
    except UsageError as error:
        dataset_task = task
        with suppress(UsageError):
            dataset_task = resolve_dataset(root, replace(options, task=None)).task
        if dataset_task is task:
            raise
        raise UsageError(
            f"{source.spec.config} is a model for {task.value}, and the labels in {root} are for "
            f"{dataset_task.value}. Name a model for that task, or omit --from.\n{error}"
        ) from error


def describe_trained_val_images(source: SourceModel, val_paths: list[Path]) -> list[str]:
    """Return a note if the source was trained on any of the images at ``val_paths``."""
    checksums = compute_checksums(val_paths) if source.known_splits else ()
    if not (count := sum(source.known_splits.get(checksum) is False for checksum in checksums)):
        return []
    return [
        f"the source was trained on {count} of the {len(val_paths)} val images, so metrics will "
        "be too high"
    ]


def _keep_read_options(
    source: SourceModel, dataset: ResolvedDataset, stats: DatasetStats
) -> DatasetStats:
    options = get_read_options(source, dataset, dict(stats.read_options))
    outdated_notes = describe_read_options(dict(stats.read_options))
    notes = [*describe_read_options(options), *(x for x in stats.notes if x not in outdated_notes)]
    return replace(stats, read_options=MappingProxyType(options), notes=tuple(notes))


def plan_finetuning(
    source: SourceModel, dataset: ResolvedDataset, stats: DatasetStats, neck: str | None, path: Path
) -> FineTuningPlan:
    """Adapt a trained model to a dataset. Nothing is written.

    Args:
        source: The trained model.
        dataset: The new dataset.
        stats: Its statistics.
        neck: The value of ``--neck``, or None to keep the source's.
        path: Where the initial weights will be saved.

    Raises:
        UsageError: If the model cannot be adapted without changing its predictions.
    """
    classes = dataset.classes
    stats = _keep_read_options(source, dataset, stats)
    recipe = choose_finetuning_recipe(source, stats, path)
    swap = None if neck is None else plan_neck_swap(source, neck)
    model_config = adapt_model_config(source, classes, stats, swap)
    evaluated = evaluate_expressions(dict(classes=classes, model=model_config))["model"]
    model = build_initial_model(source, evaluated, classes, swap)
    recipe = replace(recipe, notes=(*describe_classes(source, model, classes), *recipe.notes))
    return FineTuningPlan(stats, model_config, recipe, create_checkpoint(source, model, classes))
