"""Renders an evaluation as HTML."""

import math
import platform
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import jinja2
import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import Compose

from ...config.query import get_image_loaders, get_task, iter_datasets
from ...data.images import convert_bgr_to_bands, convert_to_rgb
from ...engine.metrics import convert_to_points, get_main_metrics
from ...export.session import is_onnx_file
from ...inference.colors import get_color
from ...task import Task
from . import segmentation
from .charts import Chart, Line, build_training_charts
from .error_analysis import ErrorAnalysis, find_most_confused
from .visualization import Visualization, build_visualization

IMAGES_PER_SECTION = 6


@dataclass(frozen=True)
class Evaluation:
    """One evaluation of a checkpoint on a split.

    Attributes:
        records: A record of each image, or the error that prevented it.
        is_best: Whether the checkpoint was selected as the best of its run on this split.
    """

    cfg: Config
    split: str
    classes: Sequence[str]
    metrics: dict[str, float]
    records: list
    checkpoint: str | None
    is_best: bool


def _analyze_errors(evaluation: Evaluation) -> ErrorAnalysis:
    if get_task(evaluation.cfg) is Task.SEMANTIC_SEGMENTATION:
        return segmentation.analyze_errors(evaluation.records, len(evaluation.classes))
    # This imports mmdet, which a user of mmseg may not have.
    from . import detection

    return detection.analyze_errors(evaluation.records, len(evaluation.classes))


def _build_image_sections(
    evaluation: Evaluation, analysis: ErrorAnalysis
) -> dict[str, list[tuple[Visualization, str]]]:
    """Return the worst and the median images with their captions, by section title."""
    _, dataset = next(iter_datasets(evaluation.cfg, evaluation.split))
    load_image = Compose(get_image_loaders(dataset["pipeline"]))

    def visualize_image(index: int) -> tuple[Visualization, str]:
        record = evaluation.records[index]
        width, height = record.size
        bgr = load_image(dict(img_path=record.path, width=width, height=height))["img"]
        rgb = convert_to_rgb(convert_bgr_to_bands(bgr))
        threshold = analysis.confidence_threshold or 0
        visualization = build_visualization(record, rgb, len(evaluation.classes), threshold)
        return visualization, analysis.captions[index]

    order = sorted(range(len(evaluation.records)), key=analysis.image_sort_keys.__getitem__)
    count = min(IMAGES_PER_SECTION, math.ceil(len(order) / 2))
    start = max(count, (len(order) - count) // 2)
    sections = {"Worst images": order[:count], "Typical images": order[start : start + count]}
    return {
        title: list(map(visualize_image, indices)) for title, indices in sections.items() if indices
    }


def _get_class_metrics(evaluation: Evaluation, analysis: ErrorAnalysis) -> dict[str, np.ndarray]:
    """Return each class's metrics in points, by column title."""
    columns = {title: 100 * values for title, values in analysis.class_metrics.items()}
    metrics = evaluation.metrics
    keys = [f"coco/{name}_precision" for name in evaluation.classes]
    if not any(key in metrics for key in keys):
        return columns
    # CocoMetric keeps the per-class AP only of the IoU type that it evaluated last.
    title = "mask AP" if "coco/segm_mAP" in metrics else "box AP"
    return {title: np.array([convert_to_points(k, metrics.get(k, -1)) for k in keys])} | columns


def _build_charts(evaluation: Evaluation, analysis: ErrorAnalysis) -> list[Chart]:
    charts = []
    work_dir = Path(evaluation.cfg.work_dir)
    checkpoint_dirs = Path(evaluation.checkpoint or "").resolve().parents
    if evaluation.split == "val" or work_dir.resolve() in checkpoint_dirs:
        logger_cfg = (evaluation.cfg.get("default_hooks") or {}).get("logger", {})
        charts += build_training_charts(work_dir, logger_cfg.get("log_metric_by_epoch", True))
    lines = [
        Line("all classes" if label is None else evaluation.classes[label], points, label)
        for label, points in analysis.pr_curves.items()
    ]
    if lines:
        markers = [analysis.operating_point]
        charts.append(Chart("Precision-recall curves", "recall", lines, markers, limits=(1, 1)))
    return charts


def _describe_environment(scope: str) -> dict[str, str]:
    packages = ("fpt_plugin", scope, "mmengine", "mmcv", "torch")
    versions = {name: import_module(name).__version__ for name in packages}
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    return versions | dict(Python=platform.python_version(), device=device)


def _format_predict_command(
    evaluation: Evaluation, threshold: float | None, options: Sequence[str]
) -> str:
    paths = [
        str(Path(name).absolute()) if Path(name).exists() else name
        for name in (evaluation.cfg.filename, evaluation.checkpoint)
        if name and not is_onnx_file(name)
    ]
    flags = [] if threshold is None else ["--score-thr", f"{threshold:g}"]
    return shlex.join(["fpt", "predict", *paths, "IMAGES", *flags, *options])


def render_page(
    evaluation: Evaluation, datasets: dict[str, str], predict_options: Sequence[str]
) -> str:
    """Return the self-contained HTML report of ``evaluation``.

    Args:
        evaluation: The evaluation.
        datasets: A description of each dataset, by split.
        predict_options: Options to append to the ``fpt predict`` command that the page shows.
    """
    analysis = _analyze_errors(evaluation)
    matrix_labels, confused_pairs = find_most_confused(analysis.confusion_matrix)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        evaluation=evaluation,
        analysis=analysis,
        config_name=Path(evaluation.cfg.filename).stem,
        class_names=[*evaluation.classes, "(background)"],
        main_metrics=get_main_metrics(evaluation.metrics),
        class_metrics=_get_class_metrics(evaluation, analysis),
        charts=_build_charts(evaluation, analysis),
        matrix_labels=matrix_labels,
        confused_pairs=confused_pairs,
        image_sections=_build_image_sections(evaluation, analysis),
        details=datasets | _describe_environment(evaluation.cfg.default_scope),
        command=_format_predict_command(evaluation, analysis.confidence_threshold, predict_options),
        format_color=lambda index: "#" + bytes(get_color(index)).hex(),
    )
