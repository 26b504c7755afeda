"""Source history of tables that change between runs."""

from datetime import date
from itertools import permutations
from random import Random

import pandas as pd
import pytest

from featureproof.config.compute import ComputeOptions
from featureproof.config.definition import ModelDefinition
from featureproof.config.project_file import read_project_file
from featureproof.execution.resolution import resolve_table
from featureproof.execution.snapshots import assess_snapshots, read_snapshots
from featureproof.execution.workers import WorkerPool
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.read import normalize_frame
from featureproof.storage.parquet import write_batches

CRM = {"key": "who", "overwritten": True}
STATIC = {"key": "who", "static": True}
TIER = {"kind": "lookup", "of": "t.tier"}
COUNT = {"kind": "window", "of": "t", "stats": "count", "over": "all"}


def get_snapshot_timestamp(day):
    return pd.Timestamp(2023, 5, day, 2).value // 1000


class HistoryRecorder:
    """Stores a table's history in the state directory, as runs do, and reads features through the project."""

    def __init__(self, project, partitions):
        self.project, self.partitions = project, partitions
        self.definition = ModelDefinition.from_config(read_project_file(project.path).config)

    def take_snapshot(self, day, **columns):
        """Take a snapshot at 02:00 on `day` of May, and return all findings so far."""
        frame, path = (
            normalize_frame(pd.DataFrame(columns), table="t"),
            self.project.home.get_history_path("t"),
        )
        frame.to_parquet(self.project.path.with_name("t.parquet"))
        reader = TableReader(self.definition, [], self.project.path.parent)
        workers = WorkerPool(ComputeOptions(partitions=self.partitions), reader.directory)
        snapshots = read_snapshots(reader, "t", get_snapshot_timestamp(day), path, workers, all_columns=True)
        table = resolve_table("t", self.definition, assess_snapshots(snapshots, workers), workers)
        write_batches(path, table.iter_history_batches(), table.log.to_dict())
        return table.findings

    def get_values(self, entity_id, *days, **columns):
        """Return the feature's value at noon on each of `days`."""
        rows = pd.DataFrame(
            {"who": entity_id, "as_of": [pd.Timestamp(2023, 5, day, 12) for day in days], **columns}
        )
        actual = type(self.project)(self.project.path).features(rows).iloc[:, -1]
        return [None if pd.isna(value) else value for value in actual]


@pytest.fixture(params=[None, 3], ids=["in memory", "partitioned"])
def create_history(project, request):
    def create(table, feature=TIER, **question):
        return HistoryRecorder(
            project({"t": table | {"path": "t.parquet"}}, {"entity": "who"} | question, {"f": feature}),
            request.param,
        )

    return create


def test_an_overwritten_table_never_backdates_current_values(create_history, tmp_path):
    history = create_history(CRM)
    pd.DataFrame({"who": ["a"], "tier": ["gold"]}).to_parquet(tmp_path / "t.parquet")
    assert history.get_values("a", 9) == [None]
    history.take_snapshot(5, who=["a"], tier=["tin"])
    assert history.take_snapshot(7, who=["a"], tier=["gold"]) == []
    assert history.get_values("a", 4, 5, 6, 7) == [None, "tin", "tin", "gold"]


@pytest.mark.parametrize("seed", range(8))
def test_an_overwritten_table_reads_as_its_last_snapshot_did(create_history, seed):
    random, history, held = Random(seed), create_history(CRM), {1: {}}
    for day in range(2, 9):
        for _ in range(random.choice([1, 1, 2])):  # a night that is run again replaces its snapshot
            keys = random.sample(range(8), random.randrange(1, 8))
            held[day] = {key: random.choice([1, 2, None]) for key in keys}
            history.take_snapshot(
                day, who=keys, tier=list(held[day].values()), other=random.choices("xxy", k=len(keys))
            )
    asked = [(key, day) for key in range(8) for day in held]
    keys, days = zip(*asked, strict=True)
    assert history.get_values(keys, *days) == [held[day].get(key) for key, day in asked]


def test_a_column_that_joins_an_overwritten_table_is_not_backdated(create_history):
    history = create_history(CRM)
    history.take_snapshot(5, who=["a"])
    history.take_snapshot(7, who=["a"], tier=["gold"])
    assert history.get_values("a", 6, 7) == [None, "gold"]


def test_a_column_that_is_absent_from_one_snapshot_keeps_its_history(create_history):
    history = create_history(CRM)
    history.take_snapshot(3, who=["a", "b"], tier=["tin", "tin"], calls=[1, 1])
    history.take_snapshot(5, who=["a", "b"], calls=[1, 2])
    history.take_snapshot(7, who=["a", "b"], tier=["tin", "gold"], calls=[1, 2])
    assert history.get_values("a", 4, 7) == ["tin", "tin"]
    assert history.get_values("b", 4, 6, 7) == ["tin", None, "gold"]


TYPED = {
    "integer": [1, 2],
    "float": [1.5, None],
    "boolean": [True, False],
    "text": ["x", "y"],
    "category": pd.Categorical(["p", "q"]),
    "null": [None, None],
    "date": [date(2020, 1, 1), date(2020, 1, 2)],
    "time": pd.to_datetime(["2020-01-01 10:00", None]),
    "zoned": pd.to_datetime(["2020-01-01 11:00", None], utc=True),
}


