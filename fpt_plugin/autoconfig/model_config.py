"""The ``model`` of a generated config."""

import copy
from typing import Any

import torch
from mmengine import Config

from ..checkpoint.pretrained import check_pretrained
from ..config.load import load_config
from ..config.query import iter_class_heads
from ..config.serialize import Code
from ..engine.build import build_model
from ..errors import wrap_errors
from ..utils.quiet import suppress_output
from .catalog import ModelSpec
from .recipe import Recipe


def load_model_config(spec: ModelSpec, weights: str | None) -> dict[str, Any]:
    """Return the catalog's model, with ``weights`` for its backbone, or else the model hub's."""
    model = load_config(spec.config).to_dict()["model"]
    backbone = model["backbone"]
    if spec.has_vit:
        if weights:
            backbone["pretrained"] = weights
        return model
    weights = weights or f"hf://timm/resnet{backbone['depth']}.tv_in1k"
    if spec.task.predicts_instances:
        backbone["init_cfg"]["checkpoint"] = weights
    else:
        # torchvision's weights lack the stem of mmseg's ResNetV1c.
        backbone["base_type" if "base_type" in backbone else "type"] = "ResNet"
        model["pretrained"] = weights
    return model


def check_weights(spec: ModelSpec, catalog_model: dict[str, Any]) -> None:
    """Load the backbone's weights as training would, and raise its ``UsageError`` if they fail."""
    cfg = Config(dict(model=copy.deepcopy(catalog_model), default_scope=spec.library))
    with suppress_output(), wrap_errors("could not load the weights", (OSError,)):
        model: Any = build_model(cfg, torch.device("cpu"))
        check_pretrained(model)
        if spec.has_vit:
            model.backbone.init_weights()


def build_model_config(
    spec: ModelSpec, catalog_model: dict[str, Any], recipe: Recipe
) -> dict[str, Any]:
    """Return a copy of ``catalog_model`` with the overrides of ``recipe``."""
    cfg = Config(copy.deepcopy(catalog_model))
    for key, value in recipe.model_overrides.items():
        cfg.merge_from_dict({key: copy.deepcopy(value)})  # Merging removes a `_delete_` key.
    model = cfg.to_dict()
    tiles = Code("tiles")
    if not spec.task.predicts_instances:
        model["data_preprocessor"]["size"] = Code("crop_size")
        if recipe.resize_policy.tiling:
            model.update(type="TiledSegmentor", tiles=tiles)
    elif recipe.resize_policy.tiling:
        model.update(type="TiledDetector", tiles=tiles, max_detections=recipe.max_detections)
    if spec.base is not None:  # A source's model has the dataset's classes already.
        for _, head in iter_class_heads(model):
            head["num_classes"] = Code("len(classes)")
    return model
