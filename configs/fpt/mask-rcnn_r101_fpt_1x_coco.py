_base_ = "mmdet::mask_rcnn/mask-rcnn_r101_fpn_1x_coco.py"
custom_imports = dict(imports=["fpt_plugin"])

model = dict(neck=dict(type="FPT", key_strides=(8, 4, 2, 1), top_down=1, drop_rate=0))
