"""The source's model with the dataset's classes: its config and its initial weights."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmengine import Config
from torch import nn

from ...checkpoint.class_mapping import find_class_layouts, match_classes
from ...checkpoint.class_transfer import transfer_class_weights
from ...checkpoint.state_dict import describe_missing_tensors
from ...config.query import iter_class_heads
from ...config.serialize import Code
from ...data.files import casefold_name
from ...engine.build import build_model
from ...engine.hooks.manifest import KNOWN_SPLITS_KEY
from ...errors import UsageError, format_truncated_list
from ...models.layers.merged_background import MergedBackgroundLinear
from ...utils.quiet import suppress_output
from ..recipe import compute_class_weights
from ..stats import DatasetStats
from .neck_swap import NeckSwap, load_fpn_weights
from .source import SourceModel, get_type_name, iter_settings

MERGING_PREDICTOR = MergedBackgroundLinear.__name__


def _set_class_count(
    model: dict[str, Any], old_count: int, classes: Sequence[str], stats: DatasetStats
) -> None:
    """Update each ``num_classes``, and each loss's ``class_weight``."""
    # An RPN's one class is "any object".
    for settings in iter_settings([value for key, value in model.items() if key != "rpn_head"]):
        if settings.get("num_classes") == old_count:
            settings["num_classes"] = Code("len(classes)")
        if not isinstance(weights := settings.get("class_weight"), (list, tuple)):
            continue
        if len(weights) == old_count + 1:  # The last one is the background's.
            settings["class_weight"] = [1.0] * len(classes) + [weights[-1]]
        elif len(weights) == old_count:
            is_detector = stats.task.predicts_instances
            settings["class_weight"] = None if is_detector else compute_class_weights(stats)


def _adapt_box_head(head: dict[str, Any], module: Any, removed_count: int, keeps_any: bool) -> None:
    """Make the removed classes part of the background, if the head's classifier allows it."""
    predictor = head.get("cls_predictor_cfg") or dict(type="Linear")
    classifier = getattr(module, "fc_cls", None)
    if (
        get_type_name(predictor) not in ("Linear", MERGING_PREDICTOR)
        or not hasattr(module, "cls_predictor_cfg")
        or getattr(classifier, "out_features", None) != module.num_classes + 1
    ):
        return
    head.pop("cls_predictor_cfg", None)
    if keeps_any and (count := predictor.get("merged_count", 0) + removed_count):
        head["cls_predictor_cfg"] = dict(type=MERGING_PREDICTOR, merged_count=count)


def _adapt_binary_head(head: dict[str, Any], module: Any, matches: dict, class_count: int) -> None:
    if class_count != 2:
        raise UsageError(
            f"--from cannot give {class_count} classes to a binary segmentor, which has one logit"
        )
    if any(new != old for new, old in matches.items()):
        head["threshold"] = 1 - module.threshold  # The logit is negated.


def adapt_model_config(
    source: SourceModel, classes: Sequence[str], stats: DatasetStats, swap: NeckSwap | None
) -> dict[str, Any]:
    """Return the source's ``model`` for a dataset with these ``classes`` and ``stats``."""
    model = copy.deepcopy(source.model_config)
    matches = match_classes(source.classes, classes)
    for key, head in iter_class_heads(model):
        module = source.model.get_submodule(key.removeprefix("model."))
        if source.spec.task.predicts_instances:
            _adapt_box_head(head, module, len(source.classes) - len(matches), bool(matches))
        elif "decode_head" in key and getattr(module, "out_channels", None) == 1:
            _adapt_binary_head(head, module, matches, len(classes))
    _set_class_count(model, len(source.classes), classes, stats)
    # These serve the source's training pipeline. A generated one pads to crop_size.
    preprocessor = model.get("data_preprocessor") or {}
    for key in ("batch_augments", "size_divisor"):
        preprocessor.pop(key, None)
    if swap is not None:
        model["neck"] = swap.config
    return model


def build_initial_model(
    source: SourceModel, model_config: dict[str, Any], classes: Sequence[str], swap: NeckSwap | None
) -> nn.Module:
    """Return the model of ``model_config``, with the weights that predict as ``source`` does.

    Raises:
        UsageError: If a head depends on the classes in an unknown way.
    """
    values = dict(model=model_config, default_scope=source.spec.library)
    with suppress_output():
        model = build_model(Config(values, filename=source.spec.config), torch.device("cpu"))
    state_dict = source.model.state_dict()
    state_dict.update(transfer_class_weights(model, state_dict, source.classes, classes))
    if swap is not None:
        neck = model.get_submodule(swap.name)
        load_fpn_weights(neck, source.model.get_submodule(swap.name))
        state_dict.update(neck.state_dict(prefix=f"{swap.name}."))
    if missing := describe_missing_tensors(model, state_dict):
        raise UsageError(f"with the dataset's classes, {source.checkpoint} {missing}")
    model.load_state_dict(state_dict, strict=False)
    return model


def create_checkpoint(source: SourceModel, model: nn.Module, classes: Sequence[str]) -> dict:
    """Return the checkpoint of the initial ``model``, with the images that ``source`` has seen."""
    meta = {
        "dataset_meta": dict(classes=list(classes)),
        KNOWN_SPLITS_KEY: dict(source.known_splits),
    }
    return dict(meta=meta, state_dict=model.state_dict())


def _keeps_scores(model: nn.Module, class_count: int) -> bool:
    """Return whether a detector's scores are independent of the classes that were removed."""
    layouts = find_class_layouts(model, class_count)
    names = {key.rpartition(".")[0] for key, layout in layouts.items() if layout.trailing}
    # A cascade averages the logits of its stages before the softmax.
    return len(names) <= 1 and all(
        isinstance(model.get_submodule(name), MergedBackgroundLinear) for name in names
    )


def describe_classes(source: SourceModel, model: nn.Module, classes: Sequence[str]) -> list[str]:
    """Return notes on the classes that the initial ``model`` keeps, adds and removes."""
    kept = [name for name in classes if name in source.classes]
    added = [name for name in classes if name not in source.classes]
    removed = [name for name in source.classes if name not in classes]
    notes = [f"classes that keep their weights: {format_truncated_list(kept) or 'none'}"]
    if added:
        notes.append(f"new classes: {format_truncated_list(added)}")
    if removed:
        notes.append(
            f"classes removed, as the dataset lacks them: {format_truncated_list(removed)}"
        )
    spellings = {casefold_name(name): name for name in removed}
    notes += [
        f"{name!r} is new, but the source has {spelling!r}. Rename it to keep those weights"
        for name in added
        if (spelling := spellings.get(casefold_name(name)))
    ]
    is_detector = source.spec.task.predicts_instances
    if is_detector and kept and removed and not _keeps_scores(model, len(classes)):
        notes.append("this head's softmax depends on the removed classes, so the scores change")
    return notes
