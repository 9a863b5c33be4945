"""COCO JSON, as labeling tools save it: one file for each split."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError, wrap_errors
from ...task import Task
from ...utils.progress import track_progress
from ..files import ImageIndex, normalize_name
from ..images import read_header
from ..subset import ALL_IMAGES, Subset
from . import layouts
from .annotation_set import AnnotationSet, LabelOptions, Quirks
from .dataset import SPLIT_NAMES, SplitLocation
from .directory import DatasetDirectory, has_json_keys
from .geometry import parse_image_size
from .instance_format import InstanceFormat
from .orientation import has_unoriented_sizes, orient_image_sizes
from .records import get_required, normalize_annotation, wrap_parse_errors

# COCO's download has these beside its instances.
OTHER_TASK_WORDS = {"captions", "keypoints", "panoptic", "stuff", "info"}
UNLISTED_IMAGE = "of images that the file does not list"
# A file with no images has little more than its categories.
MAX_EMPTY_FILE_BYTES = 200_000


class CocoFormat(InstanceFormat):
    name = "coco"
    description = "COCO JSON"
    label_suffixes = (".json",)
    default_for = (Task.OBJECT_DETECTION, Task.INSTANCE_SEGMENTATION)
    lists_classes = True

    def detect(self, directory: DatasetDirectory, task: Task | None) -> Path | None:
        if directory.explicit_labels:
            return next(filter(Path.is_file, directory.explicit_labels.values()), None)
        return next(_iter_coco_files(directory), None)

    def find_splits(
        self, directory: DatasetDirectory, options: LabelOptions, notes: list[str]
    ) -> dict[str, SplitLocation]:
        if directory.uses_all_splits and (locations := _locate_all_files(directory)):
            return locations
        splits = {}
        for split, label_path in _find_split_files(directory).items():
            if not label_path.is_file():
                raise UsageError(
                    f"--{split}-labels {label_path} is a directory, and COCO's labels are a file"
                )
            if split in directory.explicit_images:
                image_dir, *others = [directory.explicit_images[split]]
            else:
                image_dir, *others = layouts.rank_image_directories(directory, split, label_path)
            splits[split] = SplitLocation(image_dir, label_path, fallback_image_dirs=tuple(others))
        return splits

    def parse_split(self, location: SplitLocation, options: LabelOptions) -> AnnotationSet:
        path = location.label_path
        coco = load_coco_json(path.read_bytes(), path)
        _check_no_placeholder(path, coco["annotations"])
        images = _index_records(path, "image", coco["images"])
        image_dir = _find_images(path, images, [location.image_dir, *location.fallback_image_dirs])
        return _select_subset(_parse_records(coco, images, path, image_dir), location.subset)


def _list_json_files(directory: DatasetDirectory) -> list[Path]:
    root = directory.root
    return [
        path
        for path in directory.get_files((".json",))
        if path.is_relative_to(root)
        and len(path.relative_to(root).parts) <= 3
        and not layouts.get_path_words(path, root) & OTHER_TASK_WORDS
    ]


def _is_coco_file(path: Path) -> bool:
    return has_json_keys(path, "images", "annotations")


def _iter_coco_files(directory: DatasetDirectory) -> Iterator[Path]:
    paths = _list_json_files(directory)
    return (path for path in paths if not directory.has_image_for(path) and _is_coco_file(path))


def _lists_no_images(path: Path) -> bool:
    return path.stat().st_size < MAX_EMPTY_FILE_BYTES and bool(
        re.search(r'"images"\s*:\s*\[\s*\]', path.read_text("ascii", "ignore"))
    )


def _locate_all_files(directory: DatasetDirectory) -> dict[str, SplitLocation]:
    """Return the location of each JSON that lists images, by its path from the root."""
    locations = {}
    for path in _iter_coco_files(directory):
        if not _lists_no_images(path):
            split = "train" if layouts.get_split_name(path, directory.root) == "train" else "val"
            image_dir, *others = layouts.rank_image_directories(directory, split, path)
            location = SplitLocation(image_dir, path, fallback_image_dirs=tuple(others))
            locations[path.relative_to(directory.root).as_posix()] = location
    return locations


def _find_split_files(directory: DatasetDirectory) -> dict[str, Path]:
    root = directory.root
    files = dict(directory.explicit_labels)
    paths = [path for path in _list_json_files(directory) if path not in files.values()]
    for split in SPLIT_NAMES:
        if split in files:
            continue
        # An empty split is no split.
        named = [path for path in paths if layouts.has_split_word(path, root)]
        candidates = layouts.filter_by_split(
            [path for path in named if not _lists_no_images(path)], root, split
        )
        candidates = [path for path in candidates if path not in files.values()]
        if len(candidates) > 1:
            candidates = list(filter(_is_coco_file, candidates)) or candidates
        if not candidates:
            others = [
                path
                for path in _iter_coco_files(directory)
                if path not in files.values() and not _lists_no_images(path)
            ]
            if split == "train" and len(others) == 1:
                # The only file is the whole dataset, whatever its name.
                candidates = others
            is_optional = split == "val" and "val" not in directory.explicit_images
            if is_optional and (directory.explicit_labels or not others):
                continue
        description = f"COCO JSON of the {split} split"
        files[split] = layouts.get_single_path(candidates, description, root, f"--{split}-labels")
    return {split: files[split] for split in SPLIT_NAMES if split in files}


def load_coco_json(content: bytes, path: str | Path) -> dict[str, Any]:
    """Parse the ``content`` of ``path`` to a dict with lists of images, categories, annotations."""
    with wrap_errors(f"{path} is not valid JSON", (ValueError, RecursionError)):
        coco = json.loads(content)
    for key in ("images", "categories", "annotations"):
        records = coco.get(key) if isinstance(coco, dict) else None
        if records is None and key == "annotations":
            coco[key] = []
        elif not isinstance(records, list):
            raise UsageError(f'{path} is not COCO JSON: it has no list of "{key}"')
    return coco


def _wrap_record_errors(path: Path, kind: str, record: object) -> AbstractContextManager[None]:
    if isinstance(record, dict) and "id" in record:
        return wrap_parse_errors(path, f"the {kind} with id {record['id']!r:.80}")
    # A record's polygons are long, and this runs for every record.
    if isinstance(record, dict):
        record = {key: value for key, value in record.items() if key != "segmentation"}
    return wrap_parse_errors(path, f"the {kind} {record!r:.80}")


def _check_no_placeholder(path: Path, records: list) -> None:
    """Reject ``"segmentation": true``, which only :func:`parse_coco_dict` takes for a polygon."""
    for record in records:
        if isinstance(record, dict) and record.get("segmentation") is True:
            with _wrap_record_errors(path, "annotation", record):
                raise ValueError("segmentation is true, and not polygons or an RLE")


def _get_id_key(record: dict, field: str) -> str:
    """Return an id as text. Tools write one id as 7, 7.0 and "7"."""
    record_id = get_required(record, field)
    if isinstance(record_id, float) and record_id.is_integer():
        return str(int(record_id))
    if isinstance(record_id, bool) or not isinstance(record_id, (int, str)):
        raise ValueError(f"{field} is {record_id!r:.80}")
    return str(record_id)


def _index_records(path: Path, kind: str, records: list) -> dict[str, dict]:
    """Return copies of the records by id key. Their ids get one type: pycocotools sorts them."""
    indexed: dict[str, dict] = {}
    for record in records:
        with _wrap_record_errors(path, kind, record):
            if indexed.setdefault(_get_id_key(record, "id"), record) is not record:
                raise ValueError("its id is used twice")
    id_type = str if any(isinstance(record["id"], str) for record in records) else int
    return {key: dict(record, id=id_type(key)) for key, record in indexed.items()}


def _find_image(index: ImageIndex, image: dict, path: Path) -> str:
    with _wrap_record_errors(path, "image", image):
        name = str(get_required(image, "file_name"))
    try:
        return index.find(name)
    except LookupError as error:
        raise UsageError(f"{path} lists the image {name}, which {error}") from None


def _find_images(path: Path, images: dict[str, dict], image_dirs: Sequence[Path]) -> Path:
    """Return the first directory with all the images, and update their names and sizes."""
    errors = []
    for image_dir in image_dirs:
        index = ImageIndex(image_dir)
        try:
            names = [_find_image(index, image, path) for image in images.values()]
            break
        except UsageError as error:
            errors.append(error)
    else:
        raise errors[0]
    listed_names: dict[str, str] = {}
    for image, name in zip(images.values(), names, strict=True):
        with _wrap_record_errors(path, "image", image):
            if listed_names.setdefault(name, image["file_name"]) != image["file_name"]:
                raise ValueError(f"{image['file_name']} and {listed_names[name]} are one file")
            size = parse_image_size(image.get("width"), image.get("height"))
            width, height = size or read_header(image_dir / name).oriented_size
            image.update(file_name=name, width=width, height=height)
    return image_dir


def _parse_categories(path: Path, records: list) -> dict[str, dict]:
    categories = _index_records(path, "category", records)
    for category in categories.values():
        with _wrap_record_errors(path, "category", category):
            category["name"] = normalize_name(get_required(category, "name"))
    return categories


def _deduplicate_categories(path: Path, categories: Sequence[dict], used_ids: set) -> list[dict]:
    """Return one category for each name: an unused parent may have its child's."""
    by_name: dict[str, dict] = {}
    for category in categories:
        other = by_name.setdefault(category["name"], category)
        if other is not category and category["id"] in used_ids:
            if other["id"] in used_ids:
                raise UsageError(
                    f"{path}: the categories {other['id']!r} and {category['id']!r} are "
                    f"both named {category['name']!r}. Rename one, or give them one id"
                )
            by_name[category["name"]] = category
    return [category for category in categories if by_name[category["name"]] is category]


