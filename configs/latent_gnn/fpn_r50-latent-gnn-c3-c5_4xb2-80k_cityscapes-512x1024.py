_base_ = "mmseg::sem_fpn/fpn_r50_4xb2-80k_cityscapes-512x1024.py"
custom_imports = dict(imports=["fpt_plugin"])

model = dict(
    backbone=dict(type="LatentGNNResNet", base_type="ResNetV1c", latent_dims=(None, 150, 100, 50))
)
