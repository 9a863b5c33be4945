"""Converts a trained model to a verified ONNX model."""

import onnx
from torch import nn

from ..inference.model import TrainedModel
from ..task import Task
from ..utils.quiet import suppress_output
from .graph import build_graph
from .network import Network
from .preprocessing import read_preprocessing
from .replacements import replace_layers
from .session import format_metadata
from .support import check_value
from .verification import create_synthetic_image, get_verification_sizes, verify_graph


def _build_network(model: nn.Module, task: Task) -> Network:
    # A user may have only one of the two libraries.
    if task.predicts_instances:
        from .detector import DetectorNetwork

        return DetectorNetwork(model).eval()
    from .segmentor import SegmentorNetwork

    return SegmentorNetwork(model).eval()


def convert_model(
    trained: TrainedModel, tile_size: int | None
) -> tuple[onnx.ModelProto, list[tuple[int, int]]]:
    """Return the ONNX model of ``trained``, and the heights and widths that it was verified at.

    Args:
        trained: A model on the CPU.
        tile_size: The long side of its tiles, if it is tiled.

    Raises:
        UnsupportedPartError: If a part of it cannot be exported.
        VerificationError: If the ONNX model disagrees with it.
    """
    reference = _build_network(trained.model, trained.task)
    preprocessing = read_preprocessing(trained.cfg, trained.model.data_preprocessor)
    if tile_size is not None:
        check_value("a tiled model's Resize.scale", preprocessing.scale, [None])
    model = build_graph(_build_network(replace_layers(trained.model), trained.task), preprocessing)
    sizes = get_verification_sizes(preprocessing, tile_size)
    with suppress_output():
        verify_graph(model, trained, reference, [create_synthetic_image(*x) for x in sizes])
    onnx.helper.set_model_props(model, format_metadata(trained.task, trained.classes, tile_size))
    return model, sizes
