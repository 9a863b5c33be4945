"""The inference of Faster R-CNN and Mask R-CNN, in a form that torch exports. Requires mmdet.

mmdet's own branches on the number of boxes. Here, a list of candidates has a fixed length, and a
negative score marks an unused entry.
"""

from collections.abc import Sequence
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox
from torch import Tensor, nn
from torchvision.ops import nms

from .image_graphs import build_mask_graph
from .network import Network, flatten_parts
from .support import UnsupportedPartError, check_type, check_value

DETECTORS = ("FasterRCNN", "MaskRCNN", "GuidedMaskRCNN", "TwoStageDetector", "TiledDetector")
BBOX_HEADS = ("BBoxHead", "ConvFCBBoxHead", "Shared2FCBBoxHead", "Shared4Conv1FCBBoxHead")
UNUSED_SCORE = -1.0


def _check_positive(key: str, value: float) -> None:
    if value <= 0:
        raise UnsupportedPartError(f"{key}={value!r}", "it must be positive")


def _check_stage(key: str, test_cfg: dict, limit_names: Sequence[str]) -> None:
    nms_cfg = test_cfg.get("nms") or {}
    check_value(f"{key}.nms.type", nms_cfg.get("type", "nms") if nms_cfg else None, ["nms"])
    for name in sorted(nms_cfg.keys() - {"type", "iou_threshold", "split_thr"}):
        raise UnsupportedPartError(f"{key}.nms.{name}", "NMS supports only iou_threshold")
    for name in limit_names:
        _check_positive(f"{key}.{name}", test_cfg.get(name, -1))


def _check_roi_extractor(key: str, extractor: Any) -> None:
    check_type(key, extractor, ["SingleRoIExtractor"])
    check_type(f"{key}.roi_layer", extractor.roi_layers[0], ["RoIAlign"])
    check_value(f"{key}.roi_layer.pool_mode", extractor.roi_layers[0].pool_mode, ["avg"])


def _check_detector(model: Any) -> None:
    check_type("model", model, DETECTORS)
    rpn_head = getattr(model, "rpn_head", None)
    check_type("model.rpn_head", rpn_head, ["RPNHead"])
    check_value("model.rpn_head.loss_cls.use_sigmoid", model.rpn_head.use_sigmoid_cls, [True])
    roi_head = model.roi_head
    check_type("model.roi_head", roi_head, ["StandardRoIHead", "GroundedRoIHead"])
    bbox_head = roi_head.bbox_head
    check_type("model.roi_head.bbox_head", bbox_head, BBOX_HEADS)
    check_value("model.roi_head.bbox_head.with_reg", bbox_head.with_reg, [True])
    if bbox_head.custom_cls_channels:
        check_type("model.roi_head.bbox_head.loss_cls", bbox_head.loss_cls, ["CrossEntropyLoss"])
    for key, head in (("model.rpn_head", model.rpn_head), ("model.roi_head.bbox_head", bbox_head)):
        check_type(f"{key}.bbox_coder", head.bbox_coder, ["DeltaXYWHBBoxCoder"])
    _check_roi_extractor("model.roi_head.bbox_roi_extractor", roi_head.bbox_roi_extractor)
    _check_stage("model.test_cfg.rpn", model.test_cfg.rpn, ["nms_pre", "max_per_img"])
    _check_stage("model.test_cfg.rcnn", model.test_cfg.rcnn, ["max_per_img"])
    if roi_head.with_mask:
        check_type("model.roi_head.mask_head", roi_head.mask_head, ["FCNMaskHead"])
        _check_roi_extractor("model.roi_head.mask_roi_extractor", roi_head.mask_roi_extractor)
        _check_positive("model.test_cfg.rcnn.mask_thr_binary", model.test_cfg.rcnn.mask_thr_binary)


