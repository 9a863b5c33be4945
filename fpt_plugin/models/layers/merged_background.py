"""A softmax classifier that keeps its scores when classes are removed."""

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...functional.checks import check_int


@MODELS.register_module()
class MergedBackgroundLinear(nn.Linear):
    """A ``cls_predictor_cfg`` for mmdet's box heads, whose background includes further classes.

    The last output is the log-sum-exp of the background's logit and those of the merged classes.
    The softmax scores of the other classes therefore equal those of a classifier with all classes.

    Args:
        in_features: The size of the input.
        out_features: The number of classes, plus one for the background.
        merged_count: The number of classes that count as background.

    Example:
        >>> MergedBackgroundLinear(8, 3, merged_count=78)(torch.randn(5, 8)).shape
        torch.Size([5, 3])
    """

    def __init__(self, in_features: int, out_features: int, merged_count: int) -> None:
        check_int("merged_count", merged_count)
        super().__init__(in_features, out_features)
        self.merged = nn.Linear(in_features, merged_count)

    def forward(self, x: Tensor) -> Tensor:
        logits = super().forward(x)
        merged = torch.cat([logits[..., -1:], self.merged(x)], -1)
        # This is logsumexp, which torch cannot export for a data-dependent number of boxes.
        background = merged[..., :1] - merged.log_softmax(-1)[..., :1]
        return torch.cat([logits[..., :-1], background.to(logits.dtype)], -1)
