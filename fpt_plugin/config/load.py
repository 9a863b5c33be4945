"""Loading a config, and applying the overrides of the command line to it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from mmengine import Config
from mmengine.device import get_device

from ..errors import UsageError, wrap_config_errors
from ..utils.dependencies import require_modules
from ..utils.devices import cpu_supports_bfloat16
from .files import find_config
from .loaded import LoadedConfig
from .paths import relocate_initial_checkpoint, relocate_val_list, set_data_root
from .query import LIBRARIES, get_base_batch_size
from .variables import read_with_options

ConfigSource: TypeAlias = str | Path | Config


def load_config(
    config: ConfigSource,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    data_root: str | Path | None = None,
    *,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str | None = None,
) -> LoadedConfig:
    """Load a config and apply overrides to it. No dataset is read.

    Args:
        config: A config's path, a run's work directory, a built-in config's name,
            ``mmdet::PATH`` or ``mmseg::PATH``. An ``mmengine.Config`` is copied.
        options: Values by dotted key or top-level variable, as in ``--cfg-options``. Only with
            a name or path, because a variable takes effect when the files are executed.
        work_dir: The directory for logs and checkpoints. The default is ``config`` if that is a
            directory, else the config's own, else ``work_dirs/CONFIG``.
        data_root: The dataset's directory, for every split and evaluator.
        amp: Whether to train in mixed precision.
        auto_scale_lr: Whether to scale the learning rate to the total batch size.
        launcher: ``"none"``, or ``"pytorch"``, ``"slurm"`` or ``"mpi"`` for a distributed run.

    Returns:
        An ``mmengine.Config``.

    Raises:
        UsageError: If the config is missing or invalid, or if an option would have no effect.
    """
    if isinstance(config, Config):
        cfg = _copy_config(config, options)
    else:
        path = find_config(config)
        with wrap_config_errors(f"could not read {path}"):
            cfg = read_with_options(path, dict(options or {}))
        if path.parent == Path(config).expanduser():
            cfg = LoadedConfig.from_config(cfg, source_work_dir=str(path.parent))
            # The saved work_dir is stale after the directory is moved or copied.
            cfg.work_dir = cfg.applied_options.get("work_dir", cfg.source_work_dir)
    if "model" not in cfg:
        raise UsageError(f"{cfg.filename} has no model")
    if cfg.get("default_scope") in LIBRARIES:
        require_modules(f"{cfg.default_scope}.models", f"{cfg.default_scope}.datasets")
    default_work_dir = Path("work_dirs", Path(cfg.filename).stem)
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or default_work_dir)
    if launcher is not None and "launcher" not in cfg.applied_options:
        cfg.launcher = launcher
    if data_root is not None:
        set_data_root(cfg, data_root)
    relocate_val_list(cfg, data_root is not None or "data_root" in cfg.applied_options)
    relocate_initial_checkpoint(cfg)
    if amp:
        _enable_amp(cfg)
    if auto_scale_lr:
        _enable_lr_scaling(cfg)
    return LoadedConfig.from_config(cfg, loaded_variables=cfg.get_variables())


def _copy_config(config: Config, options: Mapping[str, Any] | None) -> LoadedConfig:
    """Copy ``config``. Its files are not executed again, so its variables cannot change."""
    if options:
        raise UsageError(
            "options need a config's name or path, got a Config. Pass them to load_config"
        )
    cfg = LoadedConfig.from_config(config, _filename=config.filename or "config.py")
    for name, value in cfg.get_variables().items():
        if cfg.loaded_variables is not None and value != cfg.loaded_variables.get(name):
            raise UsageError(
                f"cfg.{name} was changed after loading, which has no effect. "
                f"Pass it to load_config: options={{{name!r}: ...}}"
            )
    return cfg


def _enable_amp(cfg: Config) -> None:
    amp_settings = dict(type="AmpOptimWrapper", loss_scale="dynamic")
    if get_device() == "cpu":
        if not cpu_supports_bfloat16():
            raise UsageError("--amp needs a GPU or a CPU with AVX-512 BF16, and torch sees neither")
        amp_settings = dict(type="AutoAmpOptimWrapper")
    wrapper_type = cfg.optim_wrapper.get("type", "OptimWrapper")
    if wrapper_type == "OptimWrapper":
        cfg.optim_wrapper.update(amp_settings)
    elif wrapper_type not in (amp_settings["type"], "AutoAmpOptimWrapper"):
        raise UsageError(f"--amp cannot replace the config's optim_wrapper.type, {wrapper_type}")


def _enable_lr_scaling(cfg: Config) -> None:
    if (batch_size := get_base_batch_size(cfg)) is None:
        raise UsageError(
            "--auto-scale-lr needs the batch size that the learning rate was tuned for: "
            "add --cfg-options auto_scale_lr.base_batch_size=N"
        )
    scaling = cfg.get("auto_scale_lr") or {}
    cfg.auto_scale_lr = dict(scaling, enable=True, base_batch_size=batch_size)
