"""PSPNet's and DeepLab's pyramids as necks, built from mmseg's modules."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor

from ...functional.checks import check_features, check_int, check_ints
from ...utils.dependencies import require_modules
from .feature_dicts import accept_feature_dicts


@MODELS.register_module()
class ASPPNeck(BaseModule):
    """Dilated convolutions and then average poolings of the last feature map, all at its size.

    Args:
        in_channels: The channels of the last feature map.
        out_channels: The channels of each output.
        dilations: One output each. 1 is a 1x1 convolution.
        pool_scales: One output each, average-pooled to this height and width.
        norm_cfg: The norm layer of each output, if any.
        init_cfg: As in any mmengine module.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dilations: Sequence[int] = (1, 12, 24, 36),
        pool_scales: Sequence[int] = (1,),
        *,
        norm_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_int("in_channels", in_channels)
        check_int("out_channels", out_channels)
        check_ints("dilations", dilations)
        check_ints("pool_scales", pool_scales)
        # The other necks work without mmseg.
        require_modules("mmseg.models")
        from mmseg.models.decode_heads.aspp_head import ASPPModule
        from mmseg.models.decode_heads.psp_head import PPM

        self.in_channels = in_channels
        self.out_channels = out_channels
        layer_cfgs = dict(conv_cfg=None, norm_cfg=norm_cfg, act_cfg=dict(type="ReLU"))
        self.dilated = ASPPModule(dilations, in_channels, out_channels, **layer_cfgs)
        self.pooled = PPM(pool_scales, in_channels, out_channels, align_corners=False, **layer_cfgs)

    @accept_feature_dicts()
    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        check_features("inputs[-1]", inputs[-1], self.in_channels)
        return *self.dilated(inputs[-1]), *self.pooled(inputs[-1])


@MODELS.register_module()
class PPMNeck(ASPPNeck):
    """A 1x1 convolution of the last feature map, and then its average poolings, finest first.

    The arguments are ``ASPPNeck``'s.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        pool_scales: Sequence[int] = (6, 3, 2, 1),
        *,
        norm_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(
            in_channels, out_channels, (1,), pool_scales, norm_cfg=norm_cfg, init_cfg=init_cfg
        )
