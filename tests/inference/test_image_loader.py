from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from fpt_plugin.errors import UsageError
from fpt_plugin.inference.image_loader import ImageLoader
from tests.support.user_data import make_exif

pytestmark = pytest.mark.usefixtures("in_tmp_path")
RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
READERS = [
    dict(type="ReadImage"),
    dict(type="ReadImage", exif_turn=False),
    dict(type="LoadImageFromFile"),
    dict(type="LoadImageFromFile", to_float32=True),
]


def assert_same_image(actual, expected):
    assert actual["img"].dtype == expected["img"].dtype
    assert np.array_equal(actual["img"], expected["img"])
    assert actual["ori_shape"] == expected["ori_shape"]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1"])
def test_a_pil_image_equals_its_file(reader, mode):
    Image.fromarray(RGB).convert(mode).save("a.png", exif=make_exif(6))
    loader = ImageLoader([reader])
    assert_same_image(loader.load(Image.open("a.png")), loader.load(Path("a.png")))


@pytest.mark.parametrize("reader", READERS[::2])
@pytest.mark.parametrize(
    "array", [RGB, RGB[::-1, ::2, ::-1], RGB[..., 0], np.dstack([RGB, RGB[..., 0]])]
)
def test_an_array_equals_its_file(reader, array):
    Image.fromarray(array).save("a.png")
    loader = ImageLoader([reader])
    assert_same_image(loader.load(array), loader.load("a.png"))


def test_the_configs_value_range_and_bands_apply():
    bands = np.random.default_rng(0).integers(0, 4000, (6, 8, 5), np.uint16)
    tifffile.imwrite("a.tif", bands, photometric="minisblack", planarconfig="contig")
    loader = ImageLoader([dict(type="ReadImage", value_range=(0, 4000), bands=[[4], [0, 1], [2]])])
    assert_same_image(loader.load(bands), loader.load("a.tif"))
    with pytest.raises(UsageError, match="it has 3 bands"):
        loader.load(RGB)
    Image.fromarray(bands[..., 0]).save("b.png")
    loader = ImageLoader([dict(type="ReadImage", value_range=(0, 4000))])
    assert_same_image(loader.load(Image.open("b.png")), loader.load("b.png"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (RGB / 255, "uint8 arrays .* got float64"),
        (RGB.transpose(2, 0, 1), r"\(height, width, 3\), got \(3, 6, 8\)"),
        (RGB[None], "several images as a list"),
        (RGB[:0], r"got \(0, 8, 3\)"),
        (torch.zeros(3, 6, 8), "got Tensor"),
        (None, "got NoneType"),
        ("missing.jpg", "missing.jpg is not a readable image"),
    ],
)
def test_an_invalid_image_is_rejected(source, message):
    with pytest.raises(UsageError, match=message):
        ImageLoader(READERS[:1]).load(source)
