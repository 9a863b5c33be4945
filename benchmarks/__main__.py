"""``python -m benchmarks [GROUP...]``: the plugin beside its baselines, as Markdown and CSV."""

import argparse
import time
import warnings
from pathlib import Path

import torch

from fpt_plugin.utils.measure import describe_device

from . import (
    attention,
    backends,
    commands,
    evaluation,
    necks,
    traces,
    training_steps,
    triton_backend,
)
from .harness import TABLE_HEADER, Benchmark

GROUPS = {
    "fast-paths": backends.benchmark_backends,
    "latent-gnn": necks.benchmark_latent_gnn,
    "attention": attention.benchmark_global_attention,
    "local": attention.benchmark_local_attention,
    "fpt": necks.benchmark_fpt_time,
    "fpt-memory": necks.benchmark_fpt_memory,
    "latent-fpt": necks.benchmark_latent_fpt,
    "torchvision": necks.benchmark_torchvision,
    "evaluation": evaluation.benchmark_evaluation,
    "commands": commands.benchmark_commands,
    "traces": traces.benchmark_traces,
    "triton": triton_backend.benchmark_triton,
    "detectors": training_steps.benchmark_detectors,
    "segmentors": training_steps.benchmark_segmentors,
}
# On a CPU, these run only if they are named.
GPU_GROUPS = ("triton", "detectors", "segmentors")


def main() -> None:
    """Run the groups that the command line names, or all that suit the device."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        help=f"{', '.join(GROUPS)} (the last three on a GPU only, unless named)",
    )
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    parser.add_argument(
        "--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--out-dir", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    if unknown_groups := set(args.groups) - set(GROUPS):
        parser.error(f"no group is named {', '.join(unknown_groups)}")
    if args.shrink < 1:
        parser.error(f"--shrink must be at least 1, got {args.shrink}")
    warnings.simplefilter("ignore")
    print(describe_device(args.device))
    if args.shrink > 1:
        print(f"Smoke test: sizes are divided by {args.shrink}.")
    args.out_dir.mkdir(parents=True, exist_ok=True)
    timestamp = time.strftime("%Y%m%d-%H%M%S")
    default_groups = [x for x in GROUPS if x not in GPU_GROUPS or args.device.type == "cuda"]
    for name in args.groups or default_groups:
        print(f"\n### {name}\n\n{TABLE_HEADER}")
        torch.manual_seed(0)
        csv_path = args.out_dir / f"{timestamp}_{name}.csv"
        GROUPS[name](Benchmark(args.device, args.shrink, csv_path=csv_path))
    print(f"\nThe CSV files are in {args.out_dir}.")


if __name__ == "__main__":
    main()
