"""Updating a config's paths after its dataset or its project has moved."""

from pathlib import Path

from mmengine import Config, ConfigDict

from ..errors import UsageError
from .loaded import LoadedConfig
from .query import SPLITS, get_metrics, iter_datasets

VAL_LIST_SUFFIX = ".val.txt"
INITIAL_CHECKPOINT_SUFFIX = ".init.pth"


def _get_datasets(cfg: Config) -> list[ConfigDict]:
    return [dataset for split in SPLITS for _, dataset in iter_datasets(cfg, split)]


def _get_all_metrics(cfg: Config) -> list[ConfigDict]:
    return [metric for split in ("val", "test") for _, metric in get_metrics(cfg, split)]


def _get_common_root(cfg: Config) -> str:
    roots = [dataset.get("data_root") for dataset in _get_datasets(cfg)]
    if not all(roots) or len(set(map(Path, roots))) != 1:
        raise UsageError(
            f"--data-root needs one data_root for all the datasets of {cfg.filename}. "
            "Set each with --cfg-options"
        )
    return roots[0]


def set_data_root(cfg: Config, new_root: str | Path, old_root: str | None = None) -> None:
    """Move the paths of the datasets and evaluators of ``cfg`` to ``new_root``, in place.

    Args:
        cfg: The config.
        new_root: A directory or a URL.
        old_root: The directory that it replaces. The default is the ``data_root`` that all the
            datasets share.
    """
    old_path = Path(_get_common_root(cfg) if old_root is None else old_root)
    if "://" not in str(new_root):
        new_root = Path(new_root).expanduser().resolve()
    root = str(new_root)

    def move_paths(settings: dict, *keys: str) -> None:
        for key in keys:
            if isinstance(path := settings.get(key), str) and Path(path).is_relative_to(old_path):
                parts = Path(path).relative_to(old_path).parts
                settings[key] = "/".join([root.removesuffix("/"), *parts])

    for dataset in _get_datasets(cfg):
        if dataset.get("data_root"):
            move_paths(dataset, "data_root")
        else:
            prefixes = dataset.get("data_prefix") or {}
            move_paths(prefixes, *prefixes)
            move_paths(dataset, "ann_file")
    for metric in _get_all_metrics(cfg):
        move_paths(metric, "ann_file", "img_dir", "seg_prefix")
    if "data_root" in cfg:
        cfg.data_root = root


def _find_beside_config(cfg: LoadedConfig, path: str) -> str:
    """Return the file with the name of ``path`` beside a file of ``cfg``, or else ``path``."""
    candidates = (config_path.with_name(Path(path).name) for config_path in cfg.user_paths)
    return next((str(candidate) for candidate in candidates if candidate.is_file()), path)


def relocate_initial_checkpoint(cfg: LoadedConfig) -> None:
    """Use the weights of ``fpt init --from`` beside the config if the project has moved."""
    path = cfg.get("load_from")
    is_initial = isinstance(path, str) and path.endswith(INITIAL_CHECKPOINT_SUFFIX)
    if is_initial and "load_from" not in cfg.applied_options and not Path(path).is_file():
        cfg.load_from = _find_beside_config(cfg, path)


def relocate_val_list(cfg: LoadedConfig, is_data_moved: bool) -> None:
    """Use the val list beside the config file if the project has moved, in place.

    ``fpt init`` writes the list beside the config, and names it by its absolute path.

    Args:
        cfg: The config.
        is_data_moved: Whether the data root was overridden. The list beside the config then takes
            precedence over one that still exists at the original path, as in a copied project.
    """
    if "val_list" in cfg.applied_options:
        return

    def relocate(entry: str) -> str:
        path = Path(entry)
        is_val_list = path.is_absolute() and path.name.endswith(VAL_LIST_SUFFIX)
        if not is_val_list or (path.is_file() and not is_data_moved):
            return entry
        return _find_beside_config(cfg, entry)

    for settings in [*_get_datasets(cfg), *_get_all_metrics(cfg)]:
        subset = settings.get("subset") or {}
        for key in {"only", "without"} & subset.keys():
            subset[key] = [relocate(entry) for entry in subset[key]]
    if isinstance(cfg.get("val_list"), str):
        cfg.val_list = relocate(cfg.val_list)
