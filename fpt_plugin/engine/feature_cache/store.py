"""Feature maps on disk, addressed by the digest of what they were computed from."""

import hashlib
import logging
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor

from ...utils.atomic_write import write_atomically

MAX_CACHE_BYTES = 16 * 2**30
# The disk space that stays free, for checkpoints and logs.
RESERVED_BYTES = 2**30
# Files stay mapped, as opening one is slow beside a small crop's step. Systems limit the mappings.
MAX_MAPPED_FILES = 2**13

logger = logging.getLogger(__name__)


def hash_tensors(tensors: Iterable[Tensor], description: str) -> str:
    """Return a digest of ``description``, and of the shapes, dtypes and values of ``tensors``."""
    digest = hashlib.sha256(description.encode())
    for tensor in tensors:
        # In the order of its memory, so that a channels-last image is not copied.
        axes = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
        digest.update(f"{tensor.shape}{tensor.dtype}{axes}".encode())
        values = tensor.detach().permute(axes).cpu().contiguous().flatten()
        digest.update(values.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def get_free_bytes(directory: Path) -> int:
    """Return the disk space that a cache may take in ``directory``, which need not exist."""
    directory = directory.absolute()
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    return shutil.disk_usage(existing).free - RESERVED_BYTES


class FeatureStore:
    """A directory with one file for each key. Several processes may share it.

    A file is complete or absent, even after a kill. If a write fails or a limit is reached, the
    store logs one warning and accepts no more entries.

    Args:
        directory: It is created by the first write.
        max_bytes: The limit on the total size of the files that exist or that this store writes.
    """

    def __init__(self, directory: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self.byte_count = sum(path.stat().st_size for path in directory.glob("[!.]*.pt"))
        self.is_full = False
        self._map_file = lru_cache(MAX_MAPPED_FILES)(
            partial(torch.load, mmap=True, weights_only=True)
        )

    def load(self, key: str) -> list[Tensor] | None:
        """Return the memory-mapped feature maps of ``key``, or None if they are not readable."""
        # torch raises several exception types for a damaged file. The caller recomputes it.
        with suppress(Exception):
            return self._map_file(str(self.directory / f"{key}.pt"))
        return None

    def save(self, key: str, features: Sequence[Tensor]) -> None:
        """Store ``features`` under ``key``, if they fit."""
        if self.is_full:
            return
        size = sum(x.untyped_storage().nbytes() for x in features)
        if self.byte_count + size > self.max_bytes:
            self._stop_writing(f"it has reached its limit of {self.max_bytes / 2**30:.3g} GiB")
        elif size > get_free_bytes(self.directory):
            self._stop_writing("the disk is nearly full")
        else:
            self._write(self.directory / f"{key}.pt", features)
            self.byte_count += size

    def close(self) -> None:
        """Unmap the files, which Windows could not delete otherwise."""
        self._map_file.cache_clear()

    def _write(self, path: Path, features: Sequence[Tensor]) -> None:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temp_path:
                torch.save([x.cpu() for x in features], temp_path)
        except (OSError, RuntimeError) as error:  # On a full disk, torch raises a RuntimeError.
            self._stop_writing(f"{path.name} could not be written ({error})")

    def _stop_writing(self, cause: str) -> None:
        self.is_full = True
        logger.warning(
            "The feature cache in %s takes no more images: %s. The others are recomputed at each "
            "step, which gives the same model and takes longer",
            *(self.directory, cause),
        )
