"""Nights through the real job: one new day against a full rebuild, and what Dagster, GX and MLflow cost.

python -m benchmarks.night [--sizes 10k 1M] [--events-per-row 5]
"""

import json
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks._measuring import (
    create_size_parser,
    get_peak_memory_gb,
    print_row,
    print_table_header,
    run_in_subprocess,
)

FIRST, DAYS = date(2024, 1, 1), 365
CHANNELS = ["web", "app", "store", "phone"]
TIMED_FUNCTIONS = {
    "job": ["featureproof.orchestration.runner._execute_job"],
    "reading": ["featureproof.storage.incremental_frame.IncrementalFrame.read"],
    "GX": [
        "featureproof.datasets.table_ingestion.validate_table",
        "featureproof.pipeline.steps.training_matrix.validate_matrix",
    ],
    "MLflow": [
        "featureproof.assets.gate.publish_ledger",
        "featureproof.assets.gate.get_runs_link",
        "featureproof.assets.gate.get_model_link",
        "featureproof.pipeline.steps.report.log_report",
    ],
}
"""The functions through which a night runs its steps, reads old features back, and uses each library."""
TEN_FEATURES: dict[str, Any] = {
    "orders_placed": {"kind": "window", "of": "orders", "stats": ["count"], "over": ["7d", "30d", "all"]},
    "typical": {"kind": "window", "of": "orders.amount", "stats": ["median"], "over": ["90d"]},
    "channels": {"kind": "window", "of": "orders.channel", "stats": ["distinct"], "over": ["30d"]},
    "trade": {"kind": "window", "of": "orders", "stats": ["count"], "over": ["7d"], "by": []},
    "region": {"kind": "lookup", "of": "customers.region"},
    "income": {"kind": "lookup", "of": "customers.income"},
    "no_income": {"kind": "missing", "of": "customers.income"},
    "region_rate": {"kind": "target_encode", "of": "customers.region"},
    "pace": {"kind": "expression", "of": "orders_placed_count_7d / orders_placed_count_30d"},
    "today": {"kind": "date_parts", "of": "as_of", "parts": ["weekday"]},
}
FIFTY_FEATURES = TEN_FEATURES | {
    f"{channel}_{column}_{stat}": {
        "kind": "window",
        "of": f"orders.{column}",
        "stats": [stat],
        "over": ["7d", "30d", "all"] if stat == "sum" else ["90d"],
        "where": f"channel = '{channel}'",
    }
    for channel in CHANNELS
    for column in ("amount", "items")
    for stat in ("sum", "mean", "max", "std", "since_last")
}


def write_project(directory: Path, rows: int, events_per_row: float, features: dict[str, Any]) -> Path:
    """A year and two days of orders, with a row per customer and day."""
    random, customers = np.random.default_rng(0), max(rows // DAYS, 1)
    count = int(rows * events_per_row)
    seconds = np.sort(random.integers((DAYS + 2) * 86_400, size=count))
    orders = {
        "customer_id": random.integers(customers, size=count),
        "at": pd.Timestamp(FIRST) + pd.to_timedelta(seconds, "s"),
        "amount": random.lognormal(3, 1, count).round(2),
        "items": random.integers(1, 9, count),
        "channel": pd.Categorical.from_codes(random.integers(len(CHANNELS), size=count), CHANNELS),
    }
    pd.DataFrame(orders).to_parquet(directory / "orders.parquet")
    attributes = {
        "region": random.choice(list("NESW"), customers),
        "income": random.lognormal(10, 1, customers),
    }
    pd.DataFrame({"customer_id": range(customers), **attributes}).to_parquet(directory / "customers.parquet")
    config = {
        "version": 1,
        "name": "benchmark",
        "tables": {
            "orders": {"path": "orders.parquet", "happened_at": "at", "delay": "0s"},
            "customers": {"path": "customers.parquet", "key": "customer_id", "static": True},
        },
        "question": {
            "entity": "customer_id",
            "rows": {"table": "orders", "every": "1d"},
            "label": {"of": "orders.amount", "stat": "sum", "within": "2d"},
        },
        "features": features,
        "model": {"max_rows": 20_000, "max_rounds": 20},
    }
    (directory / "featureproof.yaml").write_text(json.dumps(config))
    return directory / "featureproof.yaml"


def profile_run(path: Path, day: int) -> dict[str, float]:
    """Return the seconds that each part of a night takes in a new process, including imports."""
    start = time.perf_counter()
    import dagster  # noqa: F401

    seconds_by_part: Counter[str] = Counter(Dagster=time.perf_counter() - start)
    from featureproof.orchestration import runner
    from featureproof.pipeline.run import RunSession

    def wrap_with_timer(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_function(*arguments: Any, **options: Any) -> Any:
            with time_block(name):
                return function(*arguments, **options)

        return call_function

    @contextmanager
    def time_block(name: str) -> Iterator[None]:
        block_start = time.perf_counter()
        yield
        seconds_by_part[name] += time.perf_counter() - block_start

    @contextmanager
    def track_step(
        session: RunSession, asset: str, errors: Any, original: Any = RunSession.track_step
    ) -> Iterator[None]:
        with time_block("steps"), time_block(asset.partition("/")[0]), original(session, asset, errors):
            yield

    with ExitStack() as patches:
        patches.enter_context(patch.object(RunSession, "track_step", track_step))
        for name, targets in TIMED_FUNCTIONS.items():
            for target in targets:
                patches.enter_context(patch(target, wrap_with_timer(name, resolve_name(target))))
        run_date = FIRST + timedelta(day)
        list(runner.execute_replay(path, None, run_date, run_date, 1, None, lambda *_: None))
    seconds_by_part["Dagster"] += seconds_by_part["job"] - seconds_by_part["steps"]
    return {**seconds_by_part, "all": time.perf_counter() - start, "GB": get_peak_memory_gb()}


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument("--events-per-row", type=float, default=1)
    options = parser.parse_args()
    print_table_header(
        f"Seconds of a night with 50 features, a year of rows and {options.events_per_row:g} events per row",
        *[
            "rows",
            "features, rebuilt",
            "features, one new day",
            "share",
            "with reading back",
            "Dagster",
            "GX",
            "MLflow",
        ],
        *["these three", "whole night", "peak GB"],
    )
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as directory:
            path = write_project(Path(directory), size, options.events_per_row, FIFTY_FEATURES)
            run_in_subprocess(profile_run, path, DAYS - 1)  # compiles the kernels, and creates the databases
            next_day = run_in_subprocess(profile_run, path, DAYS)
            shutil.rmtree(Path(directory, ".featureproof", "artifacts"))
            rebuilt = run_in_subprocess(profile_run, path, DAYS + 1)
        libraries = [next_day.get(name, 0.0) for name in ("Dagster", "GX", "MLflow")]
        features = [rebuilt["features"], next_day["features"]]
        shares = [
            f"{(features[1] + reading_seconds) / features[0]:.0%}"
            for reading_seconds in (0, next_day.get("reading", 0))
        ]
        print_row(size, *features, *shares, *libraries, sum(libraries), next_day["all"], next_day["GB"])


if __name__ == "__main__":
    main()
