_base_ = "./faster-rcnn_dinov2-s_fpn_1x_coco.py"

model = dict(neck=dict(type="LatentFPT", window=5))
