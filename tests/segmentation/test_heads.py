from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmengine.registry import MODELS, DefaultScope

from fpt_launcher import main
from fpt_plugin import without_context
from fpt_plugin.apis import evaluate, load_config, train
from fpt_plugin.engine.build import build_model
from fpt_plugin.errors import UsageError
from fpt_plugin.functional import use_attention_backend
from fpt_plugin.models.guided_features import attach_image
from fpt_plugin.tiled.segmentor import TiledSegmentor
from fpt_plugin.utils.testing import randomize_gates
from tests.support import equations
from tests.support.cached_runs import write_cached_config
from tests.support.export import PredictionHook, get_tiled_options
from tests.support.helpers import assert_same_values_and_gradients

LEVELS = dict(in_channels=[4, 4], in_index=[0, 1])
HEADS = {
    "FPNHead": dict(LEVELS, feature_strides=[4, 8]),
    "FCNHead": dict(in_channels=4, in_index=-1),
    "UPerHead": dict(LEVELS, pool_scales=(1, 2)),
}


def build_head(name, prefix="Grounded", **settings):
    cfg = dict(HEADS[name], type=prefix + name, channels=4, num_classes=3, **settings)
    with DefaultScope.overwrite_default_scope("mmseg"):
        return randomize_gates(MODELS.build(cfg)).double().eval()


def make_features(height, width):
    maps = [torch.randn(2, 4, -(-height // s), -(-width // s)).double() for s in (4, 8)]
    return attach_image(maps, torch.randn(2, 3, height, width).double())


@given(
    st.sampled_from(list(HEADS)),
    st.tuples(st.integers(1, 21), st.integers(1, 21)),
    st.sampled_from([3, 5, 7]),
    st.sampled_from(["reference", "tiled"]),
)
def test_the_logits_are_the_upstream_heads_grounded_along_the_image(name, size, window, backend):
    head = build_head(name, window=window, norm_cfg=dict(type="BN"))
    plain = build_head(name, "", norm_cfg=dict(type="BN"))
    assert not plain.load_state_dict(head.state_dict(), strict=False).missing_keys
    features = make_features(*size)
    grounding = head.upsampler.grounding
    assert head(features).shape == (2, 3, *((side + 1) // 2 for side in size))

    def compute_expected():
        guide = grounding.projection(features.image)
        return equations.compute_guided_upsampling(grounding, guide, plain(features))

    with use_attention_backend(backend):
        leaves = [features[-1], features.image, *grounding.parameters()]
        assert_same_values_and_gradients(lambda: head(features), compute_expected, leaves)
    with without_context(head):
        expected = F.interpolate(plain(features), head(features).shape[2:], mode="bilinear")
        torch.testing.assert_close(head(features), expected)


def test_the_guide_is_centered_on_its_pixels():
    guide = build_head("FPNHead", norm_cfg=dict(type="BN")).upsampler.grounding.projection
    for parameter in guide.parameters():
        parameter.data.fill_(1)
    image = torch.rand(1, 3, 8, 12).double()
    for norm in (guide.reduce.bn, guide.mix.bn):
        norm.reset_running_stats()
    torch.testing.assert_close(guide(image.flip(2, 3)), guide(image).flip(2, 3))


def test_invalid_uses_name_their_cause():
    with pytest.raises(UsageError, match=r"set model\.type to 'GuidedEncoderDecoder'"):
        build_head("FPNHead")(tuple(make_features(8, 8)))
    with pytest.raises(ValueError, match="align_corners"):
        build_head("FPNHead", align_corners=True)
    with pytest.raises(ValueError, match="window"):
        build_head("FPNHead", window=4)


def test_an_auxiliary_head_and_a_sliding_window_work(in_tmp_path):
    options = write_cached_config("segmentor") | {
        "model.auxiliary_head": dict(type="FCNHead", in_channels=128, channels=4, num_classes=3),
        "model.test_cfg": dict(mode="slide", crop_size=(64, 64), stride=(48, 48)),
    }
    assert 0 < train("config.py", options=options).metrics["aAcc"] < 100


def test_the_default_segmentor_is_explained_tiled_and_augmented(in_tmp_path):
    cfg = load_config("config.py", write_cached_config("segmentor"))
    Path("tiny.py").write_text(cfg.pretty_text)
    torch.save(build_model(cfg, torch.device("cpu")).state_dict(), "tiny.pth")
    image = "pets/images/val/0.png"
    assert main(["explain", "tiny.py", "tiny.pth", image, "--point", "30", "10"]) == 0
    (arrays_path,) = Path("work_dirs").rglob("*.npz")
    weights = np.load(arrays_path)["decode_head.upsampler.grounding/weights"]
    # The point is at (61, 21) in the input, whose logits have a stride of 8.
    assert weights.shape == (12, 16) and weights.sum() == pytest.approx(1, abs=1e-5)
    rows, columns = weights.nonzero()
    assert (rows.mean(), columns.mean()) == (2, 7)

    plain_head = {k: v for k, v in cfg.model.decode_head.items() if k != "window"}
    options = {"model.decode_head": dict(plain_head, type="FCNHead", _delete_=True)}
    with pytest.raises(UsageError, match="modules that this config's model lacks"):
        evaluate("tiny.py", "tiny.pth", options=options)

    tiled = get_tiled_options(TiledSegmentor.__name__)
    for options, tta in ((None, True), (tiled, False), (tiled, True)):
        evaluate("tiny.py", "tiny.pth", options=options, tta=tta, hooks=[hook := PredictionHook()])
        assert [sample.pred_sem_seg.shape for sample in hook.samples] == [(48, 64)] * 3
