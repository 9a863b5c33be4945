test_pipeline = [
    dict(type="LoadImageFromFile", color_type="unchanged"),
    dict(type="ReadImage"),
    dict(type="Resize", scale=(259, 194), keep_ratio=True),
    dict(type="LoadLabelMap"),
    dict(type="PackSegInputs"),
]
model = dict(
    type="GuidedEncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_val=0,
        seg_pad_val=255,
        size=(128, 128),
    ),
    pretrained=None,
    backbone=dict(
        type="ViTPyramid",
        frozen=True,
        pretrained=False,
        model_args=dict(depth=2, img_size=56, embed_dim=16, num_heads=2),
        fine_name="test_resnet",
    ),
    neck=dict(
        type="LatentFPT",
        in_channels=[32, 48, 16, 16],
        out_channels=8,
        num_outs=2,
        window=5,
        start_level=1,
        end_level=2,
        norm_cfg=dict(type="BN"),
        act_cfg=dict(type="ReLU"),
        num_nodes=None,
        node_channels=8,
    ),
    decode_head=dict(
        type="GroundedFCNHead",
        in_channels=[8, 8],
        in_index=[0, 1],
        input_transform="resize_concat",
        channels=16,
        num_convs=0,
        concat_input=False,
        dropout_ratio=0,
        num_classes=3,
        norm_cfg=dict(type="BN"),
        loss_decode=[
            dict(type="PriorCorrectedLoss", class_weight=[0.46, 1.0, 1.27], loss_weight=2),
            dict(type="BatchDiceLoss"),
        ],
        window=3,
    ),
    train_cfg=dict(),
    test_cfg=dict(mode="whole"),
    _scope_="mmseg",
)
default_scope = "mmseg"
env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
visualizer = dict(
    type="SegLocalVisualizer",
    vis_backends=[dict(type="LocalVisBackend")],
    name="visualizer",
    _scope_="mmseg",
)
log_processor = dict(by_epoch=False)
log_level = "INFO"
load_from = None
resume = False
tta_model = dict(type="SegTTAModel", _scope_="mmseg")
custom_imports = dict(
    imports=["fpt_plugin", "fpt_plugin.data.label_maps", "fpt_plugin.segmentation"],
)
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="LabelMapDataset",
        metainfo=dict(classes=["cat", "dog", "bird"]),
        data_root="data",
        label_values=[0, 1, 2],
        ignore_values=[255],
        data_prefix=dict(img_path="images/train", seg_map_path="labels/train"),
        pipeline=[
            dict(type="ReadImage"),
            dict(type="LoadLabelMap"),
            dict(
                type="RandomChoice",
                transforms=[
                    [dict(type="Resize", scale=(259, 194), keep_ratio=True)],
                    [
                        dict(type="Resize", scale=(259, 194), keep_ratio=True),
                        dict(type="RandomFlip", prob=1.0),
                    ],
                ],
            ),
            dict(type="AlignedCrop", crop_size=(128, 128), class_weights=[0.46, 1.0, 1.27]),
            dict(type="Pad", size=(128, 128)),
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
        metainfo=dict(classes=["cat", "dog", "bird"]),
        data_root="data",
        label_values=[0, 1, 2],
        ignore_values=[255],
        data_prefix=dict(img_path="images/val", seg_map_path="labels/val"),
        pipeline=test_pipeline,
    ),
)
val_evaluator = dict(type="CountedIoUMetric")
test_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="LabelMapDataset",
        metainfo=dict(classes=["cat", "dog", "bird"]),
        data_root="data",
        label_values=[0, 1, 2],
        ignore_values=[255],
        data_prefix=dict(img_path="images/val", seg_map_path="labels/val"),
        pipeline=test_pipeline,
    ),
)
test_evaluator = dict(type="CountedIoUMetric")
optim_wrapper = dict(
    type="AutoAmpOptimWrapper",
    optimizer=dict(type="AdamW", lr=0.004, weight_decay=0.05, fused=True),
    constructor="LayerDecay",
    paramwise_cfg=dict(
        layer_decay=0.85,
        custom_keys={"backbone.vit": dict(lr_mult=0.005), "sharpness": dict(lr_mult=10)},
    ),
)
auto_scale_lr = dict(base_batch_size=8)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=2),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(type="IterBasedTrainLoop", max_iters=2, val_interval=1)
val_cfg = dict()
test_cfg = dict()
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20, log_metric_by_epoch=False),
    checkpoint=dict(
        type="CheckpointHook",
        save_best="mIoU",
        rule="greater",
        by_epoch=False,
        interval=1,
        max_keep_ckpts=1,
    ),
    visualization=dict(type="SegVisualizationHook"),
)
custom_hooks = [dict(type="FeatureCacheHook")]
randomness = dict(seed=0)
work_dir = "run"
launcher = "none"
