_base_ = "./clothes_fpn.py"

model = dict(neck=dict(type="LatentFPT", window=5))
