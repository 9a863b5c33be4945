"""Configs from `fpt init` that have a feature cache, and a frozen backbone small enough to test."""

from pathlib import Path
from unittest.mock import patch

from fpt_plugin.apis import generate_config
from fpt_plugin.autoconfig.step_times import StepTimes
from tests.support.user_data import write_coco_dataset, write_label_map_dataset

# On three images, this backbone is slow enough for a cache of two views in about 25 minutes.
SLOW_BACKBONE = StepTimes(1, 0.1, backbone_image=70)
TINY_FROZEN_VIT = {
    "model.backbone.pretrained": False,
    "model.backbone.model_args.depth": 1,
    "model.backbone.model_args.img_size": 56,
    "model.backbone.model_args.embed_dim": 16,
    "model.backbone.model_args.num_heads": 2,
    "model.backbone.fine_name": "test_resnet",
    "model.neck.in_channels": [32, 48, 16, 16],
    "steps": 4,
    "batch_size": 2,
    "scale": (128, 96),
    "crop_size": (64, 64),
    "train_cfg.val_interval": 2,
    "randomness.seed": 0,
}
MODEL_NAMES = {
    "segmentor": "grounded-logits_dinov2-s",
    "detector": "mask-rcnn_dinov2-s_latent-fpt",
}


def generate_with_times(root, output="config.py", times=SLOW_BACKBONE, **kwargs):
    with (
        patch("fpt_plugin.apis.generation.measure_step_times", return_value=times),
        patch("torch.cuda.is_available", return_value=False),
    ):
        return generate_config(root, output, **kwargs)


def write_cached_config(kind):
    """Write a dataset and `config.py` in the current directory. Return the tiny options."""
    write = write_label_map_dataset if kind == "segmentor" else write_coco_dataset
    minutes = 25 if kind == "segmentor" else 30
    result = generate_with_times(write(Path("pets")), model=MODEL_NAMES[kind], minutes=minutes)
    assert len(result.recipe.views) == 2
    limits = {"model.test_cfg.rpn.max_per_img": 20, "model.test_cfg.rcnn.max_per_img": 5}
    return TINY_FROZEN_VIT | (limits if kind == "detector" else {})
