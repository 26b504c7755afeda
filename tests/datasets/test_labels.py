import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError

LOANS = {"happened_at": "opened", "delay": "0s"}
MOMENTS = {"table": "loans", "as_of": "opened"}
BY_COLUMN = {"entity": "who", "rows": MOMENTS, "label": {"column": "bad", "known_at": "closed"}}
THREE = """
    who,opened,closed,region,bad
    a,2023-03-01 09:00,2023-03-03 09:00,north,1
    b,2023-03-01 09:00,2023-03-03 09:00,,0
    a,2023-03-02 09:00,2023-03-20 09:00,north,0
    c,2023-03-04 09:00,,south,1"""


def test_an_encoding_reads_settled_labels_only_and_null_is_a_category(project, values):
    encoder = {"rate": {"kind": "target_encode", "of": "row.region", "smoothing": 1}}
    days, regions = ["03 09:00", "04", "04", "04", "21"], ["north", "north", None, "east", "north"]
    rows = pd.DataFrame({"who": "z", "as_of": [f"2023-03-{day}" for day in days], "region": regions})
    actual = project({"loans": LOANS}, BY_COLUMN, encoder, {"loans": THREE}).features(rows)
    assert values(actual["rate"]) == [None, 0.75, 0.25, 0.5, pytest.approx((1 + 1 / 3) / 3)]


def test_the_training_table_has_every_settled_label_of_a_finished_table(project):
    actual = project({"loans": LOANS}, BY_COLUMN, None, {"loans": THREE}).features()
    assert actual[["who", "label"]].values.tolist() == [["a", 1], ["b", 0], ["a", 0]]


@pytest.mark.parametrize("keeps_open_loans", [True, False])
@pytest.mark.parametrize("now", ["2023-12-27", "2026-01-01"])
def test_the_class_that_resolves_first_is_not_favoured(project, keeps_open_loans, now):
    opened = pd.Series(pd.date_range("2023-01-01", periods=720, freq="12h"))
    bad = np.arange(720) % 4 == 0
    closed = opened + pd.to_timedelta(np.where(bad, 5, 90), "D")
    loans = pd.DataFrame({"who": range(720), "opened": opened, "closed": closed.where(closed < "2023-12-27")})
    loans = loans.assign(bad=bad) if keeps_open_loans else loans.assign(bad=bad).dropna()
    actual = project({"loans": LOANS}, BY_COLUMN, now=now).features(tables={"loans": loans})
    assert len(actual) > 500
    assert actual["label"].mean() == pytest.approx(0.25, abs=0.005)


def test_a_label_dated_before_as_of_does_not_leak_into_its_own_row(project, values):
    features = {
        "own": {"kind": "lookup", "of": "loans.bad"},
        "rate": {"kind": "target_encode", "of": "row.who"},
    }
    text = "who,opened,closed,bad\na,2023-03-05 09:00,2023-03-01 09:00,1"
    actual = project(
        {"loans": {"static": True, "key": "who"}}, BY_COLUMN, features, {"loans": text}
    ).features()
    assert values(actual.loc[0, ["own", "rate", "label"]]) == [None, None, 1]


@pytest.mark.parametrize(
    "feature",
    [
        {"kind": "column", "of": "row.bad"},
        {"kind": "column", "of": "row.BAD"},
        {"kind": "missing", "of": "row.closed"},
        {"kind": "column", "of": "row.arrears"},
        {"kind": "expression", "of": "row.loss * 2"},
        {"kind": "window", "of": "loans", "stats": "count", "over": "7d", "by": "bad"},
        {"kind": "target_encode", "of": ["row.who", "row.arrears"]},
    ],
)
@pytest.mark.parametrize("known", [LOANS, {"happened_at": "closed", "known_at": "opened"}])
def test_columns_that_reveal_the_label_cannot_be_read_from_the_row(project, feature, known):
    table = known | {"columns": {"bad": "arrears > 30", "loss": "amount * bad::int"}}
    with pytest.raises(FeatureproofError, match=r"features.f.of: row.\w+ tells the label"):
        project({"loans": table}, BY_COLUMN, {"f": feature})


