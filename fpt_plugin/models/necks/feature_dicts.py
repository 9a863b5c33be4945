"""Ordered dicts of feature maps, as torchvision's backbones and pyramids pass them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any

from torch import Tensor


def number_features(features: Iterable[Tensor]) -> dict[str, Tensor]:
    """Return ``features`` under the names ``"0"``, ``"1"`` and so on, as torchvision's are."""
    return OrderedDict((str(index), x) for index, x in enumerate(features))


def keep_names(neck: Any, input_names: list[str]) -> list[str]:
    """Return ``input_names``: the ``name_outputs`` of a neck with one output for each input."""
    return input_names


def accept_feature_dicts(
    name_outputs: Callable[[Any, list[str]], list[str]] | None = None,
) -> Callable[[Callable[[Any, Sequence[Tensor]], Sequence[Tensor]]], Callable[..., Any]]:
    """Return a decorator that makes a neck's method also map a dict to an ``OrderedDict``.

    Args:
        name_outputs: Takes the neck and the names of the inputs, and returns those of the outputs.
            By default they are numbered.
    """

    def decorate(method: Callable[[Any, Sequence[Tensor]], Sequence[Tensor]]) -> Callable[..., Any]:
        @wraps(method)
        def call_method(self: Any, inputs: Sequence[Tensor] | Mapping[str, Tensor]) -> Any:
            if not isinstance(inputs, Mapping):
                return method(self, inputs)
            outs = method(self, list(inputs.values()))
            if name_outputs is None:
                return number_features(outs)
            return OrderedDict(zip(name_outputs(self, list(inputs)), outs, strict=True))

        return call_method

    return decorate
