"""Records what one point of an image attends to, with hooks on the model's forward pass."""

import math
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import UsageError
from ...inference.model import TrainedModel
from ...models.layers import LatentGNN, RenderingTransformer
from ...models.layers.attention import MixtureAttentionBlock
from ...models.layers.grounding import Grounding, LogitUpsampler
from ...models.layers.latent_exchange import LatentExchange
from ...models.layers.mask_upsampler import RoIGrounding
from ...models.necks.pyramid import upsample_like
from ...tiled.base import TiledModel
from .context_effect import predict_at_input_size
from .weights import (
    compute_attention_weights,
    compute_exchange_weights,
    compute_grounding_weights,
    compute_latent_gnn_weights,
)

# A pixel's x and y.
Point = tuple[int, int]


@dataclass(frozen=True)
class Heatmap:
    """Weights (..., h, w) on a feature map, and a cell's width and height in image pixels."""

    values: np.ndarray
    cell_size: tuple[float, float]


@dataclass(frozen=True)
class AttentionMap:
    """The point's attention weights in one block."""

    title: str
    heatmap: Heatmap


@dataclass(frozen=True)
class LatentNodes:
    """The latent nodes of one feature map: each one's region, and the point's weight on it."""

    stride: int
    regions: Heatmap
    point_weights: np.ndarray


@dataclass
class Explanation:
    """What the blocks compute at one point. The keys are module names.

    Attributes:
        attention: The weights of each ST, GT, LGT and grounding block.
        nodes: The nodes of each LatentGNN block, and of each level of a latent exchange.
        contributions: The norm of the vector that a block adds at the point, relative to the
            root-mean-square norm of the feature map that it is added to.
        prediction: The data sample that the model predicted.
    """

    attention: dict[str, AttentionMap] = field(default_factory=dict)
    nodes: dict[str, LatentNodes] = field(default_factory=dict)
    contributions: dict[str, float] = field(default_factory=dict)
    prediction: Any = None

    def to_arrays(self) -> dict[str, Any]:
        """Return the weights under their keys in the ``.npz`` file."""
        arrays = {f"{name}/weights": x.heatmap.values for name, x in self.attention.items()}
        for name, nodes in self.nodes.items():
            arrays[f"{name}/regions"] = nodes.regions.values
            arrays[f"{name}/read"] = nodes.point_weights
        return arrays


def _format_attention_title(name: str, block: MixtureAttentionBlock, input_count: int) -> str:
    block_type = "ST" if input_count == 1 else "GT" if block.window is None else "LGT"
    # All levels of UFP have the same stride, so the title has level indices instead.
    if (levels := re.search(r"blocks\.(\d+)\.(\d+)$", name)) is None:
        return f"{block_type}, {name}"
    if block_type == "ST":
        return f"ST: level {levels[1]}"
    return f"{block_type}: level {levels[1]} → {levels[2]}"


@dataclass
class _Recorder:
    """Forward hooks that process each block's inputs immediately, and retain no feature map."""

    model: nn.Module
    # The height and width of the padded input.
    input_shape: torch.Size
    # From the image to the input, along x and y.
    scale_factor: np.ndarray
    point: np.ndarray
    explanation: Explanation = field(default_factory=Explanation)

    def _get_stride(self, x: Tensor) -> int:
        # The sides of a feature map are rounded, so the longer one gives the better estimate.
        axis = int(self.input_shape[1] > self.input_shape[0])
        return 2 ** round(math.log2(self.input_shape[axis] / x.shape[2 + axis]))

    def _locate_point(self, x: Tensor) -> tuple[int, int]:
        """Return the row and column of the point on the feature map ``x``."""
        position = (self.point + 0.5) * self.scale_factor // self._get_stride(x)
        column, row = position.astype(int).tolist()
        return min(row, x.shape[2] - 1), min(column, x.shape[3] - 1)

    def _build_heatmap(self, values: Tensor, stride: int) -> Heatmap:
        cell_width, cell_height = stride / self.scale_factor
        return Heatmap(values.float().cpu().numpy(), (cell_width, cell_height))

    def _record_contribution(
        self, name: str, x: Tensor, output: Tensor, residual: Tensor | None = None
    ) -> None:
        """Record the norm of ``output - residual`` at the point, relative to the features ``x``."""
        index = (0, slice(None), *self._locate_point(x))
        update = output[index] if residual is None else output[index] - residual[index]
        rms_norm = x.norm() / math.sqrt(x[0, 0].numel())
        self.explanation.contributions[name] = float(update.norm() / rms_norm.clamp(min=1e-30))

    def _record_nodes(self, name: str, x: Tensor, regions: Tensor, point_weights: Tensor) -> None:
        stride = self._get_stride(x)
        self.explanation.nodes[name] = LatentNodes(
            stride, self._build_heatmap(regions, stride), point_weights.cpu().numpy()
        )

    def record_rendering(self, name: str, _: nn.Module, inputs: tuple, output: Tensor) -> None:
        self._record_contribution(name, inputs[0], output)

    def record_attention(
        self, name: str, block: MixtureAttentionBlock, inputs: tuple, output: Tensor
    ) -> None:
        x = inputs[0]
        source = inputs[-1]
        self._record_contribution(name, x, output, x if getattr(block, "residual", False) else None)
        weights = compute_attention_weights(block, x, source, *self._locate_point(x))[0]
        self.explanation.attention[name] = AttentionMap(
            _format_attention_title(name, block, len(inputs)),
            self._build_heatmap(weights, self._get_stride(source) * block.key_stride),
        )

    def record_grounding(self, name: str, block: Grounding, inputs: tuple, output: Tensor) -> None:
        fine, coarse = inputs
        parent_name, _, index = name.rpartition(".")
        if isinstance(self.model.get_submodule(parent_name), LogitUpsampler):
            bilinear = upsample_like(coarse, output, mode="bilinear")
            self._record_contribution(name, bilinear, output, bilinear)
            title = "Grounding: logits"
        else:
            level = int(index)
            neck: Any = self.model.get_submodule(parent_name.rpartition(".")[0])
            upsampled = upsample_like(coarse, fine, **neck.upsample_cfg)
            self._record_contribution(name, neck.lateral_convs[level](fine), output, upsampled)
            title = f"Grounding: level {level} → {level + 1}"
        weights = compute_grounding_weights(block, fine, coarse, *self._locate_point(output))[0]
        heatmap = self._build_heatmap(weights, self._get_stride(coarse))
        self.explanation.attention[name] = AttentionMap(title, heatmap)

    def record_latent_gnn(self, name: str, block: LatentGNN, inputs: tuple, output: Tensor) -> None:
        (x,) = inputs
        row, column = self._locate_point(x)
        self._record_contribution(name, x, output, x)
        to_latent, to_visible = compute_latent_gnn_weights(block, x)
        self._record_nodes(name, x, to_latent[0], to_visible[0, :, row, column])

    def record_exchange(
        self, name: str, block: LatentExchange, inputs: tuple, outputs: list
    ) -> None:
        laterals, features = inputs[:2]
        for level, (lateral, output) in enumerate(zip(laterals, outputs, strict=True)):
            self._record_contribution(f"{name}.{level}", lateral, output, lateral)
        row, column = self._locate_point(features[0])
        to_latent, to_visible = compute_exchange_weights(block, features)
        point_weights = to_visible[0][0, :, row, column].chunk(len(features))
        for level, x in enumerate(features):
            self._record_nodes(f"{name}.{level}", x, to_latent[level][0], point_weights[level])