def test_a_source_of_the_label_stays_hidden_although_as_of_is_made_with_it(project):
    columns = {"opened": "closed - to_days(days::int)", "bad": "days > 5"}
    tables, text = {"loans": LOANS | {"columns": columns}}, "who,closed,days\na,2023-03-10 09:00,8"
    total = {"f": {"kind": "window", "of": "loans.days", "stats": "sum", "over": "all"}}
    loaded = project(tables, BY_COLUMN, total, {"loans": text})
    rows = pd.DataFrame({"who": "a", "as_of": ["2023-03-05", "2023-03-11"]})
    assert loaded.features(rows)["f_sum_all"].tolist() == [0, 8]
    assert loaded.features()["as_of"].dt.day.tolist() == [2]
    with pytest.raises(FeatureproofError, match="tells the label"):
        project(tables, BY_COLUMN, {"f": {"kind": "column", "of": "row.days"}})


def test_rows_cannot_be_filtered_by_the_label(project):
    with pytest.raises(FeatureproofError, match='"bad" tells the label, so it cannot choose rows'):
        project({"loans": LOANS}, BY_COLUMN | {"rows": MOMENTS | {"where": "bad = 1"}})


def test_settling_does_not_change_the_looked_up_join_key_of_an_event(project):
    towns = "who,since,town\na,2023-01-01,Bath\na,2023-03-10,Ely"
    count = {"kind": "window", "of": "loans", "stats": "count", "over": "all", "by": {"homes.town": "region"}}
    tables = {"loans": LOANS, "homes": {"key": "who", "known_at": "since"}}
    loaded = project(tables, BY_COLUMN, {"n": count}, {"loans": THREE, "homes": towns})
    rows = pd.DataFrame({"who": "z", "as_of": "2023-04-01", "region": ["Bath", "Ely"]})
    assert loaded.features(rows)["n_count_all"].tolist() == [2, 0]


def compute_visit_labels(project, text, label=None, rows=None, **table):
    question = {
        "entity": "who",
        "rows": {"table": "visits"} | (rows or {"every": "7d", "since": "2023-03-06"}),
        "label": {"event_in": "visits", "within": "7d"} | (label or {}),
    }
    tables = {"visits": {"happened_at": "seen"} | (table or {"delay": "0s"})}
    actual = project(tables, question, None, {"visits": text}).features()
    return [
        f"{who} {as_of:%m-%d %H} {label:.0f}"
        for who, as_of, label in actual[["who", "as_of", "label"]].values
    ]


def test_neither_class_counts_until_the_table_reaches_the_end_of_the_span(project):
    text = "who,seen\na,2023-03-01 10:00\nb,2023-03-01 10:00\na,2023-03-06 00:00\nb,2023-03-13 00:00"
    assert compute_visit_labels(project, text) == ["a 03-06 00 1", "b 03-06 00 0"]


def test_an_event_at_as_of_is_excluded_from_its_own_label(project):
    text = """
        who,seen
        a,2023-03-01 10:00
        a,2023-03-01 10:00
        b,2023-03-01 10:00
        b,2023-03-02 10:00
        z,2023-04-01 10:00"""
    expected = ["a 03-01 10 0", "a 03-01 10 0", "b 03-01 10 1", "b 03-02 10 0"]
    assert compute_visit_labels(project, text, rows={"as_of": "seen"}) == expected


def test_a_label_is_what_was_known_when_it_settled(project):
    text = """
        who,seen,loaded
        a,2023-03-01 10:00,2023-03-01 10:00
        b,2023-03-01 10:00,2023-03-01 10:00
        a,2023-03-07 10:00,2023-03-14 10:00
        b,2023-03-07 10:00,2023-03-16 10:00
        z,2023-03-13 10:00,2023-03-13 10:00"""
    assert compute_visit_labels(project, text, {"settles_after": "2d"}, known_at="loaded") == [
        "a 03-06 00 1",
        "b 03-06 00 0",
    ]


def test_a_timestamp_ending_in_999999_is_not_treated_as_a_bare_date(project):
    text = """
        who,seen,loaded
        a,2023-03-01 10:00,2023-03-01 10:00:00.999999
        a,2023-03-07 10:00,2023-03-13 20:00
        z,2023-03-13 10:00,2023-03-13 10:00"""
    rows = {"every": "7d", "since": "2023-03-06 09:00"}
    assert compute_visit_labels(project, text, {"settles_after": "2h"}, rows, known_at="loaded") == [
        "a 03-06 09 0"
    ]
