"""The ONNX graphs that work at the image's resolution, before and after the network.

They are written in ONNX Script, because torch cannot export their loops. The loops keep float32
tensors of the image's size out of memory: one channel of a 24-megapixel photo takes 96 MB.
A size is an int64 tensor of a height and a width.
"""

# ONNX Script converts literals and operators to tensors, which its annotations do not describe.
# mypy: disable-error-code="arg-type, assignment, has-type, index, misc, operator, return-value"
# mypy: disable-error-code="type-arg, type-var, valid-type"

import onnx
from onnx import TensorProto
from onnxscript import BOOL, FLOAT, INT64, UINT8, script
from onnxscript import opset20 as op

from .preprocessing import Preprocessing

OPSET_VERSION = op.version
# The number of logits that are upsampled at a time.
CHUNK_ELEMENT_COUNT = 2**19


@script()
def interpolate_rows(x: FLOAT, coordinates: FLOAT) -> FLOAT:
    """Sample ``x`` (H, W, C) of any dtype at the fractional row ``coordinates``, in float32."""
    last_row = op.Squeeze(op.Shape(x, end=1)) - 1
    clipped = op.Clip(coordinates, 0.0, op.Cast(last_row, to=TensorProto.FLOAT))
    rows = op.Cast(clipped, to=TensorProto.INT64)
    upper = op.Cast(op.Gather(x, rows), to=TensorProto.FLOAT)
    lower = op.Cast(op.Gather(x, op.Min(rows + 1, last_row)), to=TensorProto.FLOAT)
    return upper + (lower - upper) * op.Unsqueeze(clipped - op.Floor(clipped), [1, 2])


@script()
def resize_columns(x: FLOAT, size: INT64, mode: str) -> FLOAT:
    """Resize ``x`` (H, W, C) to (1, H, ``size[1]``, C), with the coordinate transform ``mode``."""
    shape = op.Concat([1], op.Shape(x, end=1), size[1:], op.Shape(x, start=2), axis=0)
    batch = op.Unsqueeze(x, [0])
    return op.Resize(batch, None, None, shape, mode="linear", coordinate_transformation_mode=mode)


@script()
def compute_pixel_centers(start: INT64, stop: INT64) -> FLOAT:
    """Return the coordinates of the centers of the pixels from ``start`` to ``stop``."""
    return op.Cast(op.Range(start, stop, 1), to=TensorProto.FLOAT) + 0.5


def build_size_graph(preprocessing: Preprocessing) -> onnx.ModelProto:
    """Return the graph from ``image_size`` to ``resized_size``, which follows mmcv's ``Resize``."""
    width, height = preprocessing.scale or (0, 0)
    limits = [max(width, height), min(width, height)]
    fixed_size = [height, width]

    @script()
    def keep_size(image_size: INT64[2]) -> INT64[2]:
        resized_size = op.Identity(image_size)
        return resized_size

    @script()
    def set_size(image_size: INT64[2]) -> INT64[2]:
        resized_size = op.Constant(value_ints=fixed_size)
        return resized_size

    @script()
    def fit_size(image_size: INT64[2]) -> INT64[2]:
        # In float64, so that it rounds as Python does.
        size = op.Cast(image_size, to=TensorProto.DOUBLE)
        sides = op.Concat(op.ReduceMax(size), op.ReduceMin(size), axis=0)
        factor = op.ReduceMin(op.CastLike(op.Constant(value_ints=limits), size) / sides)
        resized_size = op.Max(op.Cast(size * factor + 0.5, to=TensorProto.INT64), 1)
        return resized_size

    if preprocessing.scale is None:
        return keep_size.to_model_proto()
    return (fit_size if preprocessing.keep_ratio else set_size).to_model_proto()


def build_input_graph(preprocessing: Preprocessing) -> onnx.ModelProto:
    """Return the graph from ``image`` to the resized ``pixels`` and the network's ``inputs``."""
    channels = [0, 1, 2] if preprocessing.is_rgb else [2, 1, 0]
    mean = preprocessing.mean
    std = preprocessing.std
    divisor = preprocessing.size_divisor
    min_size = list(preprocessing.min_size)
    pad_value = preprocessing.pad_value

    @script()
    def preprocess(
        image: UINT8[None, None, 3], image_size: INT64[2], resized_size: INT64[2]
    ) -> tuple[FLOAT[1, None, None, 3], FLOAT[1, 3, None, None]]:
        sizes = op.Cast(op.Concat(image_size, resized_size, axis=0), to=TensorProto.FLOAT)
        coordinates = compute_pixel_centers(0, resized_size[0]) * (sizes[0] / sizes[2]) - 0.5
        rows = interpolate_rows(image, coordinates)
        # OpenCV rounds the resized image to 8 bits.
        pixels = op.Floor(resize_columns(rows, resized_size, mode="half_pixel") + 0.5)
        planes = op.Gather(op.Transpose(pixels, perm=[0, 3, 1, 2]), channels, axis=1)
        centered = planes - op.Unsqueeze(op.Constant(value_floats=mean), [1, 2])
        normalized = centered / op.Unsqueeze(op.Constant(value_floats=std), [1, 2])
        padded_size = op.Max((resized_size + divisor - 1) / divisor * divisor, min_size)
        padding = op.Concat([0, 0, 0, 0, 0, 0], padded_size - resized_size, axis=0)
        inputs = op.Pad(normalized, padding, pad_value)
        return pixels, inputs

    return preprocess.to_model_proto()


