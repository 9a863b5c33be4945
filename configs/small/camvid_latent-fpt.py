_base_ = "./camvid_fpn.py"

model = dict(neck=dict(type="LatentFPT", top_down=0))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
