"""Every neck and backbone, in a whole model. export_model compares each with torch itself."""

import pytest

from tests.support.export import (
    CHANNELS,
    READ_IMAGE,
    assert_file_evaluates_like_checkpoint,
    get_tiled_options,
    needs_exporter,
    replace,
    write_base_config,
    write_tiny_model,
)
from tests.support.modules import NODE_ARGS
from tests.support.vit import DINOV2, VIT_ARGS

pytest.importorskip("onnxruntime")
pytestmark = [needs_exporter, pytest.mark.slow]

VIT = replace(
    type="ViTPyramid", model_name=DINOV2, pretrained=False, model_args=dict(VIT_ARGS, depth=1)
)
TWO_LEVELS = dict(in_channels=CHANNELS, out_channels=8, start_level=2, num_outs=2)


def get_fcn_options(neck, in_channels, **head_settings):
    head = replace(
        type="FCNHead",
        in_channels=in_channels,
        in_index=list(range(len(in_channels))),
        input_transform="resize_concat",
        channels=8,
        num_convs=1,
        num_classes=3,
    )
    return {"model.neck": neck, "model.decode_head": head | head_settings}


SEGMENTORS = {
    "FPT": get_fcn_options(replace(type="FPT", **TWO_LEVELS, key_strides=(2, 1)), [8, 8]),
    "grounded-logits": get_fcn_options(
        replace(type="FPN", **TWO_LEVELS), [8, 8], type="GroundedFCNHead"
    )
    | {"model.type": "GuidedEncoderDecoder"},
    "UFP-FPT-local-aligned-corners": get_fcn_options(
        [
            dict(type="UFP", in_channels=8, out_channels=8, kernel_sizes=(1, 5)),
            dict(
                type="FPT",
                in_channels=[8] * 2,
                out_channels=8,
                num_outs=2,
                strides=[8, 8],
                window=3,
            ),
        ],
        [8, 8],
        align_corners=True,
    ),
    "ASPP-PPM-padded-BGR": get_fcn_options(
        [
            dict(type="ASPPNeck", in_channels=8, out_channels=8, dilations=(1, 2)),
            dict(type="PPMNeck", in_channels=8, out_channels=4, pool_scales=(3, 1)),
        ],
        [4] * 3,
    )
    | {
        "model.data_preprocessor.bgr_to_rgb": False,
        "model.data_preprocessor.pad_val": 1,
        "model.data_preprocessor.test_cfg": dict(size_divisor=48),
    },
    "PPM-fixed-size-binary": get_fcn_options(
        replace(type="PPMNeck", in_channels=8, out_channels=4, pool_scales=(3, 2)),
        [4] * 3,
        num_classes=2,
        out_channels=1,
        threshold=0.4,
    )
    | {
        "test_dataloader.dataset.pipeline": [
            READ_IMAGE,
            dict(type="Resize", scale=(150, 100), keep_ratio=False),
            dict(type="PackSegInputs"),
        ]
    },
    "LatentGNNResNet-LatentGNNNeck-LatentContext": get_fcn_options(
        [
            dict(
                type="LatentGNNNeck",
                in_channels=[4, 8],
                latent_dims=(None, 4),
                block_cfg=dict(reduction=2),
            ),
            dict(type="LatentContext", in_channels=[4, 8], **NODE_ARGS),
        ],
        [4, 8],
    )
    | {
        "model.backbone": replace(
            type="LatentGNNResNet",
            base_type="ResNet",
            depth=18,
            base_channels=4,
            stem_channels=4,
            num_stages=2,
            strides=(1, 2),
            dilations=(1, 1),
            out_indices=(0, 1),
            latent_dims=(None, 4),
        )
    },
}


@pytest.mark.parametrize("name", SEGMENTORS)
def test_a_segmentor_exports(tmp_path, name):
    tiny = write_tiny_model(tmp_path, write_base_config(tmp_path, "fpn_r50"), SEGMENTORS[name])
    assert tiny.export().output_names == ["label_map"]


def test_the_default_architecture_exports(tmp_path):
    neck = replace(
        type="LatentFPT", in_channels=[64, 128, 24, 24], out_channels=8, num_outs=5, window=5
    )
    options = {"model.backbone": VIT, "model.neck": neck | NODE_ARGS}
    options |= {"model.type": "GuidedMaskRCNN", "model.roi_head.type": "GroundedRoIHead"}
    options["model.roi_head.window"] = 3
    head = dict(conv_out_channels=8, norm_cfg=dict(type="BN"))
    options["model.roi_head.mask_head"] = head
    options["model.roi_head.bbox_head"] = dict(
        head, type="ConvFCBBoxHead", num_shared_convs=1, num_shared_fcs=1
    )
    tiny = write_tiny_model(tmp_path, write_base_config(tmp_path, "mask-rcnn_r50_fpn"), options)
    assert tiny.export().output_names == ["boxes", "scores", "labels", "masks"]


def test_a_tiled_faster_rcnn_exports_and_evaluates(tmp_path):
    options = get_tiled_options("TiledDetector") | {
        "model.roi_head.bbox_head.reg_class_agnostic": True,
        # As after fine-tuning on fewer classes.
        "model.roi_head.bbox_head.cls_predictor_cfg": dict(
            type="MergedBackgroundLinear", merged_count=2
        ),
    }
    tiny = write_tiny_model(tmp_path, write_base_config(tmp_path, "faster-rcnn_r50_fpn"), options)
    result = tiny.export()
    assert result.output_names == ["boxes", "scores", "labels"] and result.tile_size == 40
    assert_file_evaluates_like_checkpoint(tiny)
