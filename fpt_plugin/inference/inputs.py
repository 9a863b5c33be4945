"""The list of images and videos to predict."""

from collections.abc import Sequence
from pathlib import Path

from ..data.files import IMAGE_SUFFIXES, list_files
from ..data.images import has_image_signature
from ..errors import UsageError
from .video import is_video_file

# Photos that the reader cannot decode. They are reported as failures, and not silently skipped.
UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".jxl")


def is_image_file(path: Path) -> bool:
    """Return whether ``path`` is an image, by its suffix or else by its content."""
    return path.suffix.lower() in IMAGE_SUFFIXES + UNSUPPORTED_SUFFIXES or has_image_signature(path)


def _is_media_file(path: Path) -> bool:
    # In a directory, a .ts file is more often TypeScript than an MPEG transport stream.
    return (is_video_file(path) and path.suffix != ".ts") or is_image_file(path)


def list_input_files(inputs: Sequence[Path], excluded_dirs: Sequence[Path] = ()) -> list[Path]:
    """Return each input file once, with each directory replaced by its images and videos.

    Args:
        inputs: Files, and directories to search at any depth.
        excluded_dirs: Directories whose files are skipped, unless they are themselves inputs.
    """
    paths: dict[Path, Path] = {}
    for input_path in inputs:
        if not input_path.is_dir():
            paths.setdefault(input_path.resolve(), input_path)
            continue
        excluded = {directory.resolve() for directory in excluded_dirs} - {input_path.resolve()}
        # The empty suffix matches every file.
        files = (input_path / name for name in list_files(input_path, ("",)))
        media_paths = [
            path for path in files if path.resolve().parent not in excluded and _is_media_file(path)
        ]
        if not media_paths:
            raise UsageError(f"{input_path} contains no images and no videos")
        for path in media_paths:
            paths.setdefault(path.resolve(), path)
    return list(paths.values())
