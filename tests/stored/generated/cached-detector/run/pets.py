test_pipeline = [
    dict(type="LoadImageFromFile", color_type="unchanged"),
    dict(type="ReadImage"),
    dict(type="Resize", scale=(259, 194), keep_ratio=True),
    dict(type="LoadAnnotations", with_mask=True),
    dict(type="PackDetInputs"),
]
model = dict(
    type="GuidedMaskRCNN",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_mask=True,
        pad_size_divisor=32,
    ),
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
        num_outs=4,
        window=5,
        norm_cfg=dict(type="BN"),
        start_level=1,
        node_channels=8,
    ),
    rpn_head=dict(
        type="RPNHead",
        in_channels=8,
        feat_channels=8,
        anchor_generator=dict(
            type="AnchorGenerator",
            scales=[8],
            ratios=[0.5, 1.0, 2.0],
            strides=[8, 16, 32, 64],
        ),
        bbox_coder=dict(
            type="DeltaXYWHBBoxCoder",
            target_means=[0.0, 0.0, 0.0, 0.0],
            target_stds=[1.0, 1.0, 1.0, 1.0],
        ),
        loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True, loss_weight=1.0),
        loss_bbox=dict(type="L1Loss", loss_weight=1.0),
    ),
    roi_head=dict(
        type="GroundedRoIHead",
        bbox_roi_extractor=dict(
            type="SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=2),
            out_channels=8,
            featmap_strides=[8, 16, 32],
            finest_scale=112,
        ),
        bbox_head=dict(
            type="ConvFCBBoxHead",
            in_channels=8,
            fc_out_channels=16,
            roi_feat_size=7,
            num_classes=3,
            bbox_coder=dict(
                type="DeltaXYWHBBoxCoder",
                target_means=[0.0, 0.0, 0.0, 0.0],
                target_stds=[0.1, 0.1, 0.2, 0.2],
            ),
            reg_class_agnostic=False,
            loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=False, loss_weight=1.0),
            loss_bbox=dict(type="GIoULoss", loss_weight=10.0),
            conv_out_channels=8,
            norm_cfg=dict(type="BN"),
            num_shared_convs=1,
            num_shared_fcs=1,
            reg_decoded_bbox=True,
        ),
        mask_roi_extractor=dict(
            type="SingleRoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=14, sampling_ratio=2),
            out_channels=8,
            featmap_strides=[8, 16, 32],
            finest_scale=112,
        ),
        mask_head=dict(
            type="FCNMaskHead",
            num_convs=3,
            in_channels=8,
            conv_out_channels=8,
            num_classes=3,
            loss_mask=dict(type="CrossEntropyLoss", use_mask=True, loss_weight=1.0),
            norm_cfg=dict(type="BN"),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="MaxIoUAssigner",
                pos_iou_thr=0.7,
                neg_iou_thr=0.3,
                min_pos_iou=0.3,
                match_low_quality=True,
                ignore_iof_thr=-1,
            ),
            sampler=dict(
                type="RandomSampler",
                num=256,
                pos_fraction=0.5,
                neg_pos_ub=-1,
                add_gt_as_proposals=False,
            ),
            allowed_border=-1,
            pos_weight=-1,
            debug=False,
        ),
        rpn_proposal=dict(
            nms_pre=100,
            max_per_img=100,
            nms=dict(type="nms", iou_threshold=0.7),
            min_bbox_size=0,
        ),
        rcnn=dict(
            assigner=dict(
                type="MaxIoUAssigner",
                pos_iou_thr=0.5,
                neg_iou_thr=0.5,
                min_pos_iou=0.5,
                match_low_quality=True,
                ignore_iof_thr=-1,
            ),
            sampler=dict(
                type="RandomSampler",
                num=48,
                pos_fraction=0.25,
                neg_pos_ub=-1,
                add_gt_as_proposals=True,
            ),
            mask_size=28,
            pos_weight=-1,
            debug=False,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=600,
            max_per_img=20,
            nms=dict(type="nms", iou_threshold=0.7),
            min_bbox_size=0,
        ),
        rcnn=dict(
            score_thr=0.05,
            nms=dict(type="nms", iou_threshold=0.5),
            max_per_img=5,
            mask_thr_binary=0.5,
        ),
    ),
    _scope_="mmdet",
)
default_scope = "mmdet"
default_hooks = dict(
    timer=dict(type="IterTimerHook", _scope_="mmdet"),
    logger=dict(type="LoggerHook", interval=20, _scope_="mmdet", log_metric_by_epoch=False),
    param_scheduler=dict(type="ParamSchedulerHook", _scope_="mmdet"),
    checkpoint=dict(
        type="CheckpointHook",
        interval=1,
        _scope_="mmdet",
        save_best="coco/segm_mAP",
        rule="greater",
        by_epoch=False,
        max_keep_ckpts=1,
    ),
    sampler_seed=dict(type="DistSamplerSeedHook", _scope_="mmdet"),
    visualization=dict(type="DetVisualizationHook", _scope_="mmdet"),
)
env_cfg = dict(
    cudnn_benchmark=False,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
visualizer = dict(
    type="DetLocalVisualizer",
    vis_backends=[dict(type="LocalVisBackend")],
    name="visualizer",
    _scope_="mmdet",
)
log_processor = dict(type="LogProcessor", window_size=50, by_epoch=False, _scope_="mmdet")
log_level = "INFO"
load_from = None
resume = False
custom_imports = dict(imports=["fpt_plugin", "fpt_plugin.data.coco", "fpt_plugin.detection"])
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="NamedCocoDataset",
        metainfo=dict(classes=["cat", "dog", "bird"]),
        data_root="data",
        ann_file="annotations/train.json",
        data_prefix=dict(img="train"),
        label_options=dict(with_masks=True),
        test_mode=False,
        pipeline=[
            dict(type="ReadImage"),
            dict(type="LoadAnnotations", with_mask=True),
            dict(type="Resize", scale=(259, 194), keep_ratio=True),
            dict(type="AlignedCrop", crop_size=(224, 288)),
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
        metainfo=dict(classes=["cat", "dog", "bird"]),
        data_root="data",
        ann_file="annotations/val.json",
        data_prefix=dict(img="val"),
        label_options=dict(with_masks=True),
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
val_evaluator = dict(
    type="NamedCocoMetric",
    ann_file="data/annotations/val.json",
    img_dir="data/val",
    metric=["bbox", "segm"],
    classwise=True,
    label_options=dict(with_masks=True),
)
test_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="NamedCocoDataset",
        metainfo=dict(classes=["cat", "dog", "bird"]),
        data_root="data",
        ann_file="annotations/val.json",
        data_prefix=dict(img="val"),
        label_options=dict(with_masks=True),
        test_mode=True,
        pipeline=test_pipeline,
    ),
)
test_evaluator = dict(
    type="NamedCocoMetric",
    ann_file="data/annotations/val.json",
    img_dir="data/val",
    metric=["bbox", "segm"],
    classwise=True,
    label_options=dict(with_masks=True),
)
optim_wrapper = dict(
    type="AutoAmpOptimWrapper",
    optimizer=dict(type="AdamW", lr=0.004, weight_decay=0.05, fused=True),
    constructor="LayerDecay",
    paramwise_cfg=dict(
        layer_decay=0.85,
        custom_keys={"backbone.vit": dict(lr_mult=0.005), "sharpness": dict(lr_mult=10)},
    ),
)
auto_scale_lr = dict(base_batch_size=4)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.001, by_epoch=False, end=2),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(type="IterBasedTrainLoop", max_iters=2, val_interval=1)
val_cfg = dict()
test_cfg = dict()
custom_hooks = [dict(type="FeatureCacheHook")]
randomness = dict(seed=0)
work_dir = "run"
launcher = "none"
