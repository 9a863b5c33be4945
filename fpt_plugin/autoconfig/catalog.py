"""The models that ``fpt init`` offers."""

import difflib
from dataclasses import dataclass

from ..errors import UsageError
from ..task import Task


@dataclass(frozen=True)
class ModelSpec:
    """A row of the catalog.

    Attributes:
        name: The value of ``--model``.
        task: The task that the model is trained for.
        base: The file in the library's ``_base_/models`` that a generated config inherits, or
            None if it states the whole model.
        config: The built-in or upstream config that defines the model.
        box_model: The object detection model with the same kind of context, to suggest for
            annotations without masks.
        has_vit: Whether the backbone is a ``ViTPyramid``, and not a ResNet.
    """

    name: str
    task: Task
    base: str | None
    config: str
    box_model: str
    has_vit: bool = False

    @property
    def library(self) -> str:
        """The OpenMMLab library that builds the model."""
        return "mmdet" if self.task.predicts_instances else "mmseg"

    @property
    def base_config(self) -> str | None:
        """The name of ``base`` in a config's ``_base_``."""
        return self.base and f"{self.library}::_base_/models/{self.base}"


# The task, the base, and the suffix of the built-in config's name.
_FASTER_RCNN = (Task.OBJECT_DETECTION, "faster-rcnn_r50_fpn.py", "_1x_coco")
_MASK_RCNN = (Task.INSTANCE_SEGMENTATION, "mask-rcnn_r50_fpn.py", "_1x_coco")
_SEMANTIC_FPN = (Task.SEMANTIC_SEGMENTATION, "fpn_r50.py", "_4xb2-80k_cityscapes-512x1024")
_FCN = (Task.SEMANTIC_SEGMENTATION, "fcn_r50-d8.py", "_4xb2-80k_cityscapes-512x1024")

_FPN = "faster-rcnn_r50_fpn"
_FPT = "faster-rcnn_r50_fpt"
_LATENT_FPT = "faster-rcnn_r50_latent-fpt"
_LATENT_GNN = "faster-rcnn_r50-latent-gnn-c3-c5_fpn"
_VIT_FPN = "faster-rcnn_dinov2-s_fpn"
_VIT_LATENT_FPT = "faster-rcnn_dinov2-s_latent-fpt"


def _create_spec(
    name: str,
    architecture: tuple[Task, str, str],
    box_model: str,
    config_prefix: str = "",
    has_vit: bool = False,
) -> ModelSpec:
    task, base, suffix = architecture
    config = f"{config_prefix}{name}{suffix}.py" if config_prefix else f"{name}{suffix}"
    return ModelSpec(name, task, base, config, box_model, has_vit)


_SPECS = (
    _create_spec(_VIT_FPN, _FASTER_RCNN, _VIT_FPN, has_vit=True),
    _create_spec(_VIT_LATENT_FPT, _FASTER_RCNN, _VIT_LATENT_FPT, has_vit=True),
    _create_spec(_LATENT_GNN, _FASTER_RCNN, _LATENT_GNN),
    _create_spec(_FPN, _FASTER_RCNN, _FPN, "mmdet::faster_rcnn/"),
    _create_spec(_FPT, _FASTER_RCNN, _FPT),
    _create_spec(_LATENT_FPT, _FASTER_RCNN, _LATENT_FPT),
    _create_spec("mask-rcnn_dinov2-s_fpn", _MASK_RCNN, _VIT_FPN, has_vit=True),
    _create_spec("mask-rcnn_dinov2-s_latent-fpt", _MASK_RCNN, _VIT_LATENT_FPT, has_vit=True),
    _create_spec("mask-rcnn_r101_fpt", _MASK_RCNN, _FPT),
    _create_spec("mask-rcnn_r50-latent-gnn-c3-c5_fpn", _MASK_RCNN, _LATENT_GNN),
    _create_spec("mask-rcnn_r50-latent-gnn-c4_fpn", _MASK_RCNN, _LATENT_GNN),
    _create_spec("mask-rcnn_r50_fpn", _MASK_RCNN, _FPN, "mmdet::mask_rcnn/"),
    _create_spec("mask-rcnn_r50_fpt", _MASK_RCNN, _FPT),
    _create_spec("mask-rcnn_r50_fpt-unpooled", _MASK_RCNN, _FPT),
    _create_spec("mask-rcnn_r50_latent-fpt", _MASK_RCNN, _LATENT_FPT),
    _create_spec("fpn_dinov2-s", _SEMANTIC_FPN, _VIT_FPN, has_vit=True),
    _create_spec("fpn_r50", _SEMANTIC_FPN, _FPN, "mmseg::sem_fpn/"),
    _create_spec("fpn_r50-latent-gnn-c3-c5", _SEMANTIC_FPN, _LATENT_GNN),
    _create_spec("fpt_r50", _SEMANTIC_FPN, _FPT),
    _create_spec("grounded-logits_dinov2-s", _SEMANTIC_FPN, _VIT_LATENT_FPT, has_vit=True),
    _create_spec("latent-fpt_dinov2-s", _SEMANTIC_FPN, _VIT_LATENT_FPT, has_vit=True),
    _create_spec("latent-fpt_r50", _SEMANTIC_FPN, _LATENT_FPT),
    _create_spec("ufp-fpt_r101-d8", _FCN, _FPT),
)
MODELS = {spec.name: spec for spec in _SPECS}
# In docs/results.md, no neck on DINOv2 beats these by more than the spread between seeds.
DEFAULT_MODELS = {
    Task.OBJECT_DETECTION: MODELS[_VIT_LATENT_FPT],
    Task.INSTANCE_SEGMENTATION: MODELS["mask-rcnn_dinov2-s_latent-fpt"],
    Task.SEMANTIC_SEGMENTATION: MODELS["grounded-logits_dinov2-s"],
}


def get_model_spec(name: str) -> ModelSpec:
    """Return the catalog's row for ``name``, or raise a ``UsageError`` with similar names."""
    if name not in MODELS:
        suggestions = difflib.get_close_matches(name, MODELS, n=3) or MODELS
        raise UsageError(f"no model is named {name}. Choose from: {', '.join(suggestions)}")
    return MODELS[name]
