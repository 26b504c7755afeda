"""An incremental run computes only what changed, and equals a full rebuild."""

import shutil

import pandas as pd
import pytest

from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.run import open_run, run_steps
from featureproof.pipeline.steps.features import load_feature
from featureproof.storage import incremental_frame as parts
from featureproof.transforms.engine.scope import Scope
from tests.execution.warehouse import CUSTOMERS, FEATURES, Warehouse, assert_frames_equal, build_window


@pytest.fixture(autouse=True)
def _small_files(monkeypatch):
    monkeypatch.setattr(parts, "SMALL_FILE_ROW_COUNT", 100)
    monkeypatch.setattr(parts, "LARGE_FILE_ROW_COUNT", 400)


def count_computed_rows(warehouse, day):
    """How many rows each feature computed that night. Its values, and its files, must equal a rebuild."""
    warehouse.write_files(day)
    with open_run(warehouse.path, clock=warehouse.create_clock(day)) as session:
        outputs, dataset = run_steps(session.context, "features"), load_dataset(session.context)
        names = [step.removeprefix("features/") for step in outputs if step.startswith("features/")]
        artifacts = {name: load_feature(session.context, name) for name in names}
        rebuilt = Scope(dataset.inputs, dataset.scope.rows)
        for name, artifact in artifacts.items():
            assert_frames_equal(artifact.frame, rebuilt.compute_feature(name))
        assert_frames_equal(pd.read_parquet(artifacts["spend"].path), rebuilt.compute_feature("spend"))
    return {name: outputs[f"features/{name}"].computed_row_count for name in names}


def get_recomputed_features(computed):
    return {name for name, rows in computed.items() if rows}


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 24))])
def test_any_run_of_late_rows_edits_and_deletions_equals_a_rebuild(tmp_path, seed):
    warehouse, day = Warehouse(tmp_path, seed), 35
    if seed % 3 == 2:
        warehouse.config["tables"]["visits"]["where"] = "customer_id IS NOT NULL"
        warehouse.config["question"]["rows"] = {"table": "visits", "as_of": "at"}
    for _ in range(7):
        count_computed_rows(warehouse, day)
        if seed % 3:  # a history holds a change back until the night that saw it; without one it is backdated
            shutil.rmtree(tmp_path / ".featureproof" / "history")
        day += int(warehouse.random.integers(3))
        for _ in range(2):
            warehouse.mutate_source(day)


def test_a_new_day_computes_only_its_own_rows_and_a_rerun_none(warehouse):
    count_computed_rows(warehouse, 50)
    assert count_computed_rows(warehouse, 51) == dict.fromkeys(FEATURES, CUSTOMERS)
    assert not get_recomputed_features(count_computed_rows(warehouse, 51))


def test_small_files_are_merged_as_they_fill_without_computing_a_row_again(warehouse):
    warehouse.config["features"] = {"spend": FEATURES["spend"]}
    count_computed_rows(warehouse, 40)
    for day in range(42, 60, 2):
        assert count_computed_rows(warehouse, day) == {"spend": 2 * CUSTOMERS}
    files = sorted((warehouse.directory / ".featureproof/artifacts/features/spend").iterdir())
    *sizes, _ = (len(pd.read_parquet(path)) for path in files)
    assert sizes == sorted(sizes, reverse=True)
    assert sizes.count(400) + sizes.count(100) == len(sizes)
    assert sizes.count(100) < 4


def test_a_row_that_is_edited_after_it_was_seen_does_not_recompute_past_rows(warehouse):
    count_computed_rows(warehouse, 50)
    warehouse.tables["orders"].loc[100:120, "amount"] += 1
    assert count_computed_rows(warehouse, 51) == dict.fromkeys(FEATURES, CUSTOMERS)


def test_a_backdated_edit_recomputes_the_readers_of_that_column_from_then_on(warehouse):
    everything = count_computed_rows(warehouse, 50)["spend"]
    warehouse.tables["orders"].loc[600:605, "amount"] += 1
    computed = count_computed_rows(warehouse, 50)
    assert get_recomputed_features(computed) == {"spend", "paid", "taxed", "trade", "pace"}
    assert computed["spend"] < everything / 3


def test_values_swapped_between_two_events_invalidate_the_cache(warehouse):
    visits = warehouse.tables["visits"]
    visits.loc[1:2, ["at", "customer_id", "page"]] = [
        [visits["at"][1], 1, "home"],
        [visits["at"][1], 2, "cart"],
    ]
    count_computed_rows(warehouse, 50)
    visits.loc[1:2, "page"] = ["cart", "home"]
    assert get_recomputed_features(count_computed_rows(warehouse, 50)) == {"visits_made"}


def test_an_edited_definition_recomputes_itself_and_its_readers(warehouse):
    count_computed_rows(warehouse, 50)
    warehouse.config["features"]["spend"]["where"] = "amount > 10"
    warehouse.tables["visits"]["seconds"] = 1.0
    warehouse.config["features"]["stay"] = build_window("visits.seconds", ["sum"], ["2d"])
    assert get_recomputed_features(count_computed_rows(warehouse, 50)) == {"spend", "pace", "stay"}


def test_a_column_that_changes_type_changes_it_in_old_rows_too(warehouse):
    warehouse.tables["customers"]["age"] = 40
    warehouse.config["features"]["age"] = {"kind": "lookup", "of": "customers.age"}
    count_computed_rows(warehouse, 50)
    warehouse.tables["customers"]["age"] = 40.0
    count_computed_rows(warehouse, 51)


@pytest.mark.parametrize("part", [slice(4, 400), slice(-50, None)], ids=["rows", "footer"])
@pytest.mark.parametrize("file", [0, -1])
def test_a_damaged_file_is_rebuilt(warehouse, part, file):
    warehouse.config["features"] = {"spend": FEATURES["spend"]}
    count_computed_rows(warehouse, 50)
    path = sorted((warehouse.directory / ".featureproof/artifacts/features/spend").iterdir())[file]
    data = bytearray(path.read_bytes())
    data[part] = bytes(len(data[part]))
    path.write_bytes(data)
    count_computed_rows(warehouse, 51)


def test_a_night_prunes_the_files_of_features_that_are_gone(shop):
    shop.run_night(40)
    del shop.config["candidates"]["noise"]
    shop.run_night(41)
    assert {path.name for path in (shop.directory / ".featureproof/artifacts/features").iterdir()} == {
        "region",
        "habit",
    }
