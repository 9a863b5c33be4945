_base_ = "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py"
custom_imports = dict(imports=["fpt_plugin"])

# start_level and add_extra_convs come from the base, and mean what they do in FPN.
model = dict(neck=dict(type="LatentFPT"))
