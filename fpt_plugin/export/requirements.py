"""The packages that export needs. The rest of the plugin works without them."""

import sys
from importlib.util import find_spec

import torch

from ..utils.dependencies import DependencyError, require_modules

MIN_TORCH_VERSION = "2.9"


def require_onnxruntime() -> None:
    """Import onnxruntime, or raise a ``DependencyError``."""
    if sys.version_info >= (3, 15) and find_spec("onnxruntime") is None:
        raise DependencyError(
            "ONNX files need onnxruntime. Run pip install onnxruntime or, if it has no build for "
            "this version of Python, use an environment with Python 3.14"
        )
    require_modules("onnxruntime")


def require_exporter() -> None:
    """Import what torch's ONNX exporter and the verification need, or raise ``DependencyError``."""
    if torch.__version__ < MIN_TORCH_VERSION:
        raise DependencyError(
            f"export needs torch {MIN_TORCH_VERSION} or later, and this is {torch.__version__}. "
            "Export the same work directory in a newer environment"
        )
    require_onnxruntime()
    require_modules("onnx", "onnxscript")
