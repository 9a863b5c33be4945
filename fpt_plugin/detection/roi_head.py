"""mmdet's RoI head, with its mask logits upsampled by grounding."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import MaskRCNN, StandardRoIHead
from mmdet.structures.bbox import bbox2roi
from mmdet.structures.mask import mask_target
from mmengine import ConfigDict
from mmengine.registry import MODELS
from torch import Tensor

from ..functional.checks import check_int
from ..functional.precision import upcast_to_float32
from ..models.guided_features import GuidedModel, get_image
from ..models.layers.mask_upsampler import MaskUpsampler


@MODELS.register_module()
class GuidedMaskRCNN(GuidedModel, MaskRCNN):
    """mmdet's ``MaskRCNN``, whose feature maps carry the image for a :class:`GroundedRoIHead`."""


@MODELS.register_module()
class GroundedRoIHead(StandardRoIHead):
    """``StandardRoIHead`` that doubles the resolution of its masks, along the edges of the image.

    The mask head is trained as usual. A second loss, on the upsampled logits, trains only the
    grounding, which has so few parameters that some of the positive RoIs suffice.

    Args:
        window: The side length of grounding's window in the mask head's logits: 3, 5 or 7.
        grounded_rois: The number of RoIs in each training image that the second loss is on.
        kwargs: The arguments of ``StandardRoIHead``, with a ``mask_head``.
    """

    def __init__(self, window: int = 5, grounded_rois: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_int("grounded_rois", grounded_rois, minimum=1)
        if not self.with_mask:
            raise ValueError("GroundedRoIHead needs a mask_head")
        self.grounded_rois = grounded_rois
        self.upsampler = MaskUpsampler(window)

    def _upsample_masks(
        self, x: Sequence[Tensor], rois: Tensor, logits: Tensor, labels: Tensor
    ) -> Tensor:
        """Return the upsampled channel (N, 1, 2h, 2w) of each label in ``logits`` (N, C, h, w)."""
        image = get_image(x, self, "GuidedMaskRCNN")
        channels = torch.zeros_like(labels) if self.mask_head.class_agnostic else labels
        selected = logits[torch.arange(len(logits), device=logits.device), channels][:, None]
        if len(rois):
            return self.upsampler(image, rois, selected)
        # Every process of a distributed run must use every layer, so a whole image stands in.
        whole = rois.new_tensor([[0, 0, 0, image.shape[3], image.shape[2]]])
        return self.upsampler(image, whole, selected.new_zeros(1, *selected.shape[1:]))[:0]

    def mask_loss(
        self, x: Sequence[Tensor], sampling_results: list, bbox_feats: Tensor, instances: list
    ) -> dict:
        """Return ``StandardRoIHead``'s result, with ``loss_grounded_mask`` among its losses."""
        results = super().mask_loss(x, sampling_results, bbox_feats, instances)
        # An image's ground-truth boxes come first, and so its last RoIs are proposals.
        last = slice(-self.grounded_rois, None)
        boxes = [result.pos_priors[last] for result in sampling_results]
        gt_indices = [result.pos_assigned_gt_inds[last] for result in sampling_results]
        labels = torch.cat([result.pos_gt_labels[last] for result in sampling_results])
        roi_counts = [len(result.pos_priors) for result in sampling_results]
        image_logits = results["mask_preds"].detach().split(roi_counts)
        logits = torch.cat([rows[last] for rows in image_logits])
        grounded = upcast_to_float32(self._upsample_masks(x, bbox2roi(boxes), logits, labels)[:, 0])
        masks = [item.masks for item in instances]
        targets = mask_target(boxes, gt_indices, masks, ConfigDict(mask_size=grounded.shape[1:]))
        total = F.binary_cross_entropy_with_logits(grounded, targets, reduction="sum")
        results["loss_mask"]["loss_grounded_mask"] = total / max(grounded.numel(), 1)
        return results

    def predict_mask(
        self, x: Sequence[Tensor], batch_img_metas: list, results_list: list, rescale: bool = False
    ) -> list:
        """Return ``results_list``, with the mask of each detection."""
        rois = bbox2roi([results.bboxes for results in results_list])
        if not len(rois):
            return super().predict_mask(x, batch_img_metas, results_list, rescale)
        labels = torch.cat([results.labels for results in results_list])
        logits = self._mask_forward(x, rois)["mask_preds"]
        # The mask head selects the channel of each label again.
        grounded = self._upsample_masks(x, rois, logits, labels).expand(-1, logits.shape[1], -1, -1)
        return self.mask_head.predict_by_feat(
            mask_preds=grounded.split([len(results) for results in results_list]),
            results_list=results_list,
            batch_img_metas=batch_img_metas,
            rcnn_test_cfg=self.test_cfg,
            rescale=rescale,
        )
