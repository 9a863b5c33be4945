"""The base class of the modules that torch exports."""

from typing import Any

import onnx
from torch import Tensor, nn


class Network(nn.Module):
    """A model from its preprocessed input to its outputs, with no branch on a size or a value.

    ``forward`` takes ``inputs`` (1, 3, H, W), and the ``image_size`` and ``resized_size`` as int64
    heights and widths, and each of ``settings`` as a tensor. It returns named tensors, which
    include those of :meth:`run_parts`.

    Args:
        model: A detector or a segmentor in evaluation mode.

    Attributes:
        output_names: The outputs of the exported file.
        settings: The constants of the exported file that its verification overrides.
    """

    output_names: tuple[str, ...]

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model
        self.settings: dict[str, float] = {}

    def run_parts(self, inputs: Tensor) -> dict[str, list[Tensor]]:
        """Return the feature maps of each fully convolutional part, by its config key, in order."""
        parts = {"model.backbone": list(self.model.backbone(inputs))}
        if self.model.with_neck:
            parts["model.neck"] = list(self.model.neck(tuple(parts["model.backbone"])))
        return parts | self.run_head(tuple([*parts.values()][-1]), inputs)

    def run_head(self, features: tuple[Tensor, ...], inputs: Tensor) -> dict[str, list[Tensor]]:
        """Return the outputs of the head on the ``features`` of ``inputs``, by its config key."""
        raise NotImplementedError

    def build_output_graphs(self) -> list[onnx.ModelProto]:
        """Return the graphs that compute the remaining ``output_names`` from the outputs."""
        raise NotImplementedError


def flatten_parts(parts: dict[str, list[Tensor]]) -> dict[str, Tensor]:
    """Name each tensor of a result of :meth:`Network.run_parts` as ``KEY:INDEX``."""
    return {f"{key}:{index}": x for key, maps in parts.items() for index, x in enumerate(maps)}
