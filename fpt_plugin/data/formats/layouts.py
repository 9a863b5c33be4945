"""Finding a dataset's splits by the words in its paths."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import UsageError
from .directory import DatasetDirectory

# The words that name each split. The first group that a dataset has takes precedence.
SPLIT_WORDS = {
    "train": [{"train", "training"}],
    "val": [{"val", "valid", "validation"}, {"test", "testing"}],
}
ALL_SPLIT_WORDS = {word for groups in SPLIT_WORDS.values() for words in groups for word in words}
IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages"}
LABEL_WORDS = {
    *("label", "labels", "mask", "masks", "gt"),
    *("ann", "annot", "annotation", "annotations"),
}
MAX_DEPTH = 2


class PathNotFoundError(UsageError):
    """No path fits a layout, as opposed to more than one."""


def get_path_words(path: Path, root: Path) -> set[str]:
    """Return the lowercase words of ``path`` below ``root``. SegNet's ``valannot`` has two."""
    text = str(path.relative_to(root)).lower().replace("annot", " annot")
    return set(re.findall("[a-z]+", text))


def has_split_word(path: Path, root: Path) -> bool:
    """Return whether the part of ``path`` below ``root`` names any split."""
    return bool(get_path_words(path, root) & ALL_SPLIT_WORDS)


def is_shared_by_splits(path: Path, counterpart: Path) -> bool:
    """Return whether only ``counterpart`` names a split, as ``labels/val`` does for ``images``."""
    path, counterpart = path.absolute(), counterpart.absolute()
    root = Path(os.path.commonpath([path, counterpart]))
    return has_split_word(counterpart, root) and not has_split_word(path, root)


def filter_by_split(paths: Iterable[Path], root: Path, split: str) -> list[Path]:
    """Return the ``paths`` under ``root`` that name ``split``."""
    words = {path: get_path_words(path, root) for path in paths if path.is_relative_to(root)}
    matches = ([path for path in words if words[path] & group] for group in SPLIT_WORDS[split])
    return next(filter(None, matches), [])


def get_split_name(path: Path, root: Path) -> str:
    """Return the split that ``path`` names below ``root``: train, val, test, or else other."""
    words = get_path_words(path, root) if path.is_relative_to(root) else set()
    names = zip(("train", "val", "test"), SPLIT_WORDS["train"] + SPLIT_WORDS["val"], strict=True)
    return next((name for name, group in names if words & group), "other")


def get_single_path(paths: Sequence[Path], description: str, root: Path, flag: str) -> Path:
    """Return the only item of ``paths``, or raise a ``UsageError`` that suggests ``flag``."""
    if not paths:
        raise PathNotFoundError(f"in {root}, found no {description}. Name it with {flag}")
    if len(paths) > 1:
        names = " and ".join(str(path.relative_to(root)) for path in paths[:4])
        raise UsageError(f"in {root}, {names} could each be the {description}. Name it with {flag}")
    return paths[0]


def _list_image_directories(directory: DatasetDirectory) -> list[Path]:
    """Return the directories near the root with an image at any depth: an empty one is no split."""
    root = directory.root
    parents = {image.parent for image in directory.images}
    all_parts = (path.relative_to(root).parts for path in parents if root in path.parents)
    return sorted(
        {root.joinpath(*parts[:depth]) for parts in all_parts for depth in range(1, MAX_DEPTH + 1)}
    )


def _filter_by_words(paths: Iterable[Path], root: Path, words: set[str]) -> list[Path]:
    return [path for path in paths if get_path_words(path, root) & words]


def _filter_outermost(paths: Sequence[Path]) -> list[Path]:
    path_set = set(paths)
    return [path for path in paths if path.parent not in path_set]


def find_mask_directory(directory: DatasetDirectory, split: str) -> Path:
    """Return the directory of images whose path names both labels and ``split``."""
    root = directory.root
    paths = _filter_by_words(_list_image_directories(directory), root, LABEL_WORDS)
    paths = _filter_outermost(filter_by_split(paths, root, split))
    description = f"directory of the {split} split's masks"
    return get_single_path(paths, description, root, f"--{split}-labels")


def find_image_directory(directory: DatasetDirectory, split: str, label_path: Path) -> Path:
    """Return the image directory of the split that ``label_path`` names, or else of ``split``."""
    root = directory.root
    all_paths = [
        path
        for path in _list_image_directories(directory)
        if not get_path_words(path, root) & LABEL_WORDS
    ]
    label_words = get_path_words(label_path, root) if label_path.is_relative_to(root) else set()
    groups = [words for each in SPLIT_WORDS.values() for words in each if words & label_words]
    paths = _filter_by_words(all_paths, root, (groups or SPLIT_WORDS[split])[0])
    if not paths and label_path.is_file():
        # A JSON lists its images, so the splits can share a directory.
        paths = _filter_by_words(all_paths, root, IMAGE_WORDS) or [root]
    paths = _filter_outermost(_filter_by_words(paths, root, IMAGE_WORDS) or paths)
    # Of train2014 and train2017, the one in the label file's name.
    matches = [path for path in paths if path.name in label_path.name]
    description = f"directory of the {split} split's images"
    candidates = matches if len(matches) == 1 else paths
    return get_single_path(candidates, description, root, f"--{split}-images")


def rank_image_directories(directory: DatasetDirectory, split: str, label_path: Path) -> list[Path]:
    """Return the directories that may hold the images of a label file, the likeliest first."""
    ranked = []
    with suppress(UsageError):
        ranked.append(find_image_directory(directory, split, label_path))
    paths = filter_by_split(_list_image_directories(directory), directory.root, split)
    if label_path.parent in paths:
        ranked.append(label_path.parent)
    return list(dict.fromkeys([*ranked, *_filter_outermost(paths), directory.root]))
