"""`features`, and nights, on more events than fit in memory: time, peak memory, and a check by DuckDB.

python -m benchmarks.scale [--sizes 1M 10M] [--only night] [--keys text] [--versions] [--dask local]

Each size is a number of rows, with ten events for each. 10M needs up to 40 GB of temporary disk.
"""

import json
import shutil
import tempfile
from contextlib import redirect_stdout
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

import featureproof
from benchmarks._measuring import (
    create_size_parser,
    get_peak_memory_gb,
    measure_time,
    print_row,
    print_table_header,
    run_in_subprocess,
)
from featureproof.transforms.core.digests import slugify

EVENTS_PER_ROW, FILE_ROWS, CHECKED_ROWS, SCORED_ROWS = 10, 2_000_000, 200, 10_000
START, YEAR = pd.Timestamp("2025-01-01", tz="UTC"), 365 * 86_400
RUN_DATES, WEEKS = [date(2025, 12, 22), date(2025, 12, 29)], 9
"""The grid has ten weekly steps by the second night, each with nearly every entity."""
FEATURES = {
    "spend": {
        "kind": "window",
        "of": "events.amount",
        "stats": ["count", "sum", "mean"],
        "over": ["7d", "30d", "all"],
    },
    "last_amount": {"kind": "lookup", "of": "events.amount", "by": "id"},
    "trade": {"kind": "window", "of": "events", "stats": ["count"], "over": ["7d"], "by": []},
}


