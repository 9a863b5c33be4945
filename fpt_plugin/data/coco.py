"""The dataset, crop and metric of ``fpt init``'s detectors. Requires mmdet."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

from mmdet.datasets import CocoDataset
from mmdet.datasets.api_wrappers import COCO
from mmdet.datasets.transforms import RandomCrop
from mmdet.registry import DATASETS, METRICS, TRANSFORMS
from mmengine.logging import print_log

from ..constants import COCO_MAX_DETECTIONS
from .aligned_crop import draw_aligned_offset, record_crop
from .cropped_masks import use_cropped_masks
from .formats import AnnotationSet, LabelOptions, read_merged_annotations
from .metrics.coco import FastCocoMetric
from .subset import Subset
from .transforms import remove_upstream_loader


@DATASETS.register_module()
class NamedCocoDataset(CocoDataset):
    """``CocoDataset`` whose labels follow ``metainfo.classes`` by name, not the file's order.

    Args:
        label_options: The fields of ``LabelOptions``. For a format with one file for each image,
            ``ann_file`` is the directory of those files.
        subset: The fields of ``Subset``, if the split has only some of the images.
        other_splits: The ``ann_file``, ``img_dir`` and ``subset`` of each further split to include.
        kwargs: The other arguments of ``CocoDataset``.
    """

    METAINFO: ClassVar[dict] = {}

    def __init__(
        self,
        *args: Any,
        label_options: dict | None = None,
        subset: dict | None = None,
        other_splits: Sequence[dict] = (),
        **kwargs: Any,
    ) -> None:
        self.label_options = LabelOptions(**label_options or {})
        self.subset = Subset.from_config(subset)
        self.other_splits = other_splits
        kwargs["pipeline"] = use_cropped_masks(remove_upstream_loader(kwargs.get("pipeline", ())))
        super().__init__(*args, **kwargs)

    def read_annotations(self) -> AnnotationSet:
        """Return the images, categories and annotations of this split."""
        image_dir = self.data_prefix["img"]
        return read_merged_annotations(
            self.ann_file, image_dir, self.label_options, self.subset, self.other_splits
        )

    def load_data_list(self) -> list[dict]:
        """Return one record for each image, in ``CocoDataset``'s format."""
        annotation_set = self.read_annotations()
        self.summary = annotation_set.summary
        self.cat_ids = annotation_set.get_category_ids(self.metainfo["classes"])
        self.cat2label = {category_id: label for label, category_id in enumerate(self.cat_ids)}
        self.cat_img_map = defaultdict(list)
        by_image = defaultdict(list)
        for annotation in annotation_set.annotations:
            self.cat_img_map[annotation["category_id"]].append(annotation["image_id"])
            by_image[annotation["image_id"]].append(annotation)
        raw_records = (
            dict(raw_img_info=dict(image, img_id=image["id"]), raw_ann_info=by_image[image["id"]])
            for image in annotation_set.images
        )
        return [self.parse_data_info(record) for record in raw_records]


def _apply_voc_difficult_rule(annotation: dict) -> dict:
    """Return the annotation, changed if necessary so that pycocotools scores it as VOC does.

    A crowd ignores any detection inside it, but a difficult object ignores only a detection that
    matches it. pycocotools does the latter for an object whose area is outside the scored range.
    """
    return annotation | dict(iscrowd=0, area=-1) if annotation.get("is_difficult") else annotation


@TRANSFORMS.register_module()
class AlignedCrop(RandomCrop):
    """mmdet's ``RandomCrop``, at offsets where ``FeatureCacheHook`` can crop the feature maps.

    Args:
        crop_size: The height and width, unlike in ``RandomCrop``. A crop may have no object.
    """

    def __init__(self, crop_size: tuple[int, int]) -> None:
        super().__init__(tuple(crop_size[::-1]), allow_negative_crop=True)

    def _crop_data(self, results: dict, crop_size: tuple[int, int], *args: Any) -> dict:
        self.offset = draw_aligned_offset(results["img"], crop_size)
        record_crop(results, self.offset)
        return super()._crop_data(results, crop_size, *args)

    def _rand_offset(self, margin: tuple[int, int]) -> tuple[int, int]:
        return self.offset


