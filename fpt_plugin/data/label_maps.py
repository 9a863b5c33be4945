"""The datasets, transforms and metric of ``fpt init``'s segmentors. Requires mmseg."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets import BaseSegDataset
from mmseg.datasets.transforms.transforms import RandomCrop, Resize
from mmseg.registry import DATASETS, TRANSFORMS

from ..errors import UsageError
from .aligned_crop import draw_aligned_offset, record_crop
from .formats import (
    AnnotationSet,
    LabelOptions,
    LabelValue,
    pair_with_labels,
    read_label_map,
    read_merged_annotations,
)
from .masks import rasterize_masks
from .metrics.iou import CountedIoUMetric  # noqa: F401  (generated configs need it registered)
from .subset import Subset
from .transforms import remove_upstream_loader

UNSUPPORTED_ARGUMENTS = {"ann_file", "img_suffix", "seg_map_suffix", "reduce_zero_label"}
CROP_CANDIDATES = 8
# The stride at which the labels of a candidate crop are sampled.
CROP_SCORE_STRIDE = 8


@DATASETS.register_module()
class LabelMapDataset(BaseSegDataset):
    """A directory of images and a directory of label maps, which ``LoadLabelMap`` reads.

    Args:
        label_values: The pixel value of each class in the label maps: all integers, or all
            colors such as ``"#804080"``. A class that the label maps cannot have is None.
        ignore_values: The values of unlabeled pixels.
        subset: The fields of ``Subset``, if the split has only some of the images.
        other_splits: The ``img_dir``, label directory ``ann_file`` and ``subset`` of each further
            split to include.
        kwargs: The arguments of ``BaseSegDataset``, except those that select files or values.
    """

    def __init__(
        self,
        label_values: Sequence[LabelValue | None],
        ignore_values: Sequence[LabelValue] = (),
        subset: dict | None = None,
        other_splits: Sequence[dict] = (),
        **kwargs: Any,
    ) -> None:
        self.subset = Subset.from_config(subset)
        self.other_splits = other_splits
        self.label_values = list(label_values)
        self.ignore_values = list(ignore_values)
        values = [value for value in label_values if value is not None] + self.ignore_values
        if len(set(values)) < len(values) or len(set(map(type, values))) != 1:
            raise UsageError(
                f"label_values and ignore_values must differ, and be of one type; got {values}"
            )
        if unsupported := kwargs.keys() & UNSUPPORTED_ARGUMENTS:
            raise UsageError(f"LabelMapDataset does not take {', '.join(sorted(unsupported))}")
        kwargs["pipeline"] = remove_upstream_loader(kwargs.get("pipeline", ()))
        super().__init__(**kwargs)
        if len(label_values) != len(self.metainfo.get("classes", ())):
            raise UsageError(f"label_values={label_values} needs one of metainfo.classes for each")

    def load_data_list(self) -> list[dict]:
        """Return one record for each image, with the map from pixel values to labels."""
        labels: dict = {
            value: label for label, value in enumerate(self.label_values) if value is not None
        }
        labels |= dict.fromkeys(self.ignore_values, self.ignore_index)
        prefixes = self.data_prefix
        splits = [(prefixes["img_path"], prefixes["seg_map_path"], self.subset)]
        splits += [
            (x["img_dir"], x["ann_file"], Subset.from_config(x["subset"]))
            for x in self.other_splits
        ]
        pairs: dict[Path, Path] = {}
        for image_dir, label_dir, subset in splits:
            pairs.update(pair_with_labels(Path(image_dir), Path(label_dir), subset))
        return [
            dict(img_path=str(path), seg_map_path=str(label_path), labels=labels, seg_fields=[])
            for path, label_path in pairs.items()
        ]


@DATASETS.register_module()
class PaintedDataset(BaseSegDataset):
    """Instance masks or polygons, rasterized to label maps. Uncovered pixels have label 0.

    It takes the arguments of ``NamedCocoDataset``, with the images in ``data_prefix.img_path``.
    """

    def __init__(
        self,
        label_options: dict | None = None,
        subset: dict | None = None,
        other_splits: Sequence[dict] = (),
        **kwargs: Any,
    ) -> None:
        self.label_options = LabelOptions(**label_options or {})
        self.subset = Subset.from_config(subset)
        self.other_splits = other_splits
        kwargs["pipeline"] = remove_upstream_loader(kwargs.get("pipeline", ()))
        super().__init__(**kwargs)

    def read_annotations(self) -> AnnotationSet:
        """Return the images, categories and annotations of this split."""
        image_dir = self.data_prefix["img_path"]
        return read_merged_annotations(
            self.ann_file, image_dir, self.label_options, self.subset, self.other_splits
        )

    def load_data_list(self) -> list[dict]:
        """Return one record for each image, with its ``shapes`` in rasterization order."""
        annotation_set = self.read_annotations()
        shapes = annotation_set.get_label_map_shapes(self.metainfo["classes"], self.ignore_index)
        return [
            dict(
                img_path=str(annotation_set.image_dir / image["file_name"]),
                width=image["width"],
                height=image["height"],
                shapes=shapes[image["id"]],
                seg_fields=[],
            )
            for image in annotation_set.images
        ]


@TRANSFORMS.register_module()
class LoadLabelMap(BaseTransform):
    """mmseg's ``LoadAnnotations``, for a :class:`LabelMapDataset` or a :class:`PaintedDataset`."""

    def transform(self, results: dict) -> dict:
        """Return ``results`` with the label map in ``gt_seg_map``."""
        if "shapes" in results:
            label_map = rasterize_masks(results["shapes"], (results["width"], results["height"]))
        elif (path := results.get("seg_map_path")) is not None:
            label_map = read_label_map(path, results["labels"])
        else:
            # mmseg's inference functions keep this transform, and pass it only an image.
            return results
        return results | dict(
            gt_seg_map=label_map, seg_fields=[*results["seg_fields"], "gt_seg_map"]
        )


