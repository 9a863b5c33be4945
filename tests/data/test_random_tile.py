from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.mask import decode

from fpt_plugin.data.masks import convert_to_rle, encode_rle, get_rle_box
from fpt_plugin.data.random_tile import RandomTile
from tests.support.large_images import (
    make_red_image,
    rasterize_boxes,
    rasterize_line,
    write_large_dataset,
)
from tests.support.user_data import build_dataset, run_init


@pytest.fixture(autouse=True)
def seed_numpy():
    np.random.seed(0)


def sample_tiles(mask, zooms, with_mask=True, count=40, **kwargs):
    rle = encode_rle(mask)
    instance = dict(bbox=list(get_rle_box(rle)), ignore_flag=0)
    if with_mask:
        instance["mask"] = rle
    image = make_red_image(mask)
    transform = RandomTile(128, zooms, **kwargs)
    return [transform(dict(img=image, instances=[instance])) for _ in range(count)]


def test_annotations_stay_aligned_with_their_pixels(in_tmp_path):
    assert run_init(write_large_dataset(in_tmp_path / "large"), "mask-rcnn_r50_fpn") == 0
    dataset = build_dataset("config.py", "train")
    widths = []
    for item in (dataset[0] for _ in range(6)):
        instances = item["data_samples"].gt_instances
        is_red = item["inputs"][2] > 127
        assert max(is_red.shape) <= 801
        for box, mask in zip(instances.bboxes.tensor, instances.masks.masks, strict=True):
            rows, columns = mask.nonzero()
            assert is_red[rows, columns].float().mean() > 0.6
            assert box[:2].tolist() == pytest.approx([columns.min(), rows.min()], abs=1.5)
            widths.append(float(box[2] - box[0]))
    assert len(widths) > 5 and max(widths) > 9


def test_tiles_of_a_label_map_contain_its_thin_regions(in_tmp_path, fixed_step_times):
    mask = rasterize_boxes((3000, 2000), [(500, 0, 4, 2000)])
    for directory, pixels in dict(images=make_red_image(mask), masks=mask).items():
        for split in ("train", "val"):
            Path("roads", directory, split).mkdir(parents=True)
            cv2.imwrite(f"roads/{directory}/{split}/0.png", pixels)
    assert run_init("roads", None) == 0
    dataset = build_dataset("config.py", "train")
    label_maps = [dataset[0]["data_samples"].gt_sem_seg.data for _ in range(60)]
    # A tile at a uniformly random position would contain the line once in seven times.
    assert sum(int((label_map == 1).sum()) > 100 for label_map in label_maps) >= 18


@pytest.mark.parametrize("zooms", [[1], [1, 0.1]])
@pytest.mark.parametrize(
    "end, with_mask", [((950, 50), False), ((950, 50), True), ((950, 750), True)]
)
def test_a_long_thin_object_is_trained_in_fragments(zooms, end, with_mask):
    tiles = sample_tiles(rasterize_line((1000, 800), (50, 50), end), zooms, with_mask)
    fragment_count = 0
    for results in tiles:
        is_red = results["img"][..., 2] > 127
        for instance in results["instances"]:
            if instance["ignore_flag"]:
                continue
            fragment_count += 1
            assert instance["bbox"] == pytest.approx(get_rle_box(encode_rle(is_red)), abs=2)
            if with_mask:
                mask = decode(convert_to_rle(instance["mask"], is_red.shape[::-1]))
                assert is_red[mask > 0].mean() > 0.8
    assert fragment_count >= 0.7 * len(tiles)


def test_an_object_that_is_whole_at_a_lower_scale_factor_is_not_trained_in_fragments():
    mask = rasterize_boxes((1000, 800), [(300, 200, 400, 400)])
    tiles = sample_tiles(mask, [1, 0.125], count=200, ratio_range=(1, 1))
    full_scale = [item for item in tiles if item["img_shape"][0] == item["img_shape"][1]]
    flags = [instance["ignore_flag"] for item in full_scale for instance in item["instances"]]
    assert flags and all(flags)
