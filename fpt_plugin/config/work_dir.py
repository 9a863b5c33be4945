"""Finding the config that a run saved in its work directory."""

import ast
import re
from pathlib import Path

from ..errors import UsageError
from .serialize import parse_assignments

CONFIG_SUFFIXES = (".py", ".json", ".yaml", ".yml")
# What `save_config_copy` appends to a name: _test, _train, _train_2 and so on.
TEST_COPY_SUFFIX = re.compile(r"_test(_\d+)?$")
TRAIN_COPY_SUFFIXES = re.compile(r"(_train(_\d+)?)+$")


def _is_saved_config(path: Path) -> bool:
    """Return whether ``path`` is a config that a Runner dumped. The file is not executed."""
    if path.suffix not in CONFIG_SUFFIXES or path.name.startswith(".") or not path.is_file():
        return False
    text = path.read_text("utf-8-sig", errors="replace")
    if path.suffix != ".py":
        return all(re.search(rf'\b{key}"?:', text) for key in ("model", "work_dir"))
    names = parse_assignments(text).keys()
    return names >= {"model", "work_dir"} and "_base_" not in names


def _describe_model(path: Path) -> tuple[str, ...]:
    """Return a value that is equal for two saved configs if they predict alike."""
    text = path.read_text("utf-8-sig", errors="replace")
    assignments = parse_assignments(text) if path.suffix == ".py" else {}
    keys = ("model", "test_dataloader", "test_pipeline")
    return tuple(ast.dump(assignments[key]) for key in keys if key in assignments) or (text,)


def list_training_configs(work_dir: Path) -> list[Path]:
    """Return the latest saved copy of each config that has been trained in ``work_dir``.

    Only the names decide, because copying a directory changes its modification times.
    """
    paths = [path for path in work_dir.iterdir() if _is_saved_config(path)]
    # The longest name is the latest: pets.py, pets_train.py, pets_train_2.py.
    paths.sort(key=lambda path: (len(path.stem), path.stem))
    # If every name ends in _test, the shortest is the user's own name for the config.
    paths = [path for path in paths if not TEST_COPY_SUFFIX.search(path.stem)] or paths[:1]
    return list({TRAIN_COPY_SUFFIXES.sub("", path.stem): path for path in paths}.values())


def find_training_config(work_dir: Path) -> Path:
    """Return the config that the checkpoints in ``work_dir`` were trained with.

    Raises:
        UsageError: If the directory has no saved config, or those of different models.
    """
    paths = list_training_configs(work_dir)
    if not paths:
        runs = [x for x in sorted(work_dir.iterdir()) if x.is_dir() and list_training_configs(x)]
        hint = f"Name one of its runs, such as {runs[0]}" if runs else "Name a config file"
        raise UsageError(f"{work_dir} is not a work directory: it has no saved config. {hint}")
    if len(set(map(_describe_model, paths))) > 1:
        raise UsageError(
            f"{work_dir} has the configs of different models: {', '.join(x.name for x in paths)}. "
            f"Name the one that was trained, with --work-dir {work_dir}"
        )
    return paths[0]