def _parse_records(
    coco: dict, images_by_key: dict[str, dict], path: Path, image_dir: Path
) -> AnnotationSet:
    if not images_by_key:
        raise UsageError(f"{path} lists no images")
    categories = _parse_categories(path, coco["categories"])
    records = coco["annotations"]
    annotations = []
    # Scripts that split a dataset often leave the other split's annotations in.
    skipped = Counter[str]()
    negative_size_count = rle_crowd_count = 0
    has_cvat_mask = False
    for record in track_progress(records, f"Reading {path.name}"):
        with _wrap_record_errors(path, "annotation", record):
            if (image := images_by_key.get(_get_id_key(record, "image_id"))) is None:
                skipped[UNLISTED_IMAGE] += 1
                continue
            if (category := categories.get(_get_id_key(record, "category_id"))) is None:
                raise ValueError(f"no category has its category_id, {record['category_id']!r}")
            annotation = normalize_annotation(record, (image["width"], image["height"]))
            annotations.append(dict(annotation, image_id=image["id"], category_id=category["id"]))
            if record.get("bbox") and min(map(float, record["bbox"][2:])) < 0:
                negative_size_count += 1
            if annotation["iscrowd"] and isinstance(annotation.get("segmentation"), dict):
                rle_crowd_count += 1
                # Only CVAT's records have attributes, and it marks every mask as a crowd.
                has_cvat_mask |= "attributes" in record
    if skipped and not annotations:
        raise UsageError(f"{path}: no annotation's image_id is the id of one of its images")
    images = list(images_by_key.values())
    quirks = Quirks(
        rotated_count=sum("is_rotated" in each for each in annotations),
        negative_size_count=negative_size_count,
        degenerate_count=sum("is_degenerate" in each for each in annotations),
        # In COCO itself, one annotation in a hundred is a crowd.
        crowds_are_objects=has_cvat_mask or rle_crowd_count > len(records) / 2,
        sizes_are_unturned=has_unoriented_sizes(images, annotations, image_dir),
    )
    if quirks.sizes_are_unturned:
        images = orient_image_sizes(images, annotations, image_dir)
    _check_box_convention(path, images, annotations)
    used_ids = {each["category_id"] for each in annotations}
    unique_categories = _deduplicate_categories(path, list(categories.values()), used_ids)
    return AnnotationSet(
        path, image_dir, images, unique_categories, annotations, skipped=skipped, quirks=quirks
    )


