"""Losses for semantic segmentation with rare classes."""

import math
from collections.abc import Sequence

import torch
from mmengine.registry import MODELS
from mmseg.models.losses import CrossEntropyLoss
from torch import Tensor, nn

from ..functional.precision import upcast_to_float32

# In pixels. It keeps the gradient of a class with very few pixels bounded.
DICE_SMOOTHING = 1.0


@MODELS.register_module()
class PriorCorrectedLoss(CrossEntropyLoss):
    """mmseg's class-weighted cross-entropy, without its overprediction of the rare classes.

    Weights ``w`` shift the optimal logits by ``log w``. This loss adds ``correction * log w`` to
    the logits, so the model learns logits from which that term is already subtracted, and
    inference needs no correction. It is averaged over all pixels, ignored ones included.

    Args:
        class_weight: A positive weight for each class.
        correction: From 0, for plain class weights, to 1, for calibrated probabilities.
        loss_weight: The factor of this loss in the total.
    """

    def __init__(
        self, class_weight: Sequence[float], correction: float = 0.5, loss_weight: float = 1.0
    ) -> None:
        if not all(0 < weight < math.inf for weight in class_weight):
            raise ValueError(f"class_weight must be positive and finite, got {class_weight}")
        if not 0 <= correction <= 1:
            raise ValueError(f"correction must be from 0 to 1, got {correction}")
        super().__init__(class_weight=list(class_weight), loss_weight=loss_weight)
        self.correction = correction

    def forward(
        self, logits: Tensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = 255
    ) -> Tensor:
        if logits.shape[1] != len(self.class_weight):
            raise ValueError(
                f"class_weight has {len(self.class_weight)} values for {logits.shape[1]} classes"
            )
        logits = upcast_to_float32(logits)
        offsets = self.correction * logits.new_tensor(self.class_weight).log()
        # Without avg_factor, mmseg indexes class_weight with ignore_index.
        options = dict(avg_factor=labels.numel(), ignore_index=ignore_index)
        return super().forward(logits + offsets[:, None, None], labels, weight, **options)


@MODELS.register_module()
class BatchDiceLoss(nn.Module):
    """The soft Dice loss of each class over the whole batch, averaged over the classes present.

    mmseg's ``DiceLoss`` pools all classes of an image, so large classes dominate it, and it counts
    predictions on ignored pixels as errors.

    Args:
        loss_weight: The factor of this loss in the total.
    """

    loss_name = "loss_dice"

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(
        self, logits: Tensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = 255
    ) -> Tensor:
        class_count = logits.shape[1]
        if class_count < 2:
            raise ValueError("BatchDiceLoss needs a logit for each class, got out_channels=1")
        # (pixels, classes). The other tensors have one value for each pixel, or for each class.
        probabilities = upcast_to_float32(logits).movedim(1, -1).softmax(-1).flatten(0, -2)
        is_labeled = labels.flatten() != ignore_index
        indices = labels.flatten() * is_labeled
        pixel_weights = is_labeled.to(probabilities.dtype)
        if weight is not None:
            pixel_weights = pixel_weights * weight.flatten()
        true_probabilities = probabilities.gather(1, indices[:, None])[:, 0]
        zeros = probabilities.new_zeros(class_count)
        intersections = zeros.index_add(0, indices, pixel_weights * true_probabilities)
        label_areas = zeros.index_add(0, indices, pixel_weights)
        predicted_areas = (pixel_weights[:, None] * probabilities).sum(0)
        dice = (2 * intersections + DICE_SMOOTHING) / (
            predicted_areas + label_areas + DICE_SMOOTHING
        )
        is_present = label_areas > 0
        return self.loss_weight * torch.sum((1 - dice) * is_present) / is_present.sum().clamp(min=1)
