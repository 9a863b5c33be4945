from collections import OrderedDict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models import detection, resnet18
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool, LastLevelP6P7

from fpt_plugin import FPT, LatentContext, LatentFPT, PPMNeck
from fpt_plugin.utils.testing import randomize_gates
from tests.support.modules import CHANNELS, MODULES, PyramidModule, make_pyramid

# Not in sorted order.
NAMES = ["fine", "middle", "coarse"]
NECKS = [name for name, (_, _, *levels) in MODULES.items() if not levels]


def make_feature_dict(names=NAMES):
    return OrderedDict(zip(names, make_pyramid(2, 12, 16), strict=True))


@pytest.mark.parametrize("name", NECKS)
def test_a_dict_gives_the_outputs_of_a_list(name):
    neck = PyramidModule(name).module.eval()
    features = make_feature_dict()
    actual = neck(features)
    assert type(actual) is OrderedDict and list(features) == NAMES
    assert list(actual)[:2] == (["0", "1"] if name == "UFP" else NAMES[:2])
    torch.testing.assert_close(
        tuple(actual.values()), neck(list(features.values())), atol=0, rtol=0
    )


def test_the_outputs_of_a_pooling_pyramid_are_numbered():
    assert list(PPMNeck(CHANNELS[-1], 4, (2, 1))(make_feature_dict())) == ["0", "1", "2"]


@pytest.mark.parametrize("neck_type", [FPT, LatentFPT])
def test_extra_levels_have_torchvisions_names(neck_type):
    features = make_feature_dict()
    for extra_blocks, options in [
        (LastLevelMaxPool(), dict(num_outs=4)),
        (LastLevelP6P7(8, 8), dict(num_outs=5, add_extra_convs="on_output")),
    ]:
        expected = FeaturePyramidNetwork(CHANNELS, 8, extra_blocks)(features)
        actual = neck_type(CHANNELS, 8, **options)(features)
        assert [(k, x.shape) for k, x in actual.items()] == [
            (k, x.shape) for k, x in expected.items()
        ]


@given(
    st.permutations(["pool", "pool2", "p6", "p7", "0"]),
    st.integers(0, 2),
    st.integers(0, 3),
    st.booleans(),
)
def test_an_extra_level_never_takes_the_name_of_an_input(names, start, extra_count, has_convs):
    num_outs = 3 - start + extra_count
    neck = LatentFPT(CHANNELS, 4, num_outs, start, add_extra_convs=has_convs, num_nodes=None)
    actual = list(neck(make_feature_dict(names[:3])))
    assert len(actual) == num_outs
    assert [name for name in actual if name in names[:3]] == names[start:3]


def test_context_passes_a_dict_to_torchvisions_neck_and_a_list_to_mmdets():
    from mmdet.models import FPN

    features = make_feature_dict()
    neck = randomize_gates(LatentContext(CHANNELS, FeaturePyramidNetwork(CHANNELS, 8)))
    assert list(neck(features)) == NAMES
    neck = randomize_gates(LatentContext(CHANNELS, FPN(CHANNELS, 8, 4)))
    expected = dict(zip("0123", neck(list(features.values())), strict=True))
    torch.testing.assert_close(neck(features), expected, atol=0, rtol=0)


def test_a_neck_is_the_fpn_of_a_torchvision_detector():
    backbone = _resnet_fpn_extractor(resnet18(), 3)
    backbone.fpn = LatentFPT([64, 128, 256, 512], 16, num_outs=5)
    backbone.out_channels = 16
    model = detection.FasterRCNN(backbone, 2, min_size=64, rpn_post_nms_top_n_train=8)
    target = dict(boxes=torch.tensor([[8.0, 8, 50, 44]]), labels=torch.tensor([1]))
    sum(model([torch.rand(3, 50, 70)], [target]).values()).backward()
    assert backbone.fpn.exchange.values.grad.any()


def test_channels_last_feature_maps_are_rejected_with_a_hint():
    features = {name: x.permute(0, 2, 3, 1) for name, x in make_feature_dict().items()}
    with pytest.raises(ValueError, match=r"got \(2, 12, 16, 8\)\. .*x\.permute\(0, 3, 1, 2\)"):
        LatentFPT(CHANNELS, 8, 3)(features)
