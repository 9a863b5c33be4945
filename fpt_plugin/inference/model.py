"""A trained model that predicts on images and videos."""

import math
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import torch
from mmengine import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope

from ..checkpoint.load import load_weights
from ..checkpoint.resume import find_best_checkpoint
from ..config.query import (
    IMAGE_LOADERS,
    LABEL_LOADERS,
    get_image_loaders,
    get_image_task,
    iter_datasets,
)
from ..constants import COCO_MAX_DETECTIONS
from ..data.detection_limit import get_detection_limit
from ..data.masks import Size
from ..engine.build import build_lazy_test_dataset, build_model, get_model_metainfo
from ..errors import UsageError
from ..task import Task
from ..tiled.base import TiledModel
from ..utils.devices import resolve_device
from ..utils.quiet import suppress_output
from ..utils.threads import prefetch
from .boxes import fill_missing_boxes
from .detection_limit import get_reached_limit
from .image_loader import ImageLoader, ImageSource
from .prediction import DEFAULT_SCORE_THRESHOLD, Prediction, convert_sample
from .tta import enable_tta
from .video import Frame, VideoReader, is_video_file

# A model outputs a map of the image's size for each mask or class. Above these limits it outputs
# smaller maps, which the caller can upsample one at a time.
MAX_OUTPUT_BYTES = 2**29
MAX_OUTPUT_PIXELS = 2**24


def check_score_threshold(score_threshold: float) -> None:
    """Raise a ``UsageError`` unless ``score_threshold`` is from 0 to 1."""
    if not 0 <= score_threshold <= 1:
        raise UsageError(f"score_threshold must be from 0 to 1, got {score_threshold}")


