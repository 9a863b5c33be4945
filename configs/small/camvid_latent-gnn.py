_base_ = "./camvid_fpn.py"

model = dict(backbone=dict(type="LatentGNNResNet", latent_dims=(None, 150, 100, 50)))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
