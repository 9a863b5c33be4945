"""``fpt export``."""

import argparse
import sys

from fpt_plugin.apis import export_model

from .shared import get_config_kwargs


def run(args: argparse.Namespace) -> None:
    """Export the model, and print what was written and verified."""
    print("Exporting and verifying: this takes a minute or two.", file=sys.stderr)
    result = export_model(
        args.config,
        args.checkpoint,
        output=args.output,
        overwrite=args.force,
        **get_config_kwargs(args),
    )
    sizes = " and ".join(f"{height}x{width}" for height, width in result.verified_sizes)
    print(
        f"Wrote {result.path} ({result.path.stat().st_size / 1e6:.1f} MB) from {result.checkpoint}."
    )
    print(f"Input: image, uint8 RGB (height, width, 3). Outputs: {', '.join(result.output_names)}.")
    print(f"It agrees with PyTorch on images of {sizes} pixels.")
    for note in result.notes:
        print(note)
