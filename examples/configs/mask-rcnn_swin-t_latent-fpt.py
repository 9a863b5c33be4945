_base_ = "mmdet::swin/mask-rcnn_swin-t-p4-w7_fpn_1x_coco.py"
custom_imports = dict(imports=["fpt_plugin"])

model = dict(neck=dict(type="LatentFPT"))
