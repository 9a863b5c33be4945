"""``python -m benchmarks.smp_peer CONFIG``: segmentation-models-pytorch under a time budget.

Install that library yourself. The recipe is that of its CamVid example: its FPN, Dice loss, and
Adam with cosine decay, on flipped and rescaled crops of 320x320. The encoder and the batch are
smaller, as a CPU's minutes would otherwise allow few steps. ``CONFIG`` is from ``fpt init``, and
gives the dataset. The metric is mIoU on its val split, with the same classes and ignored pixels.
"""

import argparse
import math
import time
from typing import Any

import segmentation_models_pytorch as smp
import timm
import torch
import torch.nn.functional as F
from mmengine.registry import DATASETS, init_default_scope
from mmengine.runner import Runner
from torch import Tensor, nn

from fpt_plugin.apis import load_config
from fpt_plugin.data.masks import compute_confusion_matrix
from fpt_plugin.models.backbones.input_normalization import IMAGENET_MEAN, IMAGENET_STD

CROP_SIDE = 320
IGNORE_INDEX = 255
FINAL_LEARNING_RATE = 1e-5


def normalize_images(bgr: Tensor) -> Tensor:
    """Return 8-bit BGR images (B, 3, H, W) with ImageNet's normalization, in channels-last."""
    mean, std = (torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
    return ((bgr.flip(1) - mean) / std).contiguous(memory_format=torch.channels_last)


def build_train_loader(cfg: Any, batch_size: int) -> Any:
    """Return an endless loader of augmented crops of the config's training images."""
    crop_size = CROP_SIDE, CROP_SIDE
    pipeline = [
        *cfg.train_dataloader.dataset.pipeline[:2],
        dict(type="RandomResize", scale=cfg.scale, ratio_range=(0.5, 1.5), keep_ratio=True),
        dict(type="RandomCrop", crop_size=crop_size),
        dict(type="RandomFlip", prob=0.5),
        dict(type="PhotoMetricDistortion"),
        dict(type="Pad", size=crop_size),
        dict(type="PackSegInputs"),
    ]
    dataset = dict(cfg.train_dataloader.dataset, pipeline=pipeline)
    loader_cfg = dict(cfg.train_dataloader, batch_size=batch_size, dataset=dataset)
    return Runner.build_dataloader(loader_cfg, seed=0)


def train_for_seconds(model: nn.Module, loader: Any, learning_rate: float, seconds: float) -> int:
    """Train with a learning rate that decays by the clock, and return the number of steps."""
    optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
    dice_loss = smp.losses.DiceLoss("multiclass", ignore_index=IGNORE_INDEX)
    start = time.perf_counter()
    step_count = 0
    for batch in loader:
        if (progress := (time.perf_counter() - start) / seconds) >= 1:
            break
        factor = (1 + math.cos(math.pi * progress)) / 2
        rate = FINAL_LEARNING_RATE + factor * (learning_rate - FINAL_LEARNING_RATE)
        optimizer.param_groups[0]["lr"] = rate
        labels = torch.cat([sample.gt_sem_seg.data for sample in batch["data_samples"]])
        logits = model(normalize_images(torch.stack(batch["inputs"])))
        optimizer.zero_grad()
        dice_loss(logits.contiguous(), labels).backward()
        optimizer.step()
        step_count += 1
    return step_count


@torch.no_grad()
def compute_miou(model: nn.Module, dataset: Any, class_count: int) -> float:
    """Return the mIoU of ``model`` on ``dataset``, as a percentage."""
    matrix = torch.zeros(class_count, class_count)
    for item in dataset:
        image = normalize_images(item["inputs"][None])
        labels = item["data_samples"].gt_sem_seg.data[0]
        height, width = image.shape[2:]
        logits = model(F.pad(image, (0, -width % 32, 0, -height % 32)))[..., :height, :width]
        predicted = F.interpolate(logits, labels.shape, mode="bilinear")[0].max(0).indices
        matrix += compute_confusion_matrix(labels, predicted, class_count, IGNORE_INDEX)
    ious = matrix.diag() / (matrix.sum(0) + matrix.sum(1) - matrix.diag())
    return 100 * float(ious.nanmean())


def main() -> None:
    """Train and evaluate the peer, and print its steps and its mIoU."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.smp_peer", description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--minutes", type=float, default=8, help="of training alone")
    parser.add_argument("--encoder", default="resnet18")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--learning-rate", type=float, default=2e-4)
    args = parser.parse_args()
    cfg = load_config(args.config)
    init_default_scope("mmseg")
    torch.manual_seed(0)
    model = smp.FPN(args.encoder, encoder_weights=None, classes=len(cfg.classes))
    # torchvision's weights, which are also that library's default for a ResNet.
    weights = timm.create_model(f"{args.encoder}.tv_in1k", pretrained=True).state_dict()
    model.encoder.load_state_dict(weights)
    model.to(memory_format=torch.channels_last)
    loader = build_train_loader(cfg, args.batch_size)
    step_count = train_for_seconds(model.train(), loader, args.learning_rate, 60 * args.minutes)
    dataset = DATASETS.build(cfg.val_dataloader.dataset)
    print(f"{step_count} steps, {compute_miou(model.eval(), dataset, len(cfg.classes)):.2f} mIoU")


if __name__ == "__main__":
    main()
