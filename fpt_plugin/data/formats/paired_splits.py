"""Locating the splits of the formats that have one label file for each image.

Each split is, in order of precedence: what the options name, what the dataset declares in a
``data.yaml`` or in image lists, or what its directories' names say.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from ...errors import UsageError
from ..files import casefold_name, is_output_directory, list_images
from ..subset import ImageListResolver, Subset, join_normalized, read_image_list
from . import layouts
from .dataset import SplitLocation
from .directory import DatasetDirectory

# The stems of VOC's and Darknet's image lists, for train and val.
LIST_STEMS = [
    ("train", "val"),
    ("train", "valid"),
    ("trainval", "test"),
    ("train", "test"),
    ("train", None),
    (None, "val"),
    (None, "valid"),
]
LIST_DIRECTORIES = {"imagesets/main", "imagesets/segmentation", "imagesets"}


@dataclass(frozen=True)
class DeclaredSplit:
    """A split that a file of the dataset declares."""

    # The declaration, for messages.
    source: str
    # Image directories and image lists. If there are none, the dataset has no such split.
    entries: tuple[Path, ...]
    # If set, labels are where this replaces the last "images" in an image's path.
    label_dir_name: str | None = None


def find_image_lists(directory: DatasetDirectory, has_masks: bool) -> dict[str, DeclaredSplit]:
    """Return the splits that lists such as ``train.txt`` declare, at the root or in ImageSets."""
    lists: dict[Path, dict[str | None, Path]] = defaultdict(dict)
    stems = {stem for pair in LIST_STEMS for stem in pair}
    for path in directory.get_files((".txt",)):
        if path.stem.lower() not in stems or directory.has_image_for(path):
            continue
        tails = {"/".join(path.parent.parts[-count:]).lower() for count in (1, 2)}
        if (path.parent == directory.root or tails & LIST_DIRECTORIES) and read_image_list(path):
            lists[path.parent][path.stem.lower()] = path
    parents = sorted(
        lists, key=lambda parent: (casefold_name(parent.name) == "segmentation") != has_masks
    )
    for is_pair in (True, False):
        for parent in parents:
            for train, val in LIST_STEMS:
                split_stems = {key: x for key, x in (("train", train), ("val", val)) if x}
                if is_pair == bool(train and val) and {*split_stems.values()} <= {*lists[parent]}:
                    paths = {split: lists[parent][stem] for split, stem in split_stems.items()}
                    return {key: DeclaredSplit(str(path), (path,)) for key, path in paths.items()}
    return {}


def get_relative_paths(paths: Iterable[Path], start: Path) -> tuple[str, ...]:
    """Return ``paths`` as POSIX paths from ``start``, which may begin with ``..``."""
    return tuple(Path(os.path.relpath(path, start)).as_posix() for path in paths)


def _get_common_directory(directories: Iterable[Path]) -> Path:
    return Path(os.path.commonpath(list(directories)))


def _get_label_directory(image_dir: Path, label_dir_name: str) -> Path:
    """Return the directory that Ultralytics' ``img2label_paths`` gives."""
    head, separator, tail = f"{image_dir.as_posix()}/".rpartition("/images/")
    return Path(f"{head}/{label_dir_name}/{tail}") if separator else image_dir


def _select_images(location: SplitLocation) -> set[Path]:
    names = location.subset.select_images(location.image_dir, list_images(location.image_dir))
    return {location.image_dir / name for name in names}


