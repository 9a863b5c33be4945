"""The time that a training step and a validation image take on this machine."""

import copy
import itertools
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from ..engine.build import build_model
from ..engine.feature_cache.backbone import CachedBackbone
from ..engine.feature_cache.store import FeatureStore
from ..utils.dependencies import require_modules
from ..utils.measure import measure_times
from ..utils.quiet import suppress_output

TIMED_SECONDS = 3
MAX_TIMED_STEPS = 10
TIMED_POSITIVE_IOU = 0.01
# Converting and writing an image's feature maps, relative to computing them.
STORE_SLOWDOWN = 1.05

Step = Callable[[dict], object]


@dataclass(frozen=True)
class StepTimes:
    """The seconds that one training step and one validation image take.

    With a feature cache they exclude the backbone, whose time for one image is ``backbone_image``.
    """

    train_step: float
    val_image: float
    backbone_image: float = 0


def _measure_seconds(call: Callable[[], object], device: torch.device) -> float:
    # On a CPU the warm-up is a small part of a slow step, so a slow first call is the estimate.
    warmup_timeout = 4 * TIMED_SECONDS if device.type == "cpu" else math.inf
    (timing,) = measure_times(
        [call],
        device,
        TIMED_SECONDS,
        min_rounds=1,
        max_rounds=MAX_TIMED_STEPS,
        warmup_timeout=warmup_timeout,
    )
    return timing.median


def _iter_batches(loader_cfg: dict) -> Iterator[dict]:
    loader = Runner.build_dataloader(dict(loader_cfg, num_workers=0), seed=0)
    return itertools.chain.from_iterable(itertools.repeat(loader))


def _measure_step(
    loader_cfg: dict, step: Step, device: torch.device, fixed_batches: Sequence[dict] = ()
) -> float:
    """Return the seconds for ``step`` on one batch, including the wait for the data loader.

    With ``fixed_batches``, the step is timed on those, and the loader by itself.
    """
    batches = _iter_batches(loader_cfg)
    worker_count = loader_cfg["num_workers"]
    if not worker_count and not fixed_batches:
        return _measure_seconds(lambda: step(next(batches)), device)
    repeated = itertools.cycle(fixed_batches or [next(batches)])
    load_seconds = _measure_seconds(lambda: next(batches), device)
    step_seconds = _measure_seconds(lambda: step(copy.deepcopy(next(repeated))), device)
    if not worker_count:
        return load_seconds + step_seconds
    return max(load_seconds / worker_count, step_seconds)


def _measure_cached_steps(model: Any, cfg: Config, step: Step, device: torch.device) -> StepTimes:
    """Time the steps on batches whose feature maps are cached, and the filling of that cache."""
    with tempfile.TemporaryDirectory() as directory:
        backbone = CachedBackbone(model, FeatureStore(Path(directory)))
        compute_features = backbone.compute_features
        backbone_times = []

        def run_timed_backbone(image: torch.Tensor) -> Any:
            start = time.perf_counter()
            features = compute_features(image)
            backbone_times.append(time.perf_counter() - start)
            return features

        def run_cached_step(batch: dict) -> None:
            backbone.batch = batch
            step(batch)

        backbone.compute_features = run_timed_backbone
        with backbone.install():
            batches = list(itertools.islice(_iter_batches(cfg.train_dataloader), 2))
            for batch in copy.deepcopy(batches):
                run_cached_step(batch)
            train_step = _measure_step(cfg.train_dataloader, run_cached_step, device, batches)
            val_batch = next(_iter_batches(cfg.val_dataloader))
            with torch.no_grad():
                val_step = model.eval().val_step
                val_step(copy.deepcopy(val_batch))
                val_image = _measure_step(cfg.val_dataloader, val_step, device, [val_batch])
    return StepTimes(train_step, val_image, STORE_SLOWDOWN * statistics.median(backbone_times))


def _assign_overlapping_proposals(model: Any) -> None:
    """Give a random detector about as many masks in its loss as a trained one has."""
    roi_head = getattr(model, "roi_head", None)
    assigner: Any = getattr(roi_head, "bbox_assigner", None)
    if getattr(roi_head, "with_mask", False) and hasattr(assigner, "pos_iou_thr"):
        assigner.pos_iou_thr = assigner.neg_iou_thr = TIMED_POSITIVE_IOU


def measure_step_times(config: dict[str, Any], library: str) -> StepTimes:
    """Time a few real steps with random weights, so that nothing is downloaded.

    Args:
        config: A generated config whose expressions are evaluated.
        library: ``mmdet`` or ``mmseg``.
    """
    require_modules(f"{library}.models", f"{library}.datasets")
    import_modules_from_strings(**config["custom_imports"])
    cfg = Config(dict(config, default_scope=library))
    # Random weights would diverge at the real learning rate.
    cfg.optim_wrapper.optimizer.lr = 0.0
    device = torch.device(get_device())
    with suppress_output():
        model: Any = build_model(cfg, device)
        _assign_overlapping_proposals(model)
        optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
        step = partial(model.train_step, optim_wrapper=optimizer)
        if dict(type="FeatureCacheHook") in cfg.get("custom_hooks", ()):
            return _measure_cached_steps(model, cfg, step, device)
        train_step = _measure_step(cfg.train_dataloader, step, device)
        with torch.no_grad():
            val_image = _measure_step(cfg.val_dataloader, model.eval().val_step, device)
    return StepTimes(train_step, val_image)
