"""The annotations of one split in COCO's strict form, whatever format they were read from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ..files import normalize_name
from .geometry import convert_box_to_polygon
from .orientation import orient_image_sizes

# Why an annotation is neither trained on nor evaluated.
CROWD = "marked iscrowd"
IGNORED = "marked ignore"
DIFFICULT = "marked difficult"
DEGENERATE = "with a polygon of no area"
TINY = "under a pixel wide or high"
OUTSIDE = "outside their image"
# These stay as ignore regions, in which a detection is neither a true nor a false positive.
IGNORE_REGION_REASONS = (CROWD, IGNORED, DIFFICULT, DEGENERATE)


class MissingMasksError(UsageError):
    """A model that predicts masks has objects without one."""


@dataclass(frozen=True)
class LabelOptions:
    """A config's ``label_options``: what one file cannot always show of the whole dataset.

    Args:
        format: The name of a registered format, such as ``coco`` or ``yolo``.
        class_file: The file that names the classes of YOLO labels or of instance masks, as a path
            from the label directory.
        with_masks: Whether an object needs a mask.
        crowds_are_objects: Whether an RLE mask with ``iscrowd=1`` is one object, as brush tools
            export it.
        sizes_are_unturned: Whether the stated image sizes ignore the EXIF orientation, though the
            boxes follow it.
        keypoint_value_count: How many keypoint values follow the box in a YOLO row, if
            ``class_file`` does not have ``kpt_shape``.
    """

    format: str = "coco"
    class_file: str | None = None
    with_masks: bool = False
    crowds_are_objects: bool = False
    sizes_are_unturned: bool = False
    keypoint_value_count: int = 0


@dataclass(frozen=True)
class Quirks:
    """What a strict COCO reader would misread in a split."""

    rotated_count: int = 0
    negative_size_count: int = 0
    degenerate_count: int = 0
    # Evidence for the LabelOptions of the same names.
    crowds_are_objects: bool = False
    sizes_are_unturned: bool = False


@dataclass(frozen=True)
class AnnotationSet:
    """A split's COCO records, with every field filled in.

    Attributes:
        path: The label file or directory.
        image_dir: The directory that each image's ``file_name`` is relative to.
        images: Records with ``id``, ``file_name``, ``width`` and ``height``.
        categories: Records with ``id`` and a unique ``name``.
        annotations: The objects and, with ``iscrowd=1``, the ignore regions.
        regions: Masks without a class, which only label maps show: unlabeled pixels if
            ``is_void``, and otherwise background. A higher ``layer`` covers a lower one.
        skipped: The number of annotations that are not used, by reason.
        quirks: What the parser had to correct.
        label_files: The label file of each image id, in a format with one file for each image.
        unlabeled_images: The images that are left out for lack of a label file.
        notes: Messages about the files that are left out.
    """

    path: Path
    image_dir: Path
    images: Sequence[dict]
    categories: Sequence[dict]
    annotations: Sequence[dict]
    regions: Sequence[dict] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)
    quirks: Quirks = Quirks()
    label_files: Mapping[Any, Path] = field(default_factory=dict)
    unlabeled_images: Sequence[Path] = ()
    notes: Sequence[str] = ()

    @property
    def class_counts(self) -> dict[str, int]:
        """The number of annotations of each category, by name and in the categories' order."""
        counts = Counter(
            each["category_id"] for each in self.annotations if not each.get("is_void")
        )
        return {category["name"]: counts[category["id"]] for category in self.categories}

    @property
    def has_crowds(self) -> bool:
        """Whether any annotation is skipped for ``iscrowd=1``."""
        return CROWD in self.skipped

    @property
    def summary(self) -> str:
        """The numbers of objects found, used and skipped, with the reasons."""
        skipped = Counter(self.skipped)
        used_count = sum(not each["iscrowd"] for each in self.annotations)
        text = (
            f"{used_count + skipped.total()} objects found, {used_count} used, "
            f"{skipped.total()} skipped"
        )
        reasons = ", ".join(f"{count} {reason}" for reason, count in skipped.most_common())
        return f"{text} ({reasons})" if reasons else text

    def apply_options(self, options: LabelOptions) -> "AnnotationSet":
        """Return a parsed set with ``options`` applied and the unusable annotations skipped."""
        images = self.images
        if options.sizes_are_unturned or self.quirks.sizes_are_unturned:
            images = orient_image_sizes(images, self.annotations, self.image_dir)
        images_by_id = {image["id"]: image for image in images}
        skipped = Counter(self.skipped)
        annotations: list[dict] = []
        for parsed in self.annotations:
            # Ids start at 1, because pycocotools takes 0 for no match.
            annotation = dict(parsed, id=len(annotations) + 1)
            if parsed.get("is_void"):
                annotations.append(annotation)
                continue
            if options.crowds_are_objects and isinstance(parsed.get("segmentation"), dict):
                annotation["iscrowd"] = 0
            image = images_by_id[parsed["image_id"]]
            reason = _get_skip_reason(annotation, image, options.with_masks)
            if reason is not None:
                skipped[reason] += 1
                if reason not in IGNORE_REGION_REASONS:
                    continue
                annotation.update(iscrowd=1, ignore=0)
                annotation.setdefault("segmentation", [convert_box_to_polygon(parsed["bbox"])])
            annotations.append(annotation)
        return replace(self, images=images, annotations=annotations, skipped=skipped)

    def get_category_ids(self, classes: Sequence[str]) -> list:
        """Return each class's category id. A class without a category gets an unused id."""
        ids = {category["name"]: category["id"] for category in self.categories}
        if any(isinstance(category_id, str) for category_id in ids.values()):
            new_ids: Sequence = [f"unlisted {label}" for label in range(len(classes))]
        else:
            first_id = max(ids.values(), default=0) + 1
            new_ids = range(first_id, first_id + len(classes))
        return [ids.get(normalize_name(name), new_ids[label]) for label, name in enumerate(classes)]

    def get_label_map_shapes(
        self, classes: Sequence[str], ignore_index: int
    ) -> dict[Any, list[tuple[list | dict, int]]]:
        """Return each image id's masks with their labels, in the order to rasterize them.

        Ignore regions are at the bottom. Within a layer, a smaller object covers a larger one.

        Args:
            classes: The class of each label, background first. Other classes are left out.
            ignore_index: The label of ignore regions and unlabeled pixels.
        """
        labels = {category: label for label, category in enumerate(self.get_category_ids(classes))}
        entries = [
            (each["layer"], each, ignore_index if each["is_void"] else 0) for each in self.regions
        ]
        for each in self.annotations:
            if each["category_id"] not in labels or "segmentation" not in each:
                continue
            if each["iscrowd"]:
                entries.append((-1, each, ignore_index))
            else:
                entries.append((each.get("layer", 0), each, labels[each["category_id"]]))
        shapes: dict[Any, list] = {image["id"]: [] for image in self.images}
        for _, each, label in sorted(entries, key=lambda entry: (entry[0], -entry[1]["area"])):
            shapes[each["image_id"]].append((each["segmentation"], label))
        return shapes


def _get_skip_reason(annotation: dict, image: dict, with_masks: bool) -> str | None:
    x, y, width, height = annotation["bbox"]
    if min(width, height) < 1:
        return TINY
    if x >= image["width"] or y >= image["height"] or x + width <= 0 or y + height <= 0:
        return OUTSIDE
    if with_masks and annotation.get("is_degenerate"):
        return DEGENERATE
    if annotation.get("is_difficult"):
        return DIFFICULT
    if annotation["ignore"]:
        return IGNORED
    return CROWD if annotation["iscrowd"] else None


def is_missing_mask(annotation: dict) -> bool:
    """Return whether ``annotation`` is an object without a mask."""
    return "segmentation" not in annotation and not annotation["iscrowd"]


def check_masks(path: str | Path, missing_count: int, total_count: int, box_model: str) -> None:
    """Raise a ``UsageError`` that suggests ``box_model`` if any object of ``path`` lacks a mask."""
    if missing_count:
        raise MissingMasksError(
            f"the model predicts masks, but {missing_count} of the {total_count} objects in {path} "
            f"have none. For boxes alone, use: fpt init DATA_DIR --model {box_model}"
        )
