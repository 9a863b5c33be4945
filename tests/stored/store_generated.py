"""Writes the fixtures in `generated` that `RUNS` names, and `generated/automatic-val-split`.

Run `python -m tests.stored.store_generated` on a CPU. It never overwrites a directory. The stored
files are the output of commit fba65ef, or d71accf for the `cached` runs, with absolute paths made
relative.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from mmengine.runner import IterBasedTrainLoop
from PIL import Image

from fpt_launcher import main
from fpt_plugin.autoconfig.step_times import StepTimes
from fpt_plugin.utils.testing import randomize_gates
from tests.stored.store import STORED_DIR
from tests.support.cached_runs import SLOW_BACKBONE
from tests.support.datasets import format_cfg_options
from tests.support.formats import encode_voc, make_triangle, write_dataset
from tests.support.helpers import load_trusted_checkpoint
from tests.support.user_data import TINY_VIT, write_coco_dataset, write_label_map_dataset

COMMON_OPTIONS = TINY_VIT | {
    "batch_size": 2,
    "model.backbone.model_args.embed_dim": 16,
    "model.backbone.model_args.num_heads": 2,
    "model.backbone.fine_name": "test_resnet",
    "model.neck.in_channels": [32, 48, 16, 16],
    "model.neck.out_channels": 8,
    "model.neck.node_channels": 8,
    **{f"{split}_dataloader.num_workers": 0 for split in ("train", "val", "test")},
}
DETECTOR_OPTIONS = COMMON_OPTIONS | {
    "model.backbone.frozen": True,
    "model.rpn_head.in_channels": 8,
    "model.rpn_head.feat_channels": 8,
    "model.roi_head.bbox_roi_extractor.out_channels": 8,
    "model.roi_head.bbox_head.in_channels": 8,
    "model.roi_head.bbox_head.fc_out_channels": 16,
    "model.roi_head.mask_roi_extractor.out_channels": 8,
    "model.roi_head.mask_head.in_channels": 8,
    "model.roi_head.mask_head.conv_out_channels": 8,
    "model.test_cfg.rpn.max_per_img": 20,
    "model.test_cfg.rcnn.max_per_img": 5,
}
SEGMENTOR_OPTIONS = COMMON_OPTIONS | {
    "model.decode_head.in_channels": [8] * 4,
    "model.decode_head.channels": 8,
}


def set_triangle_masks(coco, image_dir, split):
    """`fpt init` selects Faster R-CNN if every polygon equals its bounding box."""
    for annotation in coco["annotations"]:
        annotation["segmentation"] = [np.ravel(make_triangle(*annotation["bbox"])).tolist()]


def write_instance_dataset(data_root):
    write_coco_dataset(data_root, set_triangle_masks)


def write_small_object_dataset(data_root):
    """Write one 1024x768 image per split with 9x9 instances, for which `fpt init` selects tiles."""
    pixels = np.random.default_rng(0).integers(0, 256, (768, 1024), dtype=np.uint8)

    def replace_images(coco, image_dir, split):
        for path in image_dir.iterdir():
            path.unlink()
        Image.fromarray(pixels).save(image_dir / "0.png")
        coco["images"] = [dict(coco["images"][0], width=1024, height=768)]
        for index, annotation in enumerate(coco["annotations"], start=1):
            annotation.update(image_id=1, bbox=[170 * index, 120 * index, 9, 9], area=81)
        set_triangle_masks(coco, image_dir, split)

    write_coco_dataset(data_root, replace_images)
    Image.fromarray(pixels[:300, :500]).save(data_root.with_name("crop.png"))


def write_unsplit_dataset(data_root, image_count=20):
    write_dataset(data_root, encode_voc, "images/{n}.png", "xml/{n}.xml", range(image_count))


class RunSpec(NamedTuple):
    write_dataset: Callable[[Path], object]
    image_path: str
    options: dict
    # Fixed step times make the recipe independent of the hardware.
    step_times: StepTimes = StepTimes(1, 0.1)


RUNS = {
    "default-detector": RunSpec(write_instance_dataset, "data/val/0.png", DETECTOR_OPTIONS),
    "default-segmentor": RunSpec(
        write_label_map_dataset, "data/images/val/0.png", SEGMENTOR_OPTIONS
    ),
    "tiled-detector": RunSpec(write_small_object_dataset, "crop.png", DETECTOR_OPTIONS),
    "cached-detector": RunSpec(
        write_instance_dataset,
        "data/val/0.png",
        DETECTOR_OPTIONS | {"model.roi_head.bbox_head.conv_out_channels": 8},
        SLOW_BACKBONE,
    ),
    "cached-segmentor": RunSpec(
        write_label_map_dataset,
        "data/images/val/0.png",
        COMMON_OPTIONS
        | {
            "model.backbone.frozen": True,
            "model.decode_head.in_channels": [8, 8],
            "model.decode_head.channels": 16,
        },
        SLOW_BACKBONE,
    ),
}


def predict_outputs(image_path, config, checkpoint, options):
    """Return the detections of `fpt predict`, or a segmentor's logits at every 8th pixel.

    `checkpoint` is "latest", or "best", which the command selects from the work directory.
    """
    logits = []

    def record_logits(module, inputs, output):
        if isinstance(output, list) and output and hasattr(output[0], "seg_logits"):
            logits.append(output[0].seg_logits.data[:, ::8, ::8].cpu().numpy())

    checkpoint_paths = {"latest": ["run/iter_2.pth"], "best": []}[checkpoint]
    command = ["predict", config, *checkpoint_paths, image_path, "--work-dir", "run"]
    command += ["--out-dir", "output", *format_cfg_options(options | {"randomness.seed": 0})]
    with torch.nn.modules.module.register_module_forward_hook(record_logits):
        assert main(command) == 0
    outputs = logits[0] if logits else json.loads(Path("output/results.json").read_text())
    shutil.rmtree("output")
    return outputs


def make_paths_relative(value):
    """Remove the current directory's prefix from each string in `value`, in place for a dict."""
    if isinstance(value, str):
        return value.replace(f"{Path.cwd()}/", "")
    if isinstance(value, dict):
        value.update({key: make_paths_relative(item) for key, item in value.items()})
    elif type(value) in (list, tuple):
        return type(value)(map(make_paths_relative, value))
    return value


