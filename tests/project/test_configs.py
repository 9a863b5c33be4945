import re

import pytest
import torch
from mmengine.hub import get_config

from fpt_launcher import main
from fpt_plugin.config.files import find_config
from fpt_plugin.config.load import load_config
from fpt_plugin.engine.runner import CheckedRunner
from fpt_plugin.shipped import CONFIG_ROOT, shipped_configs
from fpt_plugin.utils.testing import randomize_gates
from tests.support.datasets import (
    FULL_SIZE_CONFIGS,
    TINY_VIT,
    format_cfg_options,
    get_small_options,
)
from tests.support.user_data import write_coco_dataset, write_label_map_dataset

MASK_RCNN = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
FASTER_RCNN = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
SEMANTIC_FPN = "mmseg::sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py"
# Each config's baseline, and the only part in which it may differ.
BASELINES = {
    "faster-rcnn_r50_fpt_1x_coco": (FASTER_RCNN, "neck"),
    "mask-rcnn_r50_fpt_1x_coco": (MASK_RCNN, "neck"),
    "mask-rcnn_r50_fpt-unpooled_1x_coco": (MASK_RCNN, "neck"),
    "mask-rcnn_r101_fpt_1x_coco": (MASK_RCNN.replace("r50", "r101"), "neck"),
    "mask-rcnn_r50_fpt_1x_cityscapes": ("mask-rcnn_r50_fpn_1x_cityscapes", "neck"),
    "fpt_r50_4xb2-80k_cityscapes-512x1024": (SEMANTIC_FPN, "neck"),
    "faster-rcnn_r50_latent-fpt_1x_coco": (FASTER_RCNN, "neck"),
    "mask-rcnn_r50_latent-fpt_1x_coco": (MASK_RCNN, "neck"),
    "latent-fpt_r50_4xb2-80k_cityscapes-512x1024": (SEMANTIC_FPN, "neck"),
    "faster-rcnn_r50-latent-gnn-c3-c5_fpn_1x_coco": (FASTER_RCNN, "backbone"),
    "mask-rcnn_r50-latent-gnn-c3-c5_fpn_1x_coco": (MASK_RCNN, "backbone"),
    "mask-rcnn_r50-latent-gnn-c4_fpn_1x_coco": (MASK_RCNN, "backbone"),
    "fpn_r50-latent-gnn-c3-c5_4xb2-80k_cityscapes-512x1024": (SEMANTIC_FPN, "backbone"),
}
for config_name, path in shipped_configs().items():
    if path.parent.name == "small" and not re.search("_fpn$|^kitti", config_name):
        BASELINES[config_name] = (
            f"{config_name.partition('_')[0]}_fpn",
            "backbone" if "gnn" in config_name else "neck",
        )
    elif "dinov2" in config_name and "latent-fpt" in config_name:
        BASELINES[config_name] = (config_name.replace("latent-fpt", "fpn"), "neck")


def get_settings(cfg):
    def remove_scope(value):
        if isinstance(value, dict):
            return {k: remove_scope(v) for k, v in value.items() if k != "_scope_"}
        return [remove_scope(v) for v in value] if isinstance(value, (list, tuple)) else value

    return {k: remove_scope(v) for k, v in cfg.items() if k not in ("custom_imports", "work_dir")}


@pytest.mark.parametrize("name", BASELINES)
def test_differs_from_its_baseline_in_one_part(name):
    base, part = BASELINES[name]
    candidate = get_settings(load_config(name))
    baseline = get_settings(get_config(base) if "::" in base else load_config(base))
    candidate_part, base_part = candidate["model"].pop(part), baseline["model"].pop(part)
    if name not in FULL_SIZE_CONFIGS and "clothes" not in name:
        # Each has the learning rate that was best in its sweep.
        del (
            candidate["optim_wrapper"]["optimizer"]["lr"],
            baseline["optim_wrapper"]["optimizer"]["lr"],
        )
    assert candidate == baseline
    assert (
        candidate_part["type"] != base_part.pop("type")
        and base_part.items() <= candidate_part.items()
    )