@METRICS.register_module()
class NamedCocoMetric(FastCocoMetric):
    """``CocoMetric`` for a :class:`NamedCocoDataset`. It scores only the predicted images.

    Args:
        ann_file: The dataset's label file or directory.
        img_dir: The image directory, for the sizes that the annotations omit.
        label_options: As in the dataset.
        max_detections: The number of detections that count for each image. COCO's AP uses 100.
        subset: As in the dataset.
        other_splits: As in the dataset.
        kwargs: The other arguments of ``CocoMetric``.
    """

    def __init__(
        self,
        ann_file: str,
        img_dir: str,
        label_options: dict | None = None,
        max_detections: int = COCO_MAX_DETECTIONS,
        subset: dict | None = None,
        other_splits: Sequence[dict] = (),
        **kwargs: Any,
    ) -> None:
        if max_detections < COCO_MAX_DETECTIONS:
            raise ValueError(
                f"max_detections must be at least {COCO_MAX_DETECTIONS}, got {max_detections}"
            )
        if max_detections > COCO_MAX_DETECTIONS:
            kwargs.setdefault("proposal_nums", (10, COCO_MAX_DETECTIONS, max_detections))
        super().__init__(**kwargs)
        options = LabelOptions(**label_options or {})
        self.annotation_set = read_merged_annotations(
            ann_file, img_dir, options, Subset.from_config(subset), other_splits
        )
        self.max_detections = max_detections
        self._coco_api = COCO()
        # Exported results have the dataset's own ids. The temporary files for scoring do not.
        self.export_prefix = kwargs.get("outfile_prefix")
        self.outfile_prefix = None

    def _index_ground_truth(self, category_ids: list) -> dict[Any, int]:
        """Load the annotations into the COCO API with new ids, and return each image's new id."""
        # pycocotools breaks ties between scores by image id, so the new ids follow the file names.
        images = sorted(self.annotation_set.images, key=lambda image: image["file_name"])
        image_ids = {image["id"]: new_id for new_id, image in enumerate(images, start=1)}
        labels = {category_id: label for label, category_id in enumerate(category_ids)}
        classes = self.dataset_meta["classes"]
        self._coco_api.dataset = dict(
            info={},
            images=[image | {"id": image_ids[image["id"]]} for image in images],
            categories=[dict(id=label, name=name) for label, name in enumerate(classes)],
            annotations=[
                dict(
                    _apply_voc_difficult_rule(annotation),
                    image_id=image_ids[annotation["image_id"]],
                    category_id=labels[annotation["category_id"]],
                )
                for annotation in self.annotation_set.annotations
                if annotation["category_id"] in labels
            ],
        )
        self._coco_api.createIndex()
        return image_ids

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Return COCO's metrics for ``results``, a list of (ground truth, prediction) pairs."""
        category_ids = self.annotation_set.get_category_ids(self.dataset_meta["classes"])
        if self.export_prefix is not None:
            self.cat_ids = category_ids
            self.results2json([prediction for _, prediction in results], self.export_prefix)
        if self.format_only:
            return {}
        image_ids = self._index_ground_truth(category_ids)
        results = [
            (ground_truth, prediction | {"img_id": image_ids[prediction["img_id"]]})
            for ground_truth, prediction in results
        ]
        self.cat_ids = list(range(len(category_ids)))
        self.img_ids = [prediction["img_id"] for _, prediction in results]
        if self.max_detections > COCO_MAX_DETECTIONS:
            print_log(
                f"mAP counts max_detections={self.max_detections} detections for each image. "
                f"COCO's counts {COCO_MAX_DETECTIONS}",
                "current",
            )
        return super().compute_metrics(results)
