"""Predicts on a video file, and writes a drawn video with one JSON line for each frame."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from ..data.masks import encode_rle
from ..utils.progress import create_progress_bar
from ..utils.threads import run_in_background
from .colors import Color, get_color
from .model import TrainedModel
from .outputs import FRAME_DIR, VISUALIZATION_DIR, create_output_directory
from .prediction import MAX_DRAWN_PIXELS, Prediction
from .video import Frame, VideoReader, VideoWriter

# An instance keeps the color of a box of its class in the previous frame, above this IoU.
MIN_COLOR_IOU = 0.3


class InstanceColors:
    """Chooses the colors of each frame's instances, so that an object's color does not flicker."""

    def __init__(self) -> None:
        self.boxes = np.zeros((0, 4), np.float32)
        self.labels = np.zeros(0, np.int64)
        self.color_indices: list[int] = []

    def assign_colors(self, boxes: np.ndarray, labels: np.ndarray) -> list[Color]:
        """Return a distinct color for each of the next frame's xyxy ``boxes``."""
        ious = box_iou(torch.from_numpy(boxes), torch.from_numpy(self.boxes)).nan_to_num().numpy()
        ious *= labels[:, None] == self.labels
        kept = {
            row: self.color_indices[column]
            for row, column in zip(*linear_sum_assignment(ious, maximize=True), strict=True)
            if ious[row, column] > MIN_COLOR_IOU
        }
        unused = iter(sorted(set(range(len(boxes))) - set(kept.values())))
        self.boxes = boxes
        self.labels = labels
        self.color_indices = [kept[x] if x in kept else next(unused) for x in range(len(boxes))]
        return list(map(get_color, self.color_indices))


def _describe_prediction(prediction: Prediction) -> dict[str, Any]:
    """Return the fields of a frame's JSON line that hold its prediction."""
    names = prediction.class_names
    if (label_map := prediction.label_map) is not None:
        areas = torch.from_numpy(label_map.astype(np.int32)).flatten().bincount().tolist()
        segments = [
            dict(label=label, name=names[label], area=area, mask=encode_rle(label_map == label))
            for label, area in enumerate(areas)
            if area
        ]
        return dict(segments=segments)
    columns: Any = prediction.labels, prediction.scores, prediction.boxes
    detections = [
        dict(label=label, name=names[label], score=score, box=box)
        for label, score, box in zip(*(column.tolist() for column in columns), strict=True)
    ]
    for detection, rle in zip(detections, prediction.rle_masks or (), strict=False):
        detection["mask"] = rle
    limit = dict(reached_limit=prediction.reached_limit) if prediction.reached_limit else {}
    return dict(detections=detections, **limit)


class VideoPredictor:
    """Streams one video through a model, in constant memory.

    Args:
        trained: The model.
        path: The video file.
        output_dir: The directory to write in.
        stem: The name of the output files.
        score_threshold: Instances with a lower score are neither drawn nor listed.

    Attributes:
        frame_count: The number of frames that have been written.
        reached_limit: A detection limit that some frame has reached, as ``KEY=VALUE``.
    """

    def __init__(
        self, trained: TrainedModel, path: Path, output_dir: Path, stem: str, score_threshold: float
    ) -> None:
        self.trained = trained
        self.path = path
        self.score_threshold = score_threshold
        self.video_path = output_dir / VISUALIZATION_DIR / f"{stem}.mp4"
        self.lines_path = output_dir / FRAME_DIR / f"{stem}.jsonl"
        self.colors = InstanceColors()
        self.frame_count = 0
        self.reached_limit: str | None = None

    def _write_frame(
        self, frame: Frame, prediction: Prediction, writer: VideoWriter, lines_file: IO[str]
    ) -> None:
        colors = None
        if prediction.boxes is not None and prediction.labels is not None:
            colors = self.colors.assign_colors(prediction.boxes, prediction.labels)
        drawing = prediction.draw(max_pixels=MAX_DRAWN_PIXELS, colors=colors)
        writer.write_frame(replace(frame, rgb=np.asarray(drawing)))
        height, width = frame.rgb.shape[:2]
        record = dict(frame=self.frame_count, time=float(frame.time), width=width, height=height)
        print(json.dumps(record | _describe_prediction(prediction)), file=lines_file, flush=True)
        self.frame_count += 1
        self.reached_limit = self.reached_limit or prediction.reached_limit

    def predict_frames(self) -> None:
        """Write both outputs. They keep the finished frames after an error or an interrupt."""
        with VideoReader(self.path) as reader:
            create_output_directory(self.video_path.parent)
            create_output_directory(self.lines_path.parent)
            with (
                VideoWriter(self.video_path, reader.frame_rate) as writer,
                self.lines_path.open("w", encoding="utf-8") as lines_file,
                run_in_background() as submit,
                closing(self.trained.iter_frames(reader, self.score_threshold)) as results,
                create_progress_bar(self.path.name, reader.frame_count) as progress_bar,
            ):
                for frame, prediction in results:
                    submit(self._write_frame, frame, prediction, writer, lines_file)
                    progress_bar.update()