def write_project(directory: Path, size: int, keys: str, versions: bool, compute: dict[str, Any]) -> None:
    """With `versions`, a tenth of the events correct an earlier one, and move it to another entity."""
    random = np.random.default_rng(0)

    def generate_rows(count: int, time_column: str) -> pd.DataFrame:
        entity_ids = pd.Series((max(size // (WEEKS + 1), 1) * random.random(count) ** 2).astype(int))
        timestamps = START + pd.to_timedelta(random.integers(YEAR, size=count), "s")
        return pd.DataFrame(
            {
                "id": "customer-" + entity_ids.astype("str") if keys == "text" else entity_ids,
                time_column: timestamps,
            }
        )

    (directory / "events").mkdir()
    (directory / "pending").mkdir()
    for first in range(0, size * EVENTS_PER_ROW, FILE_ROWS):
        events = generate_rows(count := min(FILE_ROWS, size * EVENTS_PER_ROW - first), "at")
        events["amount"] = random.lognormal(3, 1, count).round(2)
        if versions:
            number = first + np.arange(count)
            events["event"] = np.where(random.random(count) < 0.1, number // 2, number)
            events["known"] = events["at"] + pd.to_timedelta(number % 1_000_003, "us")
        late = events["at"] >= pd.Timestamp(f"{RUN_DATES[0]} 02:00", tz="UTC")  # the first night's clock
        events[~late].to_parquet(directory / "events" / f"{first:012}.parquet")
        events[late].to_parquet(directory / "pending" / f"{first:012}-later.parquet")
    generate_rows(size, "as_of").to_parquet(directory / "rows.parquet")
    known = {"key": "event", "known_at": "known"} if versions else {"delay": "0s"}
    config = {
        "version": 1,
        "name": "benchmark",
        "tables": {"events": {"path": "events", "happened_at": "at", **known}},
        "question": {
            "entity": "id",
            "rows": {"table": "events", "every": "7d", "since": str(RUN_DATES[1] - timedelta(weeks=WEEKS))},
            "label": {"of": "events.amount", "stat": "sum", "within": "7d", "settles_after": "1d"},
        },
        "model": {"max_rows": 200_000, "max_rounds": 20},
        "features": FEATURES,
        "compute": compute,
    }
    (directory / "featureproof.yaml").write_text(json.dumps(config))


def measure_features(directory: Path) -> tuple[float, float, float]:
    from featureproof.orchestration.commands import rows

    with redirect_stdout(None):
        timing = measure_time(
            lambda: rows.write_features(
                directory / "out.parquet", directory / "featureproof.yaml", directory / "rows.parquet"
            )
        )
    return timing.wall, timing.cpu, get_peak_memory_gb()


def measure_night(directory: Path, day: date) -> tuple[float, float, float]:
    """Run one night through Dagster, as `featureproof replay` does."""
    from featureproof.orchestration.runner import execute_replay

    timing = measure_time(
        lambda: list(
            execute_replay(directory / "featureproof.yaml", None, day, day, 1, None, lambda *_: None)
        )
    )
    return timing.wall, timing.cpu, get_peak_memory_gb()


def measure_score(directory: Path) -> tuple[float, float, float]:
    project = featureproof.load(directory / "featureproof.yaml")
    rows = pd.read_parquet(directory / "rows.parquet")[:SCORED_ROWS]
    timing = measure_time(lambda: project.score(rows))
    return timing.wall, timing.cpu, get_peak_memory_gb()


def add_pending_events(directory: Path) -> None:
    for path in (directory / "pending").iterdir():
        path.rename(directory / "events" / path.name)


def verify_with_duckdb(directory: Path, versions: bool, *files: Path) -> int:
    """Return the row count of `files`, read side by side, after checking their last 30-day sums in DuckDB."""
    sql = duckdb.connect(config={"memory_limit": "1GB", "temp_directory": str(directory / "duckdb")})
    sql.execute("SET TimeZone = 'UTC'")
    sql.read_parquet(str(directory / "events" / "*.parquet")).create_view("events")
    output = sql.sql("FROM " + " POSITIONAL JOIN ".join(f"'{file}'" for file in files))
    output.limit(CHECKED_ROWS, max(len(output) - CHECKED_ROWS, 0)).create("requests")
    replaced = "FROM events n WHERE n.event = e.event AND n.known > e.known AND n.known < e.as_of"
    visible = f"known < as_of AND NOT EXISTS ({replaced})" if versions else "true"
    pairs = sql.sql(f"""
        WITH near AS MATERIALIZED (
            SELECT r.rowid AS row, r.as_of, e.* FROM requests r JOIN events e
            ON e.id = r.id AND e."at" >= r.as_of - INTERVAL 30 DAY AND e."at" < r.as_of
        )
        SELECT any_value(r.spend_sum_30d) AS actual, coalesce(sum(e.amount), 0) AS expected
        FROM requests r LEFT JOIN (FROM near e WHERE {visible}) e ON e.row = r.rowid
        GROUP BY r.rowid
    """).df()
    np.testing.assert_allclose(pairs["actual"], pairs["expected"], rtol=1e-9)
    return len(output)


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument("--only", choices=["features", "night"])
    parser.add_argument("--keys", choices=["integer", "text"], default="integer")
    parser.add_argument("--versions", action="store_true", help="gives events a key, and corrects a tenth")
    parser.add_argument("--memory", default="4GB")
    parser.add_argument("--dask", help="an address, or local; the peak and CPU time then leave out workers")
    options = parser.parse_args()
    print_table_header("11 columns", "job", "events", "rows", "seconds", "CPU seconds", "peak GB")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as name:
            compute, events = {"memory": options.memory, "dask": options.dask}, size * EVENTS_PER_ROW
            write_project(directory := Path(name), size, options.keys, options.versions, compute)
            artifacts = directory / ".featureproof" / "artifacts"
            artifact_paths = (
                artifacts / "rows.parquet",
                artifacts / "features" / slugify("spend") / "*.parquet",
            )
            if options.only != "features":
                for job, day in zip(["first night", "a week later"], RUN_DATES, strict=True):
                    timing = run_in_subprocess(measure_night, directory, day)
                    print_row(
                        job, events, verify_with_duckdb(directory, options.versions, *artifact_paths), *timing
                    )
                    add_pending_events(directory)
                print_row(
                    "`score`", events, min(size, SCORED_ROWS), *run_in_subprocess(measure_score, directory)
                )
                shutil.rmtree(directory / ".featureproof")
            if options.only != "night":
                add_pending_events(directory)
                timing = run_in_subprocess(measure_features, directory)
                print_row(
                    "`features`",
                    events,
                    verify_with_duckdb(directory, options.versions, directory / "out.parquet"),
                    *timing,
                )


if __name__ == "__main__":
    main()
