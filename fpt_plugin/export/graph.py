"""Joins the preprocessing, the network and the post-processing into one ONNX graph."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx.inliner
import torch
from onnx import TensorProto, helper, numpy_helper

from .capture import capture_network
from .image_graphs import OPSET_VERSION, build_input_graph, build_size_graph
from .network import Network
from .preprocessing import Preprocessing

# Its sides differ, and no feature map has a side of 1, which torch would treat as a constant.
EXAMPLE_SIZE = (395, 523)
# The version that goes with the opset. onnx's default is too new for most runtimes.
IR_VERSION = 9
OUTPUT_TYPES = {
    "boxes": (TensorProto.FLOAT, ["count", 4]),
    "scores": (TensorProto.FLOAT, ["count"]),
    "labels": (TensorProto.INT64, ["count"]),
}


def _create_examples(preprocessing: Preprocessing) -> dict[str, torch.Tensor]:
    size = EXAMPLE_SIZE
    if preprocessing.scale is not None and preprocessing.has_fixed_size:
        size = preprocessing.scale[::-1]
    divisor = preprocessing.size_divisor
    padded_size = np.maximum(
        [math.ceil(x / divisor) * divisor for x in size], preprocessing.min_size
    )
    return dict(
        inputs=torch.zeros(1, 3, *padded_size),
        image_size=torch.tensor(size),
        resized_size=torch.tensor(size),
    )


def _isolate_stage(stage: onnx.ModelProto, prefix: str) -> onnx.GraphProto:
    """Return the graph of ``stage`` without functions, with ``prefix`` on its internal names."""
    graph = onnx.inliner.inline_local_functions(stage).graph if stage.functions else stage.graph
    interface = {value.name for value in (*graph.input, *graph.output)}
    graphs = [graph]
    for subgraph in graphs:
        for value in (*subgraph.input, *subgraph.output, *subgraph.initializer):
            value.name = value.name if value.name in interface else prefix + value.name
        # A symbolic size may hold only near the example's, and onnxruntime allocates by it.
        del subgraph.value_info[:]
        for node in subgraph.node:
            node.name = node.name if "/" in node.name else prefix + node.output[0]
            for names in (node.input, node.output):
                names[:] = [x if not x or x in interface else prefix + x for x in names]
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return graph


def build_graph(network: Network, preprocessing: Preprocessing) -> onnx.ModelProto:
    """Return the ONNX model from ``image`` to ``network.output_names``.

    Its intermediate tensors include ``pixels``, ``inputs`` and each output of ``network``. Each of
    ``network.settings`` is an initializer.
    """
    settings = {name: torch.tensor(value) for name, value in network.settings.items()}
    examples = _create_examples(preprocessing) | settings
    stages: Sequence[onnx.ModelProto] = [
        build_size_graph(preprocessing),
        build_input_graph(preprocessing),
        capture_network(network, examples, preprocessing.has_fixed_size),
        *network.build_output_graphs(),
    ]
    prefixes = ("size/", "input/", "network/", "output/")
    graphs = list(map(_isolate_stage, stages, prefixes))
    outputs = {value.name: value for graph in graphs for value in graph.output}
    outputs |= {name: helper.make_tensor_value_info(name, *x) for name, x in OUTPUT_TYPES.items()}
    graph = helper.make_graph(
        [helper.make_node("Shape", ["image"], ["image_size"], "size/image_size", end=2)],
        "fpt_plugin",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["height", "width", 3])],
        [outputs[name] for name in network.output_names],
        [numpy_helper.from_array(value.numpy(), name) for name, value in settings.items()],
    )
    for stage_graph in graphs:
        graph.node.extend(stage_graph.node)
        graph.initializer.extend(stage_graph.initializer)
    opsets = [helper.make_opsetid("", OPSET_VERSION)]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fpt-plugin"
    )
