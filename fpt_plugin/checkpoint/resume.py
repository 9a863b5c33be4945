"""Finding a run's checkpoints, and choosing the one that training starts from."""

import copy
import glob
import re
import zipfile
from logging import WARNING
from pathlib import Path

from mmengine import Config
from mmengine.logging import print_log

from ..config.serialize import parse_setting
from ..errors import UsageError
from .migrations import find_necks_without_grounding
from .state_dict import get_state_dict

# The value of `resume` that selects the run's latest checkpoint.
LATEST = "auto"


def get_checkpoint_hook_config(cfg: Config) -> dict:
    """Return the settings of the ``CheckpointHook`` in ``cfg``, or ``{}`` if it has none."""
    return (cfg.get("default_hooks") or {}).get("checkpoint") or {}


def get_checkpoint_directory(cfg: Config) -> Path:
    """Return the directory in which the run of ``cfg`` saves its checkpoints."""
    work_dir = Path(cfg.work_dir).absolute()
    out_dir = get_checkpoint_hook_config(cfg).get("out_dir")
    return work_dir if out_dir in (None, str(work_dir)) else Path(out_dir, work_dir.name)


def get_output_directories(cfg: Config) -> set[Path]:
    """Return the work directory of ``cfg`` and, unless it is remote, the checkpoint directory."""
    directories = {Path(cfg.work_dir).resolve()}
    if "://" not in (get_checkpoint_hook_config(cfg).get("out_dir") or ""):
        directories.add(get_checkpoint_directory(cfg).resolve())
    return directories


def _list_periodic_checkpoints(cfg: Config) -> list[Path]:
    """Return the run's numbered checkpoints, the highest epoch or iteration first."""
    directory = get_checkpoint_directory(cfg)
    custom_template = get_checkpoint_hook_config(cfg).get("filename_tmpl")
    steps = {}
    for template in [custom_template] if custom_template else ["epoch_{}.pth", "iter_{}.pth"]:
        prefix, *_, suffix = re.split(r"\{.*?\}", template)
        for path in directory.glob(f"{glob.escape(prefix)}*{glob.escape(suffix)}"):
            step = str(path.relative_to(directory)).removeprefix(prefix).removesuffix(suffix)
            if step.isdecimal():
                steps[path] = int(step)
    return sorted(steps, key=steps.__getitem__, reverse=True)


def find_latest_checkpoint(cfg: Config) -> str | None:
    """Return the path of the latest complete checkpoint of the run of ``cfg``, if it has one.

    mmengine's file ``last_checkpoint`` is not sufficient: a kill can leave it empty or one save
    behind, and its path is stale after the directory is moved.

    Raises:
        UsageError: If every checkpoint is truncated.
    """
    paths = _list_periodic_checkpoints(cfg)
    pointer_file = Path(cfg.work_dir, "last_checkpoint")
    recorded = pointer_file.read_text().strip() if pointer_file.exists() else ""
    if not paths:
        return recorded if recorded and ("://" in recorded or Path(recorded).exists()) else None
    if (recorded_name := Path(recorded).name) in [path.name for path in paths]:
        # A run that resumed from an earlier checkpoint leaves older files with higher steps.
        pointer_mtime = pointer_file.stat().st_mtime
        paths.sort(
            key=lambda path: path.name != recorded_name and path.stat().st_mtime <= pointer_mtime
        )
    for path in paths:
        # A zip file's index is at its end, so a truncated checkpoint is not a zip file.
        if path.is_dir() or zipfile.is_zipfile(path):
            return str(path)
        print_log(f"Skipping {path}, which is truncated", "current", WARNING)
    raise UsageError(
        f"every checkpoint in {get_checkpoint_directory(cfg)} is truncated. Name another --work-dir"
    )


def find_best_checkpoint(cfg: Config) -> str:
    """Return the path of the run's best checkpoint if it saved one, or else of its latest.

    If ``cfg`` was loaded from one work directory and given another that has no checkpoint, as for
    a test's logs, the run is the first one.

    Raises:
        UsageError: If the run of ``cfg`` has no checkpoint.
    """
    directory = get_checkpoint_directory(cfg)
    if best_paths := list(directory.glob("best_*.pth")):
        return str(max(best_paths, key=lambda path: path.stat().st_mtime))
    if latest := find_latest_checkpoint(cfg):
        return latest
    if (source_work_dir := getattr(cfg, "source_work_dir", None)) not in (None, cfg.work_dir):
        source_cfg = copy.deepcopy(cfg)
        source_cfg.work_dir = source_work_dir
        return find_best_checkpoint(source_cfg)
    raise UsageError(
        f"{directory} contains no checkpoint. Run fpt train first, name a checkpoint, or name "
        "the run's --work-dir"
    )


def resolve_start_checkpoint(cfg: Config, resume: str | None) -> tuple[bool, str | None]:
    """Choose the checkpoint that training starts from.

    Args:
        cfg: The config, which may set ``load_from`` and ``resume``.
        resume: A checkpoint's path, ``LATEST`` or ``None``.

    Returns:
        Whether the run is resumed, and the checkpoint to load, if any.

    Raises:
        UsageError: If the run would overwrite the checkpoints of another.
    """
    directory = get_checkpoint_directory(cfg)
    latest = find_latest_checkpoint(cfg)
    load_from = cfg.get("load_from")
    if resume == LATEST or (resume is None and cfg.get("resume")):
        # With nothing to resume, load_from is a warm start, unless the config sets resume.
        return bool(latest or (cfg.get("resume") and load_from)), latest or load_from
    is_same_run = resume is not None and (
        resume == latest or Path(resume).expanduser().resolve().is_relative_to(directory.resolve())
    )
    if not is_same_run and (latest or any(directory.glob("best_*.pth"))):
        raise UsageError(
            f"{directory} contains the checkpoints of an earlier run, which this one would "
            "overwrite. Add --resume, without a path, to resume it, or name another --work-dir"
        )
    return resume is not None, resume or load_from


def configure_for_resume(cfg: Config, checkpoint: dict) -> Config:
    """Return a copy of ``cfg`` with the settings that the run of ``checkpoint`` must keep.

    These are ``auto_scale_lr``, and the absence of grounding, whose parameters the saved
    optimizer state would lack.
    """
    cfg = copy.deepcopy(cfg)
    saved_text = checkpoint.get("meta", {}).get("cfg", "")
    if parse_setting(saved_text, "auto_scale_lr.enable"):
        saved = dict(base_batch_size=parse_setting(saved_text, "auto_scale_lr.base_batch_size"))
        cfg.auto_scale_lr = {**saved, **(cfg.get("auto_scale_lr") or {}), "enable": True}
    for neck in find_necks_without_grounding(cfg, get_state_dict(checkpoint)):
        neck["window"] = None
    return cfg


def relocate_checkpoint_paths(checkpoint: dict, path: str) -> None:
    """Update, in place, the paths of the best and last checkpoints that ``checkpoint`` records.

    They are absolute, so they are stale after the work directory is moved or copied. Each is
    replaced by the file of the same name beside ``path``, if that exists.
    """
    runtime_info = checkpoint["message_hub"].get("runtime_info", {})
    for key, recorded in runtime_info.items():
        if key.startswith(("best_ckpt", "last_ckpt")) and isinstance(recorded, str):
            sibling = Path(path).absolute().parent / Path(recorded).name
            if sibling.is_file():
                runtime_info[key] = str(sibling)
