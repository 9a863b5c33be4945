"""The base class of the formats that have one label file for each image."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import UsageError
from ...task import Task
from ...utils.progress import track_progress
from ..files import get_normalized_stem, list_files, list_images, normalize_name
from ..images import read_header
from ..masks import Size
from . import layouts
from .annotation_set import AnnotationSet, LabelOptions, Quirks
from .dataset import SplitLocation
from .directory import DatasetDirectory, sample_evenly
from .instance_format import InstanceFormat
from .orientation import has_unoriented_sizes
from .paired_splits import DeclaredSplit, SplitFinder, find_image_lists
from .pairing import pair_by_name
from .records import normalize_annotation, wrap_parse_errors

# For a label file whose image is unknown.
PLACEHOLDER_SIZE = (1, 1)


@dataclass
class ImageAnnotations:
    """The contents of one label file."""

    # COCO annotations with a "bbox", a "segmentation" or both, and a class "name" for their ids.
    objects: list[dict] = field(default_factory=list)
    # The image's file name and size, if the file states them.
    image_name: str = ""
    size: Size | None = None
    # Masks without a class, with "segmentation", "layer" and "is_void": see AnnotationSet. One
    # with "is_ignore_region" is an ignore region for detectors too.
    regions: list[dict] = field(default_factory=list)
    # The number of entries that are not objects, by reason.
    skipped: Counter[str] = field(default_factory=Counter)


# Takes a label file, and its image's width and height.
Parser = Callable[[Path, Size], ImageAnnotations]


class PerImageFormat(InstanceFormat):
    """A format with one label file for each image, paired by name.

    A subclass needs only :meth:`is_label_file` and :meth:`create_parser`.
    """

    @abstractmethod
    def is_label_file(self, path: Path) -> bool:
        """Return whether a file with one of ``label_suffixes`` looks like this format."""

    @abstractmethod
    def create_parser(self, options: LabelOptions) -> Parser:
        """Return the function that parses one label file."""

    def list_classes(self, options: LabelOptions) -> Sequence[str]:
        """Return the classes in the dataset's own order, if it has one."""
        return ()

    def find_declared_splits(
        self, directory: DatasetDirectory, notes: list[str]
    ) -> Mapping[str, DeclaredSplit]:
        """Return the splits that the dataset's files declare. May add ``notes``."""
        return find_image_lists(directory, has_masks=False)

    def select_background_images(
        self, location: SplitLocation, images: Sequence[Path], pairs: Mapping[Path, Path]
    ) -> set[Path]:
        """Return the ``images`` without a label file that are used as background."""
        return set()

    def detect(self, directory: DatasetDirectory, task: Task | None) -> Path | None:
        files = directory.filter_explicit_labels(directory.get_files(self.label_suffixes))
        files = list(filter(directory.has_image_for, files)) or files
        # Most files may be empty, for background images.
        files = [path for path in files if path.is_file() and path.stat().st_size]
        return next(filter(self.is_label_file, sample_evenly(files)), None)

    def find_splits(
        self, directory: DatasetDirectory, options: LabelOptions, notes: list[str]
    ) -> dict[str, SplitLocation]:
        parser = self.create_parser(options)
        finder = SplitFinder(
            directory,
            lambda: directory.get_files(self.label_suffixes),
            lambda files: _pair_files(parser, files, directory.images),
            f"{self.label_suffixes[0]} file",
            notes,
        )
        if directory.uses_all_splits:
            splits = finder.find_all_splits()
        else:
            splits = finder.find_splits(self.find_declared_splits(directory, notes))
        label_dirs = {location.label_path for location in splits.values()}
        unused_files = [
            path
            for path in directory.get_files(self.label_suffixes)
            if label_dirs.isdisjoint(path.parents) and path.is_file() and self.is_label_file(path)
        ]
        if unused_files:
            notes.append(
                f"{len(unused_files)} label files are in neither split, such as {unused_files[0]}"
            )
        return splits

    def parse_split(self, location: SplitLocation, options: LabelOptions) -> AnnotationSet:
        parser = self.create_parser(options)
        image_dir, label_dir = location.image_dir, location.label_path
        names = list_images(image_dir)
        files = [label_dir / name for name in list_files(label_dir, self.label_suffixes)]
        pairs = _pair_files(parser, files, [image_dir / name for name in names])
        # An automatic split divides the usable images, so it applies last.
        declared_subset, automatic_subset = location.subset.separate_val_lists(image_dir)
        images = {
            name: image_dir / name for name in declared_subset.select_images(image_dir, names)
        }
        backgrounds = self.select_background_images(
            replace(location, subset=declared_subset), list(images.values()), pairs
        )
        usable_images = pairs.keys() | backgrounds
        usable_names = [name for name, image in images.items() if image in usable_images]
        used = {
            images[name]: pairs.get(images[name])
            for name in automatic_subset.select_images(image_dir, usable_names)
        }
        unlabeled_images = [image for image in images.values() if image not in usable_images]
        notes = _describe_orphans(parser, sorted({*files} - {*pairs.values()}), location)
        if unlabeled_images:
            notes.append(
                f"{len(unlabeled_images)} images have no label file, and are left out. One is "
                f"{unlabeled_images[0]}"
            )
        annotation_set = read_label_files(location, used, parser, self.list_classes(options))
        return replace(annotation_set, unlabeled_images=unlabeled_images, notes=notes)


