import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fpt_plugin.apis import Prediction
from fpt_plugin.data.masks import encode_rle

# No font has glyphs for these unassigned code points.
UNDRAWABLE_NAME = "\u0378\u0379"
GRAY = 100


def make_detections(boxes, scores, name="cat", size=(160, 120)):
    masks = np.zeros((len(boxes), *size[::-1]), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    return Prediction(
        np.full((*size[::-1], 3), GRAY, np.uint8),
        [name],
        np.array(boxes, np.float32),
        np.array(scores, np.float32),
        np.zeros(len(boxes), np.int64),
        list(map(encode_rle, masks)),
    )


def make_segmentation(name):
    label_map = np.zeros((120, 160), np.uint8)
    label_map[:, 120:] = 255
    image = np.full((120, 160, 3), GRAY, np.uint8)
    return Prediction(image, [name], label_map=label_map, palette=[(0, 0, 200)])


def test_each_instance_of_one_class_has_its_own_color():
    prediction = make_detections([(10, 40, 60, 100), (90, 40, 150, 100)], [0.9, 0.4])
    pixels = np.asarray(prediction.draw(), int)
    assert np.abs(pixels[70, 30] - pixels[70, 120]).max() > 40
    assert (pixels[70, 30] != GRAY).any() and (pixels[110] == GRAY).all()
    assert (np.asarray(prediction.draw(0.5))[:, 80:] == GRAY).all()
    assert (prediction.image == GRAY).all()


@pytest.mark.parametrize("box", [(20, 40, 60, 100), (150, 0, 160, 8)], ids=["inside", "corner"])
def test_the_confidence_is_drawn(box):
    assert make_detections([box], [0.91]).draw() != make_detections([box], [0.92]).draw()


@pytest.mark.parametrize(
    "make_prediction",
    [make_segmentation, lambda name: make_detections([(20, 20, 120, 80)], [0.9], name)],
    ids=["segmentor", "detector"],
)
def test_a_class_name_is_never_drawn_as_placeholders(make_prediction):
    assert make_prediction("λ $\\x$").draw() != make_prediction("ψ $\\x$").draw()
    assert make_prediction(UNDRAWABLE_NAME).draw() == make_prediction("class 0").draw()


def test_a_label_map_is_tinted_except_where_it_is_unlabeled():
    pixels = np.asarray(make_segmentation("cat").draw())
    assert pixels[5, 5].tolist() == [50, 50, 150] and (pixels[:, 120:] == GRAY).all()


def test_a_thin_mask_stays_visible_in_a_downscaled_drawing():
    prediction = make_detections([(0, 0, 1600, 1200)], [0.9], size=(1600, 1200))
    prediction.rle_masks[0] = encode_rle(np.eye(1200, 1600, dtype=bool))
    pixels = np.asarray(prediction.draw(max_pixels=160 * 120))
    assert pixels.shape == (120, 160, 3)
    assert (pixels[60, 60] != GRAY).any() and (pixels[60, 100] == GRAY).all()


@given(arrays(bool, st.tuples(st.integers(0, 3), st.integers(1, 9), st.integers(1, 9))))
def test_any_masks_are_decoded_and_drawn(masks):
    count, height, width = masks.shape
    prediction = Prediction(
        np.zeros((height, width, 3), np.uint8),
        ["cat"],
        np.zeros((count, 4), np.float32),
        np.ones(count, np.float32),
        np.zeros(count, np.int64),
        list(map(encode_rle, masks)),
    )
    assert prediction.masks.dtype == bool and np.array_equal(prediction.masks, masks)
    assert prediction.draw().size == (width, height)
    assert max(prediction.draw(max_pixels=4).size) <= max(width, height)
