import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.bbox import HorizontalBoxes

from fpt_plugin.data import coco, label_maps
from fpt_plugin.data.aligned_crop import draw_aligned_offset

sizes = st.tuples(st.integers(1, 200), st.integers(1, 200))
crop_sizes = st.tuples(*[st.sampled_from([32, 64, 128])] * 2)


def make_results(size):
    image = np.random.randint(256, size=(*size, 3), dtype=np.uint8)
    return dict(img=image, gt_seg_map=image[..., 0] % 2, seg_fields=["gt_seg_map"])


@given(sizes, crop_sizes)
def test_aligned_crops_cover_every_pixel(size, crop_size):
    np.random.seed(0)
    is_covered = np.zeros(size, bool)
    for _ in range(600):
        top, left = draw_aligned_offset(is_covered, crop_size)
        assert top % 32 == left % 32 == 0 and top < size[0] and left < size[1]
        is_covered[top : top + crop_size[0], left : left + crop_size[1]] = True
    assert is_covered.all()


@given(sizes, crop_sizes, st.sampled_from([coco, label_maps]))
def test_the_image_and_its_labels_are_cropped_at_the_recorded_offset(size, crop_size, module):
    results = make_results(size)
    image = results["img"]
    results["gt_bboxes"] = HorizontalBoxes([[0, 0, *size[::-1]]])
    actual = module.AlignedCrop(crop_size)(results)
    top, left = actual["crop_offset"]
    expected = image[top : top + crop_size[0], left : left + crop_size[1]]
    assert np.array_equal(actual["uncropped_img"], image)
    assert np.array_equal(actual["img"], expected)
    assert np.array_equal(actual["gt_seg_map"], expected[..., 0] % 2)
    if module is coco:
        assert actual["gt_bboxes"].tensor.tolist() == [[0, 0, *expected.shape[1::-1]]]


def test_class_weights_prefer_crops_of_the_rare_class():
    np.random.seed(0)
    label_map = np.zeros((32, 128), np.uint8)
    label_map[:, :32] = 255
    label_map[:, 96:] = 1

    def draw_columns(class_weights):
        crop = label_maps.AlignedCrop((32, 32), class_weights)
        results = (make_results((32, 128)) | dict(gt_seg_map=label_map) for _ in range(200))
        return np.array([crop(x)["crop_offset"][1] for x in results])

    assert 0.15 < np.mean(draw_columns(()) == 96) < 0.35
    columns = draw_columns([0.1, 5])
    assert np.mean(columns == 96) > 0.8 and 0 not in columns


@given(sizes)
def test_subsampled_labels_are_centered_on_their_blocks(size):
    np.random.seed(0)
    indices = np.arange(size[0] * size[1]).reshape(size)
    subsample = label_maps.SubsampleLabelMap()
    maps = np.stack([subsample(dict(gt_seg_map=indices))["gt_seg_map"] for _ in range(40)])
    assert np.array_equal(np.unique(maps), indices.ravel())
    assert np.array_equal(maps.min(0), indices[::2, ::2])


@given(sizes, sizes)
def test_resized_labels_are_sampled_at_their_pixels_centers(size, new_size):
    rows, columns = np.indices(size, dtype=np.uint8)
    results = make_results(size) | dict(rows=rows, columns=columns, seg_fields=["rows", "columns"])
    resized = label_maps.CenteredResize(scale=new_size[::-1])(results)
    factors = np.divide(size, new_size)[:, None, None]
    expected = (np.indices(new_size) + 0.5) * factors - 0.5
    actual = np.stack([resized["rows"], resized["columns"]])
    assert resized["img"].shape[:2] == new_size and np.abs(actual - expected).max() <= 0.51
