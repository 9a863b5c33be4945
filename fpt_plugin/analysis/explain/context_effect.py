"""The prediction for one image with the context blocks enabled and disabled."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torchvision.ops import box_iou

from ...inference.model import TrainedModel
from ...inference.prediction import convert_sample
from ...models.gates import without_context

# Two boxes of one class with at least this IoU are the same instance.
MATCH_IOU_THRESHOLD = 0.5


@dataclass(frozen=True)
class ContextEffect:
    """Two visualized predictions (H, W, 3), and the mask (h, w) of the pixels that differ."""

    with_context: np.ndarray
    without_context: np.ndarray
    changed_mask: np.ndarray


@torch.no_grad()
def predict_at_input_size(trained: TrainedModel, image: dict) -> Any:
    """Return the data sample that is predicted for ``image``, at the model's input resolution.

    Masks at the original resolution of a large image would take too much memory.
    """
    batch = trained.preprocess(image)
    (sample,) = batch["data_samples"]
    height, width = sample.ori_shape[:2]
    if scale_factor := sample.get("scale_factor"):
        input_shape = round(height * scale_factor[1]), round(width * scale_factor[0])
    else:
        input_shape = tuple(batch["inputs"][0].shape[1:])
    sample.set_metainfo(dict(ori_shape=input_shape, scale_factor=(1.0, 1.0)))
    return getattr(trained.model, "tile_step", trained.model.test_step)(batch)[0].cpu()


def _mark_differences(instances: Any, others: Any, changed_mask: np.ndarray) -> None:
    """Mark the ``instances`` without a match in ``others``, and where matched masks differ."""
    ious = box_iou(instances.bboxes, others.bboxes) * (instances.labels[:, None] == others.labels)
    for index, row in enumerate(ious):
        is_matched = bool((row >= MATCH_IOU_THRESHOLD).any())
        if "masks" in instances:
            matched_mask = others.masks[row.argmax()].numpy() if is_matched else False
            changed_mask |= instances.masks[index].numpy() ^ matched_mask
        elif not is_matched:
            left, top, right, bottom = instances.bboxes[index].round().int().clamp(min=0).tolist()
            changed_mask[top:bottom, left:right] = True


def find_changed_pixels(first: Any, second: Any, score_threshold: float) -> np.ndarray:
    """Return the mask (H, W) of the pixels where the data samples ``first`` and ``second`` differ.

    Detections count only if their confidence is above ``score_threshold``.
    """
    if "pred_sem_seg" in first:
        return (first.pred_sem_seg.data[0] != second.pred_sem_seg.data[0]).numpy()
    first_instances, second_instances = (
        sample.pred_instances[sample.pred_instances.scores > score_threshold]
        for sample in (first, second)
    )
    changed_mask = np.zeros(first.ori_shape[:2], bool)
    _mark_differences(first_instances, second_instances, changed_mask)
    _mark_differences(second_instances, first_instances, changed_mask)
    return changed_mask


def measure_context_effect(
    trained: TrainedModel, image: dict, prediction: Any, score_threshold: float
) -> ContextEffect:
    """Compare ``prediction``, from :func:`predict_at_input_size`, with one without context.

    Detections count only if their confidence is above ``score_threshold``.
    """
    with without_context(trained.model):
        baseline = predict_at_input_size(trained, image)
    bgr = cv2.resize(image["img"], prediction.ori_shape[1::-1], interpolation=cv2.INTER_AREA)

    def draw_sample(sample: Any) -> np.ndarray:
        return np.asarray(convert_sample(bgr, sample, trained.metainfo, score_threshold).draw())

    return ContextEffect(
        with_context=draw_sample(prediction),
        without_context=draw_sample(baseline),
        changed_mask=find_changed_pixels(prediction, baseline, score_threshold),
    )
