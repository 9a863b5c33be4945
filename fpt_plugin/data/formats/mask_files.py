"""Finding the mask files of a dataset, for both label maps and instance masks."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...errors import UsageError
from ..files import casefold_name, get_normalized_stem, list_images
from ..subset import ALL_IMAGES, ImageListResolver, Subset, read_image_list
from . import layouts
from .class_list import read_class_list
from .dataset import SPLIT_NAMES, SplitLocation
from .directory import DatasetDirectory, sample_evenly
from .mask_images import get_colors, get_values, open_label_image
from .paired_splits import DeclaredSplit, SplitFinder, get_relative_paths
from .pairing import pair_by_name

MASK_SUFFIX = re.compile(
    r"[_.-](masks?|labels?|gt|seg|segmentation|instances?|inst|l|annot|annotation)$"
)
MASK_DIRECTORY = re.compile(r"mask|label|annot|segm|instance|(^|[^a-z])(gt|ann|seg)($|[^a-z])")
# Exports with both kinds of mask, such as VOC's, CVAT's and LabelMe's, name them like this.
INSTANCE_DIRECTORY = re.compile(r"object|instance|(^|[^a-z])inst($|[^a-z])", re.IGNORECASE)
SEMANTIC_DIRECTORY = re.compile(r"class|semantic", re.IGNORECASE)
# The class lists of CVAT, Roboflow, LabelMe and CamVid, among others.
CLASS_FILE_NAMES = {
    *("classes.txt", "classes.csv", "_classes.csv", "class_dict.csv"),
    *("class_names.txt", "labelmap.txt", "label_colors.txt"),
}
# In a mask, at least this fraction of the pixels equal their left neighbor.
MIN_CONSTANT_FRACTION = 0.8


def get_image_stem(mask_name: str) -> str:
    """Return the normalized stem of a mask's image: its own, without ``_mask`` or the like."""
    return MASK_SUFFIX.sub("", get_normalized_stem(mask_name))


def read_mask_ids(path: Path) -> np.ndarray:
    """Return each pixel's value or, in a true-color mask, its color as 0xrrggbb."""
    image = open_label_image(path)
    values = get_values(image)
    return get_colors(image) if values is None else values


def _looks_like_mask(path: Path) -> bool:
    with suppress(UsageError):
        ids = read_mask_ids(path)
        return bool((ids[:, 1:] == ids[:, :-1]).sum() > MIN_CONSTANT_FRACTION * ids.size)
    return False


# Both mask formats ask, in detection and again for the splits.
@lru_cache(maxsize=1)
def find_masks(directory: DatasetDirectory) -> list[Path]:
    """Return the images that label another: by their name, their directory's, or their pixels."""
    images_by_directory = defaultdict(list)
    directories_by_stem, stems_by_directory = defaultdict(set), defaultdict(set)
    for path in directory.images:
        parent, stem = path.parent, get_image_stem(path.name)
        images_by_directory[parent].append(path)
        directories_by_stem[stem].add(parent)
        stems_by_directory[parent].add(stem)
    masks = set()
    for paths in images_by_directory.values():
        stems = {path: get_normalized_stem(path.name) for path in paths}
        all_stems = set(stems.values())
        masks |= {
            path
            for path, stem in stems.items()
            if MASK_SUFFIX.search(stem) and get_image_stem(path.name) in all_stems
        }
    paired_dirs = set().union(*(each for each in directories_by_stem.values() if len(each) > 1))

    def filter_with_images(candidates: set[Path]) -> set[Path]:
        image_stems = set().union(*(stems_by_directory[path] for path in paired_dirs - candidates))
        return {path for path in candidates if not image_stems.isdisjoint(stems_by_directory[path])}

    top = Path(os.path.commonpath(list(paired_dirs))) if paired_dirs else directory.root
    mask_dirs = filter_with_images(
        {path for path in paired_dirs if MASK_DIRECTORY.search(str(path.relative_to(top)).lower())}
    ) or filter_with_images(
        {
            path
            for path in paired_dirs
            if all(map(_looks_like_mask, sample_evenly(images_by_directory[path], 3)))
        }
    )
    return sorted(masks.union(*(images_by_directory[path] for path in mask_dirs)))


def select_masks(
    directory: DatasetDirectory, masks: Sequence[Path], other_kind: re.Pattern
) -> Sequence[Path]:
    """Return the ``masks`` that one format reads, and the images under the options' label paths.

    Args:
        directory: The dataset.
        masks: The result of :func:`find_masks`.
        other_kind: Matches the directories of the other kind of mask. They are left out, unless
            that leaves no mask.
    """
    parents = {path.parent for path in masks}
    top = Path(os.path.commonpath(list(parents))) if parents else directory.root
    kept_dirs = {path for path in parents if not other_kind.search(str(path.relative_to(top)))}
    selected = {path for path in masks if path.parent in (kept_dirs or parents)}
    for label_dir in directory.explicit_labels.values():
        if not any(label_dir in path.parents for path in selected):
            selected.update(
                [path for path in masks if label_dir in path.parents]
                or [path for path in directory.images if label_dir in path.parents]
            )
    return sorted(selected)


def find_class_list(directory: DatasetDirectory) -> Path | None:
    """Return ``--classes``, the root's ``classes.txt``, or the list that a tool exported."""
    if directory.class_file:
        return directory.class_file
    if (path := directory.root / "classes.txt").is_file():
        return path
    paths = [path for path in directory.files if path.name.lower() in CLASS_FILE_NAMES]
    return directory.find_class_file(paths, read_class_list)


