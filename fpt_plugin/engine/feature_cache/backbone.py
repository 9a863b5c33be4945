"""A frozen backbone's forward pass, answered from a store."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import torch
from mmengine.structures import BaseDataElement
from torch import Tensor

from ...functional.precision import get_matmul_dtype
from .store import FeatureStore, hash_tensors

# The side of an input from which the backbone's strides follow exactly.
PROBE_SIDE = 128


class Crop(NamedTuple):
    """A training input as a region of a ``view`` (3, H, W), which is not yet preprocessed."""

    view: Tensor
    top: int
    left: int


def preprocess_image(model: Any, image: Tensor) -> Tensor:
    """Return ``image`` (3, H, W) as a batch of one, as ``model`` preprocesses it in a test."""
    data = dict(inputs=[image], data_samples=[BaseDataElement()])
    return model.data_preprocessor(data, False)["inputs"]


def _compress(features: Tensor) -> Tensor:
    """Return a compact copy of ``features``, in float16 unless that overflows."""
    half = features.to(torch.float16, memory_format=torch.channels_last, copy=True)
    return half if half.isfinite().all() else features.clone()


class CachedBackbone:
    """Computes the feature maps of each distinct input of a model's frozen backbone once.

    In evaluation, the result is exactly the backbone's. In training, it is each image's crop of
    the feature maps of its whole view, rounded to float16, whether or not they could be stored.
    A batch that is not made of such crops goes through the backbone.

    Args:
        model: A detector or a segmentor.
        store: The store for this backbone's weights and settings, and this data preprocessor.

    Attributes:
        batch: The data loader's batch of the current training step.
        fill_seconds: The time spent on feature maps that were then stored.
    """

    def __init__(self, model: Any, store: FeatureStore) -> None:
        self.model = model
        self.store = store
        self.compute_features = model.backbone.forward
        self.batch: Any = None
        self.fill_seconds = 0.0
        # On a CPU, this layout speeds up a segmentor's step, and RoIAlign would copy it.
        is_segmentor = hasattr(model, "decode_head")
        self.memory_format = torch.channels_last if is_segmentor else torch.contiguous_format

    @contextmanager
    def install(self) -> Iterator[None]:
        """Replace the backbone's ``forward`` within a ``with`` block."""
        self.model.backbone.forward = self.forward
        try:
            yield
        finally:
            del self.model.backbone.forward
            self.store.close()

    @cached_property
    def strides(self) -> list[int]:
        """The stride of each of the backbone's feature maps."""
        probe = torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE).to(next(self.model.parameters()))
        return [PROBE_SIDE // x.shape[3] for x in self.compute_features(probe)]

    def forward(self, inputs: Tensor) -> Sequence[Tensor]:
        """Return the feature maps of the preprocessed images ``inputs`` (B, 3, H, W)."""
        mode = f"{self.model.training} {inputs.device.type} {get_matmul_dtype(inputs)}"
        if not self.model.training:
            features = self._get_features(inputs, mode, self.compute_features)
            return tuple(x.to(inputs.device) for x in features)
        samples = zip(inputs, self.batch["inputs"], self.batch["data_samples"], strict=True)
        crops = [crop for sample in samples if (crop := self._locate_crop(*sample))]
        if len(crops) < len(inputs):
            return self.compute_features(inputs)
        views = [self._get_features(crop.view, mode, self._compute_view) for crop in crops]
        return tuple(
            self._stack_crops(inputs, crops, level, stride)
            for stride, *level in zip(self.strides, *views, strict=True)
        )

    def _compute_view(self, view: Tensor) -> list[Tensor]:
        return [_compress(x) for x in self.compute_features(preprocess_image(self.model, view))]

    def _get_features(self, x: Tensor, mode: str, compute: Callable) -> Sequence[Tensor]:
        key = hash_tensors([x], mode)
        if (features := self.store.load(key)) is None:
            start = time.perf_counter()
            features = compute(x)
            self.store.save(key, features)
            if not self.store.is_full:
                self.fill_seconds += time.perf_counter() - start
        return features

    def _locate_crop(self, x: Tensor, image: Tensor, sample: Any) -> Crop | None:
        """Return the crop that the pipeline's ``image`` is, and that ``x`` is made from.

        It is None if it is off the feature maps' grid, or if later transforms changed its pixels.
        """
        top, left = sample.get("crop_offset", (0, 0))
        if top % max(self.strides) or left % max(self.strides):
            return None
        view = image
        if "uncropped_img" in sample:
            view = torch.from_numpy(sample.uncropped_img).permute(2, 0, 1)
        region = view[:, top : top + image.shape[1], left : left + image.shape[2]]
        index = slice(None), slice(region.shape[1]), slice(region.shape[2])
        is_unchanged = torch.equal(x[index], preprocess_image(self.model, region)[0][index])
        return Crop(view, top, left) if is_unchanged else None

    def _stack_crops(
        self, inputs: Tensor, crops: list[Crop], level: Sequence[Tensor], stride: int
    ) -> Tensor:
        """Return the batch's feature map at ``stride``, which is zero outside each view."""
        height, width = (math.ceil(side / stride) for side in inputs.shape[2:])
        shape = len(crops), level[0].shape[1], height, width
        options: Any = dict(dtype=inputs.dtype, device=inputs.device)
        out = torch.empty(shape, memory_format=self.memory_format, **options).zero_()
        for destination, features, crop in zip(out, level, crops, strict=True):
            top = crop.top // stride
            left = crop.left // stride
            region = features[0, :, top : top + height, left : left + width]
            destination[:, : region.shape[1], : region.shape[2]] = region
        return out
