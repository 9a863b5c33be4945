"""The inference of mmseg's ``EncoderDecoder``, in a form that torch exports. Requires mmseg."""

import math

import onnx
import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from ..models.guided_features import attach_image
from .image_graphs import build_label_map_graph
from .network import Network, flatten_parts
from .support import UnsupportedPartError, check_type, check_value, describe_part


class SegmentorNetwork(Network):
    """Returns ``logits`` of the input's size, whose argmax is the label."""

    output_names = ("label_map",)

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        check_type("model", model, ["EncoderDecoder", "GuidedEncoderDecoder", "TiledSegmentor"])
        check_value("model.test_cfg.mode", self.model.test_cfg.get("mode", "whole"), ["whole"])
        head = self.model.decode_head
        for name in ("predict", "predict_by_feat"):
            if getattr(type(head), name, None) is not getattr(BaseDecodeHead, name):
                part = describe_part("model.decode_head", head)
                raise UnsupportedPartError(part, f"it overrides BaseDecodeHead.{name}")

    def run_head(self, features: tuple[Tensor, ...], inputs: Tensor) -> dict[str, list[Tensor]]:
        return {"model.decode_head": [self.model.decode_head(attach_image(features, inputs))]}

    def forward(
        self, inputs: Tensor, image_size: Tensor, resized_size: Tensor
    ) -> dict[str, Tensor]:
        head = self.model.decode_head
        parts = self.run_parts(inputs)
        (logits,) = parts["model.decode_head"]
        if head.out_channels == 1:
            # The background wins unless the sigmoid exceeds the threshold.
            background = math.log(head.threshold / (1 - head.threshold))
            logits = torch.cat([torch.full_like(logits, background), logits], 1)
        size = inputs.shape[2:]
        logits = F.interpolate(logits, size, mode="bilinear", align_corners=head.align_corners)
        return dict(flatten_parts(parts), logits=logits)

    def build_output_graphs(self) -> list[onnx.ModelProto]:
        head = self.model.decode_head
        return [build_label_map_graph(max(head.out_channels, 2), head.align_corners)]
