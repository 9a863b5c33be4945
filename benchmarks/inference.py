"""``python -m benchmarks.inference WORK_DIR IMAGE_DIR``: prediction beside the libraries' own.

Every row has the same checkpoint. The baseline is mmdet's ``DetInferencer`` or mmseg's
``MMSegInferencer``.
"""

import argparse
import itertools
import shutil
import tempfile
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import init_default_scope
from PIL import Image

from fpt_plugin.apis import TrainedModel, load_model
from fpt_plugin.inference.inputs import list_input_files
from fpt_plugin.inference.prediction import DEFAULT_SCORE_THRESHOLD
from fpt_plugin.inference.predictor import ImagePredictor
from fpt_plugin.inference.video import Frame, VideoWriter
from fpt_plugin.inference.video_predictor import VideoPredictor
from fpt_plugin.utils.devices import resolve_device
from fpt_plugin.utils.measure import describe_device
from fpt_plugin.utils.quiet import suppress_output

from .harness import TABLE_HEADER, Benchmark

PHOTO_SIZE = (6000, 4000)
VIDEO_SIZE = (1280, 720)
VIDEO_FRAME_COUNT = 50
# A long list is timed in parts of this many images, so that the implementations alternate.
PART_SIZE = 50
Step = Callable[[], object]


class PredictionSteps:
    """Builds each implementation's call on a list of images.

    Args:
        model: The plugin's model.
        output_dir: A directory for the files that the calls write.
    """

    def __init__(self, model: TrainedModel, output_dir: Path) -> None:
        self.model = model
        self.output_dir = output_dir
        self.is_detector = model.task.predicts_instances
        if self.is_detector:
            from mmdet.apis import DetInferencer as Inferencer
        else:
            from mmseg.apis import MMSegInferencer as Inferencer
        init_default_scope(model.cfg.default_scope)
        with suppress_output():
            self.inferencer: Any = Inferencer(model.cfg.filename, model.checkpoint)
        self.inferencer.show_progress = False

    def _run_inferencer(self, paths: Sequence[Path], writes_files: bool) -> None:
        options: dict[str, Any] = {}
        if writes_files:
            options.update(out_dir=str(self.output_dir / "baseline"))
            options.update(dict(no_save_pred=False) if self.is_detector else {})
        elif self.is_detector:
            options.update(no_save_vis=True)
        with suppress_output():
            self.inferencer(list(map(str, paths)), **options)

    def bind_network(self, images: Sequence[Any], score_threshold: float) -> Step:
        """Return a call of the network alone, on inputs that are already decoded and resized."""
        batches = [self.model.preprocess(self.model.read_image(image)) for image in images]

        def run_network() -> None:
            for batch in batches:
                self.model.run_network(batch, score_threshold)

        return run_network

    def write_files(self, paths: Sequence[Path]) -> None:
        """Do what ``fpt predict`` does once its model is loaded."""
        ImagePredictor(self.model, paths, self.output_dir, DEFAULT_SCORE_THRESHOLD).predict_images()

    def build_steps(self, paths: Sequence[Path], writes_files: bool) -> dict[str, Step]:
        """Return the plugin's call, the inferencer's, and that of the network alone."""
        # `fpt predict` saves every detection, and `predict` those above its default threshold.
        score_threshold = 0 if writes_files else DEFAULT_SCORE_THRESHOLD
        return dict(
            candidate=partial(self.write_files if writes_files else self.model.predict, paths),
            inferencer=partial(self._run_inferencer, paths, writes_files),
            network=self.bind_network(paths, score_threshold),
        )


def _compare_on_one_image(
    benchmark: Benchmark, steps: PredictionSteps, name: str, path: Path
) -> None:
    for writes_files, interface in enumerate(("predict", "fpt predict")):
        calls = steps.build_steps([path], bool(writes_files))
        timing, *baseline_timings = benchmark.time_steps(list(calls.values()))
        for baseline, baseline_timing in zip(list(calls)[1:], baseline_timings, strict=True):
            benchmark.report_time_ratio(f"{interface}, {name}", timing, baseline, baseline_timing)


