from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from mmengine.runner import Runner
from torchvision.ops import roi_align

from fpt_launcher import main
from fpt_plugin import without_context
from fpt_plugin.apis import evaluate, load_config
from fpt_plugin.engine.build import build_model
from fpt_plugin.errors import UsageError
from fpt_plugin.models.layers.mask_upsampler import MaskUpsampler
from fpt_plugin.tiled.detector import TiledDetector
from fpt_plugin.utils.testing import randomize_gates
from tests.support import equations
from tests.support.cached_runs import write_cached_config
from tests.support.export import PredictionHook, get_tiled_options
from tests.support.helpers import assert_same_values_and_gradients


@pytest.fixture
def cfg(in_tmp_path):
    return load_config("config.py", write_cached_config("detector"))


def get_batch(cfg, split):
    return next(iter(Runner.build_dataloader(cfg[f"{split}_dataloader"], seed=0)))


def test_the_logits_are_grounded_in_each_rois_crop():
    upsampler = randomize_gates(MaskUpsampler(5)).double().eval()
    grounding = upsampler.logits.grounding
    image = torch.randn(2, 3, 20, 30).double()
    rois = torch.tensor([[1, 2.5, 3, 17, 19], [0, 0, 0, 30, 8]]).double()
    logits = torch.randn(2, 1, 4, 6).double()

    def compute_expected():
        guide = grounding.projection(roi_align(image, rois, (8, 12), 1, 2, aligned=True))
        return equations.compute_guided_upsampling(grounding, guide, logits)

    leaves = [logits, *upsampler.parameters()]
    assert_same_values_and_gradients(
        lambda: upsampler(image, rois, logits), compute_expected, leaves
    )
    with without_context(upsampler):
        expected = F.interpolate(logits, (8, 12), mode="bilinear")
        torch.testing.assert_close(upsampler(image, rois, logits), expected)


@pytest.mark.parametrize("has_objects", [True, False])
def test_the_grounded_loss_trains_all_of_the_upsampler_and_nothing_else(cfg, has_objects):
    model = build_model(cfg, torch.device("cpu")).train()
    batch = get_batch(cfg, "train")
    for sample in batch["data_samples"] if not has_objects else ():
        sample.gt_instances = sample.gt_instances[:0]
    loss = model(**model.data_preprocessor(batch, True), mode="loss")["loss_grounded_mask"]
    loss.backward()
    assert (loss > 0) == has_objects
    for name, parameter in model.named_parameters():
        assert (parameter.grad is not None) == ("upsampler" in name), name
        assert parameter.grad is None or parameter.grad.isfinite().all()


def test_each_mask_comes_from_the_channel_of_its_label(cfg):
    cfg.model.test_cfg.rcnn.update(score_thr=0, max_per_img=60)
    model = build_model(cfg, torch.device("cpu")).eval()
    model.roi_head.mask_head.conv_logits.weight.data.zero_()
    model.roi_head.mask_head.conv_logits.bias.data = torch.tensor([-9.0, 9, -9])
    with torch.no_grad():
        instances = model.test_step(get_batch(cfg, "test"))[0].pred_instances
    instances = instances[(instances.bboxes[:, 2:] - instances.bboxes[:, :2]).amin(1) > 2]
    assert len(instances.labels.unique()) == 3
    assert torch.equal(instances.masks.flatten(1).any(1), instances.labels == 1)


def test_it_is_explained_tiled_and_augmented(cfg):
    Path("tiny.py").write_text(cfg.pretty_text)
    torch.save(build_model(cfg, torch.device("cpu")).state_dict(), "tiny.pth")
    assert main(["explain", "tiny.py", "tiny.pth", "pets/val/0.png", "--point", "30", "10"]) == 0
    for options in (None, get_tiled_options(TiledDetector.__name__)):
        evaluate("tiny.py", "tiny.pth", options=options, tta=True, hooks=[hook := PredictionHook()])
        assert all(len(sample.pred_instances.masks) for sample in hook.samples)


def test_a_plain_detector_is_rejected(cfg):
    cfg.model.type = "MaskRCNN"
    model = build_model(cfg, torch.device("cpu")).eval()
    with pytest.raises(UsageError, match=r"set model\.type to 'GuidedMaskRCNN'"):
        model.test_step(get_batch(cfg, "test"))
