"""A label column cannot be read, through any feature, until it has settled."""

from datetime import timedelta
from random import Random

import numpy as np
import pandas as pd
import pytest

from tests.datasets.brute_force import (
    FIRST_DAYS,
    Calendar,
    select_visible_versions,
    shift_source_time,
    to_shuffled_frame,
)

WINDOW = {"kind": "window", "over": "all"}
FEATURES = {
    "all": WINDOW | {"of": "loans", "stats": "count"},
    "bad": WINDOW | {"of": "loans.bad", "stats": ["count", "sum"], "over": "8d"},
    "lost": WINDOW | {"of": "loans.loss", "stats": "sum"},
    "late": WINDOW | {"of": "loans", "stats": "count", "where": "arrears > 30"},
    "closed": WINDOW | {"of": "loans.closed", "stats": "count"},
    "newest": WINDOW | {"of": "loans.amount", "stats": "last"},
    "amount": {"kind": "lookup", "of": "loans.amount", "by": "who"},
    "fresh": {"kind": "lookup", "of": "loans.amount", "by": "who", "max_age": "2d"},
    "arrears": {"kind": "lookup", "of": "loans.arrears", "by": "who"},
    "own": {"kind": "lookup", "of": "loans.bad"},
    "size": {"kind": "column", "of": "row.amount"},
    "rate": {"kind": "target_encode", "of": "row.who", "smoothing": 2},
}


def generate_loans(random, calendar, delay):
    bare, loans = random.random() < 0.3, []
    for key in range(40):
        opened = calendar.sample_time(random, bare)
        closed = None if random.random() < 0.15 else shift_source_time(random, opened, 9)
        loan = {"key": key, "who": random.randrange(5), "opened": opened, "closed": closed}
        loan |= {"arrears": random.choice([0, 10, 60]), "happened": calendar.start(opened)}
        loan["settles"] = (
            calendar.shift(calendar.end(opened), delay) if delay else closed and calendar.end(closed)
        )
        loaded = shift_source_time(random, opened, 3)
        for _ in range(random.choice([1, 1, 2])):
            loans.append(
                loan | {"amount": random.randrange(1000), "loaded": loaded, "known": calendar.end(loaded)}
            )
            loaded = shift_source_time(random, loaded, 5) + timedelta(days=1)
    return loans


def compute_expected_features(calendar, loans, labelled, row, dated):
    as_of = row["happened"]
    entity_versions = [
        version for version in select_visible_versions(loans, as_of) if version["who"] == row["who"]
    ]
    settled = [version for version in entity_versions if version["settles"] and version["settles"] < as_of]
    recent = [version for version in settled if version["happened"] >= calendar.shift(as_of, "8d", -1)]
    latest = max(entity_versions, key=lambda version: (version["known"], version["key"]), default=None)
    newest = max(
        entity_versions,
        key=lambda version: (version["happened"], version["known"], version["key"]),
        default=None,
    )
    settled_rows = [version for version in labelled if max(version["settles"], version["known"]) < as_of]
    alike = [version["arrears"] > 30 for version in settled_rows if version["who"] == row["who"]]
    prior = np.mean([version["arrears"] > 30 for version in settled_rows]) if settled_rows else np.nan
    return {
        "label": row["arrears"] > 30,
        "all_count_all": len(entity_versions),
        "bad_count_8d": len(recent),
        "bad_sum_8d": sum(version["arrears"] > 30 for version in recent),
        "lost_sum_all": sum(version["amount"] for version in settled if version["arrears"] > 30),
        "late_count_all": sum(version["arrears"] > 30 for version in settled),
        "closed_count_all": sum(
            bool(version["closed"]) for version in (settled if dated else entity_versions)
        ),
        "newest_last_all": newest and newest["amount"],
        "amount": latest and latest["amount"],
        "fresh": latest["amount"] if latest and latest["known"] >= calendar.shift(as_of, "2d", -1) else None,
        "arrears": latest["arrears"] if latest in settled else None,
        "own": None,
        "size": row["amount"],
        "rate": (sum(alike) + 2 * prior) / (len(alike) + 2),
    }


