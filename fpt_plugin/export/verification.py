"""Compares an ONNX graph with the library's own inference, at sizes that it was not exported at.

Synthetic images need no dataset, but a model may find nothing in them. So the feature maps of its
parts are compared too, and the detections at a score threshold of zero.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper

from ..errors import UsageError
from ..inference.model import TrainedModel
from .network import Network, flatten_parts
from .preprocessing import Preprocessing
from .session import create_session, run_session
from .support import describe_part

# The relative error of a feature map. Rounding alone gives about 1e-5.
MAX_FEATURE_ERROR = 2e-3
MAX_SCORE_ERROR = 2e-3
MAX_BOX_ERROR = 0.5
MAX_WRONG_PIXEL_FRACTION = 0.005
# Rounding can reorder two nearly equal scores, and so change what NMS and the limits keep.
MAX_UNMATCHED_FRACTION = 0.1
# OpenCV resizes in fixed-point arithmetic.
MAX_PIXEL_ERROR = 1
PART_OUTPUT_NAME = re.compile(r"model\.\w+:\d+")
UNRESIZED_LONG_SIDE = 320


class VerificationError(UsageError):
    """The ONNX graph fails, or disagrees with PyTorch."""


def get_verification_sizes(
    preprocessing: Preprocessing, tile_size: int | None
) -> list[tuple[int, int]]:
    """Return a landscape height and width above the model's scale, and a portrait one below it."""
    long_side = max(preprocessing.scale or [tile_size or UNRESIZED_LONG_SIDE])
    return [
        (int(0.6 * long_side) | 1, int(1.3 * long_side) | 1),
        (int(0.8 * long_side) | 1, int(0.45 * long_side) | 1),
    ]


def create_synthetic_image(height: int, width: int) -> np.ndarray:
    """Return an RGB image of colored regions with sharp edges, on noise."""
    rng = np.random.default_rng(0)
    regions = cv2.resize(
        rng.random((6, 6, 3), np.float32), (width, height), interpolation=cv2.INTER_CUBIC
    )
    noise = rng.integers(0, 64, regions.shape)
    return (np.round(3 * regions.clip(0, 1)) * 64 + noise).astype(np.uint8)


def _create_probe_session(model: onnx.ModelProto, network: Network) -> Any:
    """Return a session of ``model`` that also outputs its intermediates, and takes its settings."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output]
    for name in ("pixels", "inputs", *(name for name in names if PART_OUTPUT_NAME.fullmatch(name))):
        probe.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    for name in network.settings:
        probe.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, []))
    return create_session(probe.SerializeToString())


def _compare_features(actual: np.ndarray, expected: np.ndarray) -> Iterator[str]:
    if actual.shape != expected.shape:
        yield f"has the shape {actual.shape}, not {expected.shape}"
        return
    error = np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-6)
    if not error <= MAX_FEATURE_ERROR:
        yield f"has a relative error of {error:.2%}"


def _compare_pixels(
    name: str, actual: np.ndarray, expected: np.ndarray, count: int
) -> Iterator[str]:
    """Yield a message if the arrays differ in more than a small fraction of ``count`` pixels."""
    if actual.shape != expected.shape:
        yield f"{name} has the shape {actual.shape}, not {expected.shape}"
    elif (
        wrong_count := np.count_nonzero(actual != expected)
    ) > MAX_WRONG_PIXEL_FRACTION * count + 1:
        yield f"{name} differs in {wrong_count} of {count} pixels"


def _compare_detections(actual: dict[str, np.ndarray], expected: Any) -> Iterator[str]:
    """Yield the differences from mmdet's ``InstanceData``, given as numpy arrays."""
    is_match = (
        (np.abs(actual["boxes"][:, None] - expected.bboxes).max(2) <= MAX_BOX_ERROR)
        & (np.abs(actual["scores"][:, None] - expected.scores) <= MAX_SCORE_ERROR)
        & (actual["labels"][:, None] == expected.labels)
    )
    count = max(is_match.shape)
    unmatched_count = count - min(is_match.any(0).sum(), is_match.any(1).sum())
    if unmatched_count > MAX_UNMATCHED_FRACTION * count:
        yield f"{unmatched_count} of {count} detections differ"
    elif "masks" in expected:
        # Tiny boxes may have several matches.
        distances = np.abs(actual["boxes"][:, None] - expected.bboxes).sum(2)
        rows = is_match.any(1).nonzero()[0]
        columns = [np.where(is_match[row], distances[row], np.inf).argmin() for row in rows]
        masks = expected.masks[columns]
        yield from _compare_pixels("masks", actual["masks"][rows], masks, int(masks.sum()))


