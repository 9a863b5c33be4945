"""Training and evaluation, with data validation, a progress bar and a report."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook

from ..analysis.report.hook import ReportHook
from ..autoconfig.evaluation_data import replace_test_data
from ..checkpoint.load import read_checkpoint
from ..checkpoint.resume import LATEST, find_best_checkpoint
from ..config.load import ConfigSource, load_config
from ..config.loaded import LoadedConfig
from ..config.options import format_options
from ..config.query import LIBRARIES, get_metrics
from ..data.cache import enable_cache
from ..data.formats import DatasetOptions
from ..engine import runner
from ..engine.hooks.disable_context import DisableContextHook
from ..engine.hooks.progress import ProgressBarHook
from ..engine.prepare import prepare_config
from ..engine.scaling import scale_to_processes
from ..errors import UsageError
from ..export.evaluation import ExportedModelHook
from ..export.session import ExportedModel, is_onnx_file
from ..inference.detection_limit import DetectionLimitHook
from ..inference.tta import TTAHook
from ..inference.visualization import VisualizationHook


@dataclass(frozen=True)
class RunResult:
    """The result of :func:`train` or :func:`evaluate`.

    Attributes:
        work_dir: The directory of the logs and checkpoints.
        metrics: The evaluator's metrics, such as ``coco/bbox_mAP`` or ``mIoU``. None if nothing
            was evaluated, and in every process of a distributed run but rank 0.
        checkpoint: The checkpoint that ``metrics`` belong to.
        report_path: The HTML report, if one was written.
        report_error: Why the report could not be written. That never fails a run.
    """

    work_dir: Path
    metrics: dict[str, float] | None = None
    checkpoint: str | None = None
    report_path: Path | None = None
    report_error: str | None = None


def _finish_run(cfg: LoadedConfig, report_hook: ReportHook) -> RunResult:
    """Write the report, and return the run's result."""
    if (evaluation := report_hook.evaluation) is None:
        return RunResult(Path(cfg.work_dir))
    result = RunResult(Path(cfg.work_dir), evaluation.metrics, evaluation.checkpoint)
    if cfg.get("default_scope") not in LIBRARIES:
        return result  # The report supports only image models.
    try:
        return replace(result, report_path=report_hook.write_report())
    except UsageError as error:
        return replace(result, report_error=str(error))


@enable_cache()
def train(
    config: ConfigSource,
    *,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    data_root: str | Path | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    launcher: str | None = None,
    process_count: int = 1,
    resume: bool | str | Path = False,
    hooks: Sequence[Hook] = (),
) -> RunResult:
    """Validate a config's data, train its model, and write a report, as ``fpt train`` does.

    Args:
        config: A config, or a name, file or work directory for :func:`load_config`.
            It is not modified.
        options: See :func:`load_config`, also for ``work_dir``, ``data_root``, ``amp``,
            ``auto_scale_lr`` and ``launcher``.
        process_count: The number of processes that ``launcher`` has started, as in ``--gpus``.
            A config from ``fpt init`` is scaled to it.
        resume: A checkpoint to resume from, or True for the latest one in the work directory.
        hooks: Additional mmengine hooks.

    Returns:
        The validation metrics of the best checkpoint if the config saves it, else of the last.

    Raises:
        UsageError: If the config, the data or the checkpoint is invalid.
    """
    cfg = load_config(
        config,
        options,
        work_dir,
        data_root,
        amp=amp,
        auto_scale_lr=auto_scale_lr,
        launcher=launcher,
    )
    cfg = scale_to_processes(prepare_config(cfg, ["train", "val"]), process_count)
    resume_from = LATEST if resume is True else str(resume) if resume else None
    progress_hook = ProgressBarHook()
    report_hook = ReportHook(format_options(cfg.applied_options))
    with progress_hook:
        runner.train(cfg, resume_from, hooks=[progress_hook, report_hook, *hooks])
    return _finish_run(cfg, report_hook)


@enable_cache()
def evaluate(
    config: ConfigSource,
    checkpoint: str | Path | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
    data_root: str | Path | None = None,
    data: str | Path | None = None,
    data_options: Mapping[str, Any] | None = None,
    launcher: str | None = None,
    show_dir: str | Path | None = None,
    tta: bool = False,
    context: bool = True,
    hooks: Sequence[Hook] = (),
) -> RunResult:
    """Evaluate a checkpoint on a config's test split and write a report, as ``fpt test`` does.

    Args:
        config: A config, or a name, file or work directory for :func:`load_config`.
            It is not modified.
        checkpoint: A path or URL, or a file from :func:`export_model`. The default is the best
            checkpoint in the work directory, else the latest.
        options: See :func:`load_config`, also for ``work_dir``, ``data_root`` and ``launcher``.
        data: A labeled directory to evaluate on, in place of the test split. All of its splits
            count, and its classes are matched to the model's by name.
        data_options: How to read ``data``: the arguments of :func:`generate_config` from
            ``label_format`` to ``val_labels``.
        show_dir: A directory for a visualization of each image's prediction.
        tta: Whether to use test-time augmentation.
        context: False disables the plugin's context blocks, to measure their effect.
        hooks: Additional mmengine hooks.

    Returns:
        The test metrics. There are none if the evaluator has ``format_only=True``.

    Raises:
        UsageError: If the config, the data or the checkpoint is invalid.
    """
    cfg = load_config(config, options, work_dir, data_root, launcher=launcher)
    if data is None and data_options:
        raise UsageError(f"--data is missing, and is needed for {', '.join(data_options)}")
    if data is not None and data_root is not None:
        raise UsageError("--data and --data-root both name the dataset. Use one of them")
    if data is None:
        cfg = prepare_config(cfg, ["test"])
    if checkpoint is None:
        checkpoint = find_best_checkpoint(cfg)
        print(f"Using {checkpoint}", file=sys.stderr)
    exported = ExportedModel(checkpoint) if is_onnx_file(checkpoint) else None
    if exported and (tta or not context):
        raise UsageError(f"--tta and --no-context need a checkpoint, got {checkpoint}")
    if data is not None:
        saved = exported.get_checkpoint_meta() if exported else read_checkpoint(str(checkpoint))
        cfg = replace_test_data(cfg, saved, Path(data), DatasetOptions(**data_options or {}))
        cfg = prepare_config(cfg, ["test"])
    progress_hook = ProgressBarHook()
    run_hooks: list[Hook] = [progress_hook, DetectionLimitHook(), *hooks]
    if exported:
        run_hooks.append(ExportedModelHook(exported, cfg))
    # The report shows these in an `fpt predict` command.
    flags = []
    if show_dir is not None:
        run_hooks.append(VisualizationHook(Path(show_dir)))
    if tta:
        run_hooks.append(TTAHook())
        flags.append("--tta")
    if not context:
        run_hooks.append(DisableContextHook())
        flags.append("--no-context")
    report_hook = ReportHook([*flags, *format_options(cfg.applied_options)])
    # A submission to an evaluation server has no labels to report on.
    if not any(metric.get("format_only") for _, metric in get_metrics(cfg, "test")):
        run_hooks.append(report_hook)
    with progress_hook:
        runner.evaluate(cfg, checkpoint, hooks=run_hooks)
    return _finish_run(cfg, report_hook)