class TrainedModel:
    """A config's model with a checkpoint's weights, and its test pipeline. It needs no dataset.

    Several threads may share it: their forward passes run one at a time.

    Args:
        cfg: A config of mmdet or mmseg that has a ``test_dataloader``.
        checkpoint: The checkpoint's path or URL. The default is the best one in ``cfg.work_dir``.
        device: The device or its name. The default is a GPU if there is one.
        tta: Whether to use test-time augmentation.

    Attributes:
        model: The ``torch.nn.Module``.
        checkpoint: The checkpoint that was loaded.
    """

    def __init__(
        self,
        cfg: Config,
        checkpoint: str | Path | None = None,
        device: str | torch.device | None = None,
        tta: bool = False,
    ) -> None:
        self.cfg = cfg
        self.task = get_image_task(cfg)
        self.tta = tta
        self.checkpoint = str(checkpoint or find_best_checkpoint(cfg))
        self._lock = threading.Lock()
        # The caller's registry scope and random state stay as they are.
        with (
            suppress_output(),
            DefaultScope.overwrite_default_scope(cfg.default_scope),
            torch.random.fork_rng(devices=()),
        ):
            self.model: Any = build_model(cfg, resolve_device(device)).eval().requires_grad_(False)
            saved = load_weights(self.model, self.checkpoint, cfg)
            self.metainfo = get_model_metainfo(cfg, saved)
            self.dataset = build_lazy_test_dataset(cfg)
            self._build_pipeline()
        if tta:
            enable_tta(self.model, self.task, self.classes)

    def _build_pipeline(self) -> None:
        _, dataset_cfg = next(iter_datasets(self.cfg, "test"))
        loaders = get_image_loaders(dataset_cfg["pipeline"])
        self.loader = ImageLoader(loaders)
        self.pipeline = Compose(
            [
                item
                for item in dataset_cfg["pipeline"]
                if item not in loaders and item["type"] not in IMAGE_LOADERS + LABEL_LOADERS
            ]
        )

    @property
    def classes(self) -> list[str]:
        """The class names, indexed by label."""
        return list(self.metainfo["classes"])

    @overload
    def predict(self, images: list | tuple, score_threshold: float = ...) -> list[Prediction]: ...

    @overload
    def predict(self, images: ImageSource, score_threshold: float = ...) -> Prediction: ...

    def predict(
        self, images: ImageSource | list | tuple, score_threshold: float = DEFAULT_SCORE_THRESHOLD
    ) -> Prediction | list[Prediction]:
        """Return the result for one image, or a list of results for a list of images.

        Args:
            images: A path, a PIL image or a uint8 RGB array of (height, width, 3), or a list of
                these. The EXIF orientation of a file or a PIL image is applied.
            score_threshold: A detector's instances with a lower score are omitted. So are those
                below the config's ``score_thr``.

        Raises:
            UsageError: If an image is unreadable, or an array has another shape or dtype.
        """
        if isinstance(images, (list, tuple)):
            return list(self.iter_predictions(images, score_threshold))
        return self.predict_input(self.read_image(images), score_threshold)

    def iter_predictions(
        self, images: Iterable[ImageSource], score_threshold: float = DEFAULT_SCORE_THRESHOLD
    ) -> Iterator[Prediction]:
        """Yield the result of :meth:`predict` for each of ``images``, in constant memory.

        A background thread takes and decodes the next images while the network runs.
        """
        with closing(prefetch(map(self.read_image, images))) as inputs:
            for image in inputs:
                yield self.predict_input(image, score_threshold)

    def predict_video(
        self, path: str | Path, score_threshold: float = DEFAULT_SCORE_THRESHOLD
    ) -> Iterator[Prediction]:
        """Yield the result of :meth:`predict` for each frame of a video file, in constant memory.

        Raises:
            UsageError: If the file is unreadable or, after its last intact frame, truncated.
        """
        with (
            VideoReader(Path(path).expanduser()) as reader,
            closing(self.iter_frames(reader, score_threshold)) as results,
        ):
            for _, prediction in results:
                yield prediction

    def iter_frames(
        self, frames: Iterable[Frame], score_threshold: float
    ) -> Generator[tuple[Frame, Prediction], None, None]:
        """Yield each of ``frames`` with its result."""
        with closing(prefetch((frame, self.read_image(frame.rgb)) for frame in frames)) as inputs:
            for frame, image in inputs:
                yield frame, self.predict_input(image, score_threshold)

    def read_image(self, source: ImageSource, annotated_size: Size | None = None) -> dict:
        """Return the result of :meth:`ImageLoader.load`, with the test pipeline's loader."""
        if isinstance(source, (str, Path)) and is_video_file(Path(source)):
            raise UsageError(f"{source} is a video, not an image. In Python, use predict_video")
        return self.loader.load(source, annotated_size)

    def preprocess(self, image: dict) -> dict:
        """Return a result of :meth:`read_image` as the test dataloader's batch of one."""
        return pseudo_collate([self.pipeline(dict(image))])

    def _get_output_bytes_per_pixel(self) -> int:
        if self.task is Task.SEMANTIC_SEGMENTATION:
            return 4 * len(self.classes)
        if self.task is Task.INSTANCE_SEGMENTATION:
            limit = get_detection_limit(self.model)
            return limit.value if limit else COCO_MAX_DETECTIONS
        return 1

    def _limit_output_size(self, sample: Any) -> None:
        """Reduce ``sample.ori_shape`` if the model's output at that size would be too large."""
        max_pixels = min(MAX_OUTPUT_BYTES / self._get_output_bytes_per_pixel(), MAX_OUTPUT_PIXELS)
        max_pixels = max(max_pixels, math.prod(sample.img_shape[:2]))
        height, width = sample.ori_shape[:2]
        if height * width <= max_pixels or "scale_factor" not in sample:
            return
        ratio = (max_pixels / (height * width)) ** 0.5
        shape = round(height * ratio), round(width * ratio)
        scale_x, scale_y = sample.scale_factor[:2]
        scale_factor = scale_x * width / shape[1], scale_y * height / shape[0]
        sample.set_metainfo(dict(ori_shape=shape, scale_factor=scale_factor))

    @contextmanager
    def _raise_score_threshold(self, score_threshold: float) -> Iterator[None]:
        """Make a two-stage detector drop low scores before its mask head, and not after it.

        NMS never removes a box for one with a lower score, so the other instances do not change.
        They could if tiles or views were merged.
        """
        test_cfg = getattr(getattr(self.model, "roi_head", None), "test_cfg", None) or {}
        if "score_thr" not in test_cfg or self.tta or isinstance(self.model, TiledModel):
            yield
            return
        configured = test_cfg["score_thr"]
        # mmdet's comparison is strict.
        test_cfg["score_thr"] = max(configured, score_threshold - 1e-6)
        try:
            yield
        finally:
            test_cfg["score_thr"] = configured

    @torch.no_grad()
    def run_network(self, batch: dict, score_threshold: float) -> Any:
        """Return the library's data sample for a batch from :meth:`preprocess`."""
        self._limit_output_size(batch["data_samples"][0])
        with self._lock, self._raise_score_threshold(score_threshold):
            sample = self.model.test_step(batch)[0]
        if "pred_instances" in sample:
            fill_missing_boxes(sample.pred_instances)
        return sample

    def predict_sample(self, image: dict) -> Any:
        """Return the library's data sample, on the CPU, for a result of :meth:`read_image`.

        The prediction has the size ``sample.ori_shape``, which is smaller than a very large image.
        """
        return self.run_network(self.preprocess(image), 0).cpu()

    def predict_input(self, image: dict, score_threshold: float = 0) -> Prediction:
        """Return the prediction for a result of :meth:`read_image`."""
        check_score_threshold(score_threshold)
        # Preprocessing stays in this thread. In another, its torch operators would start a second
        # OpenMP thread pool, which slows the network's.
        sample = self.run_network(self.preprocess(image), score_threshold)
        prediction = convert_sample(image["img"], sample, self.metainfo, score_threshold)
        # If some instances are below the threshold, the limit has removed none above it.
        if prediction.boxes is None or len(prediction.boxes) < len(sample.pred_instances):
            return prediction
        return replace(prediction, reached_limit=get_reached_limit(self.model, sample))