def build_label_map_graph(class_count: int, align_corners: bool) -> onnx.ModelProto:
    """Return the graph that resizes ``logits`` to the image and takes their argmax, in chunks."""
    mode = "align_corners" if align_corners else "half_pixel"
    # Aligned corners map the span between the outer pixels' centers, and not their edges.
    inset = 0.5 if align_corners else 0.0
    dtype = TensorProto.UINT8 if class_count <= 256 else TensorProto.INT32
    chunk_pixel_count = CHUNK_ELEMENT_COUNT // class_count

    @script()
    def compute_label_map(
        logits: FLOAT[1, None, None, None], image_size: INT64[2], resized_size: INT64[2]
    ) -> UINT8[None, None]:
        unpadded = op.Slice(op.Squeeze(logits, [0]), [0, 0], resized_size, [1, 2])
        source = op.Transpose(unpadded, perm=[1, 2, 0])
        sizes = op.Cast(op.Concat(image_size, resized_size, axis=0), to=TensorProto.FLOAT)
        ratio = (sizes[2] - inset - inset) / op.Max(sizes[0] - inset - inset, 1.0)
        height = image_size[0]
        row_count = op.Min(chunk_pixel_count / op.Max(image_size[1], resized_size[1]) + 1, height)
        chunk_count = (height + row_count - 1) / row_count
        chunks = op.SequenceEmpty(dtype=dtype)
        for index in range(chunk_count):
            start = index * row_count
            centers = compute_pixel_centers(start, op.Min(start + row_count, height))
            rows = interpolate_rows(source, (centers - inset) * ratio + inset - 0.5)
            chunk = op.ArgMax(resize_columns(rows, image_size, mode=mode), axis=3, keepdims=0)
            chunks = op.SequenceInsert(chunks, op.Cast(op.Squeeze(chunk, [0]), to=dtype))
        label_map = op.ConcatFromSequence(chunks, axis=0)
        return label_map

    model = compute_label_map.to_model_proto()
    model.graph.output[0].type.tensor_type.elem_type = dtype
    return model


@script()
def compute_paste_weights(low: FLOAT, high: FLOAT, pixel_count: INT64, cell_count: INT64) -> FLOAT:
    """Return the bilinear weights (n, cells, pixels) of masks from ``low`` to ``high`` (n, 1)."""
    # As in mmdet, a degenerate box samples the middle of its mask.
    offsets = compute_pixel_centers(0, pixel_count) - low
    fractions = op.Where(high > low, offsets / (high - low), 0.5)
    coordinates = op.Unsqueeze(fractions * op.Cast(cell_count, to=TensorProto.FLOAT), [1])
    cell_centers = op.Unsqueeze(compute_pixel_centers(0, cell_count), [1])
    return op.Relu(1.0 - op.Abs(coordinates - cell_centers))


def build_mask_graph(threshold: float) -> onnx.ModelProto:
    """Return the graph that pastes each of ``mask_probabilities`` into its box in the image."""

    @script()
    def paste_masks(
        mask_probabilities: FLOAT[None, None, None], boxes: FLOAT[None, 4], image_size: INT64[2]
    ) -> BOOL[None, None, None]:
        shape = op.Shape(mask_probabilities)
        count = shape[0]
        left, top, right, bottom = op.Split(boxes, axis=1, num_outputs=4)
        row_weights = compute_paste_weights(top, bottom, image_size[0], shape[1])
        column_weights = compute_paste_weights(left, right, image_size[1], shape[2])
        # Each box with the margin that mmdet pastes on a CPU, as rows and columns.
        lows = op.Cast(op.Floor(op.Concat(top, left, axis=1)), to=TensorProto.INT64) - 1
        highs = op.Cast(op.Ceil(op.Concat(bottom, right, axis=1)), to=TensorProto.INT64) + 1
        starts = op.Min(op.Max(lows, 0), image_size - 1)
        stops = op.Max(op.Min(highs, image_size), starts + 1)
        # This gives the result its shape if there is no detection.
        no_masks = op.Expand(op.Cast(0, to=TensorProto.BOOL), op.Concat([0], image_size, axis=0))
        pasted = op.SequenceConstruct(no_masks)
        for index in range(count):
            start = op.Gather(starts, index)
            stop = op.Gather(stops, index)
            ys = op.Slice(op.Gather(row_weights, index), start[:1], stop[:1], [1])
            xs = op.Slice(op.Gather(column_weights, index), start[1:], stop[1:], [1])
            crop = op.Transpose(ys) @ op.Gather(mask_probabilities, index) @ xs >= threshold
            mask = op.Pad(crop, op.Concat(start, image_size - stop, axis=0))
            pasted = op.SequenceInsert(pasted, op.Unsqueeze(mask, [0]))
        masks = op.ConcatFromSequence(pasted, axis=0)
        return masks

    return paste_masks.to_model_proto()
