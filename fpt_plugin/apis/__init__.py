"""The Python API. Each ``fpt`` command is one call to a function here."""

from ..config.load import load_config
from ..inference.model import TrainedModel
from ..inference.prediction import Prediction
from .analysis import compare_models, explain_point, measure_model_costs
from .export import ExportResult, export_model
from .generation import GenerationResult, generate_config
from .prediction import PredictionSummary, load_model, predict_images
from .training import RunResult, evaluate, train

__all__ = [
    "ExportResult",
    "GenerationResult",
    "Prediction",
    "PredictionSummary",
    "RunResult",
    "TrainedModel",
    "compare_models",
    "evaluate",
    "explain_point",
    "export_model",
    "generate_config",
    "load_config",
    "load_model",
    "measure_model_costs",
    "predict_images",
    "train",
]
