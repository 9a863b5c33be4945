"""The base class of the formats that annotate objects, as opposed to label maps."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import ClassVar

from ...errors import UsageError
from ...task import Task
from ..cache import compute_cached
from ..subset import join_normalized
from .annotation_set import AnnotationSet, LabelOptions, check_masks, is_missing_mask
from .base import LabelFormat
from .dataset import DatasetOptions, LabeledImage, ResolvedDataset, ResolvedSplit, SplitLocation
from .directory import DatasetDirectory
from .geometry import is_axis_aligned_box
from .mask_images import MAX_CLASSES

BACKGROUND = "background"


class InstanceFormat(LabelFormat):
    """A format whose splits are read into an :class:`AnnotationSet`.

    Attributes:
        lists_classes: Whether each split's file lists every class, so that a class which is only
            in val is a misspelling.
    """

    lists_classes: ClassVar[bool] = False

    @abstractmethod
    def find_splits(
        self, directory: DatasetDirectory, options: LabelOptions, notes: list[str]
    ) -> dict[str, SplitLocation]:
        """Return the location of ``train`` and, if there is one, ``val``. May add ``notes``."""

    @abstractmethod
    def parse_split(self, location: SplitLocation, options: LabelOptions) -> AnnotationSet:
        """Return a split's annotations, as they are before ``AnnotationSet.apply_options``."""

    def find_label_options(self, directory: DatasetDirectory, notes: list[str]) -> LabelOptions:
        """Return the options that the parser needs, such as the class file. May add ``notes``."""
        return LabelOptions(self.name)

    def read_split(self, location: SplitLocation, options: LabelOptions) -> AnnotationSet:
        """Return :meth:`parse_split`, cached so that checks, dataset and metric share a parse."""
        label_path = location.label_path.absolute()
        class_file = options.class_file and str(join_normalized(label_path, options.class_file))
        parser_options = replace(
            options,
            class_file=class_file,
            with_masks=False,
            crowds_are_objects=False,
            sizes_are_unturned=False,
        )
        key = label_path, location.image_dir.absolute(), location.subset, parser_options
        return compute_cached(key, lambda: self.parse_split(location, parser_options))

    def resolve(self, directory: DatasetDirectory, options: DatasetOptions) -> ResolvedDataset:
        notes: list[str] = []
        label_options = self.find_label_options(directory, notes)
        locations = self.find_splits(directory, label_options, notes)
        parsed = {name: self.read_split(each, label_options) for name, each in locations.items()}
        if options.uses_all_splits:
            # A test split is often published without its annotations.
            parsed = {name: each for name, each in parsed.items() if each.annotations} or parsed
        task = options.task
        # One tool wrote both splits, so what either shows of it holds for both.
        label_options = replace(
            label_options,
            with_masks=task not in (None, Task.OBJECT_DETECTION),
            crowds_are_objects=any(each.quirks.crowds_are_objects for each in parsed.values()),
            sizes_are_unturned=any(each.quirks.sizes_are_unturned for each in parsed.values()),
        )
        if task is None:
            has_masks = all(
                _has_masks(each.apply_options(label_options)) for each in parsed.values()
            )
            task = Task.INSTANCE_SEGMENTATION if has_masks else Task.OBJECT_DETECTION
            label_options = replace(label_options, with_masks=has_masks)
        annotation_sets = {name: each.apply_options(label_options) for name, each in parsed.items()}
        for name, annotation_set in annotation_sets.items():
            _check_split(name, annotation_set, label_options.with_masks, options.box_model)
            notes += _describe_split(name, annotation_set)
        if label_options.crowds_are_objects:
            notes.append("RLE masks with iscrowd=1 look like a brush tool's, and count as objects")
        if label_options.sizes_are_unturned:
            notes.append("the boxes fit the images' EXIF orientation, so it applies to their sizes")
        if options.uses_all_splits:
            counts = [each.class_counts.items() for each in annotation_sets.values()]
            classes = tuple(dict.fromkeys(name for x in counts for name, count in x if count))
        else:
            classes = self._select_classes(annotation_sets, task, notes)
        splits = {
            name: _build_split(annotation_set, locations[name])
            for name, annotation_set in annotation_sets.items()
        }
        return ResolvedDataset(
            directory.root,
            self.name,
            task,
            MappingProxyType(splits),
            classes,
            label_options,
            notes=tuple(notes),
        )

    def _select_classes(
        self, annotation_sets: Mapping[str, AnnotationSet], task: Task, notes: list[str]
    ) -> tuple[str, ...]:
        train = annotation_sets["train"]
        val = annotation_sets.get("val", train)
        train_counts, val_counts = train.class_counts, val.class_counts
        unknown = [name for name, count in val_counts.items() if count and name not in train_counts]
        if unknown and self.lists_classes:
            raise UsageError(
                f"{val.path} has objects of {unknown}, which {train.path} does not list. "
                f"It has {list(train_counts)}: make the names agree"
            )
        classes = [name for name, count in train_counts.items() if count or val_counts.get(name)]
        if unused := [name for name in train_counts if name not in classes]:
            notes.append(f"classes left out, as no object has them: {', '.join(unused)}")
        if unknown:
            notes.append(f"classes left out, as only val has them: {', '.join(unknown)}")
        if untrained := [name for name in classes if not train_counts[name]]:
            notes.append(f"classes in val only, which will score 0: {', '.join(untrained)}")
        if task is Task.SEMANTIC_SEGMENTATION:
            classes = list(dict.fromkeys([BACKGROUND, *classes]))
            if len(classes) > MAX_CLASSES:
                raise UsageError(
                    f"{train.path} has {len(classes)} classes. A segmentor takes {MAX_CLASSES}"
                )
        return tuple(classes)


