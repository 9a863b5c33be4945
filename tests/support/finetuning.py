"""Stand-ins for the models of mmdet's and mmseg's zoos, and a comparison of two models' outputs."""

from pathlib import Path

import torch
from mmengine.dataset import Compose, pseudo_collate
from torch import nn

from fpt_plugin.apis import load_config
from fpt_plugin.autoconfig.finetune.source import iter_settings
from fpt_plugin.checkpoint.load import load_weights
from fpt_plugin.config.query import LABEL_LOADERS
from fpt_plugin.engine.build import build_model
from fpt_plugin.utils.testing import randomize_gates
from tests.support.datasets import get_small_image_options
from tests.support.user_data import write_coco_dataset, write_label_map_dataset

MASK_RCNN = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
FASTER_RCNN = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
RETINANET = "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py"
SEMANTIC_FPN = "mmseg::sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py"
# The narrow width for each width of a ResNet-50's outputs, a neck or a head. GN has 32 groups.
NARROW_CHANNELS = {256: 32, 512: 64, 1024: 128, 2048: 256}


def _narrow_model(model):
    for settings in iter_settings(model):
        for key, value in settings.items():
            if key.endswith("channels") and isinstance(value, int):
                settings[key] = NARROW_CHANNELS.get(value, value)
            elif key.endswith("channels") and isinstance(value, list):
                settings[key] = [NARROW_CHANNELS.get(x, x) for x in value]
        if "score_thr" in settings:
            # Which detections a limit removes depends on the other classes.
            settings.update(dict.fromkeys({"max_per_img", "nms_pre"} & settings.keys(), 10**4))
        elif "max_per_img" in settings:
            settings["max_per_img"] = 12
    model.backbone.update(base_channels=8, stem_channels=8)


def write_zoo_model(name, options=None, meta=None):
    """Write an upstream config with narrow layers and small images, and random weights for it.

    The config keeps its pretrained backbone's URL. Returns the paths of both files.
    """
    cfg = load_config(name, get_small_image_options(name))
    _narrow_model(cfg.model)
    for settings in iter_settings(cfg.train_dataloader):
        if "crop_size" in settings:
            settings["crop_size"] = cfg.model.data_preprocessor.size
    cfg.merge_from_dict(options or {})
    config = Path(name.rpartition("/")[2]).absolute()
    cfg.dump(config)
    model = randomize_gates(build_model(cfg, "cpu"))
    for key, module in model.named_modules():
        if isinstance(module, nn.BatchNorm2d):
            # Positive scales, and statistics that a conversion could lose.
            nn.init.uniform_(module.weight, 0.3, 0.7)
            nn.init.normal_(module.running_mean, std=0.1)
        elif key.endswith(("fc_cls", "conv_seg")):
            nn.init.normal_(module.weight, std=0.3)
        elif key.endswith(("retina_cls", "conv_cls")):
            # Few anchors reach the score threshold.
            nn.init.normal_(module.weight, std=0.002)
            nn.init.normal_(module.bias, mean=-5)
    checkpoint = config.with_suffix(".pth")
    torch.save(dict(meta=meta or {}, state_dict=model.state_dict()), checkpoint)
    return config, checkpoint


def write_named_dataset(root, names, is_segmentation=False):
    """Write the standard three-class dataset, with other class names."""

    def rename_classes(coco, image_dir, split):
        for category, name in zip(coco["categories"], names, strict=True):
            category["name"] = name

    if is_segmentation:
        return write_label_map_dataset(Path(root), names=names)
    return write_coco_dataset(Path(root), rename_classes)


@torch.no_grad()
def predict_sample(config, checkpoint, image_path, options=None):
    """Return the data sample that a config's test pipeline and model give for an image."""
    cfg = load_config(config, options)
    model = build_model(cfg, "cpu").eval()
    load_weights(model, str(checkpoint), cfg)
    pipeline = [x for x in cfg.test_dataloader.dataset.pipeline if x.type not in LABEL_LOADERS]
    batch = pseudo_collate([Compose(pipeline)(dict(img_path=str(image_path), img_id=0))])
    return model.test_step(batch)[0]


def assert_same_predictions(actual, expected, classes, source_classes):
    """Assert that `actual` has the predictions of `expected` for the classes of both."""
    shared = [name for name in classes if name in source_classes]
    if "pred_sem_seg" in expected:
        counts = []
        for name in shared:
            pixels = expected.pred_sem_seg.data == source_classes.index(name)
            assert (actual.pred_sem_seg.data[pixels] == classes.index(name)).all()
            counts.append(pixels.sum())
        assert sum(counts) > 0
        return
    total_count = 0
    for name in shared:
        candidate, baseline = (
            sample.pred_instances[sample.pred_instances.labels == names.index(name)]
            for sample, names in ((actual, classes), (expected, source_classes))
        )
        torch.testing.assert_close(candidate.scores, baseline.scores, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(candidate.bboxes, baseline.bboxes, atol=1e-2, rtol=1e-4)
        if isinstance(baseline.get("masks"), torch.Tensor):
            assert (candidate.masks != baseline.masks).sum() <= len(baseline)
        total_count += len(baseline)
    assert total_count > 0
