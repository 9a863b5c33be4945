_base_ = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
custom_imports = dict(imports=["fpt_plugin"])

model = dict(
    backbone=dict(_delete_=True, type="ViTPyramid"),
    neck=dict(in_channels=[64, 128, 384, 384]),
)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=2e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(sharpness=dict(lr_mult=10))),
)
