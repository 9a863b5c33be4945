"""Replacing a trained FPN by a neck that gives the same outputs until it trains."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import UsageError
from .source import SourceModel, get_type_name

# The type of each value of --neck.
NECK_TYPES = {"latent-fpt": "LatentFPT", "fpt": "FPT"}
# The side of grounding's window, as in the built-in configs.
WINDOW = 5
PROBE_IMAGE_SIZE = 256


@dataclass(frozen=True)
class NeckSwap:
    """The replacement of an FPN.

    Attributes:
        name: The FPN's name in the model: ``neck``, or such as ``neck.0`` in a list of necks.
        config: The model's new ``neck``.
    """

    name: str
    config: dict[str, Any] | list[dict[str, Any]]


@torch.no_grad()
def _probe_strides(source: SourceModel) -> list[int]:
    """Return the stride of each of the backbone's feature maps."""
    image = torch.zeros(1, 3, PROBE_IMAGE_SIZE, PROBE_IMAGE_SIZE)
    return [round(PROBE_IMAGE_SIZE / x.shape[2]) for x in source.model.backbone(image)]


def _convert_to_fpt(source: SourceModel, config: dict[str, Any], fpn: Any) -> dict[str, Any]:
    """Return FPT's arguments for the arguments ``config`` of ``fpn``."""
    hint = "Use --neck latent-fpt"
    if (mode := (config.pop("upsample_cfg", None) or {}).get("mode", "nearest")) != "nearest":
        raise UsageError(
            f"--neck fpt would change the outputs: the FPN has upsample_cfg.mode={mode!r}, and FPT "
            f"upsamples with nearest neighbors. {hint}"
        )
    # Weight standardization, for one, depends on the added input channels.
    if get_type_name(config.get("conv_cfg") or {}) not in ("", "Conv", "Conv2d"):
        raise UsageError(
            f"--neck fpt would change the outputs: the FPN has conv_cfg={config['conv_cfg']}, and "
            f"FPT adds input channels to its convolutions. {hint}"
        )
    strides = _probe_strides(source)[fpn.start_level : fpn.backbone_end_level]
    key_strides = [max(strides) // stride for stride in strides]
    config |= dict(strides=strides, key_strides=key_strides, top_down=1, drop_rate=0)
    return config if source.spec.task.predicts_instances else config | dict(window=WINDOW)


def plan_neck_swap(source: SourceModel, neck: str) -> NeckSwap:
    """Return the replacement of the source's FPN by ``neck``, a key of ``NECK_TYPES``.

    Raises:
        UsageError: If the model has no FPN, or ``neck`` cannot give its outputs.
    """
    old_config = source.model_config.get("neck") or []
    is_list = not isinstance(old_config, dict)
    configs: list[Any] = list(old_config) if is_list else [old_config]
    types = [get_type_name(config) for config in configs]
    if types[:1] != ["FPN"]:
        raise UsageError(
            f"--neck replaces an FPN, and {source.spec.config} has "
            f"{f'the neck {types[0]}' if types else 'no neck'}. Omit --neck to keep its model"
        )
    name = "neck.0" if is_list else "neck"
    fpn = source.model.get_submodule(name)
    config = dict(configs[0], type=NECK_TYPES[neck])
    for key in ("init_cfg", "extra_convs_on_inputs"):
        config.pop(key, None)
    # mmseg's FPN interprets these two arguments differently from mmdet's.
    if fpn.add_extra_convs:
        config["add_extra_convs"] = fpn.add_extra_convs
    if "end_level" in config:
        config["end_level"] = fpn.backbone_end_level - 1
    config = _convert_to_fpt(source, config, fpn) if neck == "fpt" else config | dict(window=WINDOW)
    return NeckSwap(name, [config, *configs[1:]] if is_list else config)


@torch.no_grad()
def load_fpn_weights(neck: Any, fpn: Any) -> None:
    """Give a newly built ``LatentFPT`` or ``FPT`` the weights, and so the outputs, of ``fpn``."""
    if not hasattr(neck, "fuse_convs"):
        neck.load_state_dict(fpn.state_dict(), strict=False)  # Its migration disables the rest.
        return
    neck.lateral_convs.load_state_dict(fpn.lateral_convs.state_dict())
    convs: list[nn.Module] = [*neck.fuse_convs, *neck.extra_convs]
    for conv, fpn_conv in zip(convs, fpn.fpn_convs, strict=True):
        tensors: dict[str, Tensor] = fpn_conv.state_dict()
        # The level itself is first in the concatenation. The blocks' outputs are initially zero,
        # and their weights stay random, so that their gates have a gradient.
        weight = conv.state_dict()["conv.weight"]
        weight[:, : fpn_conv.in_channels] = tensors["conv.weight"]
        conv.load_state_dict(tensors | {"conv.weight": weight})
