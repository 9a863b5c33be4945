"""Loading a trained model, and prediction on image and video files."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..config.load import ConfigSource, load_config
from ..inference.detection_limit import log_reached_limits
from ..inference.inputs import list_input_files
from ..inference.model import TrainedModel, check_score_threshold
from ..inference.outputs import (
    LABEL_MAP_DIR,
    VISUALIZATION_DIR,
    check_no_overwrite,
    make_unique_stems,
)
from ..inference.prediction import DEFAULT_SCORE_THRESHOLD
from ..inference.predictor import ImagePredictor, record_failure
from ..inference.video import is_video_file
from ..inference.video_predictor import VideoPredictor
from ..models.gates import without_context
from ..utils.quiet import suppress_output


@dataclass(frozen=True)
class PredictionSummary:
    """The outcome of :func:`predict_images`.

    Attributes:
        checkpoint: The checkpoint that was used.
        predicted: The images that were predicted.
        failures: The error message for each file that was skipped, and each truncated video.
        reached_limits: For each file that reached a detection limit, that limit as ``KEY=VALUE``.
        frame_counts: The number of frames that were predicted, for each video.
    """

    checkpoint: str
    predicted: list[Path]
    failures: dict[Path, str]
    reached_limits: dict[Path, str]
    frame_counts: dict[Path, int]


def load_model(
    config: ConfigSource,
    checkpoint: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    tta: bool = False,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
) -> TrainedModel:
    """Load a trained detector or segmentor. It needs no dataset and no network, and prints nothing.

    Args:
        config: A run's work directory, or any other config that :func:`load_config` takes.
        checkpoint: A path or URL. The default is the best checkpoint in the work directory.
        device: The default is a GPU if there is one.
        tta: Whether to use test-time augmentation.
        options: See :func:`load_config`, also for ``work_dir``.

    Returns:
        The model, with ``predict``, ``iter_predictions``, ``predict_video`` and ``classes``.

    Raises:
        UsageError: If the config or the checkpoint is missing or invalid.
    """
    with suppress_output():
        cfg = load_config(config, options, work_dir)
    return TrainedModel(cfg, checkpoint, device, tta)


def predict_images(
    config: ConfigSource,
    inputs: str | Path | Sequence[str | Path],
    checkpoint: str | Path | None = None,
    *,
    output_dir: str | Path = "work_dirs/predictions",
    options: dict | None = None,
    work_dir: str | Path | None = None,
    device: str | torch.device | None = None,
    score_threshold: float = DEFAULT_SCORE_THRESHOLD,
    tta: bool = False,
    context: bool = True,
    overwrite: bool = False,
) -> PredictionSummary:
    """Predict on images and videos, and write the drawings and results, as ``fpt predict`` does.

    A file that cannot be read is skipped, and a truncated video keeps its intact frames. Both are
    listed in the summary's ``failures``.

    Args:
        config: A run's work directory, or any other config that :func:`load_config` takes.
        inputs: Image files, video files and directories.
        checkpoint: The default is the best checkpoint in the work directory.
        output_dir: The directory to write in.
        options: Config overrides, by dotted key.
        work_dir: The training run's work directory, if it is not the config's.
        device: The default is a GPU if there is one.
        score_threshold: The confidence threshold of the drawings, and of a video's JSON lines.
        tta: Whether to use test-time augmentation.
        context: If false, the plugin's context blocks are disabled.
        overwrite: Whether existing outputs may be replaced. An input is never replaced.
    """
    check_score_threshold(score_threshold)
    output_dir = Path(output_dir)
    paths = list_input_files(
        [Path(inputs)] if isinstance(inputs, (str, Path)) else list(map(Path, inputs)),
        excluded_dirs=[output_dir / VISUALIZATION_DIR, output_dir / LABEL_MAP_DIR],
    )
    trained = load_model(
        config, checkpoint, device=device, tta=tta, options=options, work_dir=work_dir
    )
    image_paths = [path for path in paths if not is_video_file(path)]
    video_paths = [path for path in paths if is_video_file(path)]
    images = ImagePredictor(trained, image_paths, output_dir, score_threshold)
    videos = [
        VideoPredictor(trained, path, output_dir, stem, score_threshold)
        for path, stem in zip(video_paths, make_unique_stems(video_paths), strict=True)
    ]
    video_outputs = [path for video in videos for path in (video.video_path, video.lines_path)]
    check_no_overwrite(images.list_output_paths() + video_outputs, paths, overwrite)
    failures = images.failures
    with nullcontext() if context else without_context(trained.model):
        images.predict_images()
        for video in videos:
            with record_failure(video.path, failures):
                video.predict_frames()
    records = images.image_records
    limits = {
        item["file_name"]: item["reached_limit"] for item in records if "reached_limit" in item
    }
    if limits:
        log_reached_limits(limits, images.index_path)
    for video in videos:
        if video.reached_limit:
            limits[str(video.path)] = video.reached_limit
            log_reached_limits({str(video.path): video.reached_limit}, video.lines_path)
    return PredictionSummary(
        trained.checkpoint,
        [Path(item["file_name"]) for item in records],
        {path: failures[path] for path in paths if path in failures},
        {Path(path): limit for path, limit in limits.items()},
        {video.path: video.frame_count for video in videos},
    )
