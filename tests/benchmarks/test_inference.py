import pytest
import torch

from benchmarks.harness import Benchmark
from benchmarks.inference import benchmark_inference


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["detector", "segmentor"])
def test_each_interface_is_timed_beside_the_inferencer(fixture, request, capsys):
    root, config, _ = request.getfixturevalue(fixture)
    capsys.readouterr()
    benchmark = Benchmark(torch.device("cpu"), size_divisor=20)
    benchmark_inference(benchmark, config.parent, root, image_count=3, baseline_count=2)
    assert capsys.readouterr().out.count("inferencer") == 6
