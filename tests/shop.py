"""A small simulated shop, whose files can be written as a warehouse would hold them on any day."""

import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import featureproof
from featureproof.pipeline.result import load_result
from featureproof.pipeline.run import open_run, run_pipeline
from featureproof.reporting.status import get_status

START_DATE = date(2024, 1, 1)
CUSTOMER_COUNT, DAY_COUNT = 400, 110

HABIT = {"kind": "window", "of": "orders", "stats": ["count"], "over": ["28d"]}
"""A strong feature without leakage: customers order at very different rates."""
NOISE = {"kind": "lookup", "of": "customers.lucky_number"}
RATING = {"kind": "window", "of": "orders.rating", "stats": ["mean"], "over": ["1d"]}
"""A weak leak: a rating is filled in five days after its order, and is higher if the customer came back."""


def get_date(day):
    return START_DATE + timedelta(day)


def get_timestamp(day, hour=2):
    """Return the timestamp of `hour` on day `number`, in microseconds."""
    return (pd.Timestamp(get_date(day)) + pd.Timedelta(hours=hour)).value // 1000


class Shop:
    """Edit `spec` or the frames, then call `write_files`. Days are numbered from `START_DATE`."""

    def __init__(self, directory: Path, day_count=DAY_COUNT, seed=0):
        self.directory, self.path = directory, directory / "featureproof.yaml"
        self.customers, self.orders = _simulate_tables(day_count, seed)
        self.config = {
            "version": 1,
            "name": "shop",
            "tables": {
                "orders": {
                    "path": "orders.parquet",
                    "key": "order_id",
                    "happened_at": "ordered_at",
                    "delay": "0s",
                },
                "customers": {"path": "customers.parquet", "key": "customer_id", "static": True},
            },
            "question": {
                "entity": "customer_id",
                "rows": {"table": "orders", "every": "1d", "since": str(get_date(14))},
                "label": {"event_in": "orders", "within": "2d"},
            },
            "features": {"region": {"kind": "lookup", "of": "customers.region"}},
            "candidates": {"habit": HABIT, "noise": NOISE},
            "model": {"kind": "lightgbm", "folds": 2, "params": {"num_leaves": 7, "learning_rate": 0.3}},
            "importance": {"repeats": 1, "max_rows": 500, "max_shap_rows": 100},
            "experiment": {"design": "shadow", "min_duration": "4d", "max_duration": "8d"},
        }
        directory.mkdir(parents=True, exist_ok=True)
        self.write_files()

    def write_files(self, day=DAY_COUNT):
        """Write the project file, and the tables as they were at the run time of day `night`."""
        now = pd.Timestamp(get_timestamp(day), unit="us")
        orders = self.orders[self.orders.ordered_at < now]
        is_rated = orders.ordered_at < now - pd.Timedelta(days=5)
        orders.assign(rating=orders.rating.where(is_rated)).to_parquet(
            self.directory / "orders.parquet", index=False
        )
        self.customers.to_parquet(self.directory / "customers.parquet", index=False)
        self.write_config()

    def write_config(self):
        self.path.write_text(json.dumps(self.config, indent=1))

    def run_night(self, day, *, write=True, override=None, dagster=False):
        """Execute the live run of `day` up to its commit, and return its `RunResult`.

        With `dagster`, the nightly job executes it on an ephemeral instance, and publishes to MLflow.
        """
        if write:
            self.write_files(day)
        execute_run = _run_dagster_job if dagster else run_pipeline
        return execute_run(self.path, override=override, clock=lambda: get_timestamp(day))

    def replay_nights(self, first_day, last_day, step_days=1, home=None):
        """Replay days `first` to `last` through the Dagster job, and return each `RunResult`."""
        from featureproof.orchestration.runner import execute_replay

        return list(
            execute_replay(
                self.path,
                home,
                get_date(first_day),
                get_date(last_day),
                step_days,
                None,
                lambda run_date, asset: None,
            )
        )

    def load_project(self, day=DAY_COUNT, hour=12):
        return featureproof.Project(self.path, clock=lambda: get_timestamp(day, hour))

    def get_status(self):
        return get_status(self.path)

    def get_states(self):
        return {name: candidate["state"] for name, candidate in self.get_status()["candidates"].items()}

    def build_command(self, *arguments):
        return [str(Path(sys.executable).with_name("featureproof")), *map(str, arguments)]

    def run_cli(self, *arguments, **options):
        return subprocess.run(
            self.build_command(*arguments), cwd=self.directory, capture_output=True, text=True, **options
        )


def _run_dagster_job(path, **options):
    from featureproof.orchestration.runner import build_session_job

    with open_run(path, **options) as session:
        quiet_config = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
        build_session_job(session).execute_in_process(quiet_config, op_selection=["*promotion"])
        return load_result(session.context)


def _simulate_tables(day_count, seed):
    random = np.random.default_rng(seed)
    region = random.integers(3, size=CUSTOMER_COUNT)
    rate = random.gamma(0.8, 0.25, CUSTOMER_COUNT) * (0.7 + 0.3 * region) + 0.01
    customers = pd.DataFrame(
        {
            "customer_id": np.arange(CUSTOMER_COUNT),
            "region": np.array(["north", "south", "west"])[region],
            "lucky_number": random.integers(3, size=CUSTOMER_COUNT),
        }
    )
    customer_ids = np.repeat(np.arange(CUSTOMER_COUNT), random.poisson(rate * day_count))
    seconds = random.integers(day_count * 86_400, size=len(customer_ids))
    orders = pd.DataFrame(
        {"customer_id": customer_ids, "ordered_at": pd.Timestamp(START_DATE) + pd.to_timedelta(seconds, "s")}
    )
    orders = orders.sort_values(["ordered_at", "customer_id"], ignore_index=True)
    has_returned = orders.groupby("customer_id").ordered_at.shift(-1) < orders.ordered_at + pd.Timedelta(
        days=3
    )
    return customers, orders.assign(
        order_id=orders.index,
        amount=random.gamma(2, 20, len(orders)).round(2),
        rating=(has_returned + random.normal(0, 0.4, len(orders))).round(2),
    )