def _check_box_convention(path: Path, images: Sequence[dict], annotations: Sequence[dict]) -> None:
    if not annotations:
        return
    boxes = np.array([each["bbox"] for each in annotations])
    if 0 < boxes.max() <= 1:
        raise UsageError(f"{path}: its boxes are all below 1. COCO's are in pixels")
    sizes_by_id = {image["id"]: (image["width"], image["height"]) for image in images}
    sizes = np.array([sizes_by_id[each["image_id"]] for each in annotations])
    exceeds_image = (boxes[:, :2] + boxes[:, 2:] > 1.05 * sizes).any(1)
    if exceeds_image.mean() > 0.1 and (boxes[:, 2:] > boxes[:, :2]).all():
        raise UsageError(
            f"{path}: its boxes exceed their images, and look like x1, y1, x2, y2. "
            "COCO's are x, y, width, height"
        )


def _select_subset(annotation_set: AnnotationSet, subset: Subset) -> AnnotationSet:
    if subset == ALL_IMAGES:
        return annotation_set
    all_names = [image["file_name"] for image in annotation_set.images]
    names = set(subset.select_images(annotation_set.image_dir, all_names))
    images = [image for image in annotation_set.images if image["file_name"] in names]
    if not images:
        raise UsageError(f"{annotation_set.path} has none of the images of {subset}")
    ids = {image["id"] for image in images}
    annotations = [each for each in annotation_set.annotations if each["image_id"] in ids]
    return replace(annotation_set, images=images, annotations=annotations)