def select_input(trained: TrainedModel, image: dict, point: Point) -> tuple[dict, Point]:
    """Return the image to run the model on, and ``point`` in its coordinates.

    That is ``image``, from ``trained.read_image``, or for a tiled model its tile around ``point``.
    """
    size = width, height = image["img"].shape[1::-1]
    if not (0 <= point[0] < width and 0 <= point[1] < height):
        raise UsageError(
            f"--point {point[0]} {point[1]} is outside {image['img_path']}, "
            f"which is {width}x{height}"
        )
    if not isinstance(trained.model, TiledModel):
        return image, point
    tiling = trained.model.tiling
    tile = tiling.get_tile_at(*point, tiling.get_scale_factors(size)[0], size)
    last_pixel = np.subtract(tile.scaled_size, 1)
    x, y = np.minimum(tile.to_tile_coordinates(point), last_pixel).astype(int).tolist()
    shapes = dict.fromkeys(("img_shape", "ori_shape"), tile.scaled_size[::-1])
    return image | dict(shapes, img=tile.crop(image["img"])), (x, y)


@torch.no_grad()
def compute_explanation(trained: TrainedModel, image: dict, point: Point) -> Explanation:
    """Run the model, and return what its blocks compute at ``point``.

    ``image`` and ``point`` are from :func:`select_input`.
    """
    model = trained.model
    if (trained.cfg.model.get("test_cfg") or {}).get("mode") == "slide":
        raise UsageError(
            "model.test_cfg.mode is 'slide', and sliding-window inference cannot be explained. "
            "Add --cfg-options model.test_cfg.mode=whole"
        )
    batch = trained.preprocess(image)
    (sample,) = batch["data_samples"]
    resize_ratio = np.divide(batch["inputs"][0].shape[1:], sample.ori_shape[:2])[::-1]
    scale_factor = np.array(sample.get("scale_factor") or resize_ratio)[:2]
    inputs = model.data_preprocessor(batch, training=False)["inputs"]
    recorder = _Recorder(model, inputs.shape[2:], scale_factor, np.array(point))
    hooks: dict[type[nn.Module], Any] = {
        MixtureAttentionBlock: recorder.record_attention,
        RenderingTransformer: recorder.record_rendering,
        Grounding: recorder.record_grounding,
        LatentGNN: recorder.record_latent_gnn,
        LatentExchange: recorder.record_exchange,
    }
    with ExitStack() as handles:
        for name, module in model.named_modules():
            for block_type, hook in hooks.items():
                if isinstance(module, block_type) and not isinstance(module, RoIGrounding):
                    handles.enter_context(module.register_forward_hook(partial(hook, name)))
        recorder.explanation.prediction = predict_at_input_size(trained, image)
    if not recorder.explanation.contributions:
        raise UsageError(
            f"{trained.cfg.filename} has no ST, GT, grounding or latent nodes to explain"
        )
    return recorder.explanation
