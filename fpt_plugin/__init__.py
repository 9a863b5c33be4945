"""Feature Pyramid Transformer and LatentGNN for MMDetection and MMSegmentation.

Importing the package registers every model, for both libraries.
"""

# The patches must be applied before any module imports mmdet or mmseg.
# ruff: noqa: E402
from . import patches

patches.apply_patches()

from . import functional, shipped
from .engine import optimizers  # noqa: F401
from .engine.hooks import feature_cache  # noqa: F401
from .models.backbones import LatentGNNResNet, NonLocalResNet, ViTPyramid
from .models.gates import without_context
from .models.layers import (
    GroundingTransformer,
    LatentGNN,
    RenderingTransformer,
    SelfTransformer,
)
from .models.necks.dilated_pyramids import ASPPNeck, PPMNeck
from .models.necks.fpt import FPT
from .models.necks.latent_context import LatentContext
from .models.necks.latent_fpt import LatentFPT
from .models.necks.latent_gnn import LatentGNNNeck
from .models.necks.ufp import UFP
from .models.torchvision_detectors import add_context, replace_pyramid

__version__ = "0.2.0"

__all__ = [
    "FPT",
    "UFP",
    "ASPPNeck",
    "GroundingTransformer",
    "LatentContext",
    "LatentFPT",
    "LatentGNN",
    "LatentGNNNeck",
    "LatentGNNResNet",
    "NonLocalResNet",
    "PPMNeck",
    "RenderingTransformer",
    "SelfTransformer",
    "ViTPyramid",
    "add_context",
    "functional",
    "replace_pyramid",
    "shipped",
    "without_context",
]