def _compare_on_many_images(
    benchmark: Benchmark, steps: PredictionSteps, paths: list[Path], baseline_count: int
) -> None:
    """Report the mean time for an image. The baselines run on the first ``baseline_count``."""
    for writes_files, interface in enumerate(("predict", "fpt predict")):
        seconds: dict[str, float] = {}
        for start in range(0, baseline_count, PART_SIZE):
            part = paths[start : min(start + PART_SIZE, baseline_count)]
            for name, call in steps.build_steps(part, bool(writes_files)).items():
                seconds[name] = seconds.get(name, 0) + benchmark.time_once(call)
        for name, total in seconds.items():
            case = f"{interface}, {baseline_count:,} images, {name}"
            benchmark.report_value(case, 1e3 * total / baseline_count, "ms an image")
    total = benchmark.time_once(partial(steps.write_files, paths))
    case = f"fpt predict, {len(paths):,} images in one call"
    benchmark.report_value(case, 1e3 * total / len(paths), "ms an image")


def _time_video(benchmark: Benchmark, steps: PredictionSteps, paths: Sequence[Path]) -> None:
    video_path = steps.output_dir / "input.mp4"
    frames = [np.asarray(Image.open(x).convert("RGB").resize(VIDEO_SIZE)) for x in paths]
    with VideoWriter(video_path, Fraction(25)) as writer:
        for index, rgb in enumerate(frames):
            writer.write_frame(Frame(rgb, Fraction(index, 25)))
    model = steps.model
    predictor = VideoPredictor(model, video_path, steps.output_dir, "x", DEFAULT_SCORE_THRESHOLD)
    calls = dict(
        candidate=predictor.predict_frames,
        network=steps.bind_network(frames, DEFAULT_SCORE_THRESHOLD),
    )
    for name, call in calls.items():
        case = f"fpt predict, {len(frames)} frames of 720p, {name}"
        benchmark.report_value(case, 1e3 * benchmark.time_once(call) / len(frames), "ms a frame")


def benchmark_inference(
    benchmark: Benchmark, work_dir: Path, image_dir: Path, image_count: int, baseline_count: int
) -> None:
    """Report the time on a small image, a 24-megapixel photo, a video and many images."""
    sources = list_input_files([image_dir])
    with tempfile.TemporaryDirectory() as directory:
        steps = PredictionSteps(load_model(work_dir, device=benchmark.device), Path(directory))
        paths = [
            Path(shutil.copyfile(source, Path(directory, f"{index}{source.suffix}")))
            for index, source in zip(range(image_count), itertools.cycle(sources))
        ]
        photo_path = Path(directory, "photo.jpg")
        photo_size = benchmark.scale_sizes(*PHOTO_SIZE)
        Image.open(paths[0]).convert("RGB").resize(photo_size).save(photo_path, quality=92)
        _compare_on_one_image(benchmark, steps, "one small image", paths[0])
        _compare_on_one_image(benchmark, steps, "24 megapixels", photo_path)
        _time_video(benchmark, steps, paths[:VIDEO_FRAME_COUNT])
        _compare_on_many_images(benchmark, steps, paths, min(baseline_count, image_count))


def main() -> None:
    """Run the benchmark that the command line describes."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inference", description=__doc__)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("image_dir", type=Path, help="its images are repeated as needed")
    parser.add_argument("--images", type=int, default=1000, help="default: 1000")
    parser.add_argument(
        "--baseline-images", type=int, default=100, help="how many the baselines get (default: 100)"
    )
    parser.add_argument("--csv", type=Path, help="a file to append the measurements to")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    benchmark = Benchmark(resolve_device(None), csv_path=args.csv)
    print(f"{describe_device(benchmark.device)}\n\n{TABLE_HEADER}")
    benchmark_inference(benchmark, args.work_dir, args.image_dir, args.images, args.baseline_images)


if __name__ == "__main__":
    main()
