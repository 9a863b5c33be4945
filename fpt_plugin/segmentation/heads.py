"""mmseg's decode heads, with their logits upsampled by grounding."""

from collections.abc import Sequence
from typing import Any

from mmengine.registry import MODELS
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads import FCNHead, FPNHead, UPerHead
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from ..models.guided_features import GuidedModel, get_image
from ..models.layers.grounding import Grounding, LogitUpsampler, build_image_guide


@MODELS.register_module()
class GuidedEncoderDecoder(GuidedModel, EncoderDecoder):
    """mmseg's ``EncoderDecoder``, whose feature maps carry the image for grounded logits."""


class GroundedLogits(BaseDecodeHead):
    """A mixin that upsamples a decode head's logits to stride 2, along the edges of the image.

    List it before the head's class. The segmentor must be a ``GuidedEncoderDecoder``.

    Args:
        window: The side length of grounding's window in the head's own logits: 3, 5 or 7.
        kwargs: The arguments of the head. Its ``norm_cfg`` applies to the guide too.
    """

    def __init__(self, *args: Any, window: int = 5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.align_corners:
            raise ValueError("grounding aligns pixel centers, so align_corners must be False")
        self.upsampler = LogitUpsampler(Grounding(build_image_guide(self.norm_cfg), window))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        image = get_image(inputs, self, "GuidedEncoderDecoder")
        logits = super().forward(inputs)  # (B, classes, h, w)
        return self.upsampler(image, logits)  # (B, classes, H / 2, W / 2)


@MODELS.register_module()
class GroundedFPNHead(GroundedLogits, FPNHead):
    """Semantic FPN's head with :class:`GroundedLogits`."""


@MODELS.register_module()
class GroundedFCNHead(GroundedLogits, FCNHead):
    """FCN's head with :class:`GroundedLogits`."""


@MODELS.register_module()
class GroundedUPerHead(GroundedLogits, UPerHead):
    """UPerNet's head with :class:`GroundedLogits`."""
