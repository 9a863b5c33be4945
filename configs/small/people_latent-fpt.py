_base_ = "./people_fpn.py"

model = dict(neck=dict(type="LatentFPT"))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
