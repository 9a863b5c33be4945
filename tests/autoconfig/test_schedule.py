import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpt_plugin.autoconfig.catalog import DEFAULT_MODELS
from fpt_plugin.autoconfig.recipe import choose_recipe
from fpt_plugin.autoconfig.schedule import OVERHEAD_SECONDS, fit_schedule
from fpt_plugin.autoconfig.step_times import StepTimes
from tests.support.stats import make_stats

STATS = make_stats()
RECIPE = choose_recipe(STATS, DEFAULT_MODELS[STATS.task])


@given(st.floats(0.01, 5), st.floats(0.01, 1), st.floats(2, 600))
def test_the_schedule_fills_the_budget(train_step, val_image, minutes):
    recipe, expected = fit_schedule(RECIPE, STATS, StepTimes(train_step, val_image), minutes)
    seconds = recipe.epochs * 20 * train_step + recipe.validation_count * 20 * val_image
    assert expected == pytest.approx(minutes)
    assert seconds + OVERHEAD_SECONDS == pytest.approx(60 * minutes, rel=0.01)


@pytest.mark.parametrize("train_step, expected", [(0.1, 3), (10, 25)])
def test_the_default_budget_is_at_most_25_minutes_or_about_60_epochs(train_step, expected):
    recipe, minutes = fit_schedule(RECIPE, STATS, StepTimes(train_step, 0.05), None)
    assert minutes == pytest.approx(expected, abs=0.1) and recipe.epochs < 67
