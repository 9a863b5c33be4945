"""Evaluation of an exported file, in place of a checkpoint."""

from typing import Any

import torch
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from mmengine.structures import InstanceData, PixelData

from ..config.query import get_task
from ..errors import UsageError, format_truncated_list
from ..tiled.base import TiledModel
from .preprocessing import remove_resize
from .session import ExportedModel


class ExportedModelHook(Hook):
    """Makes a test run predict with an exported file. A tiled model runs it on each tile.

    Args:
        exported: The file.
        cfg: The run's config. Its test pipeline loses its ``Resize``, which the file contains.
    """

    def __init__(self, exported: ExportedModel, cfg: Config) -> None:
        self.path = exported.path
        self.exported = exported
        if self.exported.task is not (task := get_task(cfg)):
            raise UsageError(
                f"{self.path} is a model for {self.exported.task.value}, and {cfg.filename} is for "
                f"{task.value if task else 'another library'}"
            )
        remove_resize(cfg)

    def _check_classes(self, classes: list[str]) -> None:
        if classes != self.exported.class_names:
            raise UsageError(
                f"{self.path} has the classes {format_truncated_list(self.exported.class_names)}, "
                f"and the test dataset has {format_truncated_list(classes)}"
            )

    def before_run(self, runner: Runner) -> None:
        self._check_classes(list(map(str, runner.test_dataloader.dataset.metainfo["classes"])))
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        is_tiled = isinstance(model, TiledModel)
        if is_tiled != (self.exported.tile_size is not None):
            raise UsageError(
                f"{self.path} is {'not ' if is_tiled else ''}a tile network, and the model of "
                f"{runner.cfg.filename} is {'' if is_tiled else 'not '}tiled"
            )
        setattr(model, "tile_step" if is_tiled else "test_step", self._predict_batch)
        # The runner would otherwise load the file as a checkpoint.
        runner._has_loaded = True

    def _predict_batch(self, data: dict) -> list[Any]:
        for bgr, sample in zip(data["inputs"], data["data_samples"], strict=True):
            arrays = self.exported.predict(bgr.byte().flip(0).permute(1, 2, 0).numpy())
            outputs = {name: torch.from_numpy(array) for name, array in arrays.items()}
            if "label_map" in outputs:
                sample.pred_sem_seg = PixelData(data=outputs["label_map"][None].long())
            else:
                sample.pred_instances = InstanceData(bboxes=outputs.pop("boxes"), **outputs)
        return data["data_samples"]