@pytest.mark.parametrize(
    "name, base",
    [("r50", SEMANTIC_FPN), ("dinov2-s", "latent-fpt_dinov2-s_4xb2-80k_cityscapes-512x1024")],
)
def test_grounded_logits_are_the_only_change_to_their_baseline(name, base):
    candidate = load_config(f"grounded-logits_{name}_4xb2-80k_cityscapes-512x1024")
    types = {"model.type": "GuidedEncoderDecoder", "model.decode_head.type": "GroundedFPNHead"}
    assert get_settings(candidate) == get_settings(load_config(base, types))


@pytest.mark.parametrize("neck", ["fpn", "fpt"])
def test_cityscapes_instances_start_from_imagenet(neck):
    cfg = load_config(f"mask-rcnn_r50_{neck}_1x_cityscapes")
    assert cfg.load_from is None
    assert cfg.model.backbone.init_cfg.checkpoint == "torchvision://resnet50"


@pytest.mark.slow
@pytest.mark.parametrize("name", FULL_SIZE_CONFIGS)
def test_takes_a_training_step_with_a_gradient_for_every_parameter(project, name):
    # Only the images shrink: the model has its real width.
    options = {k: v for k, v in get_small_options(name).items() if "channels" not in k}
    runner = CheckedRunner.from_cfg(load_config(name, {**options, "randomness.seed": 0}))
    model = runner.model
    model.init_weights()
    gates = [p for key, p in model.named_parameters() if key.endswith((".gate", ".values"))]
    assert not any(gate.any() for gate in gates)
    assert gates or re.search("(^|r50_|-s_)fpn_", name)
    randomize_gates(model).train()
    batch = model.data_preprocessor(next(iter(runner.train_dataloader)), training=True)
    loss, _ = model.parse_losses(model(**batch, mode="loss"))
    loss.backward()
    trained = {key: p.grad for key, p in model.named_parameters() if p.requires_grad}
    assert [key for key, grad in trained.items() if grad is None] == []
    assert all(torch.isfinite(grad).all() for grad in trained.values())
    assert all(gate.grad.any() for gate in gates)


@pytest.mark.parametrize("name, path", shipped_configs().items())
def test_is_resolved_by_name_and_listed_in_its_readme(in_tmp_path, name, path):
    relative = path.relative_to(CONFIG_ROOT)
    assert {find_config(n) for n in (name, path.name, relative, "configs" / relative)} == {path}
    with pytest.raises(ValueError, match="neither a file, "):
        find_config(f"my_experiments/{path.name}")
    assert path.name in path.with_name("README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["camvid_latent-fpt", "clothes_latent-fpt", "people_latent-gnn"])
def test_a_small_config_runs_on_data_elsewhere(in_tmp_path, capsys, name):
    def rename_to_person(coco, image_dir, split):
        coco["categories"][0]["name"] = "person"

    options = dict(TINY_VIT) if "clothes" in name else {"model.backbone.init_cfg": None}
    options["train_cfg.max_iters"] = 2
    if torch.__version__ < (2, 4):
        options["optim_wrapper.optimizer.fused"] = False
    if "people" not in name:
        write_label_map_dataset(in_tmp_path / "dataset", images="images/{}/{}.jpg")
    else:
        write_coco_dataset(in_tmp_path / "dataset", rename_to_person)
        options["model.test_cfg.rcnn.score_thr"] = 0
    common = ["--data-root", "dataset", *format_cfg_options(options)]
    assert main(["train", name, *common]) == 0
    assert main(["test", name, f"work_dirs/{name}/iter_2.pth", *common]) == 0
    assert ("mIoU: " if "people" not in name else "coco/segm_mAP: ") in capsys.readouterr().out


def test_data_root_moves_the_evaluators_files_too(tmp_path):
    cfg = load_config("mask-rcnn_r50_fpt_1x_cityscapes", data_root=tmp_path)
    assert "data/cityscapes" not in str([cfg.train_dataloader, cfg.test_dataloader])
    coco, cityscapes = cfg.test_evaluator
    assert coco.ann_file == str(tmp_path / "annotations/instancesonly_filtered_gtFine_val.json")
    assert cityscapes.seg_prefix == str(tmp_path / "gtFine/val")
