"""The blocks: FPT's three transformers, and LatentGNN."""

from . import merged_background  # noqa: F401  (registers the layer)
from .attention import GroundingTransformer, SelfTransformer
from .latent_gnn import LatentGNN
from .rendering import RenderingTransformer

__all__ = ["GroundingTransformer", "LatentGNN", "RenderingTransformer", "SelfTransformer"]
