"""An exported file in onnxruntime, and the metadata that it carries."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import UsageError, wrap_errors
from ..task import Task
from .requirements import require_onnxruntime

SUFFIX = ".onnx"
FATAL_SEVERITY = 4


def is_onnx_file(path: str | Path | None) -> bool:
    """Return whether ``path`` is named as an ONNX file."""
    return str(path).lower().endswith(SUFFIX)


def format_metadata(task: Task, class_names: list[str], tile_size: int | None) -> dict[str, str]:
    """Return the metadata of an exported file. ``class_names`` is stored as a JSON list."""
    metadata = dict(task=task.value, class_names=json.dumps(list(map(str, class_names))))
    return metadata if tile_size is None else dict(metadata, tile_size=str(tile_size))


def create_session(model: str | bytes) -> Any:
    """Return a CPU session for a path or a serialized ``model``. It raises errors unlogged."""
    require_onnxruntime()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_SEVERITY
    # onnxruntime's default ignores OMP_NUM_THREADS and a container's CPU limit.
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_session(session: Any, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return every output of ``session`` by its name."""
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


class ExportedModel:
    """A file that ``fpt export`` wrote.

    Attributes:
        task: The task of its model.
        class_names: The class names, indexed by label.
        tile_size: The long side of a tile if the file is a tile network, else None.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = path
        if not Path(path).is_file():
            raise UsageError(f"{path} does not exist")
        with wrap_errors(f"onnxruntime could not load {path}"):
            self.session = create_session(str(path))
        metadata = self.session.get_modelmeta().custom_metadata_map
        with wrap_errors(f"{path} lacks the metadata that fpt export writes"):
            self.task = Task(metadata["task"])
            self.class_names: list[str] = json.loads(metadata["class_names"])
            self.tile_size = int(metadata["tile_size"]) if "tile_size" in metadata else None

    def get_checkpoint_meta(self) -> dict:
        """Return a checkpoint without weights, which names the classes."""
        return dict(meta=dict(dataset_meta=dict(classes=self.class_names)))

    def predict(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """Return the outputs by name for a uint8 RGB ``image`` (height, width, 3)."""
        return run_session(self.session, dict(image=np.ascontiguousarray(image)))
