"""YOLO text files, with the ``data.yaml`` or the list that names their classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ...task import Task
from ..files import normalize_name, read_text
from ..masks import Size
from . import layouts
from .annotation_set import LabelOptions
from .data_yaml import find_data_yaml, is_yaml_file, read_data_yaml
from .dataset import SplitLocation
from .directory import DatasetDirectory, read_file_start
from .geometry import clip_polygon
from .paired_splits import DeclaredSplit
from .per_image import ImageAnnotations, Parser, PerImageFormat
from .records import wrap_parse_errors

# A coordinate may be this fraction of the image outside it, as the corner of an oriented box is.
# Pixel coordinates and a keypoint's visibility of 2 are further out.
MAX_OVERHANG = 0.5
CLASS_FILE_NAME = re.compile(r"(_?classes|class_names|labels)\.txt|.*\.names|_darknet\.labels")
# Directories of images that have not been labeled, or are not data.
NON_BACKGROUND_WORDS = {
    *("test", "testing", "unlabeled", "unlabelled", "unannotated", "todo", "new", "raw"),
    *("predict", "pred", "preds", "inference", "results", "output", "outputs", "preview"),
    *("previews", "mask", "masks", "demo", "docs", "assets", "examples", "samples"),
}


@dataclass(frozen=True)
class YoloClasses:
    """The classes of a YOLO dataset. Without ``names``, they are named by index."""

    path: Path | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    # The nc of a data.yaml.
    count: int | None = None
    # How many values follow the box in a row.
    keypoint_value_count: int = 0

    def get_name(self, number: float) -> str:
        """Return the name of the class that a row starts with."""
        if number < 0 or not number.is_integer():
            raise ValueError(f"{number:g} is not a class index")
        if int(number) in self.names:
            return self.names[int(number)]
        if self.names or (self.count is not None and number >= self.count):
            raise ValueError(f"{self.path} has no name for class {number:g}. Indices start at 0")
        return f"class {number:.0f}"


class YoloFormat(PerImageFormat):
    name = "yolo"
    description = "YOLO text"
    label_suffixes = (".txt",)
    accepts_class_file = True

    def is_label_file(self, path: Path) -> bool:
        # Commas are accepted here, so that the parser can name them in its error.
        words = re.findall(r"[^\s,;]+", read_file_start(path).strip().partition("\n")[0])
        return (
            len(words) >= 5
            and words[0][0].isdigit()
            and all(re.fullmatch(r"[-+.\deE]+", word) for word in words)
        )

    def detect(self, directory: DatasetDirectory, task: Task | None) -> Path | None:
        if directory.images:
            return super().detect(directory, task)
        # A data.yaml may have all its images elsewhere.
        data_yaml = find_data_yaml(directory)
        return data_yaml.path if data_yaml else None

    def find_label_options(self, directory: DatasetDirectory, notes: list[str]) -> LabelOptions:
        data_yaml = find_data_yaml(directory)
        class_file = directory.class_file
        if class_file is None and data_yaml and data_yaml.settings.keys() & {"names", "nc"}:
            class_file = data_yaml.path
        if class_file is None:
            lists = [x for x in directory.files if CLASS_FILE_NAME.fullmatch(x.name.lower())]
            class_file = directory.find_class_file(lists, _read_class_names)
        if class_file is None:
            notes.append("no data.yaml or class list, so classes are named by index")
        elif is_yaml_file(class_file):
            read_data_yaml(class_file).check_class_count()
        options = LabelOptions(self.name, str(class_file) if class_file else None)
        if data_yaml and data_yaml.path != class_file:
            return replace(options, keypoint_value_count=data_yaml.get_keypoint_value_count())
        return options

    def find_declared_splits(
        self, directory: DatasetDirectory, notes: list[str]
    ) -> Mapping[str, DeclaredSplit]:
        data_yaml = find_data_yaml(directory)
        splits = data_yaml.get_splits("labels", directory) if data_yaml else {}
        return splits or super().find_declared_splits(directory, notes)

    def find_splits(
        self, directory: DatasetDirectory, options: LabelOptions, notes: list[str]
    ) -> dict[str, SplitLocation]:
        splits = super().find_splits(directory, options, notes)
        root = directory.root
        name, location = next(iter(splits.items()))
        image_dir = location.image_dir
        is_explicit = directory.explicit_images or directory.explicit_labels
        if (
            splits == {name: SplitLocation(image_dir, image_dir)}
            and not is_explicit
            and image_dir.parent == root
            and not layouts.has_split_word(image_dir, root)
        ):
            # The sibling directories may have background images.
            return {name: SplitLocation(root, root)}
        return splits

    def list_classes(self, options: LabelOptions) -> Sequence[str]:
        return list(_read_classes(options).names.values())

    def create_parser(self, options: LabelOptions) -> Parser:
        return partial(parse_yolo_file, classes=_read_classes(options))

    def select_background_images(
        self, location: SplitLocation, images: Sequence[Path], pairs: Mapping[Path, Path]
    ) -> set[Path]:
        image_dir, label_dir = location.image_dir, location.label_path
        if location.subset.only:
            return set(images)
        if layouts.is_shared_by_splits(image_dir, label_dir):
            # Another split may have the image's label file.
            return set()
        labeled_dirs = {image.parent for image in pairs}
        labeled_stems = {image.stem for image in pairs}
        parents = {path.parent for path in labeled_dirs}
        images_by_directory = defaultdict(list)
        for image in images:
            images_by_directory[image.parent].append(image)
        backgrounds = set()
        for path, group in images_by_directory.items():
            if path not in labeled_dirs:
                is_excluded = layouts.get_path_words(path, image_dir) & NON_BACKGROUND_WORDS
                is_preview = labeled_stems.issuperset(image.stem for image in group)
                is_adjacent = path.parent in parents or path.parent in labeled_dirs
                # Where labels are beside the images, the directory may hold a whole project.
                if is_excluded or (label_dir == image_dir and (is_preview or not is_adjacent)):
                    continue
            backgrounds.update(group)
        return backgrounds


def _read_class_names(path: Path) -> dict[int, str]:
    """Read one name a line. No line is a header, as a line's index is its class's."""
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    numbered = [re.fullmatch(rf"{n}[\s:,;]+(.+)", line) for n, line in enumerate(lines)]
    return dict(enumerate([match[1] for match in numbered if match] if all(numbered) else lines))


def _read_classes(options: LabelOptions) -> YoloClasses:
    if options.class_file is None:
        return YoloClasses(keypoint_value_count=options.keypoint_value_count)
    path = Path(options.class_file)
    if is_yaml_file(path):
        data_yaml = read_data_yaml(path)
        value_count = options.keypoint_value_count or data_yaml.get_keypoint_value_count()
        classes = YoloClasses(path, data_yaml.get_names(), data_yaml.get_class_count(), value_count)
    else:
        names = _read_class_names(path)
        classes = YoloClasses(path, names, len(names), options.keypoint_value_count)
    for name, count in Counter(map(normalize_name, classes.names.values())).items():
        if count > 1:
            raise UsageError(f"{path} has two classes named {name!r}. Rename one")
    return classes


def _parse_row(row: Sequence[float], size: Size, classes: YoloClasses) -> dict:
    name = classes.get_name(row[0])
    if value_count := classes.keypoint_value_count:
        if len(row) not in (5, 5 + value_count):
            raise ValueError(f"it has {len(row)} numbers. kpt_shape requires {5 + value_count}")
        row = row[:5]
    if len(row) < 5 or len(row) % 2 == 0:
        raise ValueError(
            f"it has {len(row)} numbers. A box has 5, a polygon 7, 9 or more, and only a "
            "prediction ends in a confidence"
        )
    fractions = np.array(row[1:]).reshape(-1, 2)
    if not (abs(fractions - 0.5) <= 0.5 + MAX_OVERHANG).all():
        raise ValueError("its coordinates must be fractions of the image's sides, from 0 to 1")
    points = fractions * size
    if len(points) > 2:
        clipped = clip_polygon(points, size)
        # A polygon that is outside the image is counted later, as such.
        return dict(
            name=name, segmentation=[(clipped if len(clipped) else points).ravel().tolist()]
        )
    center, sides = points
    start, end = (center - sides / 2).clip(0, size), (center + sides / 2).clip(0, size)
    return dict(name=name, bbox=np.r_[start, end - start].round(6).tolist())


def parse_yolo_file(path: Path, size: Size, classes: YoloClasses) -> ImageAnnotations:
    """Return the objects of a YOLO file, clipped to an image of ``size``."""
    contents = ImageAnnotations()
    seen_rows = set()
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        with wrap_parse_errors(path, f"line {number}"):
            row = tuple(map(float, line.split()))
            if row in seen_rows:
                contents.skipped["repeating an earlier line"] += 1
            elif row:
                seen_rows.add(row)
                contents.objects.append(_parse_row(row, size, classes))
    return contents
