"""Builds a config's model, and finds its classes, without a Runner."""

import copy
from typing import Any

import torch
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS, DefaultScope, init_default_scope
from torch import nn

from ..checkpoint.state_dict import get_checkpoint_classes
from ..checkpoint.unpickling import restrict_unpickling
from ..config.query import iter_datasets
from ..errors import UsageError, wrap_config_errors


def build_model(cfg: Config, device: torch.device) -> nn.Module:
    """Return the model of ``cfg`` on ``device``, with seeded random weights and no download."""
    init_default_scope(cfg.get("default_scope", "mmengine"))
    torch.default_generator.manual_seed(0)
    with wrap_config_errors(f"could not build the model of {cfg.filename}"), restrict_unpickling():
        # The libraries' constructors modify their arguments.
        return revert_sync_batchnorm(MODELS.build(copy.deepcopy(cfg.model))).to(device)


def build_lazy_test_dataset(cfg: Config) -> Any:
    """Return the first test dataset of ``cfg``, without reading any of its files."""
    _, dataset_cfg = next(iter_datasets(cfg, "test"))
    with (
        wrap_config_errors(f"could not build the test dataset of {cfg.filename}"),
        DefaultScope.overwrite_default_scope(cfg.default_scope),
    ):
        return DATASETS.build(copy.deepcopy(dict(dataset_cfg, lazy_init=True)))


def get_model_metainfo(cfg: Config, checkpoint: dict) -> dict:
    """Return the ``classes`` and ``palette`` of a loaded ``checkpoint``, else those of ``cfg``."""
    if get_checkpoint_classes(checkpoint):
        return checkpoint["meta"]["dataset_meta"]
    metainfo = build_lazy_test_dataset(cfg).metainfo
    if not metainfo.get("classes"):
        raise UsageError(f"neither the checkpoint nor {cfg.filename} names the classes")
    return metainfo