def _has_masks(annotation_set: AnnotationSet) -> bool:
    """Return whether every object has a mask, and most masks are more than a box."""
    objects = [each for each in annotation_set.annotations if not each["iscrowd"]]
    if any(is_missing_mask(each) and "is_degenerate" not in each for each in objects):
        return False
    box_count = sum(is_axis_aligned_box(each.get("segmentation")) for each in objects)
    return 2 * box_count < len(objects)


def _check_split(
    name: str, annotation_set: AnnotationSet, with_masks: bool, box_model: str
) -> None:
    annotations = annotation_set.annotations
    if all(each["iscrowd"] for each in annotations):
        raise UsageError(
            f"{annotation_set.path} has no usable objects in {name}: {annotation_set.summary}"
            + (". For single objects, set iscrowd to 0" if annotation_set.has_crowds else "")
        )
    if with_masks:
        missing_count = sum(map(is_missing_mask, annotations))
        check_masks(annotation_set.path, missing_count, len(annotations), box_model)


def _describe_split(name: str, annotation_set: AnnotationSet) -> list[str]:
    annotated_ids = {each["image_id"] for each in annotation_set.annotations}
    notes = []
    if empty_count := len(annotation_set.images) - len(annotated_ids):
        notes.append(f"{empty_count} {name} images have no object, and count as background")
    if rotated_count := annotation_set.quirks.rotated_count:
        notes.append(
            f"{rotated_count} {name} boxes are rotated, and are read as their axis-aligned bounds"
        )
    return [*notes, *annotation_set.notes]


def _build_split(annotation_set: AnnotationSet, location: SplitLocation) -> ResolvedSplit:
    class_names = {each["id"]: each["name"] for each in annotation_set.categories}
    classes_by_image = defaultdict(set)
    for annotation in annotation_set.annotations:
        if not annotation["iscrowd"]:
            classes_by_image[annotation["image_id"]].add(class_names[annotation["category_id"]])
    images = tuple(
        LabeledImage(
            name=image["file_name"],
            path=annotation_set.image_dir / image["file_name"],
            size=(image["width"], image["height"]),
            label_path=annotation_set.label_files.get(image["id"], annotation_set.path),
            classes=frozenset(classes_by_image[image["id"]]),
        )
        for image in annotation_set.images
    )
    return ResolvedSplit(
        annotation_set.image_dir, location.label_path, location.subset, images, annotation_set
    )
