"""A fallback for ``mmcv._ext``, without which mmdet's and mmseg's models cannot be imported.

It implements NMS and RoIAlign with torchvision, and focal loss with torch. Can be removed when
mmcv publishes wheels for current torch.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
import torchvision.ops
from torch import Tensor

EXTENSION = "mmcv._ext"
AVERAGE_POOLING = 1
# This bounds the temporary memory of RoIAlign's gradient as matrix products.
ROIS_PER_CHUNK = 64
# Up to this many positions in a feature map, they beat torchvision's single-threaded CPU kernel.
MAX_MATMUL_POSITIONS = 4096


def _raise_unavailable(op: str) -> NoReturn:
    raise NotImplementedError(
        f"mmcv's op {op} is not available: this mmcv has no compiled ops, and fpt-plugin "
        "supplies only NMS, RoIAlign and sigmoid focal loss. Replace mmcv-lite with an mmcv "
        "compiled for your torch (see docs/install.md), or use a model without this op"
    )


def _upcast(x: Tensor) -> Tensor:
    """Return ``x`` in float32 or float64: 16 bits lack kernels, and round the coordinates."""
    return x if x.dtype == torch.float64 else x.float()


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Return the indices of the boxes to keep. ``offset=1`` includes a box's last pixel."""
    boxes = _upcast(boxes)
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Write the pooled features of ``rois`` to ``output``."""
    if pool_mode != AVERAGE_POOLING:
        _raise_unavailable("roi_align with pool_mode='max'")
    features = _upcast(features)
    size = (aligned_height, aligned_width)
    output.copy_(
        torch.ops.torchvision.roi_align(
            features, rois.to(features.dtype), spatial_scale, *size, sampling_ratio, aligned
        )
    )


def _compute_axis_weights(
    spans: Tensor, length: int, bins: int, spatial_scale: float, sampling_ratio: int, aligned: bool
) -> Tensor:
    """Return RoIAlign's weights along one axis, (K, length, bins), for ``spans`` of shape (K, 2).

    They are the result of pooling an identity matrix, as a feature map that is one pixel wide.
    """
    identity = torch.eye(length, dtype=spans.dtype, device=spans.device)[None, :, :, None]
    rois = spans.new_zeros(len(spans), 5)
    rois[:, 2::2] = spans
    rois[:, 3] = 1 / spatial_scale
    roi_align = torch.ops.torchvision.roi_align
    return roi_align(identity, rois, spatial_scale, bins, 1, sampling_ratio, aligned)[..., 0]


def _compute_matmul_gradient(
    grad: Tensor, rois: Tensor, input_shape: torch.Size, *options: Any
) -> Tensor:
    """Return RoIAlign's input gradient as matrix products, since its weights are separable.

    torchvision's CUDA kernel uses atomic additions, and raises an error in deterministic mode. Its
    Python fallback needs ``torch.compile``, and with mmdet's ``sampling_ratio=0`` it visits the
    entire feature map for each bin of each RoI.
    """
    batch_size, _, height, width = input_shape
    row_weights = _compute_axis_weights(rois[:, 2::2], height, grad.shape[2], *options)
    column_weights = _compute_axis_weights(rois[:, 1::2], width, grad.shape[3], *options)
    grad_input = grad.new_zeros(input_shape)
    for image_index in range(batch_size):
        for chunk in (rois[:, 0] == image_index).nonzero()[:, 0].split(ROIS_PER_CHUNK):
            rows = torch.einsum("kcij,kxj->kcix", grad[chunk], column_weights[chunk])
            grad_input[image_index] += torch.einsum("kyi,kcix->cyx", row_weights[chunk], rows)
    return grad_input


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Write the gradient of the feature map to ``grad_input``."""
    grad = _upcast(grad_output)
    rois = rois.to(grad.dtype)
    is_small = grad.is_cpu and grad_input.shape[2:].numel() <= MAX_MATMUL_POSITIONS
    if is_small or torch.are_deterministic_algorithms_enabled():
        options = (spatial_scale, sampling_ratio, aligned)
        grad_input.copy_(_compute_matmul_gradient(grad, rois, grad_input.shape, *options))
        return
    sizes = (aligned_height, aligned_width, *grad_input.shape)
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad, rois, spatial_scale, *sizes, sampling_ratio, aligned
        )
    )


def _compute_focal_loss(
    logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float
) -> Tensor:
    # The background's label is the number of classes, so its row is all zeros.
    targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    margins = torch.where(targets, logits, -logits)
    # torchvision's form, (1 - p) ** gamma, has an infinite gradient at p = 1 for gamma < 1.
    loss = -F.logsigmoid(margins) * (gamma * F.logsigmoid(-margins)).exp()
    loss = torch.where(targets, alpha * loss, (1 - alpha) * loss)
    # mmcv has a weight for each class, and none for the background.
    return loss * F.pad(weight, (0, 1), value=1)[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    """Write the loss of each logit to ``output``."""
    output.copy_(_compute_focal_loss(_upcast(logits), labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    """Write the gradient of the summed loss to ``grad_input``."""
    with torch.enable_grad():
        logits = _upcast(logits.detach()).requires_grad_()
        total = _compute_focal_loss(logits, labels, weight, gamma, alpha).sum()
    grad_input.copy_(torch.autograd.grad(total, logits)[0])


def _get_missing_op(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    if name in ("get_compiler_version", "get_compiling_cuda_version"):
        return lambda: "n/a"
    # mmcv checks at import that each op exists, so the error is deferred until it is called.
    return lambda *args, **kwargs: _raise_unavailable(name)


def has_compiled_ops() -> bool:
    """Return whether mmcv has compiled ops.

    The forks' ``mmcv_full_available`` would mistake the fallback for compiled ops.
    """
    spec = importlib.util.find_spec(EXTENSION)
    return spec is not None and spec.loader is not None


def supply_missing_ops() -> None:
    """Install the fallback, unless mmcv has compiled ops, working or not."""
    if EXTENSION in sys.modules or importlib.util.find_spec(EXTENSION) is not None:
        return
    module = ModuleType(EXTENSION, "torchvision's ops instead of mmcv's, from fpt-plugin.")
    # With no loader in its spec, mmengine still sees that nothing is compiled.
    module.__spec__ = importlib.machinery.ModuleSpec(EXTENSION, loader=None)
    ops: list[Callable] = [
        nms,
        roi_align_forward,
        roi_align_backward,
        sigmoid_focal_loss_forward,
        sigmoid_focal_loss_backward,
    ]
    vars(module).update({op.__name__: op for op in ops}, __getattr__=_get_missing_op)
    sys.modules[EXTENSION] = module
