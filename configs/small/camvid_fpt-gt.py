_base_ = "./camvid_fpt-lgt.py"

model = dict(neck=dict(window=None))
