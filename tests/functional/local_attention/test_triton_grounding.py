from functools import partial

import pytest
import torch

from fpt_plugin.functional import use_attention_backend
from fpt_plugin.functional.local_attention.grounding import upsample_by_grounding
from fpt_plugin.models.layers.grounding import Grounding, LogitUpsampler, build_image_guide
from fpt_plugin.models.layers.mask_upsampler import MaskUpsampler
from fpt_plugin.utils.testing import randomize_gates
from tests.support.attention import compute_grounding_equation, make_grounding_inputs
from tests.support.helpers import assert_same_values_and_gradients
from tests.support.triton_runs import (
    TRITON_DEVICE,
    compute_errors,
    needs_triton,
    needs_triton_device,
    run_under_interpreter,
)

pytestmark = needs_triton


@pytest.fixture(autouse=True)
def use_triton():
    with use_attention_backend("triton"):
        yield


def assert_matches_float64(inputs, window, tolerance=5e-6, function=upsample_by_grounding):
    equation = partial(compute_grounding_equation, window=window)
    errors = compute_errors(partial(function, window=window), equation, inputs)
    assert all(error < tolerance for error in errors[:3]), errors
    # Each scalar's gradient is one sum of signed terms, which can nearly cancel.
    assert all(error < max(tolerance, 2e-4) for error in errors[3:]), errors


@needs_triton_device
@pytest.mark.parametrize(
    "size, coarse_size, window",
    [((7, 5), (4, 3), 5), ((9, 11), (2, 3), 3), ((5, 3), (5, 3), 3), ((3, 2), (4, 1), 7)],
)
def test_matches_float64_at_odd_sizes(size, coarse_size, window):
    assert_matches_float64(make_grounding_inputs(size, coarse_size), window)


@needs_triton_device
@pytest.mark.parametrize("layout", ["channels_last", "sliced"])
def test_matches_float64_for_other_layouts(layout):
    inputs = make_grounding_inputs((5, 3), (3, 2))

    def ground_with_layout(guide, coarse, *scalars, window):
        if layout == "sliced":
            guide, coarse = (x.repeat(1, 2, 1, 1)[:, : x.shape[1]] for x in (guide, coarse))
        else:
            guide, coarse = (x.to(memory_format=torch.channels_last) for x in (guide, coarse))
        return upsample_by_grounding(guide, coarse, *scalars, window)

    assert_matches_float64(inputs, 3, function=ground_with_layout)


@needs_triton_device
@pytest.mark.parametrize("kind", ["logits", "masks"])
def test_the_heads_upsamplers_match_the_reference(kind):
    if kind == "logits":
        upsampler = LogitUpsampler(Grounding(build_image_guide(None), window=3))
        inputs = [torch.randn(1, 3, 15, 22), torch.randn(1, 31, 2, 3)]
    else:
        upsampler = MaskUpsampler(window=5)
        rois = torch.tensor([[0, 1.5, 2, 9, 11], [0, 0, 0, 12, 5]])
        inputs = [torch.randn(1, 3, 12, 12), rois, torch.randn(2, 1, 3, 4)]
    upsampler = randomize_gates(upsampler).to(TRITON_DEVICE).eval()
    inputs = [x.to(TRITON_DEVICE) for x in inputs]

    def compute_expected():
        with use_attention_backend("reference"):
            return upsampler(*inputs)

    leaves = [inputs[-1], *upsampler.parameters()]
    assert_same_values_and_gradients(lambda: upsampler(*inputs), compute_expected, leaves, 1e-4)


@needs_triton_device
def test_zero_guide_vector_matches_float64():
    inputs = make_grounding_inputs((5, 3), (3, 2))
    inputs[0][0, :, 1, 1] = 0
    assert_matches_float64(inputs, 3)


@needs_triton_device
@pytest.mark.parametrize("dtype, tolerance", [("float16", 1e-3), ("bfloat16", 8e-3)])
def test_half_precision_matches_float64(dtype, tolerance):
    inputs = make_grounding_inputs((5, 3), (3, 2), 32, getattr(torch, dtype))
    # The squared norm of this guide overflows float16.
    inputs[0] *= 100
    assert_matches_float64(inputs, 5, tolerance)


@needs_triton_device
def test_one_compiled_graph_serves_all_sizes():
    torch._dynamo.reset()
    compiled = torch.compile(
        upsample_by_grounding, backend="aot_eager", fullgraph=True, dynamic=True
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
        for sizes in ((11, 8), (6, 4)), ((9, 6), (4, 3)):
            assert_matches_float64(make_grounding_inputs(*sizes), 3, function=compiled)


@pytest.mark.parametrize(
    "guide_channels, window, dtype, message",
    [
        (5, 9, torch.float32, "window=9 exceeds 7"),
        (65, 3, torch.float32, "D=65 exceeds 64"),
        (5, 3, torch.float64, "float64"),
    ],
)
def test_rejects_unsupported_inputs_with_reason(guide_channels, window, dtype, message):
    inputs = [x.to("meta") for x in make_grounding_inputs((4, 4), (2, 2), guide_channels, dtype)]
    with pytest.raises(ValueError, match=message):
        upsample_by_grounding(*inputs, window)


@pytest.mark.slow
def test_kernels_under_interpreter():
    run_under_interpreter(__file__)
