"""One scan of a dataset's directory, which every format's detection shares."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ...errors import UsageError
from ..files import IMAGE_SUFFIXES, casefold_name, get_normalized_stem, scan_directory
from .dataset import SPLIT_NAMES, DatasetOptions

# How many files format detection opens.
SAMPLE_SIZE = 40


def sample_evenly(paths: Sequence[Path], count: int = SAMPLE_SIZE) -> Sequence[Path]:
    """Return at most ``count`` evenly spaced items of ``paths``."""
    return paths[:: -(-len(paths) // count)] if paths else paths


def read_file_start(path: Path) -> str:
    """Return the ASCII characters of a file's first 4 KiB, in any encoding."""
    with path.open("rb") as file:
        return file.read(4096).decode("ascii", "ignore").replace("\0", "")


def has_json_keys(path: Path, *keys: str) -> bool:
    """Return whether each key occurs in a JSON file, without parsing it."""
    content = path.read_bytes().replace(b"\0", b"")
    return all(f'"{key}"'.encode() in content for key in keys)


class DatasetDirectory:
    """The files under a dataset's root, and under the directories that the options name.

    Attributes:
        root: The resolved root.
        explicit_images: The image directory of each split that has one in the options.
        explicit_labels: Likewise, the label file or directory.
        class_file: The class file in the options, as an absolute path.
        uses_all_splits: As in the options.
        files: All files, except those in ``output_directories``.
        images: The image files among them.
        output_directories: The subdirectories that hold a tool's outputs.
    """

    def __init__(self, root: Path, options: DatasetOptions) -> None:
        self.root = root.expanduser().resolve()
        if not self.root.is_dir():
            raise UsageError(f"{self.root} is not a directory")
        self.explicit_images = self._resolve_split_options(options, "images", "directory")
        self.explicit_labels = self._resolve_split_options(options, "labels", "file or directory")
        self.class_file = options.class_file and self._resolve_option(
            "--classes", options.class_file, "file"
        )
        self.uses_all_splits = options.uses_all_splits
        self.files: list[Path] = []
        self.images: list[Path] = []
        self.output_directories: list[Path] = []
        self._scanned_directories: list[Path] = []
        self.add_directories(
            [self.root, *self.explicit_images.values(), *self.explicit_labels.values()]
        )

    def _resolve_option(self, flag: str, path: Path, kind: str) -> Path:
        is_kind = {"file": Path.is_file, "directory": Path.is_dir}.get(kind, Path.exists)
        for candidate in (self.root / path, Path(path).absolute()):
            if is_kind(candidate):
                return Path(os.path.normpath(candidate))
        raise UsageError(
            f"{flag} {path} is not a {kind}, in {self.root} or in the current directory"
        )

    def _resolve_split_options(
        self, options: DatasetOptions, role: str, kind: str
    ) -> dict[str, Path]:
        return {
            split: self._resolve_option(f"--{split}-{role}", path, kind)
            for split in SPLIT_NAMES
            if (path := getattr(options, f"{split}_{role}")) is not None
        }

    def add_directories(self, directories: Iterable[Path]) -> None:
        """Scan those of ``directories`` that no earlier scan has covered."""
        for directory in filter(Path.is_dir, directories):
            is_scanned = any(map(directory.is_relative_to, self._scanned_directories))
            if is_scanned and not any(map(directory.is_relative_to, self.output_directories)):
                continue
            names, output_directories = scan_directory(directory)
            self._scanned_directories.append(directory)
            self.output_directories += output_directories
            self.files = list(dict.fromkeys([*self.files, *(directory / name for name in names)]))
            self.images = self.get_files(IMAGE_SUFFIXES)

    def get_files(self, suffixes: tuple[str, ...]) -> list[Path]:
        """Return the files that have one of the lowercase ``suffixes``."""
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def is_explicit_label(self, path: Path) -> bool:
        """Return whether ``path`` is under ``--train-labels`` or ``--val-labels``."""
        return any(map(path.is_relative_to, self.explicit_labels.values()))

    def filter_explicit_labels(self, paths: Sequence[Path]) -> Sequence[Path]:
        """Return the ``paths`` under the options' label paths, or all if there are none."""
        return list(filter(self.is_explicit_label, paths)) if self.explicit_labels else paths

    @cached_property
    def _image_names(self) -> set[str]:
        names = [path.name for path in self.images]
        return {*map(get_normalized_stem, names), *map(casefold_name, names)}

    def has_image_for(self, path: Path) -> bool:
        """Return whether the stem of ``path`` is the stem or the name of any image."""
        return get_normalized_stem(path.name) in self._image_names

    def find_class_file(
        self, candidates: Iterable[Path], read_classes: Callable[[Path], object]
    ) -> Path | None:
        """Return the candidate nearest the root, or None if there are no candidates.

        Raises:
            UsageError: If ``read_classes`` differs between two candidates.
        """
        paths = sorted(candidates, key=lambda path: len(path.parts))
        for other in paths[1:]:
            if read_classes(other) != read_classes(paths[0]):
                raise UsageError(
                    f"{paths[0]} and {other} list different classes. Choose one with --classes"
                )
        return next(iter(paths), None)
