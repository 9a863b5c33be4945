"""The hook that caches a frozen backbone's feature maps for the length of a run."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import barrier, get_world_size
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..feature_cache.backbone import CachedBackbone, preprocess_image
from ..feature_cache.store import MAX_CACHE_BYTES, FeatureStore, hash_tensors

DIRECTORY_NAME = ".feature_cache"
# The message hub's key for the time that this run has spent on filling the cache.
FILL_SECONDS_KEY = "feature_cache_fill_seconds"
# Another version of one of these may compute other feature maps from the same weights.
LIBRARIES = ("fpt_plugin", "torch", "timm", "mmcv", "mmdet", "mmseg")


def is_frozen(backbone: nn.Module) -> bool:
    """Return whether ``backbone``, in its current mode, is a constant function of its input."""
    if any(parameter.requires_grad for parameter in backbone.parameters()):
        return False
    for module in backbone.modules():
        # torch's dropout layers name their rate p, and timm's and mmcv's drop_prob.
        is_random = getattr(module, "p", 0) or getattr(module, "drop_prob", 0)
        if module.training and (is_random or isinstance(module, _BatchNorm)):
            return False
    return True


def _hash_backbone(model: Any, cfg: Any) -> str:
    """Return a digest of everything but the image that the feature maps depend on."""
    backbone = model.backbone
    model_cfg = cfg.get("model") or {}
    settings = [model_cfg.get("backbone"), model_cfg.get("data_preprocessor"), backbone]
    versions = [getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES]
    # This shows the normalization, channel order and padding, wherever the config sets them.
    probe = preprocess_image(model, torch.arange(3 * 5 * 7, dtype=torch.uint8).view(3, 5, 7))
    tensors = [probe, *backbone.parameters(), *backbone.buffers()]
    return hash_tensors(tensors, f"{settings} {versions}")


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Trains and validates on cached feature maps, if the backbone is frozen.

    It saves time only if the training pipeline gives few distinct views of an image before its
    ``AlignedCrop``. The checkpoints are ordinary ones.

    Args:
        directory: A cache to keep, and to share between runs. By default the cache is in the work
            directory, where a resumed run finds it, and is removed when training has finished.
            A test run uses only a shared one.
        max_bytes: The limit on the cache's size. Further images are recomputed.
    """

    def __init__(self, directory: str | None = None, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self.backbone: CachedBackbone | None = None
        self._exit_stack = ExitStack()

    def before_train(self, runner: Runner) -> None:
        """Replace the backbone's forward pass. Its weights have been loaded by now."""
        runner.model.train()
        self._install_cache(runner)

    def before_test(self, runner: Runner) -> None:
        """Do the same if the cache is shared. A test run by itself sees each image once."""
        if self.directory is not None:
            runner.model.eval()
            self._install_cache(runner)

    def _install_cache(self, runner: Runner) -> None:
        model: Any = runner.model.module if is_model_wrapper(runner.model) else runner.model
        if not is_frozen(model.backbone):
            runner.logger.warning("model.backbone is not frozen, so FeatureCacheHook does nothing")
            return
        root = Path(self.directory or Path(runner.work_dir, DIRECTORY_NAME))
        store = FeatureStore(root / _hash_backbone(model, runner.cfg), self.max_bytes)
        # Each process counts only its own writes.
        store.max_bytes = store.byte_count + (self.max_bytes - store.byte_count) // get_world_size()
        if self.directory is None:
            for stale_directory in set(root.glob("*")) - {store.directory}:
                shutil.rmtree(stale_directory, ignore_errors=True)
            self._exit_stack.callback(shutil.rmtree, root, ignore_errors=True)
        self._exit_stack.callback(barrier)
        self.backbone = CachedBackbone(model, store)
        self._exit_stack.enter_context(self.backbone.install())

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        """Pass on the batch, whose samples have the whole views."""
        if self.backbone is not None:
            self.backbone.batch = data_batch

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        """Publish the time spent on filling the cache, which later steps do not repeat."""
        if self.backbone is not None:
            seconds = self.backbone.fill_seconds
            runner.message_hub.update_info(FILL_SECONDS_KEY, seconds, resumed=False)

    def after_run(self, runner: Runner) -> None:
        """Restore the backbone, and remove the work directory's cache."""
        self._exit_stack.close()
        self.backbone = None
