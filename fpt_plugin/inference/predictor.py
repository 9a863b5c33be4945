"""Predicts on image files, and writes drawings with COCO results or label maps."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..errors import UsageError
from ..utils.progress import create_progress_bar
from ..utils.threads import prefetch, run_in_background
from .coco_ids import CocoIds
from .model import TrainedModel
from .outputs import LABEL_MAP_DIR, VISUALIZATION_DIR, create_output_directory, make_unique_stems
from .prediction import MAX_DRAWN_PIXELS, Prediction


@contextmanager
def record_failure(path: Path, failures: dict[Path, str]) -> Iterator[None]:
    """Catch a block's error if it affects only the input ``path``, and add it to ``failures``."""
    try:
        yield
    except UsageError as error:
        failures[path] = str(error)
    except (MemoryError, RuntimeError, cv2.error) as error:
        if not isinstance(error, MemoryError) and "alloc" not in str(error):
            raise
        failures[path] = f"{path} does not fit in memory. Downscale it, or use tiles"


class ImagePredictor:
    """Predicts on image files. Background threads decode the next ones and write the last ones.

    Args:
        trained: The model.
        paths: The image files.
        output_dir: The directory to write in.
        score_threshold: The confidence threshold of the drawings.

    Attributes:
        image_records: The entry in ``images.json`` of each image that has been predicted.
        failures: The error message for each image that was skipped.
    """

    def __init__(
        self,
        trained: TrainedModel,
        paths: Sequence[Path],
        output_dir: Path,
        score_threshold: float,
    ) -> None:
        self.trained = trained
        self.paths = paths
        self.output_dir = output_dir
        self.score_threshold = score_threshold
        self.index_path = output_dir / "images.json"
        self.results_path = output_dir / "results.json"
        self.stems = make_unique_stems(paths)
        self.coco_ids = CocoIds(trained, paths)
        self.image_records: list[dict] = []
        self.results: list[dict] = []
        self.failures: dict[Path, str] = {}

    def _get_output_paths(self, index: int) -> dict[str, Path]:
        stem = self.stems[index]
        paths = dict(drawn=self.output_dir / VISUALIZATION_DIR / f"{stem}.jpg")
        if not self.trained.task.predicts_instances:
            paths["label_map"] = self.output_dir / LABEL_MAP_DIR / f"{stem}.png"
        return paths

    def list_output_paths(self) -> list[Path]:
        """Return the path of every file that will be written."""
        if not self.paths:
            return []
        paths = [self.index_path]
        if self.trained.task.predicts_instances:
            paths.append(self.results_path)
        for index in range(len(self.paths)):
            paths += self._get_output_paths(index).values()
        return paths

    def _read_image(self, index: int) -> dict | None:
        with record_failure(self.paths[index], self.failures):
            return self.trained.read_image(self.paths[index], self.coco_ids.annotated_sizes[index])
        return None

    def predict_images(self) -> None:
        """Predict on each image, and write all outputs."""
        if not self.paths:
            return
        try:
            with (
                create_progress_bar("Predicting", len(self.paths)) as progress_bar,
                run_in_background() as submit,
                closing(prefetch(map(self._read_image, range(len(self.paths))))) as inputs,
            ):
                for index, image in enumerate(inputs):
                    if image is not None:
                        with record_failure(self.paths[index], self.failures):
                            prediction = self.trained.predict_input(image)
                            submit(self._write_prediction, index, prediction)
                    progress_bar.update()
        finally:
            # After a KeyboardInterrupt too, so that the finished images keep their results.
            if self.image_records:
                self._write_results()

    def _write_prediction(self, index: int, prediction: Prediction) -> None:
        height, width = prediction.image.shape[:2]
        image_id = self.coco_ids.image_ids[index]
        record = dict(id=image_id, file_name=str(self.paths[index]), width=width, height=height)
        output_paths = self._get_output_paths(index)
        for key, output_path in output_paths.items():
            create_output_directory(output_path.parent)
            record[key] = output_path.relative_to(self.output_dir).as_posix()
        if prediction.reached_limit:
            record["reached_limit"] = prediction.reached_limit
        with record_failure(self.paths[index], self.failures):
            drawing = prediction.draw(self.score_threshold, max_pixels=MAX_DRAWN_PIXELS)
            drawing.save(output_paths["drawn"], quality=92)
            if prediction.label_map is None:
                self.results += self._convert_to_coco(prediction, image_id)
            else:
                label_map = Image.fromarray(prediction.label_map)
                if label_map.mode == "L":
                    label_map.putpalette(np.array(prediction.palette, np.uint8).tobytes())
                label_map.save(output_paths["label_map"])
            self.image_records.append(record)

    def _convert_to_coco(self, prediction: Prediction, image_id: object) -> list[dict]:
        columns: Any = prediction.boxes, prediction.labels, prediction.scores
        results = [
            dict(
                image_id=image_id,
                category_id=self.coco_ids.category_ids[label],
                bbox=[left, top, right - left, bottom - top],
                score=score,
            )
            for (left, top, right, bottom), label, score in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]
        for result, rle in zip(results, prediction.rle_masks or (), strict=False):
            result["segmentation"] = rle
        return results

    def _write_results(self) -> None:
        """Write ``images.json``, and a detector's ``results.json``, for the predicted images."""
        class_names = self.trained.classes
        is_detector = self.trained.task.predicts_instances
        ids = self.coco_ids.category_ids if is_detector else range(len(class_names))
        index = dict(
            info=dict(description="fpt predict"),
            images=self.image_records,
            categories=[dict(id=ids[label], name=name) for label, name in enumerate(class_names)],
        )
        self.index_path.write_text(json.dumps(index, indent=1))
        if is_detector:
            self.results_path.write_text(json.dumps(self.results))
