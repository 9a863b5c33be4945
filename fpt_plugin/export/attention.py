"""timm's self-attention in a form for which onnxruntime copies no queries, keys or values."""

from typing import Any

from torch import Tensor, nn

# In current and in earlier versions of timm.
CLASS_NAMES = ("timm.layers.attention.Attention", "timm.models.vision_transformer.Attention")
PLAIN_CHILDREN = {"qkv", "proj"}


def is_plain_timm_attention(module: nn.Module) -> bool:
    """Return whether ``module`` is timm's ``Attention`` without a norm or a gate."""
    if f"{type(module).__module__}.{type(module).__name__}" not in CLASS_NAMES:
        return False
    children = module.named_children()
    names = {name for name, x in children if not isinstance(x, (nn.Identity, nn.Dropout))}
    return names == PLAIN_CHILDREN


def _build_linear(weight: Tensor, bias: Tensor | None, scale: float) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], weight.shape[0], bias is not None, device="meta")
    linear.weight = nn.Parameter(scale * weight, requires_grad=False)
    if bias is not None:
        linear.bias = nn.Parameter(scale * bias, requires_grad=False)
    return linear


class StridedAttention(nn.Module):
    """Computes the result of timm's ``attention`` for one image.

    With three projections and no batch axis, onnxruntime folds each permutation into the strides
    of a matrix product. It would otherwise copy each tensor twice, on one thread.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.head_count = attention.num_heads
        qkv = attention.qkv
        biases = [None] * 3 if qkv.bias is None else qkv.bias.chunk(3)
        scales = (attention.scale, 1, 1)
        self.qkv = nn.ModuleList(map(_build_linear, qkv.weight.chunk(3), biases, scales))
        self.proj = attention.proj

    def forward(
        self, x: Tensor, attn_mask: Tensor | None = None, is_causal: bool = False
    ) -> Tensor:
        if attn_mask is not None or is_causal:
            raise ValueError("masked attention is not supported")
        # Each (tokens, heads, head_dim).
        query, key, value = (f(x).view(x.shape[1], self.head_count, -1) for f in self.qkv)
        weights = (query.permute(1, 0, 2) @ key.permute(1, 2, 0)).softmax(2)
        out = weights @ value.permute(1, 0, 2)
        return self.proj(out.permute(1, 0, 2).reshape(1, x.shape[1], -1))
