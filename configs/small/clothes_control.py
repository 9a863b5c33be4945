_base_ = "./clothes_fpn.py"

# FPT's laterals and 3x3 convolutions alone: no attention, top-down path or DropBlock.
model = dict(neck=dict(type="FPT", with_st=False, with_gt=False, with_rt=False, drop_rate=0))
