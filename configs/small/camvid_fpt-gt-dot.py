_base_ = "./camvid_fpt-gt.py"

model = dict(neck=dict(gt_similarity="dot"))
