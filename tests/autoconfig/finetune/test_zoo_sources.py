"""`fpt init --from CONFIG CHECKPOINT`, on upstream's configs, narrowed, with random weights."""

from pathlib import Path

import pytest
import torch
from mmdet.datasets import CocoDataset
from mmseg.datasets import CityscapesDataset

from fpt_launcher import main
from fpt_plugin.apis import generate_config, load_config, train
from fpt_plugin.checkpoint.load import load_weights
from fpt_plugin.engine.build import build_model
from fpt_plugin.errors import UsageError
from fpt_plugin.models.gates import get_gates
from tests.support.finetuning import (
    FASTER_RCNN,
    MASK_RCNN,
    RETINANET,
    SEMANTIC_FPN,
    assert_same_predictions,
    predict_sample,
    write_named_dataset,
    write_zoo_model,
)
from tests.support.photos import make_photo
from tests.support.user_data import CLASSES

pytestmark = pytest.mark.usefixtures("in_tmp_path", "fixed_step_times")
COCO_CLASSES = CocoDataset.METAINFO["classes"]
FCOS = "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py"
CASCADE = "mmdet::cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py"
PSPNET = "mmseg::pspnet/pspnet_r50-d8_4xb2-40k_cityscapes-512x1024.py"
LIBRA = "mmdet::libra_rcnn/libra-faster-rcnn_r50_fpn_1x_coco.py"


def mark_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def select_classes(sample, source_classes):
    """Return the source's two most predicted classes, around a new one."""
    labels = sample.pred_sem_seg.data if "pred_sem_seg" in sample else sample.pred_instances.labels
    first, second = labels.flatten().bincount(minlength=2).topk(2).indices.tolist()
    return [source_classes[first], "okapi", source_classes[second]]


@pytest.mark.parametrize(
    "name, neck",
    [
        (MASK_RCNN, "latent-fpt"),
        (RETINANET, "fpt"),
        (SEMANTIC_FPN, None),
        mark_slow(FASTER_RCNN, None),
        mark_slow(FCOS, None),
        mark_slow(LIBRA, "fpt"),
        mark_slow("mmdet::ms_rcnn/ms-rcnn_r50-caffe_fpn_1x_coco.py", None),
        mark_slow(SEMANTIC_FPN, "fpt"),
        mark_slow(PSPNET, None),
    ],
)
def test_a_zoo_model_keeps_its_predictions_and_trains_offline(name, neck):
    is_segmentor = name.startswith("mmseg")
    source_classes = CityscapesDataset.METAINFO["classes"] if is_segmentor else COCO_CLASSES
    # FCOS's GN needs more than one value in a group, on a 1x1 feature map too.
    options = {"model.bbox_head.feat_channels": 64} if name == FCOS else {}
    config, checkpoint = write_zoo_model(name, options)
    make_photo(0, (70, 40)).save("photo.png")
    expected = predict_sample(config, checkpoint, "photo.png")
    classes = select_classes(expected, source_classes)
    write_named_dataset("data", classes, is_segmentor)
    neck_flags = ["--neck", neck] if neck else []
    assert main(["init", "data", "--from", str(config), str(checkpoint), *neck_flags]) == 0
    actual = predict_sample("config.py", "config.init.pth", "photo.png")
    assert_same_predictions(actual, expected, classes, source_classes)
    assert is_segmentor or not (actual.pred_instances.labels == 1).any()
    text = Path("config.py").read_text()
    assert "://" in config.read_text() and "://" not in text
    assert train("config.py", options={"steps": 1}).checkpoint


@pytest.mark.parametrize(
    "meta", [dict(CLASSES=("dog", "cat")), dict(dataset_meta=dict(classes=("dog", "cat")))]
)
def test_the_checkpoints_class_names_precede_the_configs(meta):
    config, checkpoint = write_zoo_model(SEMANTIC_FPN, {"model.decode_head.num_classes": 2}, meta)
    root = write_named_dataset("data", CLASSES, is_segmentation=True)
    generate_config(root, source=config, checkpoint=checkpoint)
    actual, expected = (
        torch.load(path)["state_dict"]["decode_head.conv_seg.weight"]
        for path in ("config.init.pth", checkpoint)
    )
    assert torch.equal(actual[:2], expected.flip(0))
    torch.save(torch.load(checkpoint)["state_dict"], checkpoint)
    with pytest.raises(UsageError, match=r"19 class names, but .*num_classes is 2"):
        generate_config(root, "other.py", source=config, checkpoint=checkpoint)


@pytest.mark.parametrize(
    "name, batch_size, learning_rate", [(FASTER_RCNN, 2, 0.00125), (SEMANTIC_FPN, 2, 0.00125)]
)
def test_the_learning_rate_is_half_of_the_sources_at_this_batch_size(
    name, batch_size, learning_rate
):
    config, checkpoint = write_zoo_model(name)
    root = write_named_dataset("data", CLASSES, name == SEMANTIC_FPN)
    generate_config(root, source=config, checkpoint=checkpoint, minutes=2)
    cfg = load_config("config.py")
    assert (cfg.batch_size, cfg.optim_wrapper.optimizer.lr) == (batch_size, learning_rate)
    assert cfg.param_scheduler[0].end == 2 + cfg.steps // 10


