_base_ = "mmseg::upernet/upernet_r50_4xb2-40k_cityscapes-512x1024.py"
custom_imports = dict(imports=["fpt_plugin"])

# UPerNet has no neck, so both heads must be told of this one's channels.
model = dict(
    neck=dict(type="LatentFPT", in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=4),
    decode_head=dict(in_channels=[256, 256, 256, 256]),
    auxiliary_head=dict(in_channels=256),
)
