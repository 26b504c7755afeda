"""A table of one job at several sizes: its time beside a peer's, its memory, and how both grow."""

from dataclasses import dataclass, field

from benchmarks._measuring import Timing, print_row, print_table_header

MAX_PEER_ROWS = 1_000_000
MAX_TIME_GROWTH, MAX_MEMORY_GROWTH = 1.2, 1.0
"""The targets, as multiples of the growth in rows: ten times the rows may take 12x and 10x."""


@dataclass
class GrowthMeasurements:
    """One job's measurements, by size."""

    timings: dict[int, Timing] = field(default_factory=dict)
    gigabytes: dict[int, float] = field(default_factory=dict)
    peer: str = ""
    peer_timings: dict[int, Timing] = field(default_factory=dict)


def print_growth_header(title: str, job: str, sizes: list[int], *extra_cells: str) -> None:
    """Print the header for ascending `sizes`. Growth is measured between the last two."""
    seconds = [f"Seconds, {size:,}" for size in sizes]
    speed_ups = [f"Speed-up, {size:,} (in CPU time)" for size in sizes if size <= MAX_PEER_ROWS]
    growth = ["Growth in time (in CPU time)", "Growth in memory"] if len(sizes) > 1 else []
    print_table_header(
        title, job, *seconds, f"Peak GB, {sizes[-1]:,}", *growth, "Peer", *speed_ups, *extra_cells
    )


def print_growth_row(job: str, measurements: GrowthMeasurements, *extra_cells: object) -> None:
    ours, gigabytes, sizes = measurements.timings, measurements.gigabytes, list(measurements.timings)
    growth = []
    if len(sizes) > 1:
        small, large = sizes[-2:]
        row_growth, memory_growth = large / small, gigabytes[large] / gigabytes[small]
        growth = [
            _mark_miss(
                ours[large].format_ratio(ours[small]),
                ours[large].wall / ours[small].wall > MAX_TIME_GROWTH * row_growth,
            ),
            _mark_miss(f"{memory_growth:.1f}x", memory_growth > MAX_MEMORY_GROWTH * row_growth),
        ]
    speed_ups = [
        measurements.peer_timings[size].format_ratio(ours[size]) if measurements.peer_timings else ""
        for size in sizes
        if size <= MAX_PEER_ROWS
    ]
    seconds = [timing.wall for timing in ours.values()]
    print_row(job, *seconds, gigabytes[sizes[-1]], *growth, measurements.peer, *speed_ups, *extra_cells)


def _mark_miss(text: str, missed: bool) -> str:
    return f"{text}, a miss" if missed else text
