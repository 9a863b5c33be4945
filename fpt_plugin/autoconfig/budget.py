"""The choice between cached and recomputed feature maps, and of their schedule, for a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from .cached_recipe import VIEWS, choose_cached_recipe, fits_on_disk, with_views
from .recipe import Recipe
from .schedule import DEFAULT_MINUTES, OVERHEAD_SECONDS, compute_fill_seconds, fit_schedule
from .stats import DatasetStats
from .step_times import StepTimes

# The fraction of the budget that filling the cache may take: with one view, and with several or
# upscaled ones. A detector's heads need more steps than a segmentor's.
MAX_FILL_FRACTION = 0.75
DETECTOR_VIEWS_FRACTION = 0.4
SEGMENTOR_VIEWS_FRACTION = 0.5
# A budget for this many backbone passes over the training images affords full augmentation.
UNCACHED_PASSES = 60
MIN_EPOCHS = 3


class _Candidate(NamedTuple):
    """A recipe with cached views, and its measured times."""

    recipe: Recipe
    times: StepTimes


@dataclass
class _Planner:
    """Plans any budget, and times each recipe at most once."""

    recipe: Recipe
    upscaled: Recipe | None
    stats: DatasetStats
    can_flip: bool
    measure: Callable[[Recipe], StepTimes]

    @cached_property
    def uncached_times(self) -> StepTimes:
        return self.measure(self.recipe)

    @cached_property
    def default_candidate(self) -> _Candidate | None:
        return self._measure_cached(self.recipe)

    @cached_property
    def upscaled_candidate(self) -> _Candidate | None:
        return None if self.upscaled is None else self._measure_cached(self.upscaled)

    def _measure_cached(self, recipe: Recipe) -> _Candidate | None:
        cached = choose_cached_recipe(recipe, self.stats)
        return None if cached is None else _Candidate(cached, self.measure(cached))

    def _add_views(self, candidate: _Candidate, max_fill_seconds: float) -> _Candidate:
        """Return ``candidate`` with the further views that fit the time and the disk."""
        chosen, times = candidate
        for view_count in range(1, len(VIEWS) + 1):
            recipe = with_views(chosen, self.stats, view_count, self.can_flip)
            is_too_slow = compute_fill_seconds(recipe, self.stats, times) > max_fill_seconds
            if view_count > 1 and (is_too_slow or not fits_on_disk(recipe, self.stats)):
                break
            chosen = recipe
        return _Candidate(chosen, times)

    def _choose_resolution(self, default: _Candidate, max_fill_seconds: float) -> _Candidate:
        """Return the upscaled candidate if one view of it fits the time, else ``default``."""
        if self.upscaled is None:
            return default
        # The backbone's time is at least linear in the pixels, so a short budget skips the timing.
        ratio = self.upscaled.resize_policy.scale_factor / self.recipe.resize_policy.scale_factor
        if ratio**2 * self._compute_fill_seconds(default) > max_fill_seconds:
            return default
        upscaled = self.upscaled_candidate
        if upscaled is None or self._compute_fill_seconds(upscaled) > max_fill_seconds:
            return default
        return upscaled

    def _compute_fill_seconds(self, candidate: _Candidate) -> float:
        return compute_fill_seconds(candidate.recipe, self.stats, candidate.times)

    def _choose_cached(self, budget: float) -> _Candidate | None:
        """Return the resolution and views that ``budget`` seconds afford, or None for no cache."""
        default = self.default_candidate
        if default is None or self._compute_fill_seconds(default) > MAX_FILL_FRACTION * budget:
            return None
        if budget >= UNCACHED_PASSES * default.times.backbone_image * self.stats.train_count:
            return None
        is_detector = self.stats.task.predicts_instances
        fraction = DETECTOR_VIEWS_FRACTION if is_detector else SEGMENTOR_VIEWS_FRACTION
        max_fill_seconds = fraction * budget
        return self._add_views(self._choose_resolution(default, max_fill_seconds), max_fill_seconds)

    def plan(self, minutes: float | None) -> tuple[Recipe, float]:
        cached = self._choose_cached(60 * (minutes or DEFAULT_MINUTES) - OVERHEAD_SECONDS)
        recipe, times = cached or (self.recipe, self.uncached_times)
        return fit_schedule(recipe, self.stats, times, minutes)

    def find_needed_minutes(self, minutes: float) -> int:
        """Return a budget above ``minutes`` for ``MIN_EPOCHS``, within 5% of the shortest."""
        needed = math.floor(minutes) + 1
        while self.plan(needed)[0].epochs < MIN_EPOCHS:
            needed = math.ceil(1.05 * needed)
        return needed


def fit_to_budget(
    recipe: Recipe,
    stats: DatasetStats,
    minutes: float | None,
    can_flip: bool,
    measure: Callable[[Recipe], StepTimes],
    upscaled: Recipe | None = None,
) -> tuple[Recipe, float]:
    """Return the recipe that makes the most of ``minutes``, and its expected minutes.

    Args:
        recipe: The recipe without a feature cache.
        stats: The dataset's statistics.
        minutes: The budget, or None for the default.
        can_flip: Whether a horizontal flip keeps the labels valid.
        measure: Times the steps of a recipe.
        upscaled: ``recipe`` at a higher resolution, for a budget that affords its feature cache.
    """
    planner = _Planner(recipe, upscaled, stats, can_flip, measure)
    fitted, expected_minutes = planner.plan(minutes)
    notes = []
    if fitted.upscale_factor > 1:
        notes.append(
            "the budget affords a higher resolution, so scale is raised. That can gain accuracy, "
            "and takes about twice as long for each prediction"
        )
    if fitted.views:
        view_count = len(fitted.views)
        notes.append(
            f"the backbone is frozen, and its feature maps of {view_count} "
            f"view{'s' if view_count > 1 else ''} of each image are cached on disk during "
            "training. The first epochs compute them, so they are slower than the rest"
        )
    if fitted.epochs < MIN_EPOCHS:
        needed = planner.find_needed_minutes(minutes or DEFAULT_MINUTES)
        notes.append(
            f"with {fitted.epochs} epochs, the model will be undertrained. {MIN_EPOCHS} epochs "
            f"need --minutes {needed}"
        )
    return replace(fitted, notes=(*fitted.notes, *notes)), expected_minutes
