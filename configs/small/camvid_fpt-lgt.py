_base_ = "./camvid_fpt.py"

model = dict(neck=dict(with_st=False, with_rt=False))
