"""``fpt predict``."""

import argparse
import sys
from pathlib import Path

from fpt_plugin.apis import predict_images
from fpt_plugin.errors import UsageError
from fpt_plugin.inference.inputs import is_image_file
from fpt_plugin.inference.video import is_video_file

from .shared import get_config_kwargs


def run(args: argparse.Namespace) -> None:
    """Predict on ``args.inputs``, and print a summary."""
    checkpoint = args.checkpoint
    inputs = args.inputs
    # The checkpoint is optional, so argparse may have taken the first input for it.
    if checkpoint and any(
        test(Path(checkpoint)) for test in (Path.is_dir, is_video_file, is_image_file)
    ):
        inputs = [checkpoint, *inputs]
        checkpoint = None
    summary = predict_images(
        args.config,
        inputs,
        checkpoint,
        output_dir=args.out_dir,
        device=args.device,
        score_threshold=args.score_thr,
        tta=args.tta,
        context=not args.no_context,
        overwrite=args.force,
        **get_config_kwargs(args),
    )
    if checkpoint is None:
        print(f"Using {summary.checkpoint}", file=sys.stderr)
    image_count = len(summary.predicted) + len(summary.failures.keys() - summary.frame_counts)
    if image_count:
        print(f"{len(summary.predicted)} of {image_count} images done, in {args.out_dir}.")
    for path, frame_count in summary.frame_counts.items():
        print(f"{frame_count} frames of {path} done, in {args.out_dir}.")
    if summary.failures:
        messages = "\n  ".join(summary.failures.values())
        raise UsageError(f"these inputs were skipped, in whole or in part:\n  {messages}")
