import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mmdet.datasets.transforms import LoadAnnotations
from mmengine.structures import InstanceData

from fpt_plugin.data.cropped_masks import CroppedMasks, LoadCroppedAnnotations
from fpt_plugin.data.masks import encode_rle, encode_rle_crop
from fpt_plugin.errors import UsageError
from tests.support.large_images import write_large_dataset
from tests.support.user_data import build_dataset, run_init

HEIGHT, WIDTH = 13, 17
POLYGONS = [[[2, 3, 12.5, 4, 6, 11.2]], [[1, 1, 2, 2]]]
segmentations = st.builds(
    encode_rle_crop,
    arrays(bool, st.tuples(st.integers(0, 8), st.integers(0, 8))),
    st.integers(-3, WIDTH),
    st.integers(-3, HEIGHT),
    st.just((WIDTH, HEIGHT)),
)
instance_lists = st.lists(segmentations, max_size=3).map(lambda rles: [*rles, *POLYGONS])


def load_masks(loader_class, masks):
    instances = [dict(mask=mask, ignore_flag=0) for mask in masks]
    loader = loader_class(with_bbox=False, with_label=False, with_mask=True)
    return loader(dict(ori_shape=(HEIGHT, WIDTH), instances=instances))["gt_masks"]


def load_both(masks):
    return load_masks(LoadCroppedAnnotations, masks), load_masks(LoadAnnotations, masks)


CROPPED_OPERATIONS = {
    "downscale": lambda masks: masks.rescale((11, 7)),
    "upscale": lambda masks: masks.rescale(2.3),
    "resize": lambda masks: masks.resize((29, 5)),
    "flip": lambda masks: masks.flip(),
    "pad": lambda masks: masks.pad((masks.height + 3, masks.width + 5)),
    "crop": lambda masks: masks.crop(np.array([0, 0, 9, 32])),
    "crop the corner": lambda masks: masks.crop(
        np.array([masks.width // 3, masks.height // 2, 99, 99])
    ),
    "index": lambda masks: masks[np.array([1, 0])],
    "filter": lambda masks: InstanceData(masks=masks)[torch.ones(len(masks), dtype=bool)].masks,
    "pickle": lambda masks: pickle.loads(pickle.dumps(masks)),
}


@given(instance_lists, st.lists(st.sampled_from(list(CROPPED_OPERATIONS)), max_size=4))
def test_operations_on_crops_equal_the_upstream_ones(masks, names):
    actual, expected = load_both(masks)
    for name in names:
        actual = CROPPED_OPERATIONS[name](actual)
        expected = CROPPED_OPERATIONS[name](expected)
    assert isinstance(actual, CroppedMasks) and not actual.is_materialized
    assert len(actual) == len(expected) and np.array_equal(actual.masks, expected.masks)


@given(instance_lists, st.integers(0, 99))
def test_mask_targets_equal_the_upstream_ones(masks, seed):
    rng = np.random.default_rng(seed)
    corners = np.sort(rng.uniform(-2, (WIDTH + 2, HEIGHT + 2), (12, 2, 2)), 1)
    boxes = corners.reshape(-1, 4).astype(np.float32)
    indices = rng.integers(0, len(masks), len(boxes))
    cropped, upstream = (item.flip() for item in load_both(masks))
    actual, expected = (
        item.crop_and_resize(boxes, (7, 5), indices, binarize=False).masks
        for item in (cropped, upstream)
    )
    assert not cropped.is_materialized
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    binary = cropped.crop_and_resize(boxes, (7, 5), indices).masks
    assert np.array_equal(binary, actual >= 0.5)


def test_other_operations_and_edits_in_place_equal_the_upstream_ones():
    results = []
    for masks in load_both(POLYGONS):
        masks.masks[:, 5:7] = 1
        results.append(masks[:1].flip().rescale(2).flip("vertical").crop(np.array([1, 2, 30, 20])))
    assert np.array_equal(results[0].masks, results[1].masks)


def test_an_rle_of_another_size_is_rejected():
    with pytest.raises(UsageError, match="is 17x13, but one of its RLE masks is 5x4"):
        load_masks(LoadCroppedAnnotations, [encode_rle(np.ones((4, 5)))])


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_memory_of_a_sample_does_not_grow_with_instances_times_pixels(in_tmp_path, split):
    boxes = [(x, y, 30, 30) for x in range(0, 800, 40) for y in range(0, 800, 40)]
    root = write_large_dataset(in_tmp_path / "cells", (800, 800), boxes)
    assert run_init(root, "mask-rcnn_r50_fpn") == 0
    dataset = build_dataset("config.py", split)
    tracemalloc.start()
    instances = dataset[0]["data_samples"].gt_instances
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Full-size bitmaps would take 256 MB.
    assert len(instances.masks) == 400 and peak_bytes < 30e6
