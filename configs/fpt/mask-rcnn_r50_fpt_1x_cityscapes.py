_base_ = "./mask-rcnn_r50_fpn_1x_cityscapes.py"

model = dict(neck=dict(type="FPT", key_strides=(8, 4, 2, 1), top_down=1, drop_rate=0))
