# From python -m benchmarks.zoo. FLOPs are multiply-adds. No model has been trained.
Collections:
- {Name: ViTPyramid, README: configs/vit/README.md}
Models:
- Name: faster-rcnn_dinov2-s_fpn_1x_coco
  In Collection: ViTPyramid
  Config: configs/vit/faster-rcnn_dinov2-s_fpn_1x_coco.py
  Metadata: {Training Data: COCO, Parameters: 40247008, FLOPs: 396304797952}
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics: {}
- Name: faster-rcnn_dinov2-s_latent-fpt_1x_coco
  In Collection: ViTPyramid
  Config: configs/vit/faster-rcnn_dinov2-s_latent-fpt_1x_coco.py
  Metadata: {Training Data: COCO, Parameters: 40452582, FLOPs: 399123251456}
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics: {}
- Name: fpn_dinov2-s_4xb2-80k_cityscapes-512x1024
  In Collection: ViTPyramid
  Config: configs/vit/fpn_dinov2-s_4xb2-80k_cityscapes-512x1024.py
  Metadata: {Training Data: Cityscapes, Parameters: 26972627, FLOPs: 1005316219904}
  Results:
  - Task: Semantic Segmentation
    Dataset: Cityscapes
    Metrics: {}
- Name: grounded-logits_dinov2-s_4xb2-80k_cityscapes-512x1024
  In Collection: ViTPyramid
  Config: configs/vit/grounded-logits_dinov2-s_4xb2-80k_cityscapes-512x1024.py
  Metadata: {Training Data: Cityscapes, Parameters: 27181339, FLOPs: 1012416668672}
  Results:
  - Task: Semantic Segmentation
    Dataset: Cityscapes
    Metrics: {}
- Name: latent-fpt_dinov2-s_4xb2-80k_cityscapes-512x1024
  In Collection: ViTPyramid
  Config: configs/vit/latent-fpt_dinov2-s_4xb2-80k_cityscapes-512x1024.py
  Metadata: {Training Data: Cityscapes, Parameters: 27178201, FLOPs: 1010806055936}
  Results:
  - Task: Semantic Segmentation
    Dataset: Cityscapes
    Metrics: {}
- Name: mask-rcnn_dinov2-s_fpn_1x_coco
  In Collection: ViTPyramid
  Config: configs/vit/mask-rcnn_dinov2-s_fpn_1x_coco.py
  Metadata: {Training Data: COCO, Parameters: 42890288, FLOPs: 449290653952}
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics: {}
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics: {}
- Name: mask-rcnn_dinov2-s_latent-fpt_1x_coco
  In Collection: ViTPyramid
  Config: configs/vit/mask-rcnn_dinov2-s_latent-fpt_1x_coco.py
  Metadata: {Training Data: COCO, Parameters: 43095862, FLOPs: 452109107456}
  Results:
  - Task: Object Detection
    Dataset: COCO
    Metrics: {}
  - Task: Instance Segmentation
    Dataset: COCO
    Metrics: {}
