_base_ = "./fpn_dinov2-s_4xb2-80k_cityscapes-512x1024.py"

model = dict(neck=dict(type="LatentFPT", window=5))
