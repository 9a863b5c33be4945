_base_ = "mmseg::sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py"
custom_imports = dict(imports=["fpt_plugin", "fpt_plugin.segmentation"])

model = dict(type="GuidedEncoderDecoder", decode_head=dict(type="GroundedFPNHead"))