def parse_coco_dict(coco: dict, path: str | Path, image_dir: str | Path) -> AnnotationSet:
    """Return the annotations of :func:`load_coco_json`, with the stated file names and sizes."""
    images = _index_records(Path(path), "image", coco["images"])
    return _parse_records(coco, images, Path(path), Path(image_dir)).apply_options(LabelOptions())


def read_coco_index(
    path: str | Path, image_dir: str | Path, options: LabelOptions
) -> AnnotationSet:
    """Return the images and categories of a COCO JSON, without its annotations.

    An image that is not in ``image_dir`` keeps its stated file name. A missing size is 0.
    """
    path = Path(path)
    coco = load_coco_json(path.read_bytes(), path)
    index = ImageIndex(Path(image_dir))
    images = list(_index_records(path, "image", coco["images"]).values())
    for image in images:
        with _wrap_record_errors(path, "image", image):
            name = str(get_required(image, "file_name"))
            with suppress(LookupError):
                name = index.find(name)
            width, height = parse_image_size(image.get("width"), image.get("height")) or (0, 0)
            image.update(file_name=name, width=width, height=height)
    categories = _parse_categories(path, coco["categories"])
    with wrap_parse_errors(path, "an annotation"):
        used_keys = {_get_id_key(each, "category_id") for each in coco["annotations"]}
    used_ids = {category["id"] for key, category in categories.items() if key in used_keys}
    unique_categories = _deduplicate_categories(path, list(categories.values()), used_ids)
    annotation_set = AnnotationSet(path, Path(image_dir), images, unique_categories, [])
    return annotation_set.apply_options(options)
