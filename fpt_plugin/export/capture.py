"""Runs torch's ONNX exporter on a network, and attributes a failure to one of its modules."""

import io
import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import onnx
import torch
from onnx_ir import passes
from onnx_ir.passes import common
from onnxscript import optimizer
from torch import Tensor

from ..utils.quiet import suppress_output
from .image_graphs import OPSET_VERSION
from .network import Network
from .replacements import disable_resize_warning
from .support import UnsupportedPartError, describe_part


@contextmanager
def silence_exporter() -> Iterator[None]:
    """Discard what the exporter prints and logs in a block, such as a whole graph on an error."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with suppress_output(), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_level)


def _get_causes(error: BaseException) -> list[BaseException]:
    return [error, *_get_causes(error.__cause__)] if error.__cause__ else [error]


def _find_failed_module(network: Network, error: BaseException) -> str:
    """Return the name of the innermost module of ``network`` that ``error`` comes from."""
    names = {id(module): name for name, module in network.named_modules() if name}
    name = "model"
    for cause in _get_causes(error):
        for frame, _ in traceback.walk_tb(cause.__traceback__):
            name = names.get(id(frame.f_locals.get("self")), name)
            # The translation to ONNX runs no module, and visits the nodes that each has traced.
            if isinstance(node := frame.f_locals.get("node"), torch.fx.Node):
                for path, _ in node.meta.get("nn_module_stack", {}).values():
                    name = path if path in names.values() else name
    return name


def _simplify_graph(model: Any) -> None:
    """Fold constants and remove redundant nodes.

    The exporter's own optimizer doubles the time of an export, mostly for rewrites that
    onnxruntime applies anyway.
    """
    optimizer.fold_constants(model)
    passes.Sequential(
        common.RemoveUnusedNodesPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.NameFixPass(),
    )(model)


def _name_nodes(graph: Any) -> None:
    """Name each node after its module, and drop its stack trace, which has local paths."""
    for index, node in enumerate(graph.all_nodes()):
        scopes = re.findall(
            r"'(model[\w.]*)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", "")
        )
        node.name = f"{scopes[-1] if scopes else 'model'}/{node.op_type}_{index}"
        node.metadata_props.clear()
    graph.metadata_props.clear()
    for value in (*graph.inputs, *graph.outputs, *graph.initializers.values()):
        value.metadata_props.clear()


def _name_outputs(graph: onnx.GraphProto, names: list[str]) -> None:
    """Give each output its name. The exporter's ``output_names`` fail if two are one tensor."""
    for value, name in zip(graph.output, names, strict=True):
        graph.node.append(onnx.helper.make_node("Identity", [value.name], [name]))
        value.name = name


def capture_network(
    network: Network, examples: dict[str, Tensor], has_fixed_size: bool
) -> onnx.ModelProto:
    """Return the ONNX graph of ``network``, with its inputs and outputs under their own names.

    Args:
        network: The module to export.
        examples: The arguments of its ``forward``.
        has_fixed_size: Whether ``inputs`` always has the example's height and width.

    Raises:
        UnsupportedPartError: If a module cannot be exported for all sizes.
    """
    dynamic_shapes: dict[str, Any] = dict.fromkeys(examples)
    if not has_fixed_size:
        dynamic_shapes["inputs"] = dict.fromkeys((2, 3), torch.export.Dim.AUTO)
    try:
        with silence_exporter(), disable_resize_warning():
            # Given a module, the ONNX exporter would retry a failure in slower ways.
            program = torch.export.export(
                network, (), examples, dynamic_shapes=dynamic_shapes, strict=False
            )
            result = torch.onnx.export(
                program,
                dynamo=True,
                opset_version=OPSET_VERSION,
                optimize=False,
            )
    except Exception as error:  # A module's own code can raise any type on symbolic tensors.
        name = _find_failed_module(network, error)
        cause = _get_causes(error)[-1]
        reason = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
        raise UnsupportedPartError(
            describe_part(name, network.get_submodule(name)), reason
        ) from error
    assert result is not None
    _simplify_graph(result.model)
    _name_nodes(result.model.graph)
    model = result.model_proto
    _name_outputs(model.graph, program.call_spec.out_spec.context)
    return model
