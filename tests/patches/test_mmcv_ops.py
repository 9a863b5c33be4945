import subprocess
import sys
from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from fpt_plugin.patches.mmcv_ops import has_compiled_ops
from tests.support.helpers import DEVICES, assert_same_values_and_gradients

needs_fallback_ops = pytest.mark.skipif(has_compiled_ops(), reason="mmcv has compiled ops")


@pytest.mark.parametrize("device", DEVICES)
def test_nms_suppresses_overlaps_above_the_threshold(device):
    # The first two overlap by 1/3, or by 3/7 when a box includes its last pixel.
    boxes = torch.tensor([[0, 0, 4, 4], [2, 0, 6, 4], [20, 20, 24, 24.0]], device=device)
    scores = torch.tensor([0.5, 0.9, 0.7], device=device)
    assert ops.nms(boxes, scores, 0.3)[1].tolist() == [1, 2]
    assert ops.nms(boxes, scores, 0.4)[1].tolist() == [1, 2, 0]
    assert ops.nms(boxes, scores, 0.4, offset=1)[1].tolist() == [1, 2]
    assert ops.nms(boxes[:0], scores[:0], 0.4)[0].shape == (0, 5)


@pytest.mark.parametrize("device", DEVICES)
def test_roi_align_on_integer_coordinates_is_average_pooling(device):
    x = torch.randn(2, 3, 8, 10, device=device)
    rois = torch.tensor([[1, 4, 2, 16, 10.0]], device=device)
    assert_same_values_and_gradients(
        lambda: ops.RoIAlign((2, 3), spatial_scale=0.5)(x, rois),
        lambda: F.avg_pool2d(x[1:, :, 1:5, 2:8], 2),
        [x],
        tolerance=1e-6,
    )


@needs_fallback_ops
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("count", [0, 2])
def test_roi_align_accepts_zero_boxes_and_degenerate_boxes(dtype, count):
    x = torch.ones(1, 3, 8, 8, dtype=dtype, requires_grad=True)
    out = ops.RoIAlign(2, sampling_ratio=2)(x, x.new_tensor([[0, 3, 3, 3, 3]] * 2)[:count])
    out.sum().backward()
    assert out.dtype == dtype and out.sum() == x.grad.sum() == count * 12


@needs_fallback_ops
@pytest.mark.parametrize("device", DEVICES)
def test_focal_loss_matches_mmdet(device):
    logits, labels = torch.randn(6, 4, device=device), torch.tensor([0, 3, 4, 4, 1, 2]).to(device)
    targets = F.one_hot(labels)[:, :4]
    assert_same_values_and_gradients(
        lambda: ops.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, "none"),
        lambda: py_sigmoid_focal_loss(logits, targets, None, 1.5, 0.3, "none"),
        [logits],
        tolerance=1e-6,
    )


@needs_fallback_ops
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("gamma", [0.0, 0.5, 1.0, 2.0])
def test_focal_loss_has_the_correct_gradient_at_large_logits(device, gamma):
    logits = torch.tensor([[30.0, -30], [-200, 200], [6e4, -6e4]], device=device).requires_grad_()
    loss = ops.sigmoid_focal_loss(logits, logits.new_zeros(3).long(), gamma, 0.25, None, "sum")
    loss.backward()
    # Only the second row is misclassified, and there the loss is the weighted logit.
    assert loss.item() == pytest.approx(200)
    torch.testing.assert_close(logits.grad, logits.new_tensor([[0, 0], [-0.25, 0.75], [0, 0]]))


@needs_fallback_ops
def test_focal_loss_weights_each_class_and_not_the_background():
    logits, labels = torch.randn(3, 2), torch.tensor([1, 0, 2])
    weighted, unweighted = (
        ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, weight, "none")
        for weight in (torch.tensor([3.0, 5.0]), None)
    )
    torch.testing.assert_close(weighted, unweighted * torch.tensor([[5.0], [3], [1]]))


@needs_fallback_ops
def test_a_missing_op_raises_an_error_with_its_name_and_a_hint():
    with pytest.raises(NotImplementedError, match=r"softnms.*compiled for your torch"):
        ops.soft_nms(torch.rand(2, 4), torch.rand(2))
    with pytest.raises(NotImplementedError, match="pool_mode='max'"):
        ops.RoIAlign(2, pool_mode="max")(torch.ones(1, 1, 4, 4), torch.ones(1, 5))


@pytest.mark.slow
def test_compiled_ops_are_never_overridden(tmp_path):
    (tmp_path / "_ext.py").write_text("nms = 'compiled'")
    program = (
        "import importlib, sys, mmcv; mmcv.__path__.insert(0, sys.argv[1]); import fpt_plugin;"
        "print(importlib.import_module('mmcv._ext').nms)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path]).strip() == b"compiled"


coordinate = st.integers(-40, 120).map(lambda x: x / 4)
extent = st.sampled_from([0, 0.25, 1, 3.5, 7, 40])


@needs_fallback_ops
@pytest.mark.parametrize("device", DEVICES)
@given(
    boxes=st.lists(
        st.tuples(st.integers(0, 1), coordinate, coordinate, extent, extent), max_size=6
    ),
    sampling_ratio=st.sampled_from([0, 2]),
    aligned=st.booleans(),
)
def test_the_deterministic_roi_align_gradient_matches_torchvision(
    device, boxes, sampling_ratio, aligned
):
    rois = torch.tensor(boxes, dtype=torch.float64, device=device).view(-1, 5)
    rois[:, 3:] += rois[:, 1:3]
    features = torch.randn(3, 2, 8, 11, dtype=torch.float64, device=device, requires_grad=True)
    output = ops.RoIAlign((2, 3), 0.5, sampling_ratio, aligned=aligned)(features, rois)
    grad_output = torch.randn_like(output)
    default = torch.autograd.grad(output, features, grad_output, retain_graph=True)
    with patch("fpt_plugin.patches.mmcv_ops.MAX_MATMUL_POSITIONS", 0):
        expected = torch.autograd.grad(output, features, grad_output, retain_graph=True)
    torch.testing.assert_close(default, expected)
    # On a GPU, torchvision's kernel raises this error in deterministic mode.
    reject_kernel = patch.object(
        torch.ops.torchvision, "_roi_align_backward", side_effect=RuntimeError
    )
    torch.use_deterministic_algorithms(True)
    try:
        limits = dict(ROIS_PER_CHUNK=2, MAX_MATMUL_POSITIONS=0)
        with reject_kernel, patch.multiple("fpt_plugin.patches.mmcv_ops", **limits):
            actual = torch.autograd.grad(output, features, grad_output)
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(actual, expected)
