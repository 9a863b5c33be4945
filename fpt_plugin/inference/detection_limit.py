"""Reports the images that reach a detector's limit, and so may have undetected objects."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from ..data.detection_limit import get_detection_limit
from ..errors import format_truncated_list
from ..tiled.base import TiledModel


def get_reached_limit(model: Any, sample: Any) -> str | None:
    """Return the limit that the detections in ``sample`` reach, as ``KEY=VALUE``, or None."""
    if isinstance(model, TiledModel):
        return sample.get("reached_limit")
    limit = get_detection_limit(model)
    if limit is None or len(sample.get("pred_instances", ())) < limit.value:
        return None
    return str(limit)


def log_reached_limits(limits: dict[str, str], list_path: Path) -> None:
    """Log a warning that names the images that reached a detection limit.

    Args:
        limits: The result of :func:`get_reached_limit` for each such image, by its path.
        list_path: The file that names all of them.
    """
    logging.getLogger(__name__).warning(
        "%d inputs reached the detection limit %s, so objects may be missing: %s. "
        "Increase it with --cfg-options. %s names them all",
        len(limits),
        " or ".join(sorted(set(limits.values()))),
        format_truncated_list(list(limits)),
        list_path,
    )


class DetectionLimitHook(Hook):
    """Names the test images that reach a detection limit, in a warning and in a text file."""

    def __init__(self) -> None:
        self.limits: dict[str, str] = {}

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Sequence | None = None,
    ) -> None:
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        for sample in outputs or ():
            if limit := get_reached_limit(model, sample):
                self.limits[str(sample.get("img_path"))] = limit

    def after_test(self, runner: Runner) -> None:
        limits = {}
        for rank_limits in all_gather_object(self.limits):
            limits.update(rank_limits)
        if limits and is_main_process():
            list_path = Path(runner.log_dir, "reached_detection_limit.txt")
            list_path.write_text("".join(f"{path}\n" for path in limits), encoding="utf-8")
            log_reached_limits(limits, list_path)
