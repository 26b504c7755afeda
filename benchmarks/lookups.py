"""As-of lookups through `project.features`, beside `pandas.merge_asof` with the sorting that it needs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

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

SHAPES = {
    "ordered integer keys": DataShape(),
    "sparse integer keys": DataShape(keys="sparse"),
    "text keys": DataShape(keys="text"),
    "shuffled": DataShape(shuffled=True),
    "shuffled, text keys": DataShape(shuffled=True, keys="text"),
    "one entity has half of the versions": DataShape(largest_entity_share=0.5),
    "one version for each entity and row": DataShape(events_per_row=1, singletons=True),
}


def lookup_with_pandas(versions: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Sort only the frames that are out of order, merge, and restore the rows' order."""
    versions = versions if versions["at"].is_monotonic_increasing else versions.sort_values("at")
    sorted_rows = rows if rows["as_of"].is_monotonic_increasing else rows.sort_values("as_of")
    merged = pd.merge_asof(
        sorted_rows, versions, left_on="as_of", right_on="at", by="id", allow_exact_matches=False
    )
    return merged if sorted_rows is rows else merged.set_axis(sorted_rows.index).sort_index()


def time_lookup(shape: DataShape, versions: pd.DataFrame, rows: pd.DataFrame) -> Timing[pd.DataFrame]:
    with shape.create_project({"amount": {"kind": "lookup", "of": "events.amount"}}, key="id") as project:
        return measure_time(lambda: project.features(rows, tables={"events": versions}), repeats=5)


def measure_peak_gb(shape: DataShape, size: int) -> float:
    time_lookup(shape, *shape.generate_data(size))
    return get_peak_memory_gb()


def compare_with_pandas(shape: DataShape, size: int) -> list[float | str]:
    versions, rows = shape.generate_data(size)
    timing, peer_timing = (
        time_lookup(shape, versions, rows),
        measure_time(lambda: lookup_with_pandas(versions, rows), repeats=3),
    )
    np.testing.assert_array_equal(timing.value["amount"], peer_timing.value["amount"])
    return [
        timing.wall,
        timing.cpu,
        run_in_subprocess(measure_peak_gb, shape, size),
        peer_timing.wall,
        peer_timing.format_ratio(timing),
    ]


def main() -> None:
    sizes: Sequence[int] = create_size_parser(__doc__).parse_args().sizes
    names = ["Seconds", "CPU seconds", "Peak GB", "pandas, s", "Speed-up (in CPU time)"]
    print_table_header("Lookups in a table with five versions for each row", "Shape", "Rows", *names)
    for title, shape in SHAPES.items():
        for size in sizes:
            print_row(title, size, *compare_with_pandas(shape, size))


if __name__ == "__main__":
    main()