def _try_parse(parser: Parser, path: Path) -> ImageAnnotations:
    """Parse a file that may not be a label file at all."""
    with suppress(UsageError, OSError):
        return parser(path, PLACEHOLDER_SIZE)
    return ImageAnnotations()


def _pair_files(parser: Parser, files: Iterable[Path], images: Iterable[Path]) -> dict[Path, Path]:
    return pair_by_name(files, images, lambda file: _try_parse(parser, file).image_name)


def _describe_orphans(parser: Parser, files: Sequence[Path], location: SplitLocation) -> list[str]:
    """Return a note that counts the objects of the label ``files``, which have no image."""
    parsed = {file: _try_parse(parser, file) for file in files}
    parsed = {file: contents for file, contents in parsed.items() if contents.objects}
    image_dir, label_dir = location.image_dir, location.label_path
    if parsed and layouts.is_shared_by_splits(label_dir, image_dir):
        # The other split has the images of some.
        root = Path(os.path.commonpath([image_dir.absolute(), label_dir.absolute()]))
        stems = {get_normalized_stem(Path(name).name) for name in list_images(root)}
        parsed = {
            file: contents
            for file, contents in parsed.items()
            if stems.isdisjoint(map(get_normalized_stem, (file.name, contents.image_name)))
        }
    if not parsed:
        return []
    object_count = sum(len(each.objects) + each.skipped.total() for each in parsed.values())
    return [
        f"{object_count} objects are left out, as {len(parsed)} label files have no image. "
        f"One is {next(iter(parsed))}"
    ]


def _get_class_sort_key(name: str) -> tuple[int, str]:
    """Return a key that sorts by name, and "class 9" before "class 10"."""
    return len(name) if name.startswith("class ") else 0, name


def read_label_files(
    location: SplitLocation,
    label_files: Mapping[Path, Path | None],
    parser: Parser,
    classes: Sequence[str] = (),
) -> AnnotationSet:
    """Parse a split's label files into one set.

    Args:
        location: The split.
        label_files: Each image's label file, or None for a background image.
        parser: Parses one file.
        classes: The first categories. Any others follow in alphabetical order.
    """
    images, objects, regions = list[dict](), list[dict](), list[dict]()
    files_by_id = {}
    skipped = Counter[str]()
    progress = track_progress(label_files.items(), f"Reading {location.label_path}")
    for image_id, (image, file) in enumerate(progress, start=1):
        size = read_header(image).oriented_size
        if file is not None:
            contents = parser(file, size)
            size = contents.size or size
            files_by_id[image_id] = file
            skipped += contents.skipped
            for records, results in ((contents.objects, objects), (contents.regions, regions)):
                for number, record in enumerate(records, start=1):
                    with wrap_parse_errors(file, f"object {number}"):
                        annotation = normalize_annotation(record, size)
                    extra_keys = record.keys() & {"name", "layer", "is_void", "is_ignore_region"}
                    annotation |= {key: record[key] for key in extra_keys}
                    results.append(dict(annotation, image_id=image_id))
        name = image.relative_to(location.image_dir).as_posix()
        images.append(dict(id=image_id, file_name=name, width=size[0], height=size[1]))
    object_classes = [normalize_name(each.pop("name")) for each in objects]
    used_classes = sorted(set(object_classes), key=_get_class_sort_key)
    all_classes = dict.fromkeys([*map(normalize_name, classes), *used_classes])
    category_ids = {name: index for index, name in enumerate(all_classes)}
    for annotation, name in zip(objects, object_classes, strict=True):
        annotation["category_id"] = category_ids[name]
    regions = [region for region in regions if "segmentation" in region]
    # COCO's evaluation applies an ignore region to one category.
    ignore_regions = [
        dict(region, category_id=category_id, iscrowd=1)
        for region in regions
        if region.get("is_ignore_region")
        for category_id in category_ids.values()
    ]
    return AnnotationSet(
        location.label_path,
        location.image_dir,
        images,
        categories=[dict(id=index, name=name) for name, index in category_ids.items()],
        annotations=objects + ignore_regions,
        regions=regions,
        skipped=skipped,
        quirks=Quirks(
            rotated_count=sum("is_rotated" in each for each in objects),
            sizes_are_unturned=has_unoriented_sizes(images, objects, location.image_dir),
        ),
        label_files=files_by_id,
    )
