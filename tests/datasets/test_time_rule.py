"""The time rule, one clause per test, on small worked examples."""

import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError

EVENTS = {"happened_at": "placed", "delay": "0s"}
VERSIONS = {"key": "no", "happened_at": "placed", "known_at": "loaded"}
PROFILES = {"key": "shop", "known_at": "loaded"}
TOTAL = {"kind": "window", "of": "sales.eur", "stats": "sum", "over": "all"}
OWNER = {"kind": "lookup", "of": "sales.owner"}


@pytest.fixture
def compute_values(project, values):
    """A feature's first column for each `SHOP MOMENT`; a moment alone is about shop `k`."""

    def compute(table, text, feature, *timestamps, **blocks):
        rows = pd.DataFrame(
            [["k", *timestamp.split("@")][-2:] for timestamp in timestamps], columns=["shop", "as_of"]
        )
        loaded = project({"sales": table}, {"entity": "shop"}, {"f": feature}, {"sales": text}, **blocks)
        return values(loaded.features(rows).iloc[:, 2])

    return compute


def test_a_row_is_seen_only_strictly_after_it_is_known_and_never_without_a_time(compute_values):
    text = "no,shop,placed,loaded,eur\n1,k,2023-05-01 08:00,2023-05-02 08:00,4\n2,k,2023-05-01 08:00,,50"
    assert compute_values(VERSIONS, text, TOTAL, "2023-05-02 08:00", "2023-05-02 08:00:01", "2030-01-01") == [
        0,
        4,
        4,
    ]


def test_a_delay_postpones_visibility(compute_values):
    text = "shop,placed,eur\nk,2023-05-01 20:00,6"
    assert compute_values(EVENTS | {"delay": "10h"}, text, TOTAL, "2023-05-02 06:00", "2023-05-02 06:01") == [
        0,
        6,
    ]


def test_a_late_row_is_windowed_by_event_time(compute_values):
    text = "no,shop,placed,loaded,eur\n1,k,2023-05-01 08:00,2023-05-09 08:00,4"
    assert compute_values(VERSIONS, text, TOTAL | {"over": "3d"}, "2023-05-02", "2023-05-10") == [0, 0]
    assert compute_values(VERSIONS, text, TOTAL | {"over": "9d"}, "2023-05-02", "2023-05-10") == [0, 4]


def test_the_latest_version_counts_whole_whether_corrected_filtered_moved_or_deleted(compute_values):
    text = """
        no,shop,placed,loaded,eur,state,gone
        1,k,2023-05-01 08:00,2023-05-05 09:00,7,ok,yes
        1,k,2023-05-01 08:00,2023-05-01 09:00,5,ok,no
        1,k,2023-05-01 08:00,2023-05-01 09:00,5,ok,no
        1,j,2023-05-01 08:00,2023-05-04 09:00,7,ok,no
        1,k,2023-05-01 08:00,2023-05-02 09:00,7,ok,no
        1,k,2023-05-01 08:00,2023-05-03 09:00,7,disputed,no"""
    days = [f"2023-05-0{day}" for day in range(2, 7)]
    table, total = VERSIONS | {"deleted": "gone"}, TOTAL | {"where": "state = 'ok'"}
    assert compute_values(table, text, total, *days) == [5, 7, 0, 0, 0]
    assert compute_values(table | {"where": "state = 'ok'"}, text, TOTAL, *days) == [5, 7, 0, 0, 0]
    assert compute_values(table, text, total, *(f"j@{day}" for day in days)) == [0, 0, 0, 7, 0]


def test_a_newer_null_replaces_a_value_and_max_age_counts_from_when_it_was_known(compute_values):
    text = "shop,loaded,owner\nk,2023-05-08 12:00,\nk,2023-05-01 12:00,Ines"
    days = ["2023-05-01", "2023-05-04 12:00", "2023-05-05", "2023-05-09"]
    assert compute_values(PROFILES, text, OWNER, *days) == [None, "Ines", "Ines", None]
    assert compute_values(PROFILES, text, OWNER | {"max_age": "3d"}, *days) == [None, "Ines", None, None]


def test_conflicting_versions_raise_an_error_that_names_the_key(compute_values):
    text = "shop,loaded,owner\nkiosk,2023-05-01 12:00,Ines\nkiosk,2023-05-01 12:00,Omar"
    with pytest.raises(FeatureproofError, match=r'shop = kiosk has two versions that differ in "owner"'):
        compute_values(PROFILES, text, OWNER, "2023-06-01")


def test_a_window_includes_its_start_and_excludes_its_end_and_keyless_repeats_are_events(compute_values):
    text = "shop,placed,eur\nk,2023-05-01 00:00,1\nk,2023-05-01 00:00,1\nk,2023-05-08 00:00,10"
    assert compute_values(EVENTS, text, TOTAL | {"over": "1w"}, "2023-05-01", "2023-05-08", "2023-05-15") == [
        0,
        2,
        10,
    ]


