"""Fourteen candidates through the whole gate with default settings, and the cost of ten running tests.

python -m benchmarks.concurrent_tests [--seeds 3]
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._measuring import measure_time, print_row, print_table_header
from benchmarks.commands import measure_command
from featureproof.pipeline.result import RunResult
from featureproof.pipeline.run import run_pipeline

START_DATE = date(2024, 1, 1)


@dataclass(frozen=True)
class Scenario:
    """A logistic label with a base feature, a unit effect, and one standard normal feature per weight."""

    weights: Sequence[float] = tuple(np.linspace(0.45, 0.2, 8))
    copy_count: int = 2
    """The number of features that also have a noisy copy."""
    noise_count: int = 4
    rows_per_day: int = 700
    unit_count: int = 8_000
    label_days: int = 14
    history_days: int = 120
    live_days: int = 70

    def write_project(self, directory: Path, seed: int) -> Path:
        """Write the rows, and a project file that lists every column but `base` as a candidate."""
        random, day_count = np.random.default_rng(seed), self.history_days + self.live_days
        row_count = self.rows_per_day * day_count
        unit = np.concatenate(
            [random.choice(self.unit_count, self.rows_per_day, replace=False) for _ in range(day_count)]
        )
        real = random.normal(size=(len(self.weights), row_count))
        columns = {f"real_{index}": values for index, values in enumerate(real)}
        for index in range(self.copy_count):
            columns[f"copy_{index}"] = real[index] + random.normal(0, 0.3, row_count)
        columns |= {f"noise_{index}": random.normal(size=row_count) for index in range(self.noise_count)}
        base = random.normal(size=row_count)
        margin = 0.9 * base + np.dot(self.weights, real) + random.normal(0, 0.5, self.unit_count)[unit] - 1
        day = pd.to_timedelta(np.arange(row_count) // self.rows_per_day, "D")
        label = (random.logistic(size=row_count) < margin).astype(int)
        rows = {"unit": unit, "seen_at": pd.Timestamp(START_DATE) + day, "base": base, "outcome": label}
        pd.DataFrame(rows | columns).to_parquet(directory / "visits.parquet")
        config = {
            "version": 1,
            "name": "visits",
            "tables": {"visits": {"path": "visits.parquet", "happened_at": "seen_at", "delay": "0s"}},
            "question": {
                "entity": "unit",
                "rows": {"table": "visits", "as_of": "seen_at"},
                "label": {"column": "outcome", "delay": f"{self.label_days}d"},
            },
            "features": {"base_value": {"kind": "column", "of": "row.base"}},
            "candidates": {name: {"kind": "column", "of": f"row.{name}"} for name in columns},
        }
        path = directory / "featureproof.yaml"
        path.write_text(json.dumps(config))
        return path

    def run_night(self, path: Path, live_day: int) -> RunResult:
        """Replay the night that is `live_day` days after the first one."""
        first_date = START_DATE + timedelta(self.history_days)
        return run_pipeline(
            path, run_date=first_date + timedelta(live_day), replay_to=first_date + timedelta(self.live_days)
        )


def measure_promotions(scenario: Scenario, seed: int) -> list[object]:
    """Return the number of promoted candidates of each type, and the day of the last promotion."""
    with tempfile.TemporaryDirectory() as directory:
        path, promotion_days = scenario.write_project(Path(directory), seed), {}
        for day in range(0, scenario.live_days + 1, 7):
            result = scenario.run_night(path, day)
            promotion_days |= {verdict.test.candidate: day for verdict in result.verdicts if verdict.is_win}
        decisions = result.state.home.open_ledger().get_latest_decisions()
    counts = [sum(name.startswith(kind) for name in promotion_days) for kind in ("real", "copy", "noise")]
    redundant_count = sum(decision.state == "redundant" for decision in decisions.values())
    return [*counts, redundant_count, max(promotion_days.values(), default="")]


def measure_night_seconds(test_count: int) -> tuple[int, float, float]:
    """Return the running tests, and the seconds of a refit night as steps alone and as a command."""
    scenario = Scenario(weights=[0.35] * test_count, copy_count=0, noise_count=0)
    with tempfile.TemporaryDirectory() as directory:
        path = scenario.write_project(Path(directory), seed=0)
        scenario.run_night(path, 0)
        timing = measure_time(lambda: scenario.run_night(path, 1))
        for day in (2, 3):  # the first command also creates the Dagster and MLflow databases
            run_date = START_DATE + timedelta(scenario.history_days + day)
            command_seconds, _ = measure_command(f"replay --from {run_date} --to {run_date}", directory)
    return len(timing.value.verdicts), timing.wall, command_seconds


def compare_night_times() -> None:
    """Time a night on which every model is refitted, with one running test and with ten."""
    columns = ["Running tests", "Steps alone, s", "Command, s", "Ratio, steps", "Ratio, command"]
    print_table_header("A night with a refit", *columns)
    results = [measure_night_seconds(test_count) for test_count in (1, 10)]
    for test_count, step_seconds, command_seconds in results:
        ratios = step_seconds / results[0][1], command_seconds / results[0][2]
        print_row(test_count, step_seconds, command_seconds, *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="the number of simulated data sets")
    title = "Promoted in 70 days: 700 rows a day, 14-day labels, weekly nights"
    print_table_header(title, "Seed", "Real, of 8", "Copies, of 2", "Noise, of 4", "Redundant", "Last on day")
    for seed in range(parser.parse_args().seeds):
        print_row(seed, *measure_promotions(Scenario(), seed))
    compare_night_times()


if __name__ == "__main__":
    main()