def test_a_binary_segmentor_keeps_its_label_map_when_its_classes_swap():
    options = {"model.decode_head": dict(num_classes=2, out_channels=1, threshold=0.3)}
    config, checkpoint = write_zoo_model(SEMANTIC_FPN, options, dict(CLASSES=("dog", "cat")))
    root = write_named_dataset("data", CLASSES, is_segmentation=True)
    with pytest.raises(UsageError, match="3 classes to a binary segmentor"):
        generate_config(root, source=config, checkpoint=checkpoint)
    (root / "classes.txt").write_text("cat\ndog\n")
    generate_config(root, source=config, checkpoint=checkpoint, ignore_values=[2])
    image_path = root / "images/val/0.png"
    expected = predict_sample(config, checkpoint, image_path).seg_logits.data
    actual = predict_sample("config.py", "config.init.pth", image_path).seg_logits.data
    torch.testing.assert_close(actual, 1 - expected)
    assert load_config("config.py").model.decode_head.threshold == pytest.approx(0.7)


@pytest.mark.slow
def test_a_cascade_gets_a_note_that_removed_classes_change_its_scores():
    config, checkpoint = write_zoo_model(CASCADE)
    result = generate_config(
        write_named_dataset("data", CLASSES), source=config, checkpoint=checkpoint
    )
    assert "the scores change" in str(result.notes)
    assert train("config.py", options={"steps": 1}).checkpoint


def test_unsupported_models_and_pipelines_are_rejected():
    root = write_named_dataset("data", CLASSES)
    with pytest.raises(UsageError, match="its model has a semantic_head"):
        generate_config(root, source="mmdet::htc/htc_r50_fpn_1x_coco.py", checkpoint="htc.pth")
    options = {"test_dataloader.dataset.pipeline.1.type": "RandomCenterCropPad"}
    config, checkpoint = write_zoo_model(RETINANET, options, dict(CLASSES=COCO_CLASSES))
    with pytest.raises(UsageError, match=r"does not support .*RandomCenterCropPad"):
        generate_config(root, source=config, checkpoint=checkpoint)


def load_trained_model(config, checkpoint):
    cfg = load_config(config)
    model = build_model(cfg, "cpu").eval()
    load_weights(model, str(checkpoint), cfg)
    return model


GN = dict(type="GN", num_groups=4)
FPN_VARIANTS = {
    "batch norm": (RETINANET, dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="ReLU"))),
    "on_output": (RETINANET, dict(add_extra_convs="on_output", relu_before_extra_convs=True)),
    "on_lateral": (
        RETINANET,
        dict(add_extra_convs="on_lateral", norm_cfg=GN, no_norm_on_lateral=True),
    ),
    "end_level": (RETINANET, dict(start_level=0, end_level=2, num_outs=3)),
    "mmseg's extra convs": (SEMANTIC_FPN, dict(add_extra_convs=True, num_outs=5)),
    "mmseg's end_level": (SEMANTIC_FPN, dict(end_level=3, num_outs=3)),
}


@pytest.mark.parametrize(
    "variant", [x if x == "batch norm" else mark_slow(x) for x in FPN_VARIANTS]
)
def test_another_neck_gives_the_fpns_outputs_and_can_learn(variant):
    name, neck_options = FPN_VARIANTS[variant]
    config, checkpoint = write_zoo_model(name, {"model.neck": neck_options})
    root = write_named_dataset("data", CLASSES, name == SEMANTIC_FPN)
    image = torch.randn(1, 3, 70, 100)
    expected = load_trained_model(config, checkpoint).extract_feat(image)
    for neck, type_name in {"latent-fpt": "LatentFPT", "fpt": "FPT"}.items():
        generate_config(root, source=config, checkpoint=checkpoint, neck=neck, force=True)
        model = load_trained_model("config.py", "config.init.pth")
        actual = model.extract_feat(image)
        assert type(model.neck).__name__ == type_name
        tolerance = 1e-4 if neck == "fpt" else 1e-6
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)
        sum(out.sin().sum() for out in actual).backward()
        assert all(gate.grad.any() for gate in get_gates(model))


@pytest.mark.slow
@pytest.mark.parametrize(
    "key, value", [("upsample_cfg", dict(mode="bilinear")), ("conv_cfg", dict(type="ConvWS"))]
)
def test_an_fpn_that_only_latent_fpt_reproduces(key, value):
    config, checkpoint = write_zoo_model(RETINANET, {f"model.neck.{key}": value})
    arguments = dict(source=config, checkpoint=checkpoint)
    root = write_named_dataset("data", CLASSES)
    with pytest.raises(UsageError, match=f"would change the outputs: the FPN has {key}"):
        generate_config(root, neck="fpt", **arguments)
    generate_config(root, neck="latent-fpt", **arguments)
    image = torch.randn(1, 3, 70, 100)
    actual = load_trained_model("config.py", "config.init.pth").extract_feat(image)
    torch.testing.assert_close(actual, load_trained_model(config, checkpoint).extract_feat(image))
