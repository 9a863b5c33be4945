# A tiny Mask R-CNN with LatentGNN, FPT and LatentFPT in it.
_base_ = "fpt_plugin::small/people_fpn.py"

model = dict(
    backbone=dict(
        type="LatentGNNResNet",
        latent_dims=(None, None, 5, None),
        block_cfg=dict(reduction=2),
        base_channels=2,
        stem_channels=2,
        init_cfg=None,
    ),
    neck=[
        dict(type="FPT", in_channels=[2, 4, 8, 16], out_channels=4, num_outs=4, links="adjacent"),
        dict(type="LatentFPT", in_channels=[4] * 4, out_channels=4, num_outs=5, node_channels=8),
    ],
    rpn_head=dict(in_channels=4, feat_channels=4),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=4),
        bbox_head=dict(in_channels=4, fc_out_channels=8),
        mask_roi_extractor=dict(out_channels=4),
        mask_head=dict(in_channels=4, conv_out_channels=4),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=3, score_thr=0.0)),
)
train_dataloader = dict(
    batch_size=2,
    dataset=dict(
        data_root="data/coco",
        ann_file="annotations/instances_train2017.json",
        data_prefix=dict(img="train2017"),
    ),
)
optim_wrapper = dict(_delete_=True, optimizer=dict(type="SGD", lr=1e-3, momentum=0.9))
train_cfg = dict(max_iters=1)
randomness = dict(seed=0)
