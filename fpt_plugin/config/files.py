"""Finding and reading config files."""

import difflib
from importlib import import_module
from pathlib import Path

from mmengine import Config

from ..errors import UsageError, wrap_config_errors
from ..shipped import CONFIG_ROOT, PACKAGE_PREFIX, shipped_configs
from ..utils.dependencies import require_modules
from .query import LIBRARIES
from .work_dir import CONFIG_SUFFIXES, find_training_config, list_training_configs


def get_library_config_root(library: str) -> Path:
    """Return the directory of the configs that ``mmdet`` or ``mmseg`` installs."""
    require_modules(library)
    return Path(import_module(library).__path__[0], ".mim", "configs")


def find_config(name: str | Path) -> Path:
    """Return the config file that ``name`` stands for.

    Args:
        name: A file, a work directory, a built-in config's name, ``mmdet::PATH`` or
            ``mmseg::PATH``.
    """
    library, _, relative_path = str(name).partition("::")
    if library in LIBRARIES and relative_path:
        root = get_library_config_root(library)
        path = root / f"{relative_path.removesuffix('.py')}.py"
        if not path.is_file():
            raise UsageError(f"{library} has no config {relative_path}: its configs are in {root}")
        return path
    path = Path(str(name).removeprefix(PACKAGE_PREFIX)).expanduser()
    if path.is_file():
        return path
    builtin_paths = shipped_configs()
    stem = path.name.removesuffix(".py")
    if path.is_dir() and (stem not in builtin_paths or list_training_configs(path)):
        return find_training_config(path)
    if stem in builtin_paths:
        # A path in any other directory is a missing file of the user's, not the built-in config.
        group = builtin_paths[stem].parent.name
        if path.parent.parts in ((), (group,), ("configs", group)):
            return builtin_paths[stem]
    message = f"{name} is neither a file, a work directory nor a built-in config"
    suggestions = difflib.get_close_matches(stem, builtin_paths, n=3)
    if not suggestions and len(path.parts) > 1:
        raise UsageError(message)
    names = "\n  ".join(suggestions or builtin_paths)
    raise UsageError(f"{message}. The built-in configs include:\n  {names}")


def is_user_config(path: Path) -> bool:
    """Return whether ``path`` is neither an upstream config nor a built-in one."""
    return ".mim" not in path.parts and CONFIG_ROOT.resolve() not in path.resolve().parents


def read_config(path: Path) -> Config:
    """Return ``Config.fromfile(path)``, with a clear error for an invalid file or dependency."""
    if path.suffix not in CONFIG_SUFFIXES:
        raise UsageError(
            f"{path} is not a config: expected a .py, .json or .yaml file, or a work directory"
        )
    with wrap_config_errors(f"could not read {path}"):
        # mmengine reports a missing library as a missing base config.
        text = path.read_text(encoding="utf-8")
        require_modules(*(library for library in LIBRARIES if f"{library}::" in text))
        try:
            return Config.fromfile(path)
        except ModuleNotFoundError as error:
            # To find a library's config, mmengine imports pkg_resources without declaring it.
            require_modules(str(error.name))
            raise
