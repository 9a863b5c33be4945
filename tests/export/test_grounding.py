import torch
from hypothesis import given
from hypothesis import strategies as st

from fpt_plugin.export.grounding import BatchedGrounding
from fpt_plugin.models.layers.grounding import Grounding, build_feature_guide
from fpt_plugin.utils.testing import randomize_gates

SIZES = st.tuples(st.integers(1, 13), st.integers(2, 13))


@given(SIZES, st.sampled_from([1, 2, 3, 4]), st.sampled_from([3, 5, 7]))
def test_the_batched_form_matches_grounding(size, stride, window):
    grounding = randomize_gates(Grounding(build_feature_guide(4, None), window)).eval()
    fine = torch.randn(1, 4, *size)
    coarse = torch.randn(1, 3, *(-(-side // stride) for side in size))
    actual = BatchedGrounding(grounding)(fine, coarse)
    torch.testing.assert_close(actual, grounding(fine, coarse), atol=1e-4, rtol=1e-4)
