# From python -m benchmarks.zoo. FLOPs are multiply-adds. No model has been trained.
Collections:
- {Name: LatentFPT, README: configs/latent_fpt/README.md}
Models:
- Name: faster-rcnn_r50_latent-fpt_1x_coco
  In Collection: LatentFPT
  Config: configs/latent_fpt/faster-rcnn_r50_latent-fpt_1x_coco.py
  Metadata: {Training Data: COCO, Parameters: 42123552, FLOPs: 220014546176}
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics: {}
- Name: grounded-logits_r50_4xb2-80k_cityscapes-512x1024
  In Collection: LatentFPT
  Config: configs/latent_fpt/grounded-logits_r50_4xb2-80k_cityscapes-512x1024.py
  Metadata: {Training Data: Cityscapes, Parameters: 28501045, FLOPs: 363763597312}
  Results:
  - Task: Semantic Segmentation
    Dataset: Cityscapes
    Metrics: {}
- Name: latent-fpt_r50_4xb2-80k_cityscapes-512x1024
  In Collection: LatentFPT
  Config: configs/latent_fpt/latent-fpt_r50_4xb2-80k_cityscapes-512x1024.py
  Metadata: {Training Data: Cityscapes, Parameters: 28868403, FLOPs: 370109071360}
  Results:
  - Task: Semantic Segmentation
    Dataset: Cityscapes
    Metrics: {}
- Name: mask-rcnn_r50_latent-fpt_1x_coco
  In Collection: LatentFPT
  Config: configs/latent_fpt/mask-rcnn_r50_latent-fpt_1x_coco.py
  Metadata: {Training Data: COCO, Parameters: 44766832, FLOPs: 273000402176}
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics: {}
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics: {}
