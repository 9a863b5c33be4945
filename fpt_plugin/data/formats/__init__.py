"""Label formats. Each is one module, with its detection, splits, options and parser.

:func:`resolve_dataset` finds a dataset for ``fpt init``, and :func:`read_annotations` reads one
split of a generated config.
"""

from .annotation_set import AnnotationSet, LabelOptions, check_masks, is_missing_mask
from .coco import CocoFormat
from .dataset import DatasetOptions, LabeledImage, ResolvedDataset, ResolvedSplit
from .instance_format import BACKGROUND
from .instance_masks import InstanceMaskFormat
from .label_maps import LabelMapFormat
from .labelme import LabelMeFormat
from .mask_files import pair_with_labels
from .mask_images import LabelValue, read_label_map
from .merged_splits import read_merged_annotations
from .registry import get_format, read_annotations, register_format, resolve_dataset
from .voc import VocFormat
from .yolo import YoloFormat

register_format(CocoFormat())
register_format(VocFormat())
register_format(YoloFormat())
register_format(LabelMeFormat())
register_format(InstanceMaskFormat())
register_format(LabelMapFormat())

__all__ = [
    "BACKGROUND",
    "AnnotationSet",
    "DatasetOptions",
    "LabelOptions",
    "LabelValue",
    "LabeledImage",
    "ResolvedDataset",
    "ResolvedSplit",
    "check_masks",
    "get_format",
    "is_missing_mask",
    "pair_with_labels",
    "read_annotations",
    "read_label_map",
    "read_merged_annotations",
    "register_format",
    "resolve_dataset",
]
