_base_ = "mmseg::sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py"
custom_imports = dict(imports=["fpt_plugin"])

model = dict(neck=dict(type="FPT", window=5, key_strides=(8, 4, 2, 1), drop_block_size=3))
