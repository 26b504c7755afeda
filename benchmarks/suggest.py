"""`featureproof suggest` from the retail example's bare tables, beside Featuretools' deep feature synthesis.

python -m benchmarks.suggest [--featuretools PYTHON] [--rows 50000]

Featuretools needs an older pandas, so it runs in the interpreter given. Both start from the files and end
with a matrix for the same rows. The same model learns from each, and is tested on the newest fifth of days.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import featureproof
from featureproof.config.yaml_formatting import format_flow_value
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.discovery.search.rendering import render_candidates_block
from featureproof.discovery.search.suggestions import suggest_features
from featureproof.io.clock import get_current_timestamp
from featureproof.registry.project_state import ProjectState
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners import LightGBM

DATA = Path(featureproof.__file__).parent / "examples" / "retail" / "data"
LINES, PRODUCTS, HOUSEHOLDS = (
    format_flow_value(str(DATA / f"{name}.parquet")) for name in ("lines", "products", "households")
)
PROJECT_WITHOUT_FEATURES = f"""\
version: 1
name: retail
timezone: America/New_York
tables:
  lines: {{path: {LINES}, happened_at: bought_at, delay: 0s, timezone: UTC}}
  products: {{path: {PRODUCTS}, key: product_id, static: true}}
  households: {{path: {HOUSEHOLDS}, key: household_id, static: true}}
question:
  entity: [household_id, product_id]
  rows: {{table: lines, after_each: 1d}}
  label: {{event_in: lines, within: 28d}}
experiment: {{unit: household_id}}
"""

TimedMatrix = tuple[pd.DataFrame, list[float]]
"""A matrix, and the seconds and CPU seconds that it took."""


def load_training_set(directory: Path, rows: int | None) -> TrainingSet:
    (directory / "featureproof.yaml").write_text(PROJECT_WITHOUT_FEATURES)
    state = ProjectState.read(directory)
    training_set = TrainingSet.from_dataset(
        load_tables(
            LoadConfig(state.create_reader(), None, get_current_timestamp()), on_failure="ignore"
        ).create_dataset(),
        state.plan.unit,
    )
    return training_set.take_rows(sample_rows(len(training_set), rows))


def run_suggest(directory: Path, training_set: TrainingSet) -> TimedMatrix:
    """Run the search, and compute the suggested features for `training_set`."""
    wall, cpu = time.perf_counter(), time.process_time()
    pasted = directory / "pasted.yaml"
    pasted.write_text(
        PROJECT_WITHOUT_FEATURES
        + render_candidates_block(suggest_features(ProjectState.read(directory), get_current_timestamp()))
    )
    rows = training_set.scope.rows
    matrix = featureproof.load(pasted).features(rows).drop(columns=rows.columns)
    return matrix, [time.perf_counter() - wall, time.process_time() - cpu]


def run_featuretools(directory: Path, training_set: TrainingSet, python: str) -> TimedMatrix:
    rows, output_path = directory / "rows.parquet", directory / "synthesised.parquet"
    training_set.scope.rows.to_parquet(rows)
    command = [python, "-I", Path(__file__).with_name("_featuretools_dfs.py"), DATA, rows, output_path]
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return pd.read_parquet(output_path), json.loads(process.stdout.splitlines()[-1])


def evaluate_on_later_rows(matrix: pd.DataFrame, training_set: TrainingSet) -> dict[str, float]:
    days = np.unique(training_set.day)
    test = training_set.day >= days[int(len(days) * 0.8)]
    train = training_set.labels.is_usable_at(int(training_set.scope.as_of[test].min()) - 1)
    training = training_set.take_rows(train)
    model = LightGBM().fit(matrix[train], training.label, training_set.task, holdout=training.holdout_mask)
    return training_set.task.summarize_metrics(training_set.label[test], model.predict(matrix[test]))


def main(python: str | None = None, rows: int | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        training_set = load_training_set(directory, rows)
        import lightgbm  # noqa: F401  (neither side is timed on its imports)

        results = {"featureproof suggest": run_suggest(directory, training_set)}
        if python:
            results["Featuretools dfs"] = run_featuretools(directory, training_set, python)
    print(f"Feature search: the retail example's bare tables, {len(training_set):,} rows\n")
    print("| | Columns | AUC | Log loss | Seconds | CPU seconds |\n|---|---|---|---|---|---|")
    for name, (matrix, (wall, cpu)) in results.items():
        metrics = evaluate_on_later_rows(matrix, training_set)
        quality = f"{metrics['auc']:.3f} | {metrics['log_loss']:.3f}"
        print(f"| {name} | {matrix.shape[1]} | {quality} | {wall:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--featuretools", metavar="PYTHON", help="an interpreter that has Featuretools")
    parser.add_argument("--rows", type=int, help="train and test on a sample of this many rows")
    arguments = parser.parse_args()
    main(arguments.featuretools, arguments.rows)