def _select_top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the ``count`` highest ``scores`` and their indices, padded with unused entries."""
    top_scores, indices = F.pad(scores, (0, count), value=UNUSED_SCORE).topk(count)
    return top_scores, torch.where(top_scores < 0, 0, indices)


def _find_indices(condition: Tensor) -> Tensor:
    return condition.nonzero()[:, 0]


def _suppress_duplicates(boxes: Tensor, scores: Tensor, nms_cfg: dict) -> Tensor:
    """Return ``scores`` with the entries that NMS removes marked as unused."""
    candidates = _find_indices(scores >= 0)
    kept = candidates[nms(boxes[candidates], scores[candidates], nms_cfg["iou_threshold"])]
    return torch.full_like(scores, UNUSED_SCORE).scatter(0, kept, scores[kept])


def _decode_boxes(coder: Any, priors: Tensor, deltas: Tensor, limits: Tensor) -> Tensor:
    """Return the boxes (n, k, 4) of ``deltas`` (n, 4 k), clipped to the xyxy ``limits``."""
    options = dict(add_ctr_clamp=coder.add_ctr_clamp, ctr_clamp=coder.ctr_clamp)
    # The coder's own method calls an exporter-specific function that mmdet 3 has removed.
    boxes = delta2bbox(priors, deltas, coder.means, coder.stds, **options).unflatten(1, (-1, 4))
    return boxes.clamp(min=0).minimum(limits) if coder.clip_border else boxes


class DetectorNetwork(Network):
    """Returns ``boxes`` in the image, ``scores``, ``labels`` and any ``mask_probabilities``."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        _check_detector(model)
        mask_names = ("masks",) if self.model.with_mask else ()
        self.output_names = ("boxes", "scores", "labels", *mask_names)
        self.settings = dict(score_threshold=float(self.model.test_cfg.rcnn.score_thr))

    def run_head(self, features: tuple[Tensor, ...], inputs: Tensor) -> dict[str, list[Tensor]]:
        logits, deltas = self.model.rpn_head(features)
        return {"model.rpn_head": [*logits, *deltas]}

    def _propose_boxes(self, outputs: list[Tensor], limits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the proposals (max_per_img, 4) of the RPN's ``outputs``, and their scores."""
        head = self.model.rpn_head
        cfg = self.model.test_cfg.rpn
        level_count = len(outputs) // 2
        sizes = [x.shape[2:] for x in outputs[:level_count]]
        level_boxes = []
        level_scores = []
        for level, anchors in enumerate(head.prior_generator.grid_priors(sizes, device="cpu")):
            logits, deltas = (x[0].permute(1, 2, 0) for x in outputs[level::level_count])
            scores, indices = _select_top(logits.flatten().sigmoid(), cfg.nms_pre)
            deltas = deltas.reshape(-1, 4)[indices]
            boxes = _decode_boxes(head.bbox_coder, anchors[indices], deltas, limits)[:, 0]
            if cfg.get("min_bbox_size", -1) >= 0:
                short_sides = (boxes[:, 2:] - boxes[:, :2]).amin(1)
                scores = torch.where(short_sides > cfg.min_bbox_size, scores, UNUSED_SCORE)
            level_boxes.append(boxes)
            level_scores.append(_suppress_duplicates(boxes, scores, cfg.nms))
        scores, indices = _select_top(torch.cat(level_scores), cfg.max_per_img)
        return torch.cat(level_boxes)[indices], scores

    def _pool_boxes(
        self, extractor: Any, features: Sequence[Tensor], boxes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the RoI features of ``boxes``, grouped by pyramid level, and the row of each box.

        A head's outputs are far cheaper to reorder than its inputs.
        """
        rois = F.pad(boxes, (1, 0))
        levels = extractor.map_roi_levels(rois, extractor.num_inputs)
        groups = [_find_indices(levels == level) for level in range(extractor.num_inputs)]
        level_features = []
        for layer, x, indices in zip(extractor.roi_layers, features, groups, strict=False):
            options = (layer.spatial_scale, *layer.output_size, layer.sampling_ratio, layer.aligned)
            level_features.append(torch.ops.torchvision.roi_align(x, rois[indices], *options))
        pooled = torch.cat(level_features)
        order = torch.cat(groups)
        rows = torch.zeros_like(levels).index_put((order,), torch.arange(order.shape[0]))
        roi_head = self.model.roi_head
        return roi_head.shared_head(pooled) if roi_head.with_shared_head else pooled, rows

    def _detect_objects(
        self,
        features: Sequence[Tensor],
        rpn_outputs: list[Tensor],
        limits: Tensor,
        threshold: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the boxes in the resized image, scores and labels, in descending score."""
        roi_head = self.model.roi_head
        head = roi_head.bbox_head
        cfg = self.model.test_cfg.rcnn
        proposals, proposal_scores = self._propose_boxes(rpn_outputs, limits)
        pooled, rows = self._pool_boxes(roi_head.bbox_roi_extractor, features, proposals)
        logits, deltas = (x[rows] for x in head(pooled))
        scores = logits.softmax(1)[:, :-1]  # (proposals, classes)
        is_candidate = (scores > threshold) & (proposal_scores[:, None] >= 0)
        boxes = _decode_boxes(head.bbox_coder, proposals, deltas, limits)
        boxes = boxes.expand(-1, head.num_classes, -1)
        # An offset for each class keeps NMS from comparing boxes of different classes.
        offsets = torch.arange(head.num_classes)[:, None] * (boxes.max() - boxes.min() + 1)
        scores = torch.where(is_candidate, scores, UNUSED_SCORE).flatten()
        scores = _suppress_duplicates((boxes + offsets).flatten(0, 1), scores, cfg.nms)
        scores, indices = _select_top(scores, cfg.max_per_img)
        used = _find_indices(scores >= 0)
        indices = indices[used]
        return boxes.flatten(0, 1)[indices], scores[used], indices % head.num_classes

    def forward(
        self, inputs: Tensor, image_size: Tensor, resized_size: Tensor, score_threshold: Tensor
    ) -> dict[str, Tensor]:
        parts = self.run_parts(inputs)
        *_, features, rpn_outputs = parts.values()
        image_limits, limits = (size[[1, 0, 1, 0]].float() for size in (image_size, resized_size))
        boxes, scores, labels = self._detect_objects(features, rpn_outputs, limits, score_threshold)
        outputs = dict(boxes=boxes / limits * image_limits, scores=scores, labels=labels)
        roi_head = self.model.roi_head
        if roi_head.with_mask:
            head = roi_head.mask_head
            pooled, rows = self._pool_boxes(roi_head.mask_roi_extractor, features, boxes)
            channels = torch.zeros_like(labels) if head.class_agnostic else labels
            logits = head(pooled)[rows, channels]
            if hasattr(roi_head, "upsampler"):
                # One more RoI, because onnxruntime cannot reshape an empty batch.
                rois = F.pad(boxes, (1, 0, 1, 0))
                padded = F.pad(logits, (0, 0, 0, 0, 1, 0))[:, None]
                logits = roi_head.upsampler(inputs, rois, padded)[1:, 0]
            outputs["mask_probabilities"] = logits.sigmoid()
        return flatten_parts(parts) | outputs

    def build_output_graphs(self) -> list[onnx.ModelProto]:
        if not self.model.with_mask:
            return []
        return [build_mask_graph(float(self.model.test_cfg.rcnn.mask_thr_binary))]
