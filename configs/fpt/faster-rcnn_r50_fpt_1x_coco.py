_base_ = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
custom_imports = dict(imports=["fpt_plugin"])

model = dict(neck=dict(type="FPT", key_strides=(8, 4, 2, 1), top_down=1, drop_rate=0))
