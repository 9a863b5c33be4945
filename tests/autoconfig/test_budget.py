import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpt_plugin.apis import load_config, load_model, train
from fpt_plugin.autoconfig import cached_recipe
from fpt_plugin.autoconfig.budget import fit_to_budget
from fpt_plugin.autoconfig.catalog import DEFAULT_MODELS, MODELS
from fpt_plugin.autoconfig.recipe import choose_recipe, choose_upscaled_recipe
from fpt_plugin.autoconfig.schedule import OVERHEAD_SECONDS
from fpt_plugin.autoconfig.step_times import StepTimes
from fpt_plugin.task import Task
from tests.support.cached_runs import TINY_FROZEN_VIT, generate_with_times, write_cached_config
from tests.support.stats import make_stats
from tests.support.user_data import write_coco_dataset, write_label_map_dataset

STATS = make_stats(Task.SEMANTIC_SEGMENTATION, train_count=500, val_count=100)
CACHED_TIMES = StepTimes(0.2, 0.05, backbone_image=0.3)
UNCACHED_TIMES = StepTimes(1.5, 0.35)


@pytest.fixture(autouse=True)
def use_a_cpu_with_disk_space(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(cached_recipe, "get_free_bytes", lambda _: 2**40)


def plan(minutes, stats=STATS, model=None, can_flip=True):
    def get_times(recipe):
        return CACHED_TIMES if recipe.views else UNCACHED_TIMES

    recipe = choose_recipe(stats, model or DEFAULT_MODELS[stats.task])
    return fit_to_budget(recipe, stats, minutes, can_flip, get_times)


@pytest.mark.parametrize(
    "minutes, view_count", [(3, 0), (8, 1), (25, 4), (60, 6), (200, 0)], ids=str
)
def test_the_views_grow_with_the_budget_until_it_affords_full_augmentation(minutes, view_count):
    recipe, _ = plan(minutes)
    assert len(recipe.views) == view_count
    assert recipe.model_overrides["backbone.frozen"] == (True if view_count else 9)


@given(st.floats(5, 140))
def test_the_budget_includes_filling_the_cache(minutes):
    recipe, expected = plan(minutes)
    image_count = 500 * sum(view.scale_factor**2 for view in recipe.views) + 100
    seconds = 0.3 * image_count + 0.2 * recipe.epochs * 500 / 8 + 5 * recipe.validation_count
    assert expected == pytest.approx(minutes)
    assert seconds + OVERHEAD_SECONDS == pytest.approx(60 * minutes, rel=0.01)


def plan_with_upscaling(minutes, stats=STATS, upscaled_slowdown=2):
    """Return the recipe, and the scale of each recipe that was timed."""
    timed_scales = []

    def get_times(recipe):
        timed_scales.append(recipe.resize_policy.scale)
        factor = upscaled_slowdown if recipe.upscale_factor > 1 else 1
        return StepTimes(0.2, 0.05, 0.3 * factor) if recipe.views else UNCACHED_TIMES

    model = DEFAULT_MODELS[stats.task]
    upscaled = choose_upscaled_recipe(stats, model)
    recipe = choose_recipe(stats, model)
    return fit_to_budget(recipe, stats, minutes, True, get_times, upscaled)[0], timed_scales


@pytest.mark.parametrize(
    "minutes, expected_scale, crop_side, view_count",
    [(8, (512, 384), 128, 1), (14, (683, 512), 160, 1), (25, (683, 512), 160, 2)],
)
def test_a_segmentors_budget_goes_to_resolution_before_views(
    minutes, expected_scale, crop_side, view_count
):
    recipe, timed_scales = plan_with_upscaling(minutes)
    assert recipe.resize_policy.scale == timed_scales[-1] == expected_scale
    assert (recipe.crop_size, len(recipe.views)) == ((crop_side, crop_side), view_count)
    assert ("higher resolution" in " ".join(recipe.notes)) == (minutes > 8)


def test_the_resolution_stays_if_it_is_too_slow_or_too_large_or_for_a_detector(monkeypatch):
    assert plan_with_upscaling(25, upscaled_slowdown=5)[0] == plan(25)[0]
    detector_stats = make_stats(train_count=500, val_count=100)
    assert plan_with_upscaling(25, detector_stats)[0] == plan(25, detector_stats)[0]
    monkeypatch.setattr(cached_recipe, "get_free_bytes", lambda _: 3e9)
    assert plan_with_upscaling(25)[0] == plan(25)[0]


def test_by_default_a_segmentor_stops_after_three_passes_over_its_views():
    recipe, expected_minutes = plan(None, make_stats(STATS.task, train_count=100))
    crop_count = 512 * 384 / 128**2
    assert recipe.epochs == pytest.approx(3 * len(recipe.views) * crop_count, rel=0.1)
    assert expected_minutes < 20


def test_an_upscaled_segmentor_predicts_at_the_images_size_and_keeps_its_scale(in_tmp_path):
    root = write_label_map_dataset(Path("pets"))
    times = StepTimes(1, 0.1, backbone_image=50)
    scale = generate_with_times(root, times=times).recipe.resize_policy.scale
    assert scale == load_config("config.py").scale == (345, 259)
    options = {key: value for key, value in TINY_FROZEN_VIT.items() if key != "scale"}
    train("config.py", options=options, work_dir="run")
    assert load_model("run").predict(root / "images/val/0.png").label_map.shape == (48, 64)
    generate_with_times(root, "v2.py", times, source="run")
    assert load_config("v2.py").scale == scale


def test_a_dataset_past_the_limit_or_the_disk_space_has_no_cache(monkeypatch):
    assert not plan(300, make_stats(STATS.task, train_count=6000))[0].views
    assert plan(200, make_stats(STATS.task, train_count=4000))[0].views
    # One view takes 2.4 GB.
    for free_bytes, view_count in [(2e9, 0), (3e9, 1)]:
        monkeypatch.setattr(cached_recipe, "get_free_bytes", lambda _, size=free_bytes: size)
        assert len(plan(25)[0].views) == view_count


def test_a_resnet_tiles_and_a_gpu_have_no_cache(monkeypatch):
    assert not plan(25, model=MODELS["fpn_r50"])[0].views
    assert not plan(25, make_stats(image_size=(4000, 3000), box_size=(9, 9)))[0].views
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert not plan(25)[0].views


def test_no_view_is_flipped_if_that_would_change_the_labels():
    views = plan(60, can_flip=False)[0].views
    assert len(views) == 3 and not any(view.is_flipped for view in views)


@pytest.mark.parametrize("model", [None, MODELS["fpn_r50"]], ids=["default", "resnet"])
def test_an_undertrained_model_gets_the_budget_that_it_needs(model):
    (needed,) = re.findall(
        r"undertrained.* --minutes (\d+)", " ".join(plan(2, model=model)[0].notes)
    )
    recipe, _ = plan(int(needed), model=model)
    assert recipe.epochs >= 3 > plan(int(needed) - 1, model=model)[0].epochs
    assert "undertrained" not in " ".join(recipe.notes)


def test_a_long_run_has_a_validation_curve():
    stats = make_stats(STATS.task, train_count=500, val_count=250)
    assert plan(25, stats, MODELS["fpn_r50"])[0].validation_count == 4
    assert plan(25, stats)[0].validation_count > 4


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, spec in MODELS.items() if spec.has_vit])
def test_every_vit_model_trains_with_the_cache(in_tmp_path, name):
    write_dataset = write_coco_dataset if "rcnn" in name else write_label_map_dataset
    assert generate_with_times(write_dataset(Path("pets")), model=name).recipe.views
    assert train("config.py", options=TINY_FROZEN_VIT | {"steps": 1}).metrics


def test_fine_tuning_a_frozen_backbone_uses_the_cache(in_tmp_path):
    train("config.py", options=write_cached_config("segmentor"), work_dir="run")
    root = write_label_map_dataset(Path("more"), names=["cat", "fox", "dog"])
    assert generate_with_times(root, "v2.py", source="run").recipe.views
    assert load_config("v2.py").custom_hooks == [dict(type="FeatureCacheHook")]
    assert "mIoU" in train("v2.py", options=dict(steps=2)).metrics
    # Without the cache, the backbone needs more context than the source's crops of 64x64.
    uncached = generate_with_times(root, "v3.py", UNCACHED_TIMES, source="run").recipe
    assert not uncached.views and min(uncached.crop_size) > 64
