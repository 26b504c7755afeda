"""Timing, peak memory, size arguments and Markdown tables for the benchmarks."""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

SIZES = [10_000, 1_000_000, 10_000_000]
MAX_REPEAT_SECONDS = 5.0
"""Seconds after which no further repeat is started."""


@dataclass(frozen=True)
class Timing[T]:
    """The minimum wall and CPU seconds over repeated runs, and the result of the last run."""

    wall: float
    cpu: float
    value: T

    def format_ratio(self, baseline: Timing) -> str:
        """Return this time as a multiple of `baseline`: wall time and, in parentheses, CPU time."""
        return f"{self.wall / baseline.wall:.1f}x ({self.cpu / baseline.cpu:.1f}x)"


def measure_time[T](function: Callable[[], T], repeats: int = 1) -> Timing[T]:
    wall_seconds: list[float] = []
    cpu_seconds: list[float] = []
    while True:
        wall, cpu = time.perf_counter(), time.process_time()
        value = function()
        wall_seconds.append(time.perf_counter() - wall)
        cpu_seconds.append(time.process_time() - cpu)
        if len(wall_seconds) >= repeats or sum(wall_seconds) > MAX_REPEAT_SECONDS:
            return Timing(min(wall_seconds), min(cpu_seconds), value)
        del value  # or two results would count towards the peak


def get_peak_memory_gb() -> float:
    """Return the peak resident memory of this process in GB, including sample data."""
    if sys.platform == "linux":  # where `ru_maxrss` starts from the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def run_in_subprocess[T](function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` from a new process, so that its peak memory is measured alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def create_size_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--sizes", nargs="+", type=_parse_size, default=SIZES, help="numbers of rows: 10k 1M 10M"
    )
    return parser


def print_table_header(title: str, *names: str) -> None:
    print(f"\n{title}\n")
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(_format_cell, cells))} |", flush=True)


def print_comparison(title: str, timings: Mapping[str, Timing]) -> None:
    """Print `timings` of one job, each with its speed-up over the first."""
    print_table_header(title, "", "Seconds", "CPU seconds", "Speed-up (in CPU time)")
    for name, timing in timings.items():
        print_row(name, timing.wall, timing.cpu, next(iter(timings.values())).format_ratio(timing))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}" if cell < 1 else f"{cell:.2f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _parse_size(text: str) -> int:
    return int(text.lower().replace("k", "000").replace("m", "000000"))
