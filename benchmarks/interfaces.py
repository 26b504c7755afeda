"""Every kind in a project, through `featureproof features` and through Dagster by `featureproof run`.

Each command has a new process, imports included. The times of kinds and selection steps are those that
Dagster records in that one run. They include storing the result, and work that kinds share, such as
numbering a column's values, falls to the first of them.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import dagster as dg

from benchmarks._measuring import create_size_parser, print_row, print_table_header, run_in_subprocess
from benchmarks._shop import get_example_options, write_shop
from benchmarks.commands import measure_command
from featureproof.testing.sample import ENTITY, TABLE_DECLARATIONS, TIMEZONE
from featureproof.transforms.kinds.registry import list_kind_names
from featureproof.transforms.selection import STEPS

HEAVY = ["embed", "levels", "node2vec", "text_embedding", "text_shape", "tfidf", "window"]
"""These make many columns or read many events. They have a project of their own, with `column`."""
MODELLED = ["bins", "column", "date_parts", "elapsed", "frequency", "missing", "one_hot", "ordinal", "scale"]
"""In a run the other kinds are inputs, which a night computes once and not again in each fold."""
TERMS = {"dimensions": 8}
"""A file holds a sparse column's zeros too, so `tfidf` is reduced to fewer columns here."""


def write_project(path: Path, names: list[str], modelled: list[str]) -> None:
    kinds = {name: get_example_options(name) | (TERMS if name == "tfidf" else {}) for name in names}
    tables: dict[str, Any] = {
        "visits": {"happened_at": "as_of", "delay": "0s"},
        "orders": {
            "key": TABLE_DECLARATIONS["orders"].key,
            "happened_at": "ordered_at",
            "known_at": "loaded_at",
        },
        "customers": {"key": ENTITY, "known_at": "updated_at"},
    }
    if "window" not in names:
        del tables["orders"]
    config = {
        "version": 1,
        "name": "benchmark",
        "timezone": TIMEZONE,
        "tables": {name: {"path": f"{name}.parquet", **table} for name, table in tables.items()},
        "question": {
            "entity": ENTITY,
            "rows": {"table": "visits", "as_of": "as_of"},
            "label": {"column": "outcome", "delay": "7d"},
        },
        "inputs": {f"by_{name}": options for name, options in kinds.items() if name not in modelled},
        "features": {f"by_{name}": options for name, options in kinds.items() if name in modelled},
        "selection": [{"kind": name} for name in STEPS],
        "model": {"max_rows": 20_000, "max_rounds": 20, "folds": 1},
    }
    path.write_text(json.dumps(config))


def read_step_seconds(state_directory: Path) -> dict[str, float]:
    with dg.DagsterInstance.from_config(str(state_directory / "dagster")) as instance:
        steps = instance.get_run_step_stats(instance.get_runs()[0].run_id)
    return {step.step_key: (step.end_time or 0) - (step.start_time or 0) for step in steps}


def measure_project(shop: Path, project: str, names: list[str]) -> dict[str, float]:
    write_project(shop / "table.yaml", names, names)
    write_project(shop / "night.yaml", names, MODELLED)
    measurements = {}
    for command in ("features table.yaml --out table.parquet", f"run night.yaml --home {project}"):
        name = f"`featureproof {command.split()[0]}`, {project} kinds"
        measurements[f"{name}: seconds"], measurements[f"{name}: peak GB"] = measure_command(
            command, str(shop)
        )
    steps = read_step_seconds(shop / project)
    measurements |= {f"Kind `{name}`": steps[f"features__by_{name}"] for name in names}
    return measurements | {
        f"Step `{name}`": steps[f"selection__{number}_{name}"] for number, name in enumerate(STEPS, 1)
    }


def measure_size(size: int, with_heavy: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        shop = Path(directory, "shop")
        run_in_subprocess(write_shop, shop, size)
        light = measure_project(shop, "light", [name for name in list_kind_names() if name not in HEAVY])
        heavy = measure_project(shop, "heavy", [*HEAVY, "column"]) if with_heavy else {}
    return light | {name: value for name, value in heavy.items() if name not in light}


def print_table(by_size: dict[int, dict[str, float]]) -> None:
    results = list(by_size.values())
    title = "Each command; and the seconds of each step of `run`"
    print_table_header(title, "", *(f"{size:,} rows" for size in by_size), "Growth to the last")
    for name in sorted(results[0], key=lambda name: (not name.startswith("`"), name.startswith("Step"))):
        has_growth = len(results) > 1 and name in results[-1]
        growth = f"{results[-1][name] / results[-2][name]:.1f}x" if has_growth else ""
        print_row(name, *(result.get(name, "") for result in results), growth)


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument(
        "--heavy-up-to", type=int, default=1_000_000, help="the most rows for the heavy kinds"
    )
    options = parser.parse_args()
    results: dict[int, dict[str, float]] = {}
    try:
        for size in sorted(options.sizes):
            results[size] = measure_size(size, size <= options.heavy_up_to)
    finally:  # running out of memory at one size does not lose the others
        if results:
            print_table(results)


if __name__ == "__main__":
    main()
