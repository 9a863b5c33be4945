"""Adapts a config from ``fpt init``, which is written for one process, to several processes."""

import copy
import logging
import math
import os
from typing import Any, TypeVar

from mmengine import Config
from mmengine.device import get_device

from ..config.query import iter_datasets
from ..errors import UsageError
from .launchers import prepare_environment

ConfigType = TypeVar("ConfigType", bound=Config)
# These identify a generated config, also through a child config or a saved copy.
GENERATED_DATASETS = ("NamedCocoDataset", "LabelMapDataset", "PaintedDataset")
WORLD_SIZE_VARIABLES = {
    "pytorch": "WORLD_SIZE",
    "slurm": "SLURM_NTASKS",
    "mpi": "OMPI_COMM_WORLD_SIZE",
}


def _check_process_count(cfg: Config, process_count: int) -> None:
    world_size = int(os.environ.get(WORLD_SIZE_VARIABLES.get(cfg.get("launcher"), ""), 1))
    if process_count != world_size:
        raise UsageError(
            f"--gpus is {process_count}, but the launcher {cfg.get('launcher', 'none')!r} has "
            f"started {world_size}. With --launcher, give the total number of processes"
        )


def _convert_to_sync_batchnorm(settings: Any) -> None:
    """Replace BN with SyncBN, except in backbones whose statistics are frozen.

    mmengine's ``sync_bn`` key would also replace the frozen layers of a timm backbone.
    """
    if isinstance(settings, (list, tuple)):
        for item in settings:
            _convert_to_sync_batchnorm(item)
    elif isinstance(settings, dict) and not settings.get("norm_eval"):
        if settings.get("type") == "BN":
            settings["type"] = "SyncBN"
        _convert_to_sync_batchnorm(list(settings.values()))


def compute_lr_factor(optimizer_type: str, batch_ratio: float) -> float:
    """Return ``batch_ratio`` for SGD (arXiv:1706.02677), its root for Adam (arXiv:2205.10287)."""
    return math.sqrt(batch_ratio) if optimizer_type in ("Adam", "AdamW") else batch_ratio


def _scale_learning_rate(cfg: Config, batch_ratio: float) -> None:
    optimizer = cfg.optim_wrapper.optimizer
    optimizer.lr *= compute_lr_factor(optimizer.type, batch_ratio)
    # --auto-scale-lr then corrects only for a change of batch_size.
    if "base_batch_size" in (cfg.get("auto_scale_lr") or {}):
        cfg.auto_scale_lr.base_batch_size = round(cfg.auto_scale_lr.base_batch_size * batch_ratio)


def _scale_iterations(cfg: Config, batch_ratio: float) -> None:
    """Divide each setting that counts iterations by ``batch_ratio``."""

    def scale(iterations: int) -> int:
        return math.ceil(iterations / batch_ratio) if 0 < iterations < math.inf else iterations

    def scale_keys(settings: dict, *keys: str) -> None:
        settings.update({key: scale(settings[key]) for key in keys if settings.get(key)})

    if "max_iters" in cfg.train_cfg:
        scale_keys(cfg.train_cfg, "max_iters", "val_interval", "val_begin")
    checkpoint = (cfg.get("default_hooks") or {}).get("checkpoint") or {}
    if not checkpoint.get("by_epoch", True):
        scale_keys(checkpoint, "interval", "save_begin")
    schedulers = cfg.get("param_scheduler") or []
    for scheduler in [schedulers] if isinstance(schedulers, dict) else schedulers:
        if scheduler.get("by_epoch", True):
            continue
        scale_keys(scheduler, "begin", "end", "T_max", "step_size", "total_steps")
        if "end" in scheduler:
            # LinearLR divides by its length minus one.
            scheduler["end"] = max(scheduler["end"], scheduler.get("begin", 0) + 2)
        if "milestones" in scheduler:
            scheduler["milestones"] = list(map(scale, scheduler["milestones"]))


def scale_to_processes(cfg: ConfigType, process_count: int) -> ConfigType:
    """Return ``cfg`` adapted to ``process_count`` processes, if it comes from ``fpt init``.

    Each process keeps the batch size, so the copy has a higher learning rate, fewer iterations for
    the same number of epochs, and synchronized BatchNorm. It records ``process_count``, so that a
    saved copy is not scaled twice. Any other config is returned as it is, and so is one that has
    a launcher but the default ``process_count`` of 1.

    Raises:
        UsageError: If the launcher has started another number of processes.
    """
    if process_count == 1 and cfg.get("launcher") in WORLD_SIZE_VARIABLES:
        return cfg
    rank = prepare_environment(cfg.get("launcher"))
    _check_process_count(cfg, process_count)
    batch_ratio = process_count / cfg.get("process_count", 1)
    is_generated = any(x.get("type") in GENERATED_DATASETS for _, x in iter_datasets(cfg, "train"))
    if batch_ratio == 1 or not is_generated:
        return cfg
    cfg = copy.deepcopy(cfg)
    cfg.process_count = process_count
    _scale_iterations(cfg, batch_ratio)
    _convert_to_sync_batchnorm(cfg.model)
    _scale_learning_rate(cfg, batch_ratio)
    if get_device() == "cpu":
        # SyncBN has no CPU kernel. Averaged statistics make every rank validate the same model.
        cfg.custom_hooks = [*(cfg.get("custom_hooks") or []), dict(type="SyncBuffersHook")]
    if rank == 0:
        logging.getLogger(__name__).warning(
            "For --gpus %d, the total batch size is %d and the learning rate is %.3g. "
            "The number of epochs is unchanged",
            process_count,
            process_count * cfg.train_dataloader.batch_size,
            cfg.optim_wrapper.optimizer.lr,
        )
    return cfg
