"""The hook behind ``--show-dir``."""

from collections import Counter
from pathlib import Path
from typing import Any

import mmcv
import numpy as np
from mmengine.dataset import Compose
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..config.query import get_image_loaders, get_task, iter_datasets
from ..errors import UsageError
from ..task import Task
from ..utils.output_files import OutputManifest
from .boxes import fill_missing_boxes
from .outputs import create_output_directory
from .prediction import DEFAULT_SCORE_THRESHOLD, MAX_DRAWN_PIXELS, convert_sample

WRITABLE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


class VisualizationHook(Hook):
    """Writes each test image's ground truth beside its prediction, in ``directory``.

    The upstream hooks read images without the pipeline's loader, and overwrite existing files.
    """

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory).resolve()
        self.name_counts = Counter[str]()

    def before_test(self, runner: Runner) -> None:
        task = get_task(runner.cfg)
        if task is None or task is Task.POINT_CLOUD_SEGMENTATION:
            raise UsageError("--show-dir supports only mmdet's detectors and mmseg's segmentors")
        self.task = task
        _, dataset_cfg = next(iter_datasets(runner.cfg, "test"))
        self.loader = Compose(get_image_loaders(dataset_cfg["pipeline"]))
        self.metainfo = runner.test_dataloader.dataset.metainfo
        upstream_hook_cfg = (runner.cfg.get("default_hooks") or {}).get("visualization") or {}
        self.score_threshold = upstream_hook_cfg.get("score_thr", DEFAULT_SCORE_THRESHOLD)
        create_output_directory(self.directory)
        self.manifest = OutputManifest(self.directory)

    def _get_output_path(self, image_path: Path) -> Path:
        """Return the path that the upstream hook uses, numbered if two images have one name."""
        if self.directory == image_path.resolve().parent:
            raise UsageError(f"--show-dir {self.directory} contains the test images. Use another")
        self.name_counts[image_path.name] += 1
        number = self.name_counts[image_path.name]
        stem = f"{image_path.stem}-{number}" if number > 1 else image_path.stem
        suffix = image_path.suffix
        if not self.task.predicts_instances:
            return self.directory / "vis_data/vis_image" / f"test_{stem}{suffix}_0.png"
        return self.directory / (stem + (suffix if suffix.lower() in WRITABLE_SUFFIXES else ".png"))

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        # mmengine's visualizers draw only in the main process.
        for sample in outputs if is_main_process() else ():
            output_path = self._get_output_path(Path(sample.img_path))
            height, width = sample.ori_shape[:2]
            bgr = self.loader(dict(img_path=sample.img_path, width=width, height=height))["img"]
            if self.task.predicts_instances:
                fill_missing_boxes(sample.pred_instances)
            results = [convert_sample(bgr, sample, self.metainfo, self.score_threshold)]
            if self.task.predicts_instances or "gt_sem_seg" in sample:
                results.insert(0, convert_sample(bgr, sample, self.metainfo, is_ground_truth=True))
            panels = [np.asarray(result.draw(max_pixels=MAX_DRAWN_PIXELS)) for result in results]
            self.manifest.remove_or_back_up(output_path)
            mmcv.imwrite(np.hstack(panels)[..., ::-1], str(output_path))
            self.manifest.record(output_path)

    def after_test(self, runner: Runner) -> None:
        if is_main_process():
            self.manifest.save()
