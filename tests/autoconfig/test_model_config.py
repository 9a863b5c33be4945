import copy

import pytest
import torch
import torchvision

from fpt_plugin.apis import generate_config, load_config
from fpt_plugin.autoconfig.catalog import MODELS
from fpt_plugin.autoconfig.model_config import build_model_config, load_model_config
from fpt_plugin.autoconfig.recipe import choose_recipe
from fpt_plugin.errors import UsageError
from tests.support.stats import make_stats
from tests.support.user_data import write_coco_dataset


@pytest.mark.parametrize("name", [name for name, spec in MODELS.items() if spec.has_vit])
def test_a_vit_gets_the_weights_and_the_catalog_model_is_not_modified(name):
    spec = MODELS[name]
    catalog_model = load_model_config(spec, "/weights")
    original = copy.deepcopy(catalog_model)
    model = build_model_config(spec, catalog_model, choose_recipe(make_stats(spec.task), spec))
    assert model["backbone"]["pretrained"] == "/weights"
    assert model["neck"]["type"] == ("FPN" if "fpn" in name else "LatentFPT")
    assert model["neck"]["out_channels"] == (64 if "rcnn" in name else 128)
    assert catalog_model == original


@pytest.mark.parametrize("name", ["faster-rcnn_dinov2-s_fpn", "mask-rcnn_r50_fpn"])
def test_the_training_data_never_limits_prediction_below_100_objects(name):
    spec = MODELS[name]
    catalog_model = load_model_config(spec, None)
    for max_instances in (1, 30, 100, 250):
        recipe = choose_recipe(make_stats(spec.task, max_instances=max_instances), spec)
        test_cfg = build_model_config(spec, catalog_model, recipe)["test_cfg"]
        limit = test_cfg["rcnn"]["max_per_img"]
        assert limit >= max(max_instances, 100)
        assert min(test_cfg["rpn"]["nms_pre"], test_cfg["rpn"]["max_per_img"]) >= 4 * limit


@pytest.mark.parametrize("name", [None, "faster-rcnn_r50_fpn", "fpn_r50"])
@pytest.mark.parametrize("weights", ["other.pth", "missing.pth"])
def test_weights_that_do_not_load_are_rejected_at_once(in_tmp_path, name, weights):
    torch.save(dict(state_dict={"head.weight": torch.zeros(1)}), "other.pth")
    with pytest.raises(UsageError, match=weights):
        generate_config(write_coco_dataset(in_tmp_path / "pets"), model=name, weights=weights)
    assert not (in_tmp_path / "config.py").exists()


def test_compatible_weights_are_named_by_their_absolute_path(in_tmp_path):
    torch.save(torchvision.models.resnet50().state_dict(), "resnet.pth")
    generate_config(write_coco_dataset(in_tmp_path / "pets"), model="fpn_r50", weights="resnet.pth")
    assert load_config("config.py").model.pretrained == str(in_tmp_path / "resnet.pth")
