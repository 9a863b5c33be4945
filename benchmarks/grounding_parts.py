"""The control and the paired initialization of ``benchmarks.grounding``."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from mmengine import ConfigDict
from mmengine.hooks import Hook
from mmengine.registry import HOOKS, MODELS
from mmengine.runner import Runner
from mmseg.models.decode_heads import FCNHead
from torch import Tensor, nn

from fpt_plugin.engine.workers import seed_generators
from fpt_plugin.models.layers.conv import NeckConv
from fpt_plugin.models.layers.grounding import IMAGE_GUIDE_CHANNELS, build_image_guide

HIDDEN_CHANNELS = 32


@MODELS.register_module()
class ConvGuidedFCNHead(FCNHead):
    """Refines the bilinearly upsampled logits by a convolution over them and grounding's guide."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.guide = build_image_guide(self.norm_cfg)
        in_channels = self.out_channels + IMAGE_GUIDE_CHANNELS
        options = dict(norm_cfg=self.norm_cfg, act_cfg=dict(type="ReLU"))
        self.fuse = NeckConv(in_channels, HIDDEN_CHANNELS, 3, **options)
        self.refine = nn.Conv2d(HIDDEN_CHANNELS, self.out_channels, 1, bias=False)

    def init_weights(self) -> None:
        super().init_weights()
        nn.init.zeros_(self.refine.weight)

    def forward(self, inputs: Any) -> Tensor:
        guide = self.guide(inputs.image)
        logits = F.interpolate(super().forward(inputs), guide.shape[2:], mode="bilinear")
        return logits + self.refine(self.fuse(torch.cat([logits, guide], 1)))


@HOOKS.register_module()
class PairedWeightsHook(Hook):
    """Gives a new run the initial neck and head of the ``reference`` model under the same seed."""

    def __init__(self, reference: dict) -> None:
        self.reference = reference

    def before_train(self, runner: Runner) -> None:
        if runner.iter:
            return
        seed_generators(runner.seed)
        for name in ("neck", "decode_head"):
            reference = MODELS.build(ConfigDict(copy.deepcopy(self.reference[name])))
            reference.init_weights()
            state_dict = runner.model.get_submodule(name).state_dict()
            for key, tensor in reference.state_dict().items():
                # The control has the guide of the grounding that it replaces.
                guide_key = key.replace("upsampler.grounding.projection", "guide")
                for target in {key, guide_key} & state_dict.keys():
                    state_dict[target].copy_(tensor)
