"""``fpt init``."""

import argparse
import shlex
import sys

from fpt_plugin.apis import GenerationResult, generate_config
from fpt_plugin.autoconfig.catalog import DEFAULT_MODELS, MODELS
from fpt_plugin.utils.tables import format_markdown_table

from .shared import get_dataset_kwargs


def _print_models() -> None:
    rows = [
        [spec.name, spec.task.value, "default" if spec in DEFAULT_MODELS.values() else ""]
        for spec in MODELS.values()
    ]
    print(format_markdown_table([["model", "task", ""], *rows]))


def _print_dataset(result: GenerationResult) -> None:
    dataset = result.dataset
    counts = dict(train=result.stats.train_count, val=result.stats.val_count)
    for name, count in counts.items():
        split = dataset.splits.get(name, dataset.splits["train"])
        print(f"{name}: {count} images in {split.image_dir}, labeled in {split.label_path}")
        if name in dataset.splits and split.summary:
            print(f"  with val: {split.summary}" if result.val_list else f"  {split.summary}")
    classes = list(dataset.classes)
    if dataset.label_values:
        classes = [f"{n} ({value})" for n, value in zip(classes, dataset.label_values, strict=True)]
    print(f"classes ({len(classes)}): {', '.join(classes)}")
    if dataset.ignore_values:
        print(f"unlabeled: {', '.join(map(str, dataset.ignore_values))}")


def _print_recipe(result: GenerationResult) -> None:
    recipe = result.recipe
    sides = *result.stats.typical_size, *recipe.resize_policy.scale
    print("typical image: {}x{}; scale: {}x{}".format(*sides))
    print(
        f"batch {recipe.batch_size}, learning rate {recipe.learning_rate}, {recipe.epochs} epochs"
    )
    if (minutes := result.expected_minutes) is not None:
        decimals = 1 if minutes < 10 else 0
        print(f"expected time: about {minutes:.{decimals}f} minutes. --minutes N sets it")


def run(args: argparse.Namespace) -> None:
    """Write a config for the dataset in ``args`` and print its summary, or list the models."""
    if args.list:
        _print_models()
        return
    print("Reading the labels and the images.", file=sys.stderr)
    source, checkpoint = [*(args.source or ()), None, None][:2]
    result = generate_config(
        args.data_dir,
        args.output,
        model=args.model,
        minutes=args.minutes,
        weights=args.weights,
        source=source,
        checkpoint=checkpoint,
        neck=args.neck,
        force=args.force,
        **get_dataset_kwargs(args),
    )
    model = result.model
    print(f"format: {result.dataset.label_format}; task: {model.task.value}; model: {model.name}")
    if result.source_checkpoint is not None:
        print(f"fine-tuning {result.source_checkpoint}")
    _print_dataset(result)
    _print_recipe(result)
    for note in result.notes:
        print(f"note: {note}")
    written = " and ".join(str(x) for x in (args.output, result.initial_checkpoint) if x)
    print(f"\nWrote {written}. Next: fpt train {shlex.quote(str(args.output))}")