class SplitFinder:
    """Locates the splits of a dataset with one label file for each image.

    Args:
        directory: The dataset's files.
        list_label_files: Returns the files of ``directory`` that may be labels.
        pair_files: Returns the label file of each image, from the given label files.
        label_description: What a label file is, for messages.
        notes: Receives messages for the user.
    """

    def __init__(
        self,
        directory: DatasetDirectory,
        list_label_files: Callable[[], Sequence[Path]],
        pair_files: Callable[[Sequence[Path]], dict[Path, Path]],
        label_description: str,
        notes: list[str],
    ) -> None:
        self.directory = directory
        self.list_label_files = list_label_files
        self.pair_files = pair_files
        self.label_description = label_description
        self.notes = notes

    @cached_property
    def pairs(self) -> dict[Path, Path]:
        """The label file of each image. Those under the options' label paths take precedence."""
        directory = self.directory
        files = self.list_label_files()
        pairs = self.pair_files(list(filter(directory.is_explicit_label, files)))
        other_files = [file for file in files if not directory.is_explicit_label(file)]
        if "train" in directory.explicit_labels:
            is_complete = "val" in directory.explicit_labels
            parents = [] if is_complete else {file.parent for file in other_files}
            val_dirs = set(layouts.filter_by_split(parents, directory.root, "val"))
            other_files = [file for file in other_files if file.parent in val_dirs]
        other_pairs = self.pair_files(other_files) if other_files else {}
        replaced_dirs = {file.parent for image, file in other_pairs.items() if image in pairs}
        pairs |= {
            key: file for key, file in other_pairs.items() if file.parent not in replaced_dirs
        }
        if not pairs:
            raise UsageError(
                f"found no image in {directory.root} with a {self.label_description} of its name. "
                "Name their directories with --train-images and --train-labels"
            )
        return pairs

    def find_all_splits(self) -> dict[str, SplitLocation]:
        """Return locations that together have every labeled image, by their split's name."""
        groups = defaultdict(list)
        get_name = cache(partial(layouts.get_split_name, root=self.directory.root))
        for image, file in self.pairs.items():
            names = {get_name(image.parent), get_name(file.parent)} - {"other"}
            groups[min(names, default="other")].append(image)
        locations = {name: self._locate_group(images, name) for name, images in groups.items()}
        return {name: location for name, location in locations.items() if location}

    def find_splits(self, declarations: Mapping[str, DeclaredSplit]) -> dict[str, SplitLocation]:
        """Return the location of ``train`` and, if the dataset has one, ``val``."""
        declared = {
            split: declaration
            for split, declaration in declarations.items()
            if not self._is_overridden(split, declaration)
        }
        if "val" in declared:
            val = self._locate_declared(declared["val"], "val")
        else:
            val = self._locate_group(self._find_group("val"), "val")
        val_images = self._select_owned_images(val) if val else set()
        if "train" in declared:
            train = self._locate_declared(declared["train"], "train")
            if train is None:
                raise UsageError(f"{declared['train'].source} has no images")
        else:
            group = self._find_group("train")
            if not group or not (val or self._is_explicit("train")):
                group = list(self.pairs)
            train = self._locate_group(
                [image for image in group if image not in val_images] or group, "train"
            )
            assert train is not None
        if val is None:
            return dict(train=train)
        train_images = self._select_owned_images(train)
        if train_images <= val_images:
            self.notes.append("val has all the images of train, so it is not a separate split")
            return dict(train=train)
        if overlap := train_images & val_images:
            if "train" in declared and "val" in declared:
                raise UsageError(
                    f"{declared['val'].source} shares {len(overlap)} images with "
                    f"{declared['train'].source}, such as {min(overlap)}. Remove them from one"
                )
            entries = [join_normalized(val.image_dir, x) for x in val.subset.only or (".",)]
            excluded = get_relative_paths(entries, train.image_dir)
            train = replace(train, subset=replace(train.subset, without=excluded))
        return dict(train=train, val=val)

    def _is_explicit(self, split: str) -> bool:
        return split in self.directory.explicit_images or split in self.directory.explicit_labels

    def _is_overridden(self, split: str, declaration: DeclaredSplit) -> bool:
        """Return whether the options name other images for ``split`` than ``declaration``."""
        if split in self.directory.explicit_images:
            return True
        if split not in self.directory.explicit_labels:
            return False
        images = self._list_declared_images(declaration)
        return images.isdisjoint(self._find_group(split))

    def _select_owned_images(self, location: SplitLocation) -> set[Path]:
        """Return the images at ``location``, less those whose labels are in another directory."""
        images = _select_images(location)
        if location.subset.only or not (images & self.pairs.keys()):
            return images
        return {
            image
            for image in images & self.pairs.keys()
            if location.label_path in self.pairs[image].parents
        }

    def _find_group(self, split: str) -> list[Path]:
        """Return the labeled images of ``split``, by the options or by directory names."""
        image_dir = self.directory.explicit_images.get(split)
        label_dir = self.directory.explicit_labels.get(split)
        if image_dir or label_dir:
            group = [
                image
                for image, file in self.pairs.items()
                if (image_dir is None or image_dir in image.parents)
                and (label_dir is None or label_dir in file.parents)
            ]
            if not group:
                raise UsageError(f"found no labeled image in {image_dir or label_dir}")
            return group
        for paths in (self.pairs.keys(), self.pairs.values()):
            parents = [path.parent for path in paths]
            if matches := set(layouts.filter_by_split(set(parents), self.directory.root, split)):
                return [
                    x for x, parent in zip(self.pairs, parents, strict=True) if parent in matches
                ]
        return []

    def _widen_directory(self, directories: Collection[Path]) -> Path:
        """Return the widest directory around ``directories`` with no other images or labels.

        It then also covers subdirectories that are added later.
        """
        others = {path.parent for pair in self.pairs.items() for path in pair} - set(directories)
        occupied = {parent for path in others for parent in (path, *path.parents)}
        directory = _get_common_directory(directories)
        while (
            self.directory.root in directory.parent.parents
            and directory.parent not in occupied
            and not layouts.has_split_word(directory, directory.parent)
            and not is_output_directory(directory)
        ):
            directory = directory.parent
        return directory

    def _locate_group(self, images: Sequence[Path], split: str) -> SplitLocation | None:
        if not images:
            return None
        image_dirs = {image.parent for image in images}
        label_dirs = {self.pairs[image].parent for image in images}
        image_dir = self._widen_directory(image_dirs)
        label_dir = self._widen_directory(label_dirs)
        explicit_dir = self.directory.explicit_images.get(split)
        if explicit_dir and split in self.directory.explicit_labels:
            image_dir, label_dir = explicit_dir, self.directory.explicit_labels[split]
        other_dirs = {image.parent for image in self.pairs} - image_dirs
        entries: list[Path] = []
        if any(image_dir in path.parents or image_dir == path for path in other_dirs):
            entries = sorted(image_dirs)
        elif explicit_dir and image_dir in explicit_dir.parents:
            entries = [explicit_dir]
        return SplitLocation(image_dir, label_dir, Subset(get_relative_paths(entries, image_dir)))

    def _list_declared_images(self, declaration: DeclaredSplit) -> set[Path]:
        images: set[Path] = set()
        for entry in declaration.entries:
            if entry.is_dir():
                images.update(entry / name for name in list_images(entry))
            else:
                for line in read_image_list(entry):
                    images.update(self._find_listed_images(entry, line))
        return images

    def _find_listed_images(self, list_file: Path, line: str) -> list[Path]:
        if os.path.isfile(path := join_normalized(list_file.parent, line)):
            return [path]
        names = self._image_resolver.find(line)
        if len(names) != 1:
            # A bare name also matches the image's masks and previews.
            names = self._labeled_image_resolver.find(line) or names
        return [join_normalized(self.directory.root, name) for name in names]

    @cached_property
    def _image_resolver(self) -> ImageListResolver:
        root = self.directory.root
        return ImageListResolver(root, get_relative_paths(self.directory.images, root))

    @cached_property
    def _labeled_image_resolver(self) -> ImageListResolver:
        root = self.directory.root
        return ImageListResolver(root, get_relative_paths(self.pairs, root))

    def _locate_declared(self, declaration: DeclaredSplit, split: str) -> SplitLocation | None:
        """Return the location of exactly the declared images, or None if the split is empty."""
        entries = declaration.entries
        lists = [entry for entry in entries if not entry.is_dir()]
        images = self._list_declared_images(declaration)
        if not images:
            if lines := [line for path in lists for line in read_image_list(path)]:
                raise UsageError(
                    f"{declaration.source}: found none of the listed images, such as {lines[0]}"
                )
            return None
        directories = {entry for entry in entries if entry not in lists}
        if lists:
            directories |= {image.parent for image in images}
        image_dir, label_dir = self._find_declared_directories(declaration, directories, images)
        if label_dir is None:
            raise UsageError(
                f"{declaration.source}: no image has a {self.label_description}. One is "
                f"{min(images)}. Name their directory with --{split}-labels"
            )
        resolver = ImageListResolver(image_dir, list_images(image_dir)) if lists else None
        for path in lists:
            assert resolver is not None
            if missing := [line for line in read_image_list(path) if not resolver.find(line)]:
                self.notes.append(
                    f"{len(missing)} images of {path} are not in {image_dir}, such as {missing[0]}"
                )
        return SplitLocation(image_dir, label_dir, Subset(get_relative_paths(entries, image_dir)))

    def _find_declared_directories(
        self, declaration: DeclaredSplit, directories: set[Path], images: set[Path]
    ) -> tuple[Path, Path | None]:
        """Return the image directory and, if any image is labeled, the label directory."""
        image_dir = _get_common_directory(directories)
        if declaration.label_dir_name and not self.directory.explicit_labels:
            mirrors = {_get_label_directory(x, declaration.label_dir_name) for x in directories}
            if any(map(Path.is_dir, mirrors - directories)):
                return image_dir, _get_common_directory(mirrors)
        self.directory.add_directories(directories)
        labeled_images = images & self.pairs.keys()
        if not labeled_images:
            return image_dir, None
        labeled_dir = self._widen_directory({image.parent for image in labeled_images})
        label_dir = self._widen_directory({self.pairs[image].parent for image in labeled_images})
        return _get_common_directory([image_dir, labeled_dir]), label_dir
