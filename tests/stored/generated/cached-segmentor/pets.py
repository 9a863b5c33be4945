# grounded-logits_dinov2-s, from fpt init.
_base_ = ["mmseg::_base_/models/fpn_r50.py", "mmseg::_base_/default_runtime.py"]
custom_imports = dict(
    imports=["fpt_plugin", "fpt_plugin.data.label_maps", "fpt_plugin.segmentation"],
)

# Edit these here, or set them in a child config or with --cfg-options.
data_root = "data"
classes = ["cat", "dog", "bird"]
label_values = [0, 1, 2]
ignore_values = [255]
pixels = dict()
scale = (259, 194)  # The long side and the short one.
crop_size = (128, 128)  # Height and width.
class_weights = [0.46, 1.0, 1.27]
batch_size = 8
learning_rate = 0.004
epochs = 197.0
steps = max(round(epochs * 3 / batch_size), 1)

model = dict(
    type="GuidedEncoderDecoder",
    data_preprocessor=dict(size=crop_size),
    pretrained=None,
    backbone=dict(_delete_=True, type="ViTPyramid", frozen=True),
    neck=dict(
        type="LatentFPT",
        in_channels=[64, 128, 384, 384],
        out_channels=128,
        num_outs=2,
        window=5,
        start_level=1,
        end_level=2,
        norm_cfg=dict(type="BN"),
        act_cfg=dict(type="ReLU"),
        num_nodes=None,
    ),
    decode_head=dict(
        _delete_=True,
        type="GroundedFCNHead",
        in_channels=[128, 128],
        in_index=[0, 1],
        input_transform="resize_concat",
        channels=256,
        num_convs=0,
        concat_input=False,
        dropout_ratio=0,
        num_classes=len(classes),
        norm_cfg=dict(type="BN"),
        loss_decode=[
            dict(type="PriorCorrectedLoss", class_weight=class_weights, loss_weight=2),
            dict(type="BatchDiceLoss"),
        ],
        window=3,
    ),
)

test_pipeline = [
    dict(type="LoadImageFromFile", color_type="unchanged"),
    dict(pixels, type="ReadImage"),
    dict(type="Resize", scale=scale, keep_ratio=True),
    dict(type="LoadLabelMap"),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(
    batch_size=batch_size,
    num_workers=0,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="LabelMapDataset",
        metainfo=dict(classes=classes),
        data_root=data_root,
        label_values=label_values,
        ignore_values=ignore_values,
        data_prefix=dict(img_path="images/train", seg_map_path="labels/train"),
        pipeline=[
            dict(pixels, type="ReadImage"),
            dict(type="LoadLabelMap"),
            dict(
                type="RandomChoice",
                transforms=[
                    [dict(type="Resize", scale=scale, keep_ratio=True)],
                    [
                        dict(type="Resize", scale=scale, keep_ratio=True),
                        dict(type="RandomFlip", prob=1.0),
                    ],
                ],
            ),
            dict(type="AlignedCrop", crop_size=crop_size, class_weights=class_weights),
            dict(type="Pad", size=crop_size[::-1]),
            dict(type="SubsampleLabelMap"),
            dict(
                type="PackSegInputs",
                meta_keys=("img_path", "seg_map_path", "uncropped_img", "crop_offset"),
            ),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="LabelMapDataset",
        metainfo=dict(classes=classes),
        data_root=data_root,
        label_values=label_values,
        ignore_values=ignore_values,
        data_prefix=dict(img_path="images/val", seg_map_path="labels/val"),
        pipeline=test_pipeline,
    ),
)
val_evaluator = dict(type="CountedIoUMetric")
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
auto_scale_lr = dict(base_batch_size=8)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=min(2 + steps // 20, 200)),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(type="IterBasedTrainLoop", max_iters=steps, val_interval=-(-steps // 10))
val_cfg = dict()
test_cfg = dict()
log_processor = dict(by_epoch=False)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20, log_metric_by_epoch=False),
    checkpoint=dict(
        type="CheckpointHook",
        save_best="mIoU",
        rule="greater",
        by_epoch=False,
        interval=1 + steps // 10,
        max_keep_ckpts=1,
    ),
    visualization=dict(type="SegVisualizationHook"),
)
custom_hooks = [dict(type="FeatureCacheHook")]