def _can_pair(image_dir: Path, label_dir: Path) -> bool:
    with suppress(UsageError):
        return bool(pair_with_labels(image_dir, label_dir))
    return False


def _find_named_splits(directory: DatasetDirectory) -> dict[str, SplitLocation]:
    """Return both splits by their directories' names alone, or none."""
    splits = {}
    try:
        for split in SPLIT_NAMES:
            label_dir = directory.explicit_labels.get(split) or layouts.find_mask_directory(
                directory, split
            )
            image_dir = directory.explicit_images.get(split) or layouts.find_image_directory(
                directory, split, label_dir
            )
            splits[split] = SplitLocation(image_dir, label_dir)
            is_half_explicit = (split in directory.explicit_images) != (
                split in directory.explicit_labels
            )
            if is_half_explicit and not _can_pair(image_dir, label_dir):
                return {}
    except layouts.PathNotFoundError:
        return {}
    train_dir, val_dir = (location.image_dir for location in splits.values())
    # SplitFinder separates splits that share or nest their image directories.
    return {} if val_dir.is_relative_to(train_dir) or val_dir in train_dir.parents else splits


def find_mask_splits(
    directory: DatasetDirectory,
    other_kind: re.Pattern,
    declarations: Mapping[str, DeclaredSplit],
    notes: list[str],
) -> dict[str, SplitLocation]:
    """Return the location of ``train`` and, if the dataset has one, ``val``.

    Args:
        directory: The dataset.
        other_kind: As in :func:`select_masks`.
        declarations: The splits that the dataset's files declare.
        notes: Receives messages for the user.
    """
    has_data_yaml = any(each.label_dir_name for each in declarations.values())
    if not (has_data_yaml or directory.uses_all_splits) and (
        splits := _find_named_splits(directory)
    ):
        restricted = _restrict_to_lists(splits, declarations)
        if restricted is not None:
            return restricted
    masks = find_masks(directory)
    label_files = select_masks(directory, masks, other_kind)
    images = sorted({*directory.images} - {*masks, *label_files})
    finder = SplitFinder(
        directory,
        lambda: label_files,
        lambda files: pair_by_name(files, images, get_key=get_image_stem),
        "mask",
        notes,
    )
    return (
        finder.find_all_splits() if directory.uses_all_splits else finder.find_splits(declarations)
    )


def _restrict_to_lists(
    splits: dict[str, SplitLocation], declarations: Mapping[str, DeclaredSplit]
) -> dict[str, SplitLocation] | None:
    """Apply the image lists within the splits' directories, or return None if they reach beyond."""
    restricted = dict(splits)
    for split, declaration in declarations.items():
        location = splits[split]
        resolver = ImageListResolver(location.image_dir, list_images(location.image_dir))
        lines = [line for path in declaration.entries for line in read_image_list(path)]
        if all(map(resolver.find, lines)):
            subset = Subset(get_relative_paths(declaration.entries, location.image_dir))
            restricted[split] = replace(location, subset=subset)
        # SegNet's lists have an image and its mask on each line, and repeat the directories.
        elif not all(resolver.find(line.split()[0]) for line in lines):
            return None
    return restricted


def _exclude_subdirectory(names: list[str], directory: Path, subdirectory: Path) -> list[str]:
    if directory not in subdirectory.parents:
        return names
    prefix = f"{subdirectory.relative_to(directory).as_posix()}/"
    return [name for name in names if not name.startswith(prefix)]


def pair_with_labels(
    image_dir: Path, label_dir: Path, subset: Subset = ALL_IMAGES
) -> list[tuple[Path, Path]]:
    """Return each image of ``subset`` with its mask.

    A mask has its image's path below the directory, perhaps with ``_mask`` or the like appended.

    Raises:
        UsageError: If an image has no mask, or more than one.
    """
    image_names = _exclude_subdirectory(list_images(image_dir), image_dir, label_dir)
    mask_names = _exclude_subdirectory(list_images(label_dir), label_dir, image_dir)
    if image_dir.resolve() == label_dir.resolve():
        mask_names = [name for name in mask_names if MASK_SUFFIX.search(get_normalized_stem(name))]
        image_names = sorted(set(image_names) - set(mask_names))
    masks_by_stem, masks_by_image_stem = defaultdict(list), defaultdict(list)
    for name in mask_names:
        masks_by_stem[get_normalized_stem(name)].append(name)
        masks_by_image_stem[get_image_stem(name)].append(name)
    images_by_mask: dict[str, str] = {}
    for name in subset.select_images(image_dir, image_names):
        stem = get_normalized_stem(name)
        masks = (
            masks_by_stem[stem] or masks_by_image_stem[stem] or masks_by_stem[casefold_name(name)]
        )
        if not masks:
            raise UsageError(f"{image_dir / name} has no label map of its name in {label_dir}")
        if len(masks) > 1:
            raise UsageError(
                f"{image_dir / name} has two label maps in {label_dir}: {', '.join(masks)}"
            )
        if (other := images_by_mask.setdefault(masks[0], name)) != name:
            raise UsageError(f"{label_dir / masks[0]} could label {other} or {name}")
    if not images_by_mask:
        raise UsageError(f"{image_dir} has no images")
    return [(image_dir / image, label_dir / mask) for mask, image in images_by_mask.items()]
