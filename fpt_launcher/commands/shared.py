"""Argument conversion and output that several commands share."""

import argparse
import sys
from typing import Any

from fpt_plugin.apis import RunResult
from fpt_plugin.config.options import parse_options
from fpt_plugin.engine.metrics import format_metrics


def get_config_kwargs(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of ``load_config`` that this command has flags for."""
    names = ("work_dir", "data_root", "amp", "auto_scale_lr", "launcher")
    kwargs = {name: getattr(args, name) for name in names if name in args}
    return dict(kwargs, options=parse_options(args.cfg_options))


def get_dataset_kwargs(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments for the flags that say how to read a labeled directory."""
    names = ("ignore_values", "train_images", "train_labels", "val_images", "val_labels")
    kwargs = {name: getattr(args, name) for name in names}
    kwargs.update(label_format=args.format, class_file=args.classes)
    return {name: value for name, value in kwargs.items() if value is not None}


def print_run_result(result: RunResult, label: str = "Metrics") -> None:
    """Print the metrics after ``label``, then the checkpoint and the report's path."""
    if result.metrics is None:
        return
    metrics = format_metrics(result.metrics) or "none: nothing was detected, or format_only is set"
    print(f"\n{label}: {metrics}")
    print(f"Checkpoint: {result.checkpoint or 'none'}")
    if result.report_path:
        print(f"Report: {result.report_path}")
    if result.report_error:
        message = f"{result.report_error}. The checkpoints and metrics are saved"
        print(f"fpt: warning: {message}", file=sys.stderr)
