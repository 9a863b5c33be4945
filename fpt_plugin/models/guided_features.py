"""Passing a model's input image to a head that grounds its logits in it."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor, nn

from ..errors import UsageError


class GuidedFeatures(tuple):
    """A tuple of feature maps, with the preprocessed ``image`` (B, 3, H, W) that they are from.

    The image is no element, so every head's indices into the tuple keep their meaning.
    """

    image: Tensor


def attach_image(features: Iterable[Tensor], image: Tensor) -> GuidedFeatures:
    """Return ``features`` with ``image`` as an attribute."""
    guided = GuidedFeatures(features)
    guided.image = image
    return guided


def get_image(features: Sequence[Tensor], head: nn.Module, model_type: str) -> Tensor:
    """Return the image of ``features``, or raise an error that names the ``model_type`` to use."""
    if not isinstance(features, GuidedFeatures):
        raise UsageError(f"{type(head).__name__} needs the image: set model.type to {model_type!r}")
    return features.image


class GuidedModel:
    """A mixin for a detector or a segmentor, whose feature maps then carry the image."""

    def extract_feat(self, inputs: Tensor) -> GuidedFeatures:
        """Return the neck's feature maps of the images ``inputs``, with those images."""
        model: Any = super()
        return attach_image(model.extract_feat(inputs), inputs)
