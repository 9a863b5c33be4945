"""Tiny models with random weights, for the export tests."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import MODELS
from torch import nn

from fpt_plugin.apis import evaluate, export_model, load_config
from fpt_plugin.engine.build import build_model
from fpt_plugin.export.requirements import MIN_TORCH_VERSION
from fpt_plugin.utils.testing import randomize_gates
from tests.support.helpers import skip_if_torch_lacks
from tests.support.user_data import (
    get_tiny_options,
    run_init,
    write_coco_dataset,
    write_label_map_dataset,
)

needs_exporter = skip_if_torch_lacks("what fpt export needs", since=MIN_TORCH_VERSION)
CHANNELS = [4, 8, 8, 8]
# A name that JSON has to escape, and one that looks like a number.
CLASS_NAMES = ['l\'"été" 2', "007", "bird"]
READ_IMAGE = dict(type="ReadImage")


@MODELS.register_module(force=True)
class StridedBackbone(nn.Module):
    """One convolution for each level. The time of an export grows with the number of layers."""

    def __init__(self):
        super().__init__()
        arguments = zip([3, *CHANNELS], CHANNELS, (4, 2, 2, 2), strict=False)
        self.convs = nn.ModuleList(nn.Conv2d(a, b, 3, stride, 1) for a, b, stride in arguments)

    def forward(self, x):
        return tuple(x := 3 * conv(x).tanh() for conv in self.convs)


def replace(**settings):
    return dict(settings, _delete_=True)


@dataclass
class TinyModel:
    config: Path
    checkpoint: Path

    @property
    def onnx_path(self):
        return self.config.with_suffix(".onnx")

    def export(self, **kwargs):
        return export_model(self.config, self.checkpoint, output=self.onnx_path, **kwargs)


def write_base_config(directory, catalog_name):
    """Write a dataset, and return the config that fpt init generates for it."""

    def rename_classes(coco, *_):
        for category, name in zip(coco["categories"], CLASS_NAMES, strict=True):
            category["name"] = name

    if "rcnn" in catalog_name:
        write_coco_dataset(directory / "data", rename_classes)
    else:
        write_label_map_dataset(directory / "data", names=CLASS_NAMES)
    assert run_init(directory / "data", catalog_name, output=directory / "base.py") == 0
    return directory / "base.py"


def write_tiny_model(directory, base_config, options=None):
    """Write `base_config` with tiny layers and with `options`, and a checkpoint for it."""
    defaults = {
        key: value for key, value in get_tiny_options(base_config).items() if "backbone" not in key
    }
    defaults |= {
        "model.backbone": replace(type="StridedBackbone"),
        "model.neck.in_channels": CHANNELS,
    }
    cfg = load_config(base_config, defaults)
    cfg.merge_from_dict(options or {})
    cfg.custom_imports.imports += [
        "tests.support.export",
        "fpt_plugin.detection",
        "fpt_plugin.tiled.detector",
        "fpt_plugin.tiled.segmentor",
    ]
    cfg.work_dir = str(directory)
    tiny = TinyModel(directory / "tiny.py", directory / "tiny.pth")
    tiny.config.write_text(cfg.pretty_text, encoding="utf-8")
    model = randomize_gates(build_model(load_config(tiny.config), torch.device("cpu")))
    for name, parameter in model.named_parameters():
        # The biases would otherwise decide every label.
        if any(layer in name for layer in ("conv_seg", "fc_cls", "conv_logits")):
            parameter.data *= 0 if name.endswith("bias") else 5
    torch.save(dict(state_dict=model.state_dict(), meta={}), tiny.checkpoint)
    return tiny


def get_tiled_options(model_type):
    """Return the options that make a model process the dataset's images in 40-pixel tiles."""
    is_detector = model_type == "TiledDetector"
    steps = (
        ["LoadAnnotations", "PackDetInputs"] if is_detector else ["LoadLabelMap", "PackSegInputs"]
    )
    return {
        "model.type": model_type,
        "model.tiles": dict(size=40, zooms=[1.0]),
        "test_dataloader.dataset.pipeline": [READ_IMAGE, *(dict(type=x) for x in steps)],
    }


class PredictionHook(Hook):
    def __init__(self):
        self.samples = []

    def after_test_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.samples += outputs


def assert_file_evaluates_like_checkpoint(tiny, **kwargs):
    """Compare the predictions too: random weights give a detector an AP of zero."""
    hooks = [PredictionHook(), PredictionHook()]
    actual, expected = (
        evaluate(tiny.config, weights, hooks=[hook], **kwargs)
        for weights, hook in zip((tiny.onnx_path, tiny.checkpoint), hooks, strict=True)
    )
    assert actual.report_path is not None and actual.checkpoint == str(tiny.onnx_path)
    for name in {"mIoU", "aAcc", "coco/bbox_mAP"} & expected.metrics.keys():
        assert actual.metrics[name] == pytest.approx(expected.metrics[name], abs=0.2)
    for candidate, baseline in zip(*(hook.samples for hook in hooks), strict=True):
        if "pred_sem_seg" in baseline:
            labels = baseline.pred_sem_seg.data
            assert len(labels.unique()) > 1
            assert (candidate.pred_sem_seg.data == labels).float().mean() > 0.99
        else:
            boxes = baseline.pred_instances.bboxes
            assert len(boxes)
            np.testing.assert_allclose(candidate.pred_instances.bboxes, boxes, atol=0.5)
            assert candidate.pred_instances.labels.equal(baseline.pred_instances.labels)
    return actual
