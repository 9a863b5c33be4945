"""The trained model that fine-tuning starts from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine import Config

from ...checkpoint.load import load_weights
from ...checkpoint.resume import find_best_checkpoint
from ...checkpoint.state_dict import get_source_classes
from ...config.load import ConfigSource, load_config
from ...config.query import get_image_task, iter_class_heads
from ...engine.build import build_model, get_model_metainfo
from ...engine.hooks.manifest import read_known_splits
from ...errors import UsageError, wrap_errors
from ...task import Task
from ...utils.quiet import suppress_output
from ..catalog import DEFAULT_MODELS, ModelSpec

# These backbones download weights unless `pretrained` is False. The others take None.
SELF_LOADING_BACKBONES = ("ViTPyramid", "TIMMBackbone")
# Their labels are panoptic or semantic ones beside the instances, which no dataset of ours has.
UNSUPPORTED_HEADS = ("panoptic_head", "semantic_head")


@dataclass(frozen=True)
class SourceModel:
    """A trained model.

    Attributes:
        cfg: Its config.
        spec: Its name and task, as a catalog's row has them.
        checkpoint: The path or URL of its weights.
        classes: The class names that it was trained with, in label order.
        model_config: The config's ``model``, without the pretrained weights of any part.
        model: That model on the CPU, in evaluation mode, with the checkpoint's weights.
        known_splits: Whether each image of its run was in val, and not trained on, by checksum.
    """

    cfg: Config
    spec: ModelSpec
    checkpoint: str
    classes: tuple[str, ...]
    model_config: dict[str, Any]
    model: Any
    known_splits: Mapping[str, bool]


def get_type_name(settings: Mapping[str, Any]) -> str:
    """Return the ``type`` of a config without its scope, or ``""`` if it has none."""
    return str(settings.get("type", "")).rpartition(".")[2]


def remove_scopes(value: Any, library: str) -> Any:
    """Return a copy of a config's ``value`` without the ``_scope_`` keys that name ``library``."""
    if isinstance(value, dict):
        items = (item for item in value.items() if item != ("_scope_", library))
        return {key: remove_scopes(child, library) for key, child in items}
    if isinstance(value, (list, tuple)):
        return type(value)(remove_scopes(child, library) for child in value)
    return value


def iter_settings(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each dict in a config's ``value``, a parent before its children."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, (dict, list, tuple)):
        for child in list(value.values() if isinstance(value, dict) else value):
            yield from iter_settings(child)


def _remove_pretrained_weights(model_config: dict[str, Any]) -> None:
    for settings in iter_settings(model_config):
        if any("checkpoint" in entry for entry in iter_settings(settings.get("init_cfg"))):
            del settings["init_cfg"]
        settings.pop("pretrained", None)
        settings.pop("fine_pretrained", None)
        if get_type_name(settings) in SELF_LOADING_BACKBONES:
            settings["pretrained"] = False


def _get_model_config(cfg: Config) -> dict[str, Any]:
    values = remove_scopes(cfg.to_dict(), cfg.default_scope)
    model_config = values["model"]
    if values.get("data_preprocessor"):  # The Runner does the same.
        model_config.setdefault("data_preprocessor", values["data_preprocessor"])
    _remove_pretrained_weights(model_config)
    for settings in iter_settings(model_config):
        if head := next(filter(settings.get, UNSUPPORTED_HEADS), None):
            raise UsageError(f"--from does not support {cfg.filename}: its model has a {head}")
    if not any(iter_class_heads(model_config)):
        raise UsageError(f"--from does not support {cfg.filename}: no head has num_classes")
    return model_config


def _find_classes(cfg: Config, checkpoint: dict, path: str) -> tuple[str, ...]:
    """Return the checkpoint's class names, or else those of the config's dataset."""
    classes = get_source_classes(checkpoint) or get_model_metainfo(cfg, checkpoint)["classes"]
    key, head = next(iter_class_heads(cfg.model))
    # A binary segmentor may have num_classes=1.
    if len(classes) != head["num_classes"] and not (
        "decode_head" in key and (len(classes), head["num_classes"]) == (2, 1)
    ):
        raise UsageError(
            f"{path} has {len(classes)} class names, but {key}.num_classes is "
            f"{head['num_classes']} in {cfg.filename}"
        )
    return tuple(classes)


def load_source(config: ConfigSource, checkpoint: str | Path | None) -> SourceModel:
    """Load a trained model. It reads no dataset and downloads no pretrained backbone.

    Args:
        config: A work directory, or anything else that ``load_config`` takes.
        checkpoint: A path or URL. The default is the best one of the config's run.

    Raises:
        UsageError: If the model is not supported, or the checkpoint is not for it.
    """
    cfg = load_config(config)
    task = get_image_task(cfg)
    for key in ("train_dataloader", "optim_wrapper"):
        if not cfg.get(key):
            raise UsageError(f"--from needs a config with {key}, and {cfg.filename} has none")
    model_config = _get_model_config(cfg)
    path = str(checkpoint or find_best_checkpoint(cfg))
    cfg.model = model_config
    with suppress_output(), wrap_errors(f"could not load {path}", (OSError,)):
        model = build_model(cfg, torch.device("cpu")).eval()
        saved = load_weights(model, path, cfg)
    spec = ModelSpec(
        name=Path(cfg.filename).stem,
        task=task,
        base=None,
        config=cfg.filename,
        box_model=DEFAULT_MODELS[Task.OBJECT_DETECTION].box_model,
        has_vit=get_type_name(model_config.get("backbone") or {}) == "ViTPyramid",
    )
    classes = _find_classes(cfg, saved, path)
    return SourceModel(
        cfg, spec, path, classes, model_config, model, read_known_splits(path, saved)
    )
