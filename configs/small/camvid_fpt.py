_base_ = "./camvid_fpn.py"

model = dict(neck=dict(type="FPT", window=5, key_strides=(8, 4, 2, 1), drop_block_size=3))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
