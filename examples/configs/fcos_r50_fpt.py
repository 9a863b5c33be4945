_base_ = "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py"
custom_imports = dict(imports=["fpt_plugin"])

# One key stride for each of in_channels, although the neck starts at the second.
model = dict(neck=dict(type="FPT", key_strides=(8, 4, 2, 1), top_down=1, drop_rate=0))
