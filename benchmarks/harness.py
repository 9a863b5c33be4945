"""Measures a candidate beside its baselines, and reports each result as Markdown and CSV."""

import csv
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

import fpt_plugin
from fpt_plugin.utils.measure import Timing, describe_device, measure_peak_memory, measure_times

from .workload import Function, Workload

TABLE_HEADER = "| Case | Candidate | Baseline | Ratio |\n|---|---|---|---|"
CSV_COLUMNS = (
    *("case", "implementation", "unit", "value", "lower_quartile", "upper_quartile"),
    *("device", "size_divisor", "python", "fpt_plugin"),
)


def _format_timing(timing: Timing) -> str:
    """Return the median, and half of the interquartile range as a percentage of it."""
    spread = (timing.upper_quartile - timing.lower_quartile) / 2 / timing.median
    decimals = 0 if timing.median > 0.1 else 2
    return f"{timing.median * 1e3:,.{decimals}f} ms ± {spread:.0%}"


@dataclass
class Benchmark:
    """Measures on one device, and reports each row as soon as it is measured.

    Args:
        device: The device of all inputs and modules.
        size_divisor: Divides every spatial size. Above 1, a run is only a smoke test.
        time_budget: The seconds for which the steps of one row are repeated.
        csv_path: The file to which each measurement is appended, if any.
    """

    device: torch.device
    size_divisor: int = 1
    time_budget: float = 4
    csv_path: Path | None = None

    def scale_sizes(self, *sizes: int) -> list[int]:
        """Return ``sizes`` divided by ``size_divisor``, rounded up."""
        return [-(-size // self.size_divisor) for size in sizes]

    def make_random(self, *shape: int) -> Tensor:
        """Return a normally distributed tensor on the device."""
        return torch.randn(shape, device=self.device)

    def write_line(self, text: str) -> None:
        """Print a line of the report."""
        print(text, flush=True)

    def write_row(self, *cells: str) -> None:
        """Print a row of the Markdown table."""
        self.write_line("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")

    def time_steps(
        self, steps: Sequence[Callable[[], object]], budget_factor: float = 1
    ) -> list[Timing]:
        """Return the timing of each step. They alternate for ``budget_factor`` time budgets."""
        if self.size_divisor > 1:
            # A smoke test calls each step only once.
            return measure_times(steps, self.device, 0, warmup_timeout=0)
        return measure_times(steps, self.device, budget_factor * self.time_budget)

    def time_once(self, step: Callable[[], object]) -> float:
        """Return the seconds of one call of a long ``step``, without a warm-up."""
        return measure_times([step], self.device, warmup_timeout=0)[0].median

    def measure_memory_gb(self, step: Callable[[], object]) -> float:
        """Return the peak memory that ``step`` allocates, in gigabytes."""
        return measure_peak_memory(step, self.device) / 1e9

    def compare_speed(
        self,
        case: str,
        workload: Workload,
        candidate: Function,
        baselines: dict[str, Function],
        check_results: bool = True,
    ) -> Timing:
        """Report the speedup over each baseline once results agree. Return the candidate's time."""
        if check_results:
            for baseline in baselines.values():
                workload.check_agreement(candidate, baseline)
        steps = [workload.build_step(function) for function in (candidate, *baselines.values())]
        timing, *baseline_timings = self.time_steps(steps)
        for name, baseline_timing in zip(baselines, baseline_timings, strict=True):
            speedup = baseline_timing.median / timing.median
            self._report_timings(case, timing, name, baseline_timing, f"{speedup:.2f}x as fast")
        return timing

    def report_time_ratio(
        self, case: str, timing: Timing, baseline_name: str, baseline_timing: Timing
    ) -> None:
        """Report the candidate's time as a multiple of a baseline's."""
        ratio = f"{timing.median / baseline_timing.median:.2f}x its time"
        self._report_timings(case, timing, baseline_name, baseline_timing, ratio)

    def report_memory_ratio(
        self, case: str, memory_gb: float, baseline_name: str, baseline_gb: float
    ) -> None:
        """Report the candidate's peak memory as a multiple of a baseline's."""
        self._append_csv(case, "candidate", "GB", memory_gb)
        self._append_csv(case, baseline_name, "GB", baseline_gb)
        ratio = f"{memory_gb / baseline_gb:.2f}x its memory"
        self.write_row(case, f"{memory_gb:.2f} GB", f"{baseline_name}: {baseline_gb:.2f} GB", ratio)

    def report_value(self, case: str, value: float, unit: str) -> None:
        """Report a measurement that has no baseline."""
        self._append_csv(case, "candidate", unit, value)
        self.write_row(case, f"{value:.2f} {unit}", "", "")

    def _report_timings(
        self, case: str, timing: Timing, baseline_name: str, baseline_timing: Timing, ratio: str
    ) -> None:
        for name, x in (("candidate", timing), (baseline_name, baseline_timing)):
            self._append_csv(case, name, "s", x.median, x.lower_quartile, x.upper_quartile)
        baseline_cell = f"{baseline_name}: {_format_timing(baseline_timing)}"
        self.write_row(case, _format_timing(timing), baseline_cell, ratio)

    def _append_csv(
        self,
        case: str,
        implementation: str,
        unit: str,
        value: float,
        lower_quartile: float | None = None,
        upper_quartile: float | None = None,
    ) -> None:
        if self.csv_path is None:
            return
        measurement = case, implementation, unit, value, lower_quartile, upper_quartile
        versions = platform.python_version(), fpt_plugin.__version__
        with self.csv_path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            if file.tell() == 0:
                writer.writerow(CSV_COLUMNS)
            device = describe_device(self.device)
            writer.writerow([*measurement, device, self.size_divisor, *versions])
