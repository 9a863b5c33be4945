"""Changes a model's classes so that it predicts the remaining ones as before."""

import math
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ..models.layers.merged_background import MergedBackgroundLinear
from .class_mapping import ClassLayout, find_class_layouts, match_classes, remap_class_weights

# The initial score of an added class, as in RetinaNet (arXiv:1708.02002).
PRIOR_SCORE = 0.01
# The layers with weights for each class that give no class score: boxes, masks and embeddings.
NON_SCORING_KEY = re.compile(r"\.(fc_reg|(conv|fc)_logits|fc_mask_iou|label_embedding)\.\w+$")
SEGMENTOR_KEY = re.compile(r"\.(conv|fc)_seg\.\w+$")
# A segmentor's added class starts this far below the mean logit, and so is never the largest.
SEGMENTOR_MARGIN = 1.0


def _choose_prior_score(model: nn.Module) -> float:
    """Return a score below the detector's threshold, so that an added class is not detected."""
    test_cfg = getattr(model, "test_cfg", None) or {}
    threshold = (test_cfg.get("rcnn") or test_cfg).get("score_thr")
    return min(PRIOR_SCORE, threshold / 2) if threshold else PRIOR_SCORE


def _initialize_added_classes(
    key: str, layout: ClassLayout, target: Tensor, source: Tensor, labels: list[int], prior: float
) -> None:
    """Set the channels of ``labels`` in the weight or bias ``target``, in place."""
    is_bias = key.endswith(".bias")
    classes, trailing = layout.split_channels(target)
    mean = layout.split_channels(source)[0].mean(1, keepdim=True)
    if NON_SCORING_KEY.search(key):
        classes[:, labels] = mean
    elif SEGMENTOR_KEY.search(key):
        classes[:, labels] = mean - SEGMENTOR_MARGIN if is_bias else mean
    elif layout.trailing == 0:  # Each class has its own sigmoid.
        classes[:, labels] = math.log(prior / (1 - prior)) if is_bias else 0
    elif layout.trailing == 1:
        # The added classes share a fraction of the background's probability, so the denominator
        # of the softmax is unchanged.
        classes[:, labels] = trailing[:, None]
        if is_bias:
            classes[:, labels] += math.log(prior / len(labels))
            trailing += math.log(1 - prior)
    else:  # Seesaw loss's softmax has no background.
        classes[:, labels] = mean + math.log(prior / len(labels)) if is_bias else mean


def _merge_removed_classes(
    model: nn.Module, state_dict: Mapping[str, Tensor], labels: list[int]
) -> dict[str, Tensor]:
    """Return the tensors of each ``MergedBackgroundLinear``: earlier classes, then ``labels``."""
    merged = {}
    for name, module in model.named_modules():
        if isinstance(module, MergedBackgroundLinear):
            for kind in ("weight", "bias"):
                key = f"{name}.merged.{kind}"
                rows = state_dict[f"{name}.{kind}"][labels]
                merged[key] = torch.cat([state_dict[key], rows]) if key in state_dict else rows
    return merged


def transfer_class_weights(
    model: nn.Module,
    state_dict: Mapping[str, Tensor],
    source_classes: Sequence[str],
    target_classes: Sequence[str],
) -> dict[str, Tensor]:
    """Return :func:`remap_class_weights`, with added and removed classes that change no score.

    An added class starts with a low score, and with the source's mean box and mask weights. A
    removed class becomes part of the background of each ``MergedBackgroundLinear`` in ``model``.
    """
    tensors = remap_class_weights(model, state_dict, source_classes, target_classes)
    matches = match_classes(source_classes, target_classes)
    if added := [label for label in range(len(target_classes)) if label not in matches]:
        prior = _choose_prior_score(model)
        for key, layout in find_class_layouts(model, len(target_classes)).items():
            if key in tensors:
                _initialize_added_classes(key, layout, tensors[key], state_dict[key], added, prior)
    removed = [label for label in range(len(source_classes)) if label not in matches.values()]
    return tensors | _merge_removed_classes(model, state_dict, removed)