@TRANSFORMS.register_module()
class AlignedCrop(RandomCrop):
    """mmseg's ``RandomCrop``, at offsets where ``FeatureCacheHook`` can crop the feature maps.

    Args:
        crop_size: The height and width.
        class_weights: With these, the crop is one of several random candidates, drawn by the
            square of the sum of its pixels' weights. Small crops then seldom miss the rare classes.
    """

    def __init__(self, crop_size: tuple[int, int], class_weights: Sequence[float] = ()) -> None:
        super().__init__(tuple(crop_size))
        # Ignored pixels have no weight.
        self.label_weights = np.pad(np.array(class_weights, float), (0, self.ignore_index + 1))

    def _score_crop(self, label_map: np.ndarray, top: int, left: int) -> float:
        height, width = self.crop_size
        labels = label_map[top : top + height, left : left + width]
        return self.label_weights[labels[::CROP_SCORE_STRIDE, ::CROP_SCORE_STRIDE]].sum() ** 2

    def crop_bbox(self, results: dict) -> tuple[int, int, int, int]:
        """Return the top, bottom, left and right of a random crop."""
        height, width = self.crop_size
        offsets = [
            draw_aligned_offset(results["img"], (height, width)) for _ in range(CROP_CANDIDATES)
        ]
        scores = np.array([self._score_crop(results["gt_seg_map"], *x) for x in offsets])
        index = np.random.choice(len(offsets), p=scores / scores.sum()) if scores.any() else 0
        top, left = offsets[index]
        record_crop(results, (top, left))
        return top, top + height, left, left + width


@TRANSFORMS.register_module()
class CenteredResize(Resize):
    """mmseg's ``Resize``, with each label sampled at the center of its pixel.

    mmseg samples it at the top left corner, which shifts the labels by up to half a pixel against
    the bilinearly resized image.
    """

    def _resize_seg(self, results: dict) -> None:
        size = results["img"].shape[1::-1]
        for key in results.get("seg_fields", []):
            results[key] = cv2.resize(results[key], size, interpolation=cv2.INTER_NEAREST_EXACT)


@TRANSFORMS.register_module()
class SubsampleLabelMap(BaseTransform):
    """Halves a label map's sides, by keeping the same random pixel of each 2x2 block.

    ``SegRescale`` always keeps the top left one, so a model learns edges half a pixel off.
    """

    def transform(self, results: dict) -> dict:
        """Return ``results`` with the smaller ``gt_seg_map``."""
        label_map = results["gt_seg_map"]
        row, column = np.random.randint(2, size=2)
        # A block at an odd border has one row or column.
        padded = np.pad(label_map, [(0, side % 2) for side in label_map.shape], "edge")
        return results | dict(gt_seg_map=padded[row::2, column::2])
