_base_ = "./people_fpn.py"

model = dict(neck=dict(type="FPT", key_strides=(8, 4, 2, 1), top_down=1, drop_rate=0))