@pytest.mark.parametrize("seed", range(24))
def test_every_feature_sees_settled_values_only(project, seed):
    random = Random(seed)
    calendar, delay = Calendar(list(FIRST_DAYS)[seed % 4]), [None, None, "3d"][seed % 3]
    loans = generate_loans(random, calendar, delay)
    frame = to_shuffled_frame(random, loans)
    columns = {"bad": "arrears > 30", "loss": "amount * bad::int"}
    label = {"column": "bad"} | ({"delay": delay} if delay else {"known_at": "closed"})
    loaded = project(
        {"loans": {"key": "key", "happened_at": "opened", "known_at": "loaded", "columns": columns}},
        {"entity": "who", "rows": {"table": "loans", "as_of": "opened"}, "label": label},
        FEATURES,
        {"loans": frame.to_csv(index=False)},
        timezone=calendar.zone,
    )
    actual = loaded.features(tables={"loans": frame} if seed % 2 else None)

    labelled = [
        version for version in {loan["key"]: loan for loan in reversed(loans)}.values() if version["settles"]
    ]
    expected = pd.DataFrame(
        [compute_expected_features(calendar, loans, labelled, row, not delay) for row in labelled],
        index=[row["key"] for row in labelled],
    ).astype(float)
    trained = actual.set_index("key")[list(expected)].astype(float).rename_axis(None)
    pd.testing.assert_frame_equal(trained.sort_index(), expected.sort_index(), check_index_type=False)
    asked = actual[["key", "who", "as_of"]].assign(amount=actual["size"])
    served = loaded.features(asked).set_index("key")[list(expected)[1:]].astype(float).rename_axis(None)
    pd.testing.assert_frame_equal(served, trained.drop(columns="label"))


@pytest.mark.parametrize("seed", range(6))
def test_a_second_table_over_the_same_file_masks_the_same_columns(project, seed):
    random = Random(seed)
    calendar, delay = Calendar(list(FIRST_DAYS)[seed % 4]), [None, None, "3d"][seed % 3]
    loans = {"key": "key", "happened_at": "opened", "known_at": "loaded"}
    label = {"column": "bad"} | ({"delay": delay} if delay else {"known_at": "closed"})
    tables = {
        "loans": loans | {"columns": {"bad": "arrears > 30"}},
        "again": loans | {"path": ["loans.csv", "./loans.csv", "loans*.csv"][seed // 2]},
    }
    features = {}
    for name in tables:
        features[f"{name}_late"] = WINDOW | {"of": name, "stats": "count", "where": "arrears > 30"}
        features[f"{name}_size"] = WINDOW | {"of": f"{name}.amount", "stats": ["sum", "last"]}
        features[f"{name}_own"] = {"kind": "lookup", "of": f"{name}.arrears"}
    actual = project(
        tables,
        {"entity": "who", "rows": {"table": "loans", "as_of": "opened"}, "label": label},
        features,
        {"loans": to_shuffled_frame(random, generate_loans(random, calendar, delay)).to_csv(index=False)},
        timezone=calendar.zone,
    ).features()
    first, second = (actual.filter(regex=f"^{name}_").astype(float) for name in tables)
    assert first["loans_late_count_all"].any()
    np.testing.assert_array_equal(second, first)


@pytest.mark.parametrize(
    "declared", [{"static": True}, {"happened_at": "opened", "delay": "0s"}, {"known_at": "closed"}]
)
def test_a_second_table_shows_the_label_once_it_settles_whatever_it_declares(project, values, declared):
    loaded = project(
        {
            "loans": {"key": "key", "known_at": "opened"},
            "again": {"path": "loans.csv", "key": "key", "columns": {"loss": "bad * 9"}} | declared,
        },
        {
            "entity": "key",
            "rows": {"table": "loans", "as_of": "opened"},
            "label": {"column": "bad", "known_at": "closed"},
        },
        {"loss": {"kind": "lookup", "of": "again.loss"}},
        {"loans": "key,opened,closed,bad\n1,2025-01-01,2025-01-05,1\n"},
    )
    rows = pd.DataFrame({"key": 1, "as_of": ["2025-01-01", "2025-01-05", "2025-01-06"]})
    assert values(loaded.features(rows)["loss"]) == [None, None, 9]
