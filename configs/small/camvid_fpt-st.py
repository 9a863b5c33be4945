_base_ = "./camvid_fpt.py"

model = dict(neck=dict(with_gt=False, with_rt=False))
