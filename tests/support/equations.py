"""The modules' equations, implemented independently: they read the weights, and call no forward."""

import torch
import torch.nn.functional as F

from fpt_plugin.functional.global_attention.reference import reference_attention
from fpt_plugin.functional.local_attention.reference import reference_local_attention
from fpt_plugin.models.layers.image_norm import ImageNorm


def _apply_conv(conv, x):
    return F.conv2d(x, conv.weight, conv.bias, conv.stride, conv.padding)


def _apply_norm(owner, x):
    if isinstance(norm := owner.norm, ImageNorm):
        x = x if norm.centring is None else x - x.mean((2, 3), keepdim=True)
        return F.layer_norm(x, x.shape[1:]) * norm.weight[:, None, None] + norm.bias[:, None, None]
    return x if owner.norm is None else owner.norm(x)


def _apply_conv_norm(module, x):
    return _apply_norm(module, _apply_conv(module.conv, x))


def compute_attention_block(block, x, source):
    """ST (without its residual) if ``source`` is ``x``, else GT or LGT."""
    if block.key_stride > 1:
        source = F.avg_pool2d(source, block.key_stride, ceil_mode=True)
    query, key, value = (
        _apply_conv(block.query, x),
        _apply_conv(block.key, source),
        _apply_conv(block.value, source),
    )
    if block.mixture is None:
        weights = key.new_ones(len(x), 1)
    else:
        weights = (key.mean((2, 3)) @ block.mixture.T).softmax(1)
    query, key = (t.unflatten(1, (block.num_parts, -1)).movedim(2, -1) for t in (query, key))
    value = value.movedim(1, -1)
    score_args = block.similarity, query.shape[-1] ** -0.5
    if block.window is None:
        query, key, value = query.flatten(2, 3), key.flatten(2, 3), value.flatten(1, 2)
        out = reference_attention(query, key, value, weights, *score_args).unflatten(1, x.shape[2:])
    else:
        out = reference_local_attention(query, key, value, weights, block.window, *score_args)
    return block.gate[:, None, None] * _apply_norm(block, out.movedim(-1, 1))


def compute_rendering_block(block, coarse, fine):
    down = fine
    for conv in block.down:
        down = _apply_conv(conv, down)
    down = down[..., : coarse.shape[2], : coarse.shape[3]]
    out = _apply_conv(
        block.merge, _apply_conv(block.refine, coarse * fine.mean((2, 3), keepdim=True)) + down
    )
    return block.gate[:, None, None] * _apply_norm(block, out)


def compute_fpt(neck, inputs):
    """FPT without DropBlock or extra convolutions."""
    levels = [
        _apply_conv_norm(conv, inputs[i])
        for conv, i in zip(neck.lateral_convs, neck.stages, strict=True)
    ]
    if neck.top_down is not None:
        for level in reversed(range(len(levels) - 1)):
            coarser = F.interpolate(levels[level + 1], levels[level].shape[2:])
            levels[level] = levels[level] + neck.top_down[level] * coarser
    outs = []
    for level, x in enumerate(levels):
        branches = [x]
        for source, other in enumerate(levels):
            if str(source) not in neck.blocks[level]:
                continue
            block = neck.blocks[level][str(source)]
            if source < level:
                branches.append(compute_rendering_block(block, x, other))
            else:
                branches.append(compute_attention_block(block, x, other))
        outs.append(_apply_conv_norm(neck.fuse_convs[level], torch.cat(branches, dim=1)))
    while len(outs) < neck.num_outs:
        outs.append(outs[-1][..., ::2, ::2])
    return tuple(outs)


