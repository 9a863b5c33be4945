"""``python -m benchmarks.export MODEL IMAGE_DIR FILE.onnx``: an ONNX file beside the inferencer.

The baseline is ``DetInferencer`` or ``MMSegInferencer`` with the model's checkpoint. Each case
starts from image files, so it includes decoding, and ends with the predictions in memory.
"""

import argparse
import itertools
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import mmcv
import torch

from fpt_plugin.apis import load_config
from fpt_plugin.checkpoint.resume import find_best_checkpoint
from fpt_plugin.checkpoint.unpickling import restrict_unpickling
from fpt_plugin.export.session import ExportedModel
from fpt_plugin.utils.measure import Timing, describe_device
from fpt_plugin.utils.quiet import suppress_output

from .harness import TABLE_HEADER, Benchmark

Predictor = Callable[[Sequence[Path]], None]
PHOTO_SIZE = (6000, 4000)
IMAGES_PER_TURN = 5
BASELINE = "inferencer"


def _load_inferencer(model: str) -> Predictor:
    """Return a function that runs the library's inferencer on image files."""
    cfg = load_config(model)
    with suppress_output(), restrict_unpickling():
        if cfg.default_scope == "mmdet":
            from mmdet.apis import DetInferencer

            inferencer = DetInferencer(
                cfg.filename, str(find_best_checkpoint(cfg)), "cpu", show_progress=False
            )
            # Otherwise it would also encode each mask as RLE.
            options = dict(return_datasamples=True)
        else:
            from mmseg.apis import MMSegInferencer

            inferencer = MMSegInferencer(cfg.filename, str(find_best_checkpoint(cfg)), device="cpu")
            inferencer.show_progress = False
            options = {}

    def predict(paths: Sequence[Path]) -> None:
        with suppress_output():
            inferencer(list(map(str, paths)), **options)

    return predict


def _load_onnx_file(path: Path) -> Predictor:
    model = ExportedModel(path)

    def predict(paths: Sequence[Path]) -> None:
        for image_path in paths:
            model.predict(mmcv.imread(image_path, channel_order="rgb"))

    return predict


def _read_memory_gb(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def _measure_photo(load: Callable, small: Path, photo: Path) -> tuple[Timing, float]:
    """Return the time of ``photo`` after a warm-up, and the growth of the peak resident memory."""
    predict = load()
    predict([small])
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    initial_gb = _read_memory_gb("VmRSS")
    start_time = time.perf_counter()
    predict([photo])
    timing = Timing.from_samples([time.perf_counter() - start_time])
    return timing, _read_memory_gb("VmHWM") - initial_gb


def _compare_on_images(benchmark: Benchmark, loaders: list[Callable], paths: list[Path]) -> None:
    predictors = [load() for load in loaders]
    timings = {"One image": benchmark.time_steps([partial(x, paths[:1]) for x in predictors])}
    totals = [0.0] * len(predictors)
    # They take turns, so that a change in the machine's load affects all of them.
    for start in range(0, len(paths), IMAGES_PER_TURN):
        for index, predict in enumerate(predictors):
            start_time = time.perf_counter()
            predict(paths[start : start + IMAGES_PER_TURN])
            totals[index] += time.perf_counter() - start_time
    timings[f"{len(paths):,} images, one run"] = [Timing.from_samples([x]) for x in totals]
    for case, (timing, baseline_timing) in timings.items():
        benchmark.report_time_ratio(case, timing, BASELINE, baseline_timing)


def _compare_on_photo(benchmark: Benchmark, loaders: list[Callable], path: Path) -> None:
    width, height = benchmark.scale_sizes(*PHOTO_SIZE)
    with tempfile.TemporaryDirectory() as directory:
        photo = Path(directory, "photo.jpg")
        mmcv.imwrite(mmcv.imresize(mmcv.imread(path), (width, height)), str(photo))
        results = []
        for load in loaders:
            # A new process has no memory that an earlier case left to its allocator.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                results.append(executor.submit(_measure_photo, load, path, photo).result())
    (timing, memory_gb), (baseline_timing, baseline_gb) = results
    case = f"{width}x{height} photo, one run"
    benchmark.report_time_ratio(case, timing, BASELINE, baseline_timing)
    # A shrunken photo may need no new memory.
    benchmark.report_memory_ratio(case, memory_gb, BASELINE, max(baseline_gb, 1e-3))


def main(argv: Sequence[str] | None = None) -> None:
    """Print the time of the file and of the inferencer, and their memory on a large photo."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.export", description=__doc__)
    parser.add_argument("model", help="a work directory")
    parser.add_argument("image_dir", type=Path, help="JPEG or PNG images, repeated to --count")
    parser.add_argument("file", type=Path, metavar="FILE.onnx")
    parser.add_argument("--count", type=int, default=1000, help="default: 1000")
    parser.add_argument(
        "--cases", nargs="+", choices=["images", "photo"], default=["images", "photo"]
    )
    parser.add_argument("--shrink", type=int, default=1, help="divide the photo's size by this")
    args = parser.parse_args(argv)
    paths = sorted(x for x in args.image_dir.iterdir() if x.suffix in (".jpg", ".png"))
    if not paths:
        parser.error(f"{args.image_dir} has no .jpg or .png file")
    paths = list(itertools.islice(itertools.cycle(paths), args.count))
    loaders: list[Callable] = [
        partial(_load_onnx_file, args.file),
        partial(_load_inferencer, args.model),
    ]
    benchmark = Benchmark(torch.device("cpu"), args.shrink)
    print(f"{describe_device(benchmark.device)}\n\n{TABLE_HEADER}")
    if "images" in args.cases:
        _compare_on_images(benchmark, loaders, paths)
    if "photo" in args.cases:
        _compare_on_photo(benchmark, loaders, paths[0])


if __name__ == "__main__":
    main()
