"""Windows through `project.features`, beside Polars and DuckDB, whose values must equal ours.

Count, sum, mean and max over 7, 30 and 90 days, with five events for each row, from frames in memory.
"""

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks._measuring import (
    Timing,
    create_size_parser,
    get_peak_memory_gb,
    measure_time,
    print_row,
    print_table_header,
    run_in_subprocess,
)
from benchmarks._shapes import DataShape
from benchmarks._window_peers import Peer, prepare_duckdb, prepare_duckdb_join, prepare_polars

PeerFactory = Callable[[pd.DataFrame, pd.DataFrame, Sequence[str], Sequence[int]], Peer]

STATS = ["count", "sum", "mean", "max"]
DUCKDB_ROWS = 1_000_000
"""DuckDB takes many minutes past this, sooner on one huge entity, and always on 500 features."""
DUCKDB_JOIN_ROWS = 200_000
"""The same for its join over late rows."""


@dataclass(frozen=True)
class Job:
    shape: DataShape
    days: Sequence[int] = (7, 30, 90)
    row_divisor: int = 1

    @property
    def features(self) -> dict[str, dict]:
        """One feature; or, past three spans, one for each statistic and span."""
        window, spans = {"kind": "window", "of": "events.amount"}, [f"{days}d" for days in self.days]
        if len(spans) <= 3:
            return {"spend": {**window, "stats": STATS, "over": spans}}
        return {f"{stat}{span}": {**window, "stats": stat, "over": span} for stat in STATS for span in spans}

    def time_features(
        self, events: pd.DataFrame, rows: pd.DataFrame, repeats: int = 5
    ) -> Timing[pd.DataFrame]:
        with self.shape.create_project(self.features) as project:
            project.features(rows.head(100), tables={"events": events.head(1000)})  # loads the kernels
            return measure_time(lambda: project.features(rows, tables={"events": events}), repeats)

    def compare_with_peers(self, size: int, peers: Sequence[PeerFactory]) -> tuple[Timing, list[Timing]]:
        events, rows = self.shape.generate_data(size)
        own_timing, peer_results = self.time_features(events, rows), []
        for peer in peers:
            timing = measure_time(peer(events, rows, STATS, self.days), repeats=3)
            for name, column in zip(
                own_timing.value.columns[2:], pa.table(timing.value).columns, strict=True
            ):
                np.testing.assert_allclose(own_timing.value[name], column.to_numpy(), rtol=1e-9, atol=1e-6)
            peer_results.append(replace(timing, value=None))
        return replace(own_timing, value=None), peer_results

    def suits_duckdb(self, size: int) -> bool:
        return (
            size <= (DUCKDB_ROWS // 100 if self.shape.largest_entity_share else DUCKDB_ROWS)
            and len(self.days) <= 3
        )

    def measure_peak_gb(self, size: int) -> float:
        self.time_features(*self.shape.generate_data(size), repeats=1)
        return get_peak_memory_gb()


JOBS = {
    "ordered integer keys": Job(DataShape()),
    "sparse integer keys": Job(DataShape(keys="sparse")),
    "text keys": Job(DataShape(keys="text")),
    "shuffled": Job(DataShape(shuffled=True)),
    "shuffled, text keys": Job(DataShape(shuffled=True, keys="text")),
    "one entity has half of the events": Job(DataShape(largest_entity_share=0.5)),
    "one event for each entity and row": Job(DataShape(events_per_row=1, singletons=True)),
    "calendar days in New York": Job(DataShape(timezone="America/New_York")),
    "500 features": Job(DataShape(), days=range(1, 126), row_divisor=10),
}


def benchmark_shapes(sizes: Sequence[int], only: str) -> None:
    peers = ["Polars, s", "DuckDB, s", "Speed-up (in CPU time)"]
    print_table_header("Windows", "Shape", "Rows", "Seconds", "CPU seconds", "Peak GB", *peers)
    for title, job in JOBS.items():
        for size in (size // job.row_divisor for size in sizes if only in title):
            own_timing, peer_results = job.compare_with_peers(
                size, [prepare_polars, prepare_duckdb] if job.suits_duckdb(size) else [prepare_polars]
            )
            fastest = min(peer_results, key=lambda timing: timing.wall)
            cells = [
                own_timing.wall,
                own_timing.cpu,
                run_in_subprocess(job.measure_peak_gb, size),
                peer_results[0].wall,
            ]
            print_row(
                title,
                size,
                *cells,
                peer_results[1].wall if peer_results[1:] else "not run",
                fastest.format_ratio(own_timing),
            )


def benchmark_featuretools(python: str) -> None:
    """Compare on 400 rows: Featuretools handles one `as_of` at a time, so a million would take hours."""
    job, script = Job(DataShape()), Path(__file__).with_name("_featuretools_windows.py")
    events, rows = job.shape.generate_data(20_000)
    rows = rows[::50].reset_index(drop=True)
    with tempfile.TemporaryDirectory() as directory:
        events.to_parquet(Path(directory, "events.parquet"))
        rows.to_parquet(Path(directory, "rows.parquet"))
        command = [python, "-I", script, directory, ",".join(STATS), ",".join(map(str, job.days))]
        seconds = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        peer_results, own_timing = (
            pd.read_parquet(Path(directory, "features.parquet")),
            job.time_features(events, rows),
        )
    np.testing.assert_allclose(own_timing.value.iloc[:, 2:], peer_results, rtol=1e-9, atol=1e-6)
    print_table_header(
        "Windows beside Featuretools", "Events", "Rows", "Seconds", "Featuretools, s", "Speed-up"
    )
    print_row(len(events), len(rows), own_timing.wall, seconds, f"{seconds / own_timing.wall:,.0f}x")


def benchmark_late_rows(sizes: Sequence[int]) -> None:
    names = ["Seconds", "CPU seconds", "Peak GB", "Times our own without them", "DuckDB join, s", "Speed-up"]
    print_table_header("Windows with 20% late rows and corrections", "Rows", *names)
    late = Job(DataShape(late_share=0.2))
    for size in sorted({*sizes, min(max(sizes), DUCKDB_JOIN_ROWS)}):
        ordered_timing, _ = Job(DataShape()).compare_with_peers(size, [])
        own_timing, joined = late.compare_with_peers(
            size, [prepare_duckdb_join] if size <= DUCKDB_JOIN_ROWS else []
        )
        peer = [joined[0].wall, joined[0].format_ratio(own_timing)] if joined else ["not run", ""]
        print_row(
            size,
            own_timing.wall,
            own_timing.cpu,
            run_in_subprocess(late.measure_peak_gb, size),
            own_timing.format_ratio(ordered_timing),
            *peer,
        )


def benchmark_single_entity(sizes: Sequence[int]) -> None:
    window = {"kind": "window", "of": "events.amount", "over": ["90d", "all"]}
    features = {"spend": {**window, "stats": ["median", "distinct", "mode"]}}
    title = "Median, distinct count and mode over 90 days and all time, for one entity"
    print_table_header(title, "Events and rows", "Seconds", "With 20% late rows and corrections")
    for size in sizes:
        seconds = []
        for shape in (
            DataShape(events_per_row=1, largest_entity_share=1.0, late_share=share) for share in (0.0, 0.2)
        ):
            events, rows = shape.generate_data(size)
            with shape.create_project(features) as project:
                seconds.append(measure_time(lambda: project.features(rows, {"events": events}), 3).wall)  # noqa: B023
        print_row(size, *seconds)


def benchmark_small_batches(sizes: Sequence[int]) -> None:
    names = ["Events", "A year's rows, s", "One day's, s", "One row, ms", "With 20% late rows, ms"]
    print_table_header(
        "Fewer rows. The one row has 15 features, of a table that has been read and indexed", *names
    )
    job = Job(DataShape())
    for size in sizes:
        events, rows = job.shape.generate_data(size)
        year, day = (job.time_features(events, batch).wall for batch in (rows, rows.tail(size // 365)))
        print_row(
            len(events),
            year,
            day,
            *(_measure_one_row_ms(DataShape(keys="text", late_share=share), size) for share in (0, 0.2)),
        )


def _measure_one_row_ms(shape: DataShape, size: int) -> float:
    window = {"kind": "window", "of": "events.amount", "over": ["7d", "30d", "all"]}
    stats = [*STATS, "std", "last", "median", "distinct", "mode", "trend", "since_last"]
    features = {stat: {**window, "stats": stat} for stat in stats}
    features["everyone"] = {**window, "stats": "mean", "over": "7d", "by": []}
    features |= {name: {"kind": "lookup", "of": f"events.{name}", "by": "id"} for name in ("amount", "at")}
    features["recent"] = {**features["amount"], "max_age": "30d"}
    events, rows = shape.generate_data(size)
    with shape.create_project(features) as project:
        events.to_parquet(project.path.with_name("events.parquet"))
        project.features(rows.head(1))
        return 1000 * measure_time(lambda: project.features(rows.tail(1)), repeats=30).wall


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument(
        "--only", default="", help="the shapes whose name contains this, `late`, `median` or `few`"
    )
    parser.add_argument("--featuretools", metavar="PYTHON", help="an interpreter that has Featuretools")
    options = parser.parse_args()
    if options.featuretools:
        benchmark_featuretools(options.featuretools)
    if any(options.only in title for title in JOBS):
        benchmark_shapes(options.sizes, options.only)
    if options.only in "late":
        benchmark_late_rows(options.sizes)
    if options.only in "median":
        benchmark_single_entity(options.sizes)
    if options.only in "few":
        benchmark_small_batches(options.sizes)


if __name__ == "__main__":
    main()
