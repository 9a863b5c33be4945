"""``fpt test``."""

import argparse

from fpt_plugin.apis import evaluate

from .shared import get_config_kwargs, get_dataset_kwargs, print_run_result


def run(args: argparse.Namespace) -> None:
    """Evaluate the checkpoint, and print its test metrics."""
    result = evaluate(
        args.config,
        args.checkpoint,
        data=args.data,
        data_options=get_dataset_kwargs(args),
        show_dir=args.show_dir,
        tta=args.tta,
        context=not args.no_context,
        **get_config_kwargs(args),
    )
    print_run_result(result, "Metrics without context" if args.no_context else "Metrics")
