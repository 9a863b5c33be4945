from unittest.mock import patch

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from fpt_plugin.functional import fast_paths
from fpt_plugin.functional.local_attention import tile_plan
from fpt_plugin.models.layers.grounding import Grounding, build_feature_guide
from fpt_plugin.utils.testing import randomize_gates
from tests.support import equations
from tests.support.helpers import assert_same_values_and_gradients


@given(
    sizes=st.lists(st.tuples(st.integers(1, 23), st.integers(1, 12)), min_size=2, max_size=2),
    window=st.sampled_from([3, 5, 7]),
    backend=st.sampled_from(["reference", "tiled", "banded", "deterministic"]),
)
def test_matches_the_equations_at_any_size_ratio(sizes, window, backend):
    block = (
        randomize_gates(Grounding(build_feature_guide(4, dict(type="BN")), window)).double().eval()
    )
    inputs = [torch.randn(2, c, *size).double() for c, size in zip((4, 5), sizes, strict=True)]
    with (
        fast_paths(backend != "reference"),
        patch.object(tile_plan, "CPU_BAND_ELEMENTS", 1 if backend == "banded" else 2**20),
        patch.object(
            torch, "are_deterministic_algorithms_enabled", lambda: backend == "deterministic"
        ),
    ):
        assert_same_values_and_gradients(
            lambda: block(*inputs),
            lambda: equations.compute_grounding(block, *inputs),
            [*inputs, *block.parameters()],
        )


def test_untrained_grounding_follows_the_edges_of_the_fine_features():
    # The edge is in the middle of a coarse cell, where no other upsampling can put it.
    edge = (torch.arange(24) >= 11).float().expand(1, 1, 8, 24)
    fine = edge * torch.randn(1, 6, 1, 1)
    coarse = F.avg_pool2d(edge, 2)
    out = Grounding(build_feature_guide(6, None), 5)(fine, coarse)
    assert (out - edge).abs().max() < 0.1
    assert (F.interpolate(coarse, scale_factor=2, mode="bilinear") - edge).abs().max() > 0.3
