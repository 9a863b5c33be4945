"""Benchmarks of LatentGNN and the necks, on feature maps in ResNet-50's shapes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from mmcv.cnn import NonLocal2d
from torch import Tensor, nn
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from fpt_plugin import LatentGNN, add_context, replace_pyramid
from fpt_plugin.analysis.cost.macs import count_macs
from fpt_plugin.models.layers import attention
from fpt_plugin.utils.testing import randomize_gates

from .authors_latent_gnn import AuthorsLatentGNN
from .baselines import sdpa_attention
from .cases import (
    CITYSCAPES_FPT,
    COCO_FPT,
    COCO_IMAGE_SIZE,
    COCO_LATENT_FPT,
    MODES,
    TENTH_IMAGE_SIZE,
    build_context_fpn,
    build_fpn,
    build_neck,
    make_features,
)
from .harness import Benchmark
from .workload import Workload, force_reference


def _iter_workloads(benchmark: Benchmark, module: nn.Module) -> Iterator[tuple[str, Workload]]:
    make_inputs = partial(make_features, benchmark)
    cases = [
        ("800x1344", make_inputs(COCO_IMAGE_SIZE), None),
        ("channels-last, 416x672", make_inputs((416, 672), 1, torch.channels_last), None),
        ("batch 2, 300x500", make_inputs((300, 500), 2), None),
        ("128x160", make_inputs((128, 160)), None),
        # A CPU without bfloat16 instructions takes minutes on a larger input. A smoke test keeps
        # the width, as the upstream FPN's gradients can be wrong on a single column.
        ("bf16, 64x64", make_inputs((64, 64 * benchmark.size_divisor)), torch.bfloat16),
    ]
    for case, inputs, dtype in cases:
        for is_training, mode in MODES.items():
            yield f"{case}, {mode}", Workload(inputs, is_training, dtype, module.parameters())


def _compare_with_authors_form(benchmark: Benchmark) -> None:
    """The results are not compared, as the authors' blocks have BatchNorm."""
    sizes = (512, 150), (1024, 100), (2048, 50)
    implementations = [
        nn.ModuleList(randomize_gates(block_class(*x)) for x in sizes).to(benchmark.device)
        for block_class in (LatentGNN, AuthorsLatentGNN)
    ]

    def apply_blocks(blocks: nn.ModuleList, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [block(x) for block, x in zip(blocks, inputs, strict=True)]

    for height, width in COCO_IMAGE_SIZE, (300, 500):
        features = make_features(benchmark, (height, width), batch_size=2)[1:]
        for is_training, mode in MODES.items():
            steps = [
                Workload(features, is_training, None, blocks.parameters()).build_step(
                    partial(apply_blocks, blocks.train(is_training))
                )
                for blocks in implementations
            ]
            timing, baseline_timing = benchmark.time_steps(steps, 2)
            case = f"C3 to C5, batch 2, {height}x{width}, {mode}"
            benchmark.report_time_ratio(case, timing, "authors' form", baseline_timing)


def benchmark_latent_gnn(benchmark: Benchmark) -> None:
    """Report the speed of the paper's blocks, and how their cost grows with the pixels."""
    _compare_with_authors_form(benchmark)
    block = randomize_gates(LatentGNN(512, 150)).to(benchmark.device)
    non_local = NonLocal2d(512).to(benchmark.device)

    def apply_block(inputs: Sequence[Tensor]) -> Tensor:
        return block(inputs[0])

    large = Workload(make_features(benchmark, COCO_IMAGE_SIZE)[1:2])
    small = Workload(make_features(benchmark, TENTH_IMAGE_SIZE)[1:2])
    baselines: Any = {"NonLocal2d": lambda inputs: non_local(inputs[0])}
    benchmark.compare_speed(
        "C3, 800x1344, inference", large, apply_block, baselines, check_results=False
    )
    steps = [large.build_step(apply_block), small.build_step(apply_block)]
    large_timing, small_timing = benchmark.time_steps(steps)
    large_gb, small_gb = map(benchmark.measure_memory_gb, steps)
    time_growth = large_timing.median / small_timing.median
    benchmark.report_value("C3, time growth for ten times the pixels", time_growth, "x")
    benchmark.report_value("C3, memory growth for ten times the pixels", large_gb / small_gb, "x")


@torch.no_grad()
def _count_neck_macs(neck: nn.Module, inputs: Sequence[Tensor]) -> int:
    return count_macs(neck, partial(neck, inputs))


def _measure_matmul_rate(benchmark: Benchmark) -> float:
    """Return the MACs per second of a large float32 matrix product."""
    (size,) = benchmark.scale_sizes(2048)
    matrix = benchmark.make_random(size, size)
    (timing,) = benchmark.time_steps([partial(torch.mm, matrix, matrix)], 0.25)
    return size**3 / timing.median


def benchmark_fpt_time(benchmark: Benchmark) -> None:
    """Report the speedup of the FPT neck over its reference implementation, and over SDPA."""
    neck = build_neck(COCO_FPT).to(benchmark.device)

    def apply_with_sdpa(inputs: Sequence[Tensor]) -> Any:
        with patch.object(attention, "mixture_attention", sdpa_attention):
            return force_reference(neck)(inputs)

    baselines = {"reference": force_reference(neck), "SDPA": apply_with_sdpa}
    for case, workload in _iter_workloads(benchmark, neck):
        timing = benchmark.compare_speed(case, workload, neck, baselines)
        if workload.autocast_dtype is None:
            # The backward pass of a product is two products of its size.
            macs = _count_neck_macs(neck, workload.inputs) * (3 if workload.is_training else 1)
            fraction = macs / timing.median / _measure_matmul_rate(benchmark)
            benchmark.report_value(f"{case}, rate", 100 * fraction, "% of the matmul rate")


def benchmark_fpt_memory(benchmark: Benchmark) -> None:
    """Report the peak memory of the FPT neck."""

    def measure_training_gb(image_size: Sequence[int], **overrides: Any) -> float:
        neck = build_neck(COCO_FPT, **overrides).to(benchmark.device)
        workload = Workload(make_features(benchmark, image_size), True, None, neck.parameters())
        return benchmark.measure_memory_gb(workload.build_step(neck))

    memory_gb = measure_training_gb(COCO_IMAGE_SIZE)
    benchmark.report_value("800x1344, training", memory_gb, "GB")
    checkpointed_gb = measure_training_gb(COCO_IMAGE_SIZE, with_cp=True)
    benchmark.report_value("800x1344, training, `with_cp`", checkpointed_gb, "GB")
    growth = memory_gb / measure_training_gb(TENTH_IMAGE_SIZE)
    benchmark.report_value("growth for ten times the pixels", growth, "x")
    neck = build_neck(CITYSCAPES_FPT).to(benchmark.device).eval()
    step = Workload(make_features(benchmark, (1024, 2048))).build_step(neck)
    inference_gb = benchmark.measure_memory_gb(step)
    benchmark.report_value("Cityscapes, 1024x2048, inference", inference_gb, "GB")
    unpooled_gb = measure_training_gb(COCO_IMAGE_SIZE, key_strides=1)
    benchmark.report_value("800x1344, training, unpooled", unpooled_gb, "GB")


def benchmark_latent_fpt(benchmark: Benchmark) -> None:
    """Report the time and memory of LatentFPT and LatentContext as multiples of FPN's."""
    candidates = {
        "LatentFPT": build_neck(COCO_LATENT_FPT),
        "LatentFPT with grounding": build_neck(COCO_LATENT_FPT, window=5),
        "LatentContext": build_context_fpn(),
    }
    necks = [neck.to(benchmark.device) for neck in (build_fpn(), *candidates.values())]
    for workloads in zip(*(_iter_workloads(benchmark, neck) for neck in necks), strict=True):
        case = workloads[0][0]
        is_large = case.startswith("800x1344")
        steps = [x.build_step(neck) for (_, x), neck in zip(workloads, necks, strict=True)]
        # A ratio this close to 1 needs more repetitions than the others.
        fpn_timing, *timings = benchmark.time_steps(steps, 8 if is_large else 1)
        for name, timing in zip(candidates, timings, strict=True):
            benchmark.report_time_ratio(f"{case}, {name}", timing, "FPN", fpn_timing)
        if is_large:
            fpn_gb, *peaks_gb = map(benchmark.measure_memory_gb, steps)
            for name, memory_gb in zip(candidates, peaks_gb, strict=True):
                benchmark.report_memory_ratio(f"{case}, {name}", memory_gb, "FPN", fpn_gb)


def benchmark_torchvision(benchmark: Benchmark) -> None:
    """Report the time of Faster R-CNN's backbone and pyramid after each call that adds context."""
    build_detector = partial(fasterrcnn_resnet50_fpn, weights_backbone=None)
    candidates = {
        "add_context": add_context(build_detector()),
        "LatentFPT": replace_pyramid(build_detector(), "LatentFPT"),
        "FPT": replace_pyramid(build_detector(), "FPT"),
    }
    detectors = [build_detector(), *candidates.values()]
    backbones = [detector.backbone.to(benchmark.device).eval() for detector in detectors]
    for (height, width), budget_factor in (COCO_IMAGE_SIZE, 10), ((224, 320), 1):
        image = benchmark.make_random(1, 3, *benchmark.scale_sizes(height, width))
        with torch.no_grad():
            steps = [partial(backbone, image) for backbone in backbones]
            baseline_timing, *timings = benchmark.time_steps(steps, budget_factor)
        for name, timing in zip(candidates, timings, strict=True):
            case = f"{height}x{width}, inference, {name}"
            benchmark.report_time_ratio(case, timing, "unmodified", baseline_timing)