@pytest.mark.parametrize(("span", "expected"), [("2d", 0), ("48h", 3)])
def test_days_follow_the_wall_clock_and_hours_do_not(compute_values, span, expected):
    text = "shop,placed,eur\nk,2023-03-25 11:30,3"
    assert compute_values(
        EVENTS, text, TOTAL | {"over": span}, "2023-03-27 12:00", timezone="Europe/Paris"
    ) == [expected]


def test_an_offset_or_the_table_s_own_zone_fixes_the_instant(compute_values):
    text = "shop,placed,eur\nk,2023-05-01T17:00+09:00,1\nk,2023-05-01T07:00-04:00,10"
    assert compute_values(EVENTS, text, TOTAL, "2023-05-01T09:00Z") == [1]
    text, table = "shop,placed,eur\nk,2023-05-01 17:00,1", EVENTS | {"timezone": "Asia/Tokyo"}
    assert compute_values(table, text, TOTAL, "2023-05-01 08:00", "2023-05-01 08:01") == [0, 1]


def test_a_bare_date_starts_its_day_and_is_known_when_the_day_ends(compute_values):
    timestamps = ["2023-05-01 23:59", "2023-05-02", "2023-05-02 00:01"]
    assert compute_values(EVENTS, "shop,placed,eur\nk,2023-05-01,2", TOTAL | {"over": "1d"}, *timestamps) == [
        0,
        2,
        0,
    ]


@pytest.mark.parametrize("table_keys", [[7, None], [7.0, np.nan], ["7", None], ["7.0", None]])
@pytest.mark.parametrize("row_keys", [[7, 8, None], [7.0, 7.5, None], ["7", "007", None], [7, "007", None]])
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_keys_match_by_value_and_null_matches_nothing(project, table_keys, row_keys, dtype):
    sales = pd.DataFrame({"shop": pd.Series(table_keys, dtype=dtype), "placed": "2023-05-01", "eur": [1, 10]})
    rows = pd.DataFrame({"shop": pd.Series(row_keys, dtype=dtype), "as_of": "2023-06-01"})
    loaded = project({"sales": EVENTS}, {"entity": "shop"}, {"f": TOTAL})
    assert loaded.features(rows, tables={"sales": sales})["f_sum_all"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("stat", "expected"), [("count", [1, 0]), ("sum", [9, 0]), ("min", [9, None]), ("std", [None, None])]
)
def test_nulls_are_skipped_and_an_empty_window_has_only_a_count_and_a_sum(compute_values, stat, expected):
    text = "shop,placed,eur\nk,2023-05-01,9\nk,2023-05-02,"
    assert compute_values(EVENTS, text, TOTAL | {"stats": stat}, "2023-06-01", "new@2023-06-01") == expected


def test_rows_keep_their_order_and_repeats_and_a_huge_value_does_not_affect_later_windows(compute_values):
    text = "shop,placed,eur\nk,2023-05-01,3e18\nk,2023-05-02,0.5\nk,2023-05-03,0.25\nj,2023-05-03,8"
    timestamps = ["2023-05-04", "j@2023-05-04", "2023-05-02", "2023-05-04"]
    assert compute_values(EVENTS, text, TOTAL | {"over": "2d"}, *timestamps) == [0.75, 8, 3e18, 0.75]


@pytest.mark.parametrize(
    "text",
    [
        "shop;placed;eur\nk;2023-05-01 08:00;0,75\nk;2023-05-02 08:00;4,25",
        "\ufeffshop,placed,eur\r\nk,2023-05-01 08:00,1\r\n\r\nk,2023-05-02 08:00,4\r\n",
        "Till report,,\n,,\nshop,placed,eur\nk,2023-05-01 08:00,5",
        " Shop ,PLACED,Eur\nk,2023-05-01 08:00,5",
        "shop,placed,eur\nk,03/05/2023 08:00,5\nk,30/06/2023 08:00,1",
    ],
    ids=["decimal commas", "windows", "a title", "other case", "day first"],
)
def test_a_file_gives_the_same_feature_however_it_was_saved(compute_values, text):
    assert compute_values(EVENTS, text, TOTAL | {"over": "9d"}, "2023-05-05") == [5]


def test_saved_keys_and_codes_keep_their_meaning(compute_values):
    text, table = "shop,owner\n012,NA\n12,None\n40.0,Ines\n,Omar", {"key": "shop", "static": True}
    timestamps = [f"{shop}@2023-05-01" for shop in ("012", "12", "40")]
    assert compute_values(table, text, OWNER, *timestamps) == ["NA", "None", "Ines"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shop,placed,eur\nk,04/05/2023,1\nk,06/05/2023,1", "sales.placed"),
        ("shop,placed,eur\nk,2023-05-01,1\nk,2023-05-02,lots\nk,2023-05-03,2", '"lots"'),
        (
            "shop,placed,euro\nk,2023-05-01,1",
            r'yaml:1 features.f: sales has no column "eur". Did you mean "euro"',
        ),
    ],
)
def test_an_ambiguous_file_is_rejected_with_the_cause(compute_values, text, message):
    with pytest.raises(FeatureproofError, match=message):
        compute_values(EVENTS, text, TOTAL, "2023-06-01")
