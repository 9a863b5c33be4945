import pytest
import torch
import torch.nn.functional as F

from fpt_plugin import GroundingTransformer, LatentFPT, LatentGNN
from fpt_plugin.analysis.explain.weights import (
    compute_attention_weights,
    compute_exchange_weights,
    compute_grounding_weights,
    compute_latent_gnn_weights,
)
from fpt_plugin.models.layers.grounding import Grounding, build_feature_guide
from fpt_plugin.utils.testing import randomize_gates
from tests.support.helpers import LargestTensor


@pytest.mark.parametrize(
    "options", [{}, dict(key_stride=2, similarity="dot"), dict(window=3)], ids=str
)
def test_attention_weights_reproduce_the_output(options):
    block = randomize_gates(GroundingTransformer(8, 2, **options))
    fine, coarse = torch.randn(2, 8, 9, 13), torch.randn(2, 8, 5, 7)
    values = block.value(F.avg_pool2d(coarse, block.key_stride, ceil_mode=True))
    for row, column in [(0, 0), (4, 7), (8, 12)]:
        actual = (
            compute_attention_weights(block, fine, coarse, row, column)[:, None] * values
        ).sum((2, 3))
        torch.testing.assert_close(actual * block.gate, block(fine, coarse)[..., row, column])


def test_unpooled_weights_need_no_score_matrix():
    block = GroundingTransformer(8, 2)
    x = torch.randn(1, 8, 100, 100)
    with LargestTensor() as largest:
        assert compute_attention_weights(block, x, x, 3, 4).sum().item() == pytest.approx(
            1, abs=1e-4
        )
    assert largest.elements <= 2 * x.numel()


@pytest.mark.parametrize("symmetric", [False, True])
def test_latent_gnn_affinities_reproduce_the_output(symmetric):
    block = randomize_gates(LatentGNN(8, 5, reduction=2, symmetric=symmetric, norm_cfg=None))
    x = torch.randn(1, 8, 6, 7)
    to_latent, to_visible = (weights.flatten(2) for weights in compute_latent_gnn_weights(block, x))
    nodes = to_latent @ F.normalize(block.reductions[0].conv(x)).flatten(2).mT
    nodes = nodes / 42 ** (1 if symmetric else 0.5)
    normalized = F.normalize(nodes, dim=2)
    context = (((normalized @ normalized.mT).softmax(2) @ nodes).mT @ to_visible).unflatten(
        2, (6, 7)
    )
    context = block.expansion.conv(block.kernels[0].output.conv(context).relu())
    torch.testing.assert_close(x + block.gate * context, block(x))


def test_latent_fpt_affinities_reproduce_the_output():
    exchange = randomize_gates(LatentFPT([4, 6], 8, 2, num_nodes=3, node_channels=8)).exchange
    features = [torch.randn(1, 4, 6, 7), torch.randn(1, 6, 3, 4)]
    to_latent, to_visible = compute_exchange_weights(exchange, features)
    levels = zip(to_latent, exchange.reductions, features, strict=True)
    nodes = torch.cat([torch.einsum("bdyx,bcyx->bdc", w, conv(x)) for w, conv, x in levels], 1)
    nodes = exchange.transformer(F.layer_norm(nodes, (8,)) + exchange.embeddings)
    outs = exchange([torch.zeros(1, 8, *x.shape[2:]) for x in features], features)
    for out, weights, values in zip(outs, to_visible, exchange.values, strict=True):
        torch.testing.assert_close(torch.einsum("bdyx,bdc->bcyx", weights, nodes @ values), out)


def test_grounding_weights_reproduce_the_output():
    block = randomize_gates(Grounding(build_feature_guide(4, None), 5))
    fine, coarse = torch.randn(2, 4, 13, 18), torch.randn(2, 8, 7, 9)
    for row, column in [(0, 0), (6, 9), (12, 17)]:
        actual = (
            compute_grounding_weights(block, fine, coarse, row, column)[:, None] * coarse
        ).sum((2, 3))
        torch.testing.assert_close(actual, block(fine, coarse)[..., row, column])
