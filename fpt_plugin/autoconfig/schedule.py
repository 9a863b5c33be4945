"""The number of epochs and validations that fit a time budget."""

from dataclasses import replace

from ..task import Task
from .cached_recipe import count_view_passes
from .recipe import Recipe
from .stats import DatasetStats
from .step_times import StepTimes

DEFAULT_MINUTES = 25
# For `fpt init` itself, startup, checkpoints and the report.
OVERHEAD_SECONDS = 45
VALIDATION_FRACTION = 0.1
MAX_VALIDATIONS = 10
# From this budget on, validation may take CURVE_FRACTION of it, to give a curve CURVE_POINTS.
LONG_RUN_MINUTES = 15
CURVE_FRACTION = 0.25
CURVE_POINTS = 4
# The number of masks varies between steps, and convolutions are planned again for each number.
MASK_SLOWDOWN = 1.1


def limit_detections_for_timing(recipe: Recipe, stats: DatasetStats) -> Recipe:
    """Return ``recipe`` with about as many detections as a trained model makes.

    Random weights always reach the limit, and their masks would inflate the validation time.
    """
    if not stats.task.predicts_instances:
        return recipe
    limit = min(max(20, 3 * stats.max_instances), recipe.max_detections)
    return replace(
        recipe, model_overrides={**recipe.model_overrides, "test_cfg.rcnn.max_per_img": limit}
    )


def compute_fill_seconds(recipe: Recipe, stats: DatasetStats, times: StepTimes) -> float:
    """Return the time that the backbone takes to fill the feature cache, if ``recipe`` has one."""
    if not recipe.views:
        return 0
    image_count = count_view_passes(recipe.views) * stats.train_count + stats.val_count
    return times.backbone_image * image_count


def _count_validations(budget: float, val_seconds: float, is_long: bool) -> int:
    count = int(VALIDATION_FRACTION * budget / val_seconds)
    if is_long:
        count = max(count, min(int(CURVE_FRACTION * budget / val_seconds), CURVE_POINTS))
    return min(max(count, 1), MAX_VALIDATIONS)


def fit_schedule(
    recipe: Recipe, stats: DatasetStats, times: StepTimes, minutes: float | None
) -> tuple[Recipe, float]:
    """Return ``recipe`` with a schedule that fills ``minutes``, and its expected minutes.

    With ``minutes=None`` the budget is ``DEFAULT_MINUTES``, or less if ``recipe.epochs`` take less.
    """
    slowdown = MASK_SLOWDOWN if stats.task is Task.INSTANCE_SEGMENTATION else 1
    epoch_seconds = times.train_step * slowdown * stats.train_count / recipe.batch_size
    val_seconds = times.val_image * stats.val_count
    total_budget = 60 * (minutes or DEFAULT_MINUTES)
    fixed_seconds = OVERHEAD_SECONDS + compute_fill_seconds(recipe, stats, times)
    # A budget that the overhead alone would exhaust still trains for half of its length.
    budget = max(total_budget - fixed_seconds, 0 if recipe.views else total_budget / 2)
    if minutes is None:
        recipe_seconds = recipe.epochs * epoch_seconds / (1 - VALIDATION_FRACTION) + val_seconds
        budget = min(budget, recipe_seconds)
    is_long = budget + fixed_seconds >= 60 * LONG_RUN_MINUTES
    val_count = _count_validations(budget, val_seconds, is_long)
    # If validation alone would exhaust the budget, training still gets half of it.
    train_seconds = max(budget - val_count * val_seconds, budget / 2, times.train_step)
    epochs = float(f"{train_seconds / epoch_seconds:.3g}")
    total_seconds = train_seconds + val_count * val_seconds + fixed_seconds
    return replace(recipe, validation_count=val_count, epochs=epochs), total_seconds / 60
