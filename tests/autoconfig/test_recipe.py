from dataclasses import FrozenInstanceError, replace

import pytest

from fpt_plugin.autoconfig.catalog import DEFAULT_MODELS, MODELS
from fpt_plugin.autoconfig.recipe import choose_recipe
from fpt_plugin.task import Task
from tests.support.stats import make_stats


def test_a_recipe_is_immutable():
    recipe = choose_recipe(make_stats(), DEFAULT_MODELS[Task.OBJECT_DETECTION])
    with pytest.raises(FrozenInstanceError):
        recipe.epochs = 1
    with pytest.raises(TypeError):
        recipe.model_overrides["neck.out_channels"] = 1


@pytest.mark.parametrize(
    "name, train_count, epochs",
    [
        ("faster-rcnn_r50_fpn", 40, 100),
        ("faster-rcnn_r50_fpn", 10_000, 12),
        ("fpn_r50", 1000, 100),
        ("fpn_r50", 64_000, 10),
    ],
)
def test_a_resnet_trains_for_a_bounded_number_of_steps(name, train_count, epochs):
    stats = make_stats(MODELS[name].task, train_count=train_count)
    assert choose_recipe(stats, MODELS[name]).epochs == epochs


def test_a_rare_class_gets_a_higher_loss_weight():
    task = Task.SEMANTIC_SEGMENTATION
    stats = make_stats(task, class_pixel_counts=(1600, 400, 100, 0))
    assert choose_recipe(stats, DEFAULT_MODELS[task]).class_weights == (0.5, 1, 2, 5)


@pytest.mark.parametrize("task", DEFAULT_MODELS)
@pytest.mark.parametrize("box_size, start_level", [((40, 40), 1), ((100, 8), 0), ((12, 12), 0)])
def test_a_vit_keeps_stride_4_only_for_small_or_thin_objects(task, box_size, start_level):
    stats = make_stats(task, box_size=box_size, image_size=(512, 384))
    stats = replace(stats, thin_object_size=0.9 * stats.thin_object_size)
    overrides = choose_recipe(stats, DEFAULT_MODELS[task]).model_overrides
    assert overrides.get("neck.start_level", overrides["neck"].get("start_level", 0)) == start_level


@pytest.mark.parametrize("image_size, is_tiled", [((2000, 1500), False), ((4000, 3000), True)])
def test_masks_of_large_images_are_predicted_in_one_tile(image_size, is_tiled):
    stats = make_stats(Task.INSTANCE_SEGMENTATION, image_size, box_size=(500, 500))
    policy = choose_recipe(stats, MODELS["mask-rcnn_r50_fpn"]).resize_policy
    assert (policy.tiling is not None) == is_tiled and not policy.splits_images