def generate_config(step_times):
    with patch("fpt_plugin.apis.generation.measure_step_times", return_value=step_times):
        assert main(["init", "data", "-o", "pets.py"]) == 0
    config = Path("pets.py")
    # A relative `val_list` is resolved from the image directory, data/images.
    text = make_paths_relative(config.read_text())
    config.write_text(text.replace('"pets.val.txt"', '"../../pets.val.txt"'))


def train_randomized_model(options):
    run_loop = IterBasedTrainLoop.run

    def randomize_and_run(loop):
        model = randomize_gates(loop.runner.model)
        # The heads' small initial weights would give nearly tied scores.
        for name, parameter in model.named_parameters():
            if name.endswith(("rpn_conv.weight", "_cls.weight", "conv_seg.weight")):
                torch.nn.init.kaiming_normal_(parameter)
        return run_loop(loop)

    with (
        patch.object(IterBasedTrainLoop, "run", randomize_and_run),
        patch.object(torch.cpu, "_is_avx512_bf16_supported", lambda: False, create=True),
    ):
        assert main(["train", "pets.py", "--work-dir", "run", *format_cfg_options(options)]) == 0


def store_run(spec):
    """Write a run in the current directory, and return the paths to store."""
    spec.write_dataset(Path("data"))
    generate_config(spec.step_times)
    Path("options.json").write_text(json.dumps(spec.options, indent=1) + "\n")
    train_randomized_model(spec.options)
    for path in Path("run").glob("*.pth"):
        torch.save(make_paths_relative(load_trusted_checkpoint(path)), path)
    pointer = Path("run/last_checkpoint")
    pointer.write_text(make_paths_relative(pointer.read_text()))
    for checkpoint in ("best", "latest"):
        outputs = predict_outputs(spec.image_path, "pets.py", checkpoint, spec.options)
        if isinstance(outputs, np.ndarray):
            np.save(f"logits-{checkpoint}.npy", outputs)
        else:
            Path(f"results-{checkpoint}.json").write_text(json.dumps(outputs))
    patterns = ["*.py", "*.json", "*.npy", "run/*.py", "run/*.pth", "run/.written.json"]
    return [pointer, *(path for pattern in patterns for path in Path().glob(pattern))]


def store_val_split():
    """Write a config and its val list in the current directory, and return their paths."""
    write_unsplit_dataset(Path("data"))
    generate_config(StepTimes(1, 0.1))
    return [Path("pets.py"), Path("pets.val.txt")]


if __name__ == "__main__":
    for name in ["automatic-val-split", *RUNS]:
        if (output_directory := STORED_DIR / "generated" / name).exists():
            continue
        with tempfile.TemporaryDirectory() as temp_dir:
            os.chdir(temp_dir)
            for path in store_run(RUNS[name]) if name in RUNS else store_val_split():
                (output_directory / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, output_directory / path)
            os.chdir(STORED_DIR)
