"""The names and directories of output files."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..data.files import OUTPUT_MARKER, casefold_name
from ..errors import UsageError

# The subdirectories of `fpt predict`'s output directory.
VISUALIZATION_DIR = "drawn"
LABEL_MAP_DIR = "label_maps"
FRAME_DIR = "frames"


def make_unique_stems(paths: Sequence[Path]) -> list[str]:
    """Return each path's stem, with a number appended if an earlier one has it in any case.

    >>> make_unique_stems([Path("a/x.png"), Path("b/X.jpg"), Path("x-2.png")])
    ['x', 'X-3', 'x-2']
    """
    used_keys = {casefold_name(path.stem) for path in paths}
    counts = Counter[str]()
    stems = []
    for path in paths:
        stem = path.stem
        counts[casefold_name(stem)] += 1
        if (number := counts[casefold_name(stem)]) > 1:
            while casefold_name(stem := f"{path.stem}-{number}") in used_keys:
                number += 1
            used_keys.add(casefold_name(stem))
        stems.append(stem)
    return stems


def check_no_overwrite(outputs: Sequence[Path], inputs: Sequence[Path], overwrite: bool) -> None:
    """Raise a ``UsageError`` if an output is an input, or exists while ``overwrite`` is false."""
    input_paths = {path.resolve() for path in inputs}
    for path in filter(Path.exists, outputs):
        if path.resolve() in input_paths:
            raise UsageError(f"{path} is an input, and would be overwritten. Use another --out-dir")
        if not overwrite:
            raise UsageError(f"{path} exists. Use another --out-dir, or add --force")


def create_output_directory(path: Path) -> None:
    """Create a directory for generated images, with a marker that excludes it from datasets.

    A directory that already has files is not marked, because they may be data.
    """
    path.mkdir(parents=True, exist_ok=True)
    # Unlike Path.iterdir, this does not list the whole directory.
    with os.scandir(path) as entries:
        is_empty = not any(entries)
    if is_empty:
        (path / OUTPUT_MARKER).touch()
