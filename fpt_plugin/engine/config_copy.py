"""The copy of its config that each run saves in the work directory."""

import itertools
from pathlib import Path

from mmengine import Config
from mmengine.dist import master_only

from ..utils.output_files import OutputManifest


@master_only
def save_config_copy(cfg: Config, work_dir: Path, command: str) -> None:
    """Save ``cfg`` in ``work_dir``, under the first name that overwrites no file of the user's.

    Args:
        cfg: The config. For ``pets.py``, the names are ``pets.py``, ``pets_train.py``,
            ``pets_train_2.py`` and so on. A test's start at ``pets_test.py``, so that
            ``find_training_config`` can tell them from the record of what was trained.
        work_dir: The work directory.
        command: ``"train"`` or ``"test"``.
    """
    source = Path(cfg.filename)
    manifest = OutputManifest(work_dir)
    numbered_suffixes = (f"_{command}_{number}" for number in itertools.count(2))
    first_suffixes = ["", "_train"] if command == "train" else ["_test"]
    for suffix in itertools.chain(first_suffixes, numbered_suffixes):
        path = work_dir / f"{source.stem}{suffix}{source.suffix}"
        # A config that was made in memory has no source file.
        is_source = path.exists() and source.exists() and path.samefile(source)
        if manifest.is_replaceable(path) and not is_source:
            with manifest.track_writes(path):
                cfg.dump(path)
            return
