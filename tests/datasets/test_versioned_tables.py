"""Tables with `valid_to` and `sequence`, through the project file, `check` and source history."""

import pandas as pd
import pytest

from featureproof.io.clock import get_current_timestamp
from featureproof.pipeline.check import check_project
from featureproof.transforms.core.errors import FeatureproofError
from tests.datasets.test_history import create_history  # noqa: F401

SNAPSHOT = {"key": "who", "known_at": "dbt_valid_from", "valid_to": "dbt_valid_to"}
TIERS = """
    who,dbt_valid_from,dbt_valid_to,tier
    a,2024-01-01 00:00,2024-02-01 00:00,tin
    a,2024-02-01 00:00,2024-03-01 00:00,gold
    b,2024-01-01 00:00,9999-12-31 00:00,iron
"""
TIER = {"kind": "lookup", "of": "t.tier"}


def lookup_tiers(loaded, entity_id, *as_of):
    features = loaded.features(pd.DataFrame({"who": entity_id, "as_of": as_of}))
    return [None if pd.isna(value) else value for value in features["f"]]


def to_may_timestamps(*days):
    return pd.to_datetime([day and f"2023-05-{day:02d} 01:00" for day in days])


@pytest.mark.parametrize("compute", [{}, {"partitions": 2}])
def test_a_version_ends_at_valid_to_and_its_successor_follows_without_a_gap(project, compute):
    loaded = project(
        {"t": SNAPSHOT}, {"entity": "who"}, {"f": TIER}, {"t": TIERS}, compute=compute, timezone="Asia/Tokyo"
    )
    days = ["2024-02-01 00:00:00", "2024-02-01 00:00:01", "2024-03-01 00:00:00", "2024-03-01 00:00:01"]
    assert lookup_tiers(loaded, "a", *days) == ["tin", "gold", "gold", None]
    assert lookup_tiers(loaded, "b", "2026-01-01") == ["iron"]


def test_a_delay_postpones_the_end_as_it_does_the_start(project):
    table = {"key": "who", "happened_at": "dbt_valid_from", "delay": "2d", "valid_to": "dbt_valid_to"}
    loaded = project({"t": table}, {"entity": "who"}, {"f": TIER}, {"t": TIERS})
    assert lookup_tiers(loaded, "a", "2024-02-02", "2024-03-02", "2024-03-04") == ["tin", "gold", None]


def test_a_derived_column_cannot_read_a_future_valid_to(project):
    table = SNAPSHOT | {"columns": {"is_open": "DBT_VALID_TO IS NULL"}}
    loaded = project({"t": table}, {"entity": "who"}, {"f": TIER | {"of": "t.is_open"}}, {"t": TIERS})
    assert lookup_tiers(loaded, "a", "2024-01-15") == [True]


def test_explain_lists_a_closed_version_as_superseded(project):
    loaded = project({"t": SNAPSHOT}, {"entity": "who"}, {"f": TIER}, {"t": TIERS})
    (source,) = loaded.explain({"who": "a"}, as_of="2024-04-01")["features"][0]["sources"]
    assert (source["used"]["count"], source["superseded"]["count"]) == (0, 2)


def test_check_stops_on_an_end_column_that_is_not_declared(project):
    table = {"key": "who", "known_at": "dbt_valid_from"}
    (mistake,) = check_project(
        project({"t": table}, {"entity": "who"}, {"f": TIER}, {"t": TIERS}).path,
        None,
        get_current_timestamp(),
    ).errors
    assert "`valid_to: dbt_valid_to`" in mistake
    assert (
        check_project(
            project({"t": SNAPSHOT}, {"entity": "who"}, {"f": TIER}).path, None, get_current_timestamp()
        ).errors
        == []
    )


def test_tied_changes_need_a_sequence_which_may_be_a_postgresql_lsn(project):
    log = "who,at,lsn,tier\na,2024-01-01,0/100,gold\na,2024-01-01,0/FF,iron\na,2024-01-01,,tin\n"
    table = {"key": "who", "known_at": "at"}
    loaded = project({"t": table}, {"entity": "who"}, {"f": TIER}, {"t": log})
    with pytest.raises(FeatureproofError, match="`sequence: COLUMN`"):
        lookup_tiers(loaded, "a", "2024-02-01")
    assert "`sequence: COLUMN`" in check_project(loaded.path, None, get_current_timestamp()).errors[0]
    loaded = project({"t": table | {"sequence": "lsn"}}, {"entity": "who"}, {"f": TIER})
    assert lookup_tiers(loaded, "a", "2024-02-01") == ["gold"]
    assert check_project(loaded.path, None, get_current_timestamp()).errors == []


def test_where_applies_before_the_duplicate_key_check_of_a_static_table(project):
    table, text = {"key": "who", "static": True, "where": "main"}, "who,main,tier\na,true,gold\na,false,tin\n"
    assert lookup_tiers(
        project({"t": table}, {"entity": "who"}, {"f": TIER}, {"t": text}), "a", "2024-01-01"
    ) == ["gold"]


def test_closing_a_version_is_no_finding_and_a_backdated_end_counts_once_observed(create_history):  # noqa: F811
    history, first = create_history(SNAPSHOT), {"who": ["a", "b", "c"], "tier": ["tin"] * 3}
    history.take_snapshot(
        5,
        **first,
        dbt_valid_from=to_may_timestamps(1, 1, 1),
        dbt_valid_to=to_may_timestamps(None, None, None),
    )
    findings = history.take_snapshot(
        9,
        who=["a", "b", "c", "a"],
        tier=["tin", "tin", "tin", "gold"],
        dbt_valid_from=to_may_timestamps(1, 1, 1, 7),
        dbt_valid_to=to_may_timestamps(7, 7, 3, None),
    )
    assert findings == []
    assert history.get_values("a", 6, 7, 10) == ["tin", "gold", "gold"]
    assert history.get_values("b", 6, 7, 10) == ["tin", None, None]
    assert history.get_values("c", 4, 8, 9) == ["tin", "tin", None]


def test_the_version_before_a_withdrawn_one_is_in_force_again(create_history):  # noqa: F811
    history = create_history({"key": "who", "known_at": "at"})
    history.take_snapshot(5, who=["a", "a", "b"], tier=["tin", "gold", "iron"], at=to_may_timestamps(1, 3, 4))
    history.take_snapshot(9, who=["a", "b"], tier=["tin", "iron"], at=to_may_timestamps(1, 4))
    assert history.get_values("a", 2, 4, 8, 9) == ["tin", "gold", "gold", "tin"]