def compute_ufp(neck, inputs):
    """Each branch as the one k x k convolution that its four separable ones compose to."""
    outs = []
    for branch in neck.branches:
        paths = branch.vertical_first, branch.horizontal_first
        kernel = torch.stack([(b.weight[:, :, None] * a.weight).sum(1) for a, b in paths]).sum(0)
        outs.append(_apply_norm(branch, F.conv2d(inputs[-1], kernel, padding=kernel.shape[2] // 2)))
    return tuple(outs)


def compute_latent_gnn(block, x, *, dense=False):
    """LatentGNN; with ``dense``, through the n x n affinity of rank d that it is equivalent to."""
    feature_map = x if x.dim() == 4 else x.flatten(2)[..., None]
    position_count = feature_map[0, 0].numel()

    def normalize(t, dim: int):
        return F.normalize(t, dim=dim, eps=1e-6)

    reduced = [
        normalize(_apply_conv_norm(reduction, feature_map), 1) for reduction in block.reductions
    ]
    features = reduced[0].flatten(2).mT
    contexts = []
    for kernel in block.kernels:
        gather = _apply_conv_norm(kernel.to_nodes, reduced[0]).relu().flatten(2)
        if kernel.from_nodes is None:
            gather = scatter = normalize(gather, 1)
            growth = position_count
        else:
            gather = normalize(gather, 2)
            scatter = normalize(
                _apply_conv_norm(kernel.from_nodes, reduced[1]).relu().flatten(2), 1
            )
            growth = position_count**0.5
        nodes = gather @ features / growth
        messages = (normalize(nodes, 2) @ normalize(nodes, 2).mT).softmax(2)
        if dense:
            context = ((scatter.mT @ messages @ gather / growth) @ features).mT
        else:
            context = (messages @ nodes).mT @ scatter
        contexts.append(
            _apply_conv_norm(kernel.output, context.unflatten(2, feature_map.shape[2:])).relu()
        )
    return x + block.gate * _apply_conv_norm(block.expansion, torch.cat(contexts, dim=1)).view(
        x.shape
    )


def compute_grounding(block, fine, coarse):
    return compute_guided_upsampling(block, _apply_conv_norm(block.projection, fine), coarse)


def compute_guided_upsampling(block, guide, coarse):
    """Grounding, with a weight for every fine position and replicate-padded coarse cell."""
    initial_values = {3: (4, 1), 5: (6, 0.4), 7: (8, 0.2)}[block.window]
    a, b = block.sharpness.exp() * block.sharpness.new_tensor(initial_values)
    e = F.normalize(guide, dim=1, eps=1e-6)
    radius = block.window // 2
    size = coarse.shape[2:]

    def pad_and_flatten(x):
        return F.pad(x, [radius] * 4, mode="replicate").flatten(2)

    def compute_distance_scores(length, count):
        coordinates = (torch.arange(length, dtype=b.dtype)[:, None] + 0.5) * count / length
        indices = torch.arange(-radius, count + radius)
        is_outside = (indices - (coordinates + 1e-9).floor()).abs() > radius
        return (-b * (coordinates - indices - 0.5).square()).masked_fill(is_outside, -torch.inf)

    ys, xs = map(compute_distance_scores, guide.shape[2:], size)
    scores = (ys[:, None, :, None] + xs[None, :, None, :]).flatten(2).flatten(0, 1)
    differences = (
        e.flatten(2)[..., None] - pad_and_flatten(F.adaptive_avg_pool2d(e, size))[:, :, None]
    )
    scores = scores - a * differences.square().sum(1)
    return (scores.softmax(2) @ pad_and_flatten(coarse).mT).mT.unflatten(2, guide.shape[2:])


def _compute_contexts(exchange, features):
    # Not flatten(2).mT: in a batch of 1, the CPU's BatchNorm misreads that gradient's strides.
    reduced = [
        _apply_conv_norm(r, x).movedim(1, 3).flatten(1, 2)
        for r, x in zip(exchange.reductions, features, strict=True)
    ]
    channels = reduced[0].shape[2]
    centered = [rows - rows.mean(1, keepdim=True) for rows in reduced]
    standardized = [x / (x.square().mean((1, 2), keepdim=True) + 1e-6).sqrt() for x in centered]
    pooled = [
        (queries @ x.mT).softmax(2) @ rows
        for queries, x, rows in zip(exchange.queries, standardized, reduced, strict=True)
    ]
    nodes = F.layer_norm(torch.cat(pooled, 1), (channels,)) + exchange.embeddings
    layer = exchange.transformer
    query, key, value = (x.unflatten(2, (4, -1)) for x in layer.operands(nodes).chunk(3, 2))
    weights = (torch.einsum("bihc,bjhc->bhij", query, key) * (channels / 4) ** -0.5).softmax(3)
    nodes = nodes + layer.merge(torch.einsum("bhij,bjhc->bihc", weights, value).flatten(2))
    nodes = layer.norm(nodes + layer.feed_forward(nodes))
    return [
        (nodes @ values).mT @ (x @ (nodes @ keys).mT / channels**0.5).softmax(2).mT
        for x, keys, values in zip(standardized, exchange.keys, exchange.values, strict=True)
    ]


def compute_latent_fpt(neck, inputs):
    """LatentFPT without extra convolutions."""
    features = [inputs[stage] for stage in neck.stages]
    outs = []
    coarser = None
    contexts = neck.exchange and _compute_contexts(neck.exchange, features)
    for level in reversed(range(len(features))):
        x = _apply_conv_norm(neck.lateral_convs[level], features[level])
        if contexts:
            x = x + contexts[level].unflatten(2, x.shape[2:])
        if coarser is not None:
            upsampled = F.interpolate(coarser, x.shape[2:])
            if neck.grounding is not None:
                grounded = compute_grounding(neck.grounding[level], features[level], coarser)
                upsampled = upsampled.lerp(grounded, neck.grounding_share[level])
            x = x + neck.top_down[level] * upsampled
        outs.insert(0, _apply_conv_norm(neck.fpn_convs[level], coarser := x))
    while len(outs) < neck.num_outs:
        outs.append(outs[-1][..., ::2, ::2])
    return tuple(outs)