def test_a_column_may_change_its_type_without_losing_the_history(create_history):
    history = create_history(CRM, {"kind": "missing", "of": "t.tier"})
    for before, after in permutations(TYPED, 2):
        history.project.home.get_history_path("t").unlink(missing_ok=True)
        history.take_snapshot(5, who=["a", "b"], tier=TYPED[before])
        history.take_snapshot(7, who=["a", "b"], tier=TYPED[after])
        assert history.get_values("a", 4, 6, 7) == [1, before == "null", after == "null"], (before, after)


@pytest.mark.parametrize("table", [STATIC, {"static": True}])
def test_a_changed_static_value_is_reported_and_dated(create_history, table):
    history = create_history(table)
    history.take_snapshot(5, who=["a", "b"], tier=["tin", None], town=["Ely", "Ely"])
    (finding,) = history.take_snapshot(7, who=["a", "b"], tier=["tin", "gold"], town=["Ely", "Ely"])
    assert (finding.column, finding.rows, finding.serious) == ("tier", 1, True)
    assert finding.message == "t is declared static, but t.tier changed in 1 row (50.0%) on 2023-05-07"
    assert history.get_values("b", 1, 6, 7) == [None, None, "gold"]


def test_a_rare_change_is_reported_but_not_serious(create_history):
    history = create_history(STATIC)
    history.take_snapshot(5, who=range(200), tier=[0] * 200)
    assert [
        finding.serious for finding in history.take_snapshot(6, who=range(200), tier=[1] + [0] * 199)
    ] == [False]


@pytest.mark.parametrize("table", [{"static": True, "key": "plan"}, {"static": True}])
def test_new_keys_new_columns_and_a_new_order_are_not_findings_in_a_static_table(create_history, table):
    history = create_history(table, TIER | {"by": "plan"})
    history.take_snapshot(5, plan=[1, 2, 3], tier=["tin", "gold", "old"])
    assert history.take_snapshot(7, plan=[4.0, 2.0, 1.0], tier=["new", "gold", "tin"], seats=[1, 2, 3]) == []
    assert history.get_values("a", 1, plan=4) == ["new"]


@pytest.mark.parametrize("known", [{"delay": "1h"}, {"known_at": "seen"}, {"known_at": "seen", "key": "no"}])
def test_a_late_row_is_reported_with_its_delay_and_counts_from_when_it_was_found(create_history, known):
    history = create_history({"happened_at": "seen"} | known, COUNT)
    times = pd.to_datetime(["2023-05-01 09:00", "2023-05-05 09:00", "2023-05-03 09:00"])
    history.take_snapshot(5, no=[1], who="a", seen=times[:1])
    assert history.take_snapshot(6, no=[1, 2], who="a", seen=times[:2]) == []
    (finding,) = history.take_snapshot(8, no=[1, 2, 3], who="a", seen=times)
    assert finding.message.startswith(
        "rows of t arrived late in 1 row (100.0%) on 2023-05-08, up to 5d after"
    )
    assert history.get_values("a", 4, 5, 7, 8) == [1, 2, 2, 3]


def test_a_column_filled_in_afterwards_is_reported_and_hidden_until_then(create_history):
    history = create_history({"happened_at": "seen", "delay": "0s"}, COUNT | {"of": "t.refund"})
    times = pd.to_datetime(["2023-05-04 09:00"])
    history.take_snapshot(5, who="a", seen=times, refund=[None])
    (finding,) = history.take_snapshot(7, who="a", seen=times, refund=[12.5])
    assert finding.message.startswith("t.refund was filled in or changed in 1 row")
    assert history.get_values("a", 5, 6, 7) == [0, 0, 1]


def test_history_retains_versions_that_the_source_replaces(create_history):
    history = create_history({"key": "who", "known_at": "seen"})
    history.take_snapshot(5, who=["a"], seen=pd.to_datetime(["2023-05-01 09:00"]), tier=["tin"])
    assert history.take_snapshot(9, who=["a"], seen=pd.to_datetime(["2023-05-07 09:00"]), tier=["gold"]) == []
    assert history.get_values("a", 2, 6, 7) == ["tin", "tin", "gold"]


@pytest.mark.parametrize("table", [{"happened_at": "opened", "delay": "0s"}, STATIC, CRM])
def test_filling_in_a_label_is_not_a_finding(create_history, table):
    label = {"column": "bad", "known_at": "closed"}
    history = create_history(
        table, COUNT | {"of": "t.bad"}, rows={"table": "t", "as_of": "opened"}, label=label
    )
    opened = pd.to_datetime(["2023-05-04 09:00"])
    history.take_snapshot(3, who="a", opened=opened, closed=[None], bad=[None])
    assert (
        history.take_snapshot(9, who="a", opened=opened, closed=pd.to_datetime(["2023-05-07 09:00"]), bad=[1])
        == []
    )
    assert history.get_values("a", 6, 7) == [0, 1]
    assert history.project.features()["label"].tolist() == [1]
