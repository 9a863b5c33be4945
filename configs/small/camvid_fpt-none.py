_base_ = "./camvid_fpt.py"

# The ablations' baseline: the control, with their DropBlock.
model = dict(neck=dict(with_st=False, with_gt=False, with_rt=False))