@torch.no_grad()
def _predict_in_torch(trained: TrainedModel, batch: dict) -> Any:
    """Return the library's sample for ``batch``, with a detector's score threshold at zero."""
    model = trained.model
    predict = getattr(model, "tile_step", model.test_step)
    if not trained.task.predicts_instances:
        return predict(batch)[0]
    test_cfg = model.roi_head.test_cfg
    threshold = test_cfg.score_thr
    test_cfg.score_thr = 0.0
    try:
        return predict(batch)[0]
    finally:
        test_cfg.score_thr = threshold


def _preprocess_in_torch(trained: TrainedModel, image: np.ndarray) -> dict:
    """Return the test pipeline's batch for an 8-bit RGB ``image``."""
    size = image.shape[:2]
    metainfo = dict(
        img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0), img_path=None, img_id=0
    )
    return trained.preprocess(dict(metainfo, img=np.ascontiguousarray(image[..., ::-1])))


@torch.no_grad()
def _compare_parts(actual: dict[str, np.ndarray], network: Network, batch: dict) -> Iterator[str]:
    """Yield each output of a part that differs from PyTorch's."""
    inputs = network.model.data_preprocessor(dict(batch))["inputs"]
    parts = {"model.data_preprocessor": [inputs], **network.run_parts(inputs)}
    actual = {"model.data_preprocessor:0": actual["inputs"], **actual}
    for name, expected in flatten_parts(parts).items():
        key, _, index = name.partition(":")
        for difference in _compare_features(actual[name], expected.numpy()):
            yield f"output {index} of {describe_part(key, network.get_submodule(key))} {difference}"


def _find_differences(
    actual: dict[str, np.ndarray],
    trained: TrainedModel,
    network: Network,
    image: np.ndarray,
) -> Iterator[str]:
    """Yield how the probe session's outputs for ``image`` differ, from the first step on."""
    batch = _preprocess_in_torch(trained, image)
    (expected_pixels,) = batch["inputs"]
    pixels = torch.from_numpy(actual["pixels"][0]).permute(2, 0, 1).flip(0)
    if (
        pixels.shape != expected_pixels.shape
        or (pixels - expected_pixels).abs().max() > MAX_PIXEL_ERROR
    ):
        yield "the resized image differs from the test pipeline's"
    # With equal pixels, the later steps can have tight tolerances.
    batch["inputs"] = [pixels.byte()]
    yield from _compare_parts(actual, network, batch)
    sample = _predict_in_torch(trained, batch)
    if trained.task.predicts_instances:
        yield from _compare_detections(actual, sample.pred_instances.numpy())
    else:
        label_map = sample.pred_sem_seg.data[0].numpy()
        yield from _compare_pixels("label_map", actual["label_map"], label_map, label_map.size)


def _describe_runtime_error(error: Exception, network: Network) -> str:
    """Return onnxruntime's message, after the module that its failed node is named for."""
    modules = dict(network.named_modules())
    names = [name for name in re.findall(r"(model[\w.]*)/", str(error)) if name in modules]
    part = describe_part(names[0], modules[names[0]]) if names else "the graph"
    return f"{part} fails in onnxruntime: {str(error).strip()}"


def verify_graph(
    model: onnx.ModelProto,
    trained: TrainedModel,
    network: Network,
    images: Iterable[np.ndarray],
) -> None:
    """Compare an ONNX model with the library's inference.

    Args:
        model: The result of ``build_graph``.
        trained: The model that it was exported from.
        network: A network of ``trained.model`` itself, without replaced layers.
        images: uint8 RGB images.

    Raises:
        VerificationError: With the first step that fails or disagrees.
    """
    settings = {name: np.zeros((), np.float32) for name in network.settings}
    session = None
    for image in images:
        try:
            session = session or _create_probe_session(model, network)
            actual = run_session(session, dict(settings, image=image))
        except Exception as error:  # onnxruntime's exception types have no common base class.
            difference: str | None = _describe_runtime_error(error, network)
        else:
            difference = next(_find_differences(actual, trained, network, image), None)
        if difference is not None:
            raise VerificationError(
                f"the exported graph disagrees with PyTorch on an "
                f"image of {image.shape[0]}x{image.shape[1]} pixels, so nothing was written: "
                f"{difference}"
            )
