# mask-rcnn_dinov2-s_latent-fpt, from fpt init.
_base_ = ["mmdet::_base_/models/mask-rcnn_r50_fpn.py", "mmdet::_base_/default_runtime.py"]
custom_imports = dict(imports=["fpt_plugin", "fpt_plugin.data.coco", "fpt_plugin.detection"])

# Edit these here, or set them in a child config or with --cfg-options.
data_root = "data"
classes = ["cat", "dog", "bird"]
label_options = dict(with_masks=True)
pixels = dict()
scale = (259, 194)  # The long side and the short one.
crop_size = (224, 288)  # Height and width.
batch_size = 4
learning_rate = 0.004
epochs = 30.4
steps = max(round(epochs * 3 / batch_size), 1)

model = dict(
    type="GuidedMaskRCNN",
    backbone=dict(_delete_=True, type="ViTPyramid", frozen=True),
    neck=dict(
        type="LatentFPT",
        in_channels=[64, 128, 384, 384],
        out_channels=64,
        num_outs=4,
        window=5,
        norm_cfg=dict(type="BN"),
        start_level=1,
    ),
    rpn_head=dict(in_channels=64, feat_channels=64, anchor_generator=dict(strides=[8, 16, 32, 64])),
    roi_head=dict(
        type="GroundedRoIHead",
        bbox_roi_extractor=dict(
            roi_layer=dict(sampling_ratio=2),
            out_channels=64,
            featmap_strides=[8, 16, 32],
            finest_scale=112,
        ),
        bbox_head=dict(
            type="ConvFCBBoxHead",
            in_channels=64,
            fc_out_channels=256,
            num_classes=len(classes),
            loss_bbox=dict(type="GIoULoss", loss_weight=10.0),
            conv_out_channels=64,
            norm_cfg=dict(type="BN"),
            num_shared_convs=1,
            num_shared_fcs=1,
            reg_decoded_bbox=True,
        ),
        mask_roi_extractor=dict(
            roi_layer=dict(sampling_ratio=2),
            out_channels=64,
            featmap_strides=[8, 16, 32],
            finest_scale=112,
        ),
        mask_head=dict(
            num_convs=3,
            in_channels=64,
            conv_out_channels=64,
            num_classes=len(classes),
            norm_cfg=dict(type="BN"),
        ),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=100, max_per_img=100),
        rcnn=dict(sampler=dict(num=48)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=600, max_per_img=600)),
)

test_pipeline = [
    dict(type="LoadImageFromFile", color_type="unchanged"),
    dict(pixels, type="ReadImage"),
    dict(type="Resize", scale=scale, keep_ratio=True),
    dict(type="LoadAnnotations", with_mask=True),
    dict(type="PackDetInputs"),
]
train_dataloader = dict(
    batch_size=batch_size,
    num_workers=0,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="NamedCocoDataset",
        metainfo=dict(classes=classes),
        data_root=data_root,
        ann_file="annotations/train.json",
        data_prefix=dict(img="train"),
        label_options=label_options,
        test_mode=False,
        pipeline=[
            dict(pixels, type="ReadImage"),
            dict(type="LoadAnnotations", with_mask=True),
            dict(type="Resize", scale=scale, keep_ratio=True),
            dict(type="AlignedCrop", crop_size=crop_size),
            dict(
                type="PackDetInputs",
                meta_keys=("img_path", "img_shape", "uncropped_img", "crop_offset"),
            ),
        ],
    ),
    batch_sampler=dict(type="AspectRatioBatchSampler"),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="NamedCocoDataset",
        metainfo=dict(classes=classes),
        data_root=data_root,
        ann_file="annotations/val.json",
        data_prefix=dict(img="val"),
        label_options=label_options,
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
val_evaluator = dict(
    type="NamedCocoMetric",
    ann_file=data_root + "/annotations/val.json",
    img_dir=data_root + "/val",
    metric=["bbox", "segm"],
    classwise=True,
    label_options=label_options,
)
test_dataloader = val_dataloader
test_evaluator = val_evaluator

optim_wrapper = dict(
    type="AutoAmpOptimWrapper",
    optimizer=dict(type="AdamW", lr=learning_rate, weight_decay=0.05, fused=True),
    constructor="LayerDecay",
    paramwise_cfg=dict(
        layer_decay=0.85,
        custom_keys={"backbone.vit": dict(lr_mult=0.005), "sharpness": dict(lr_mult=10)},
    ),
)
auto_scale_lr = dict(base_batch_size=4)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=min(2 + steps // 20, 200)),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(type="IterBasedTrainLoop", max_iters=steps, val_interval=-(-steps // 9))
val_cfg = dict()
test_cfg = dict()
log_processor = dict(by_epoch=False)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20, log_metric_by_epoch=False),
    checkpoint=dict(
        type="CheckpointHook",
        save_best="coco/segm_mAP",
        rule="greater",
        by_epoch=False,
        interval=1 + steps // 10,
        max_keep_ckpts=1,
    ),
    visualization=dict(type="DetVisualizationHook"),
)
custom_hooks = [dict(type="FeatureCacheHook")]
