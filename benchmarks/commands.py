"""The time of each command and Python call, on a small and a large synthetic dataset.

The model is the demo's tiny Mask R-CNN, so that the plugin's own work is not hidden by a network's.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fpt_plugin import apis
from fpt_plugin.demo.run import write_config
from fpt_plugin.demo.scenes import write_scenes
from fpt_plugin.utils.quiet import suppress_output

from .harness import Benchmark

# The images in each split.
IMAGE_COUNTS = (10, 1000)
MODEL = "mask-rcnn_fpt"
STEP_COUNT = 10
LAUNCHER = "import sys, fpt_launcher; sys.exit(fpt_launcher.main())"


def _list_jobs(root: Path, suffix: str) -> list[tuple[str, list[object], Callable[[], object]]]:
    """Return each job's name, command line and Python call. ``suffix`` names their outputs."""
    config = root / f"{MODEL}.py"
    data_dir = root / "scenes"
    image_dir = data_dir / "images/val"
    image = image_dir / "0000.png"
    run_dir = root / f"run{suffix}"
    out_dir = root / f"out{suffix}"
    compare_dir = root / f"compare{suffix}"
    new_config = root / f"new{suffix}.py"
    model = "mask-rcnn_r50_latent-fpt"
    return [
        (
            "init",
            ["init", data_dir, "-o", new_config, "--model", model],
            partial(apis.generate_config, data_dir, new_config, model=model),
        ),
        (
            "train",
            ["train", config, "--work-dir", run_dir],
            partial(apis.train, config, work_dir=run_dir),
        ),
        ("test", ["test", run_dir], partial(apis.evaluate, run_dir)),
        (
            "test --data",
            ["test", run_dir, "--data", data_dir],
            partial(apis.evaluate, run_dir, data=data_dir),
        ),
        (
            "predict",
            ["predict", run_dir, image_dir, "--out-dir", out_dir],
            partial(apis.predict_images, run_dir, image_dir, output_dir=out_dir),
        ),
        (
            "explain",
            ["explain", run_dir, image, "--point", 9, 9, "--out-dir", out_dir],
            partial(apis.explain_point, run_dir, image, (9, 9), output_dir=out_dir),
        ),
        ("cost", ["cost", config], partial(apis.measure_model_costs, [config])),
        (
            "compare",
            ["compare", config, "--seeds", 1, "--work-dir", compare_dir],
            partial(apis.compare_models, [config], seed_count=1, output_dir=compare_dir),
        ),
    ]


def _run_command(arguments: list[object]) -> None:
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def _report_seconds(benchmark: Benchmark, case: str, call: Callable[[], object]) -> None:
    with suppress_output():
        seconds = benchmark.time_once(call)
    benchmark.report_value(case, seconds, "s")


def benchmark_commands(benchmark: Benchmark) -> None:
    """Report one run of each Python call on both datasets, and of each command on the small one."""
    for name in ("--help", "doctor"):
        _report_seconds(benchmark, f"fpt {name}", partial(_run_command, [name]))
    for image_count in IMAGE_COUNTS:
        is_small = image_count == IMAGE_COUNTS[0]
        image_count = max(image_count // benchmark.size_divisor**2, 3)
        with tempfile.TemporaryDirectory() as directory:
            root = Path(directory)
            for seed, split in enumerate(("train", "val")):
                write_scenes(root / "scenes", split, image_count, seed)
            write_config(MODEL, root, STEP_COUNT)
            for name, _, call in _list_jobs(root, "-call"):
                # explain and cost read no dataset, and compare repeats train and test.
                if is_small or name not in ("explain", "cost", "compare"):
                    _report_seconds(benchmark, f"{name}, call, {image_count:,} images", call)
            # A command adds only its start-up, which a smoke test has covered above.
            if is_small and benchmark.size_divisor == 1:
                for name, arguments, _ in _list_jobs(root, "-command"):
                    case = f"{name}, command, {image_count:,} images"
                    _report_seconds(benchmark, case, partial(_run_command, arguments))
