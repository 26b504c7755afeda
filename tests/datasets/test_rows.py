"""Prediction rows that the question defines, and those that a caller supplies."""

from datetime import date

import pandas as pd
import pytest

from featureproof import FeatureproofError

SALES = {"happened_at": "placed", "delay": "0s"}
TEXT = """
    shop,till,placed,eur
    k,1,2023-05-03 10:10,1
    k,2,2023-05-09 10:10,2
    j,1,2023-05-09 11:10,4
    z,1,2023-05-23 10:10,8"""
LABEL = {"event_in": "sales", "within": "1d"}
TOTAL = {"total": {"kind": "window", "of": "sales.eur", "stats": "sum", "over": "all"}}


@pytest.fixture
def load_sales_project(project):
    def load(rows, features=None, entity="shop", table=SALES, **blocks):
        question = {"entity": entity, "rows": {"table": "sales"} | rows, "label": LABEL}
        return project({"sales": table}, question, features, {"sales": TEXT}, **blocks)

    return load


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({"every": "7d"}, "k08 j15 k15 j22 k22"),
        ({"every": "1w", "since": "2023-05-10"}, "j10 k10 j17 k17"),
        ({"every": "7d", "active_within": "7d"}, "k08 j15 k15"),
        ({"every": "7d", "where": "eur > 2"}, "j15 j22"),
        ({"after_each": "1d"}, "k04 j10 k10"),
        ({"after_each": "1w"}, "k08 j15 k15"),
        ({"as_of": "placed"}, "k03 k09 j09"),
        ({"as_of": "placed", "since": "2023-05-09", "where": "till = 1"}, "j09"),
        ({"every": "7d", "where": "eur > 100"}, ""),
        ({"every": "7d", "since": "2030-01-01"}, ""),
    ],
)
def test_each_option_of_rows_works_on_its_own(load_sales_project, rows, expected):
    actual = load_sales_project(rows, TOTAL).features()
    assert " ".join(actual["shop"] + actual["as_of"].dt.strftime("%d")) == expected
    assert list(actual) == ["shop", "as_of", "total_sum_all", "label"]


def test_an_entity_may_be_several_columns(load_sales_project):
    actual = load_sales_project({"after_each": "1w"}, TOTAL, ["shop", "till"]).features()
    assert actual[["shop", "till", "total_sum_all"]].values.tolist() == [
        ["k", 1, 1],
        ["j", 1, 4],
        ["k", 2, 2],
    ]


def test_an_hourly_grid_falls_on_the_hour_where_the_zone_has_moved_by_half_of_one(load_sales_project):
    actual = load_sales_project({"after_each": "1h"}, timezone="Asia/Singapore").features()
    assert actual["as_of"].dt.strftime("%H:%M").tolist() == ["11:00", "11:00", "12:00"]


@pytest.mark.parametrize(
    "as_of",
    [
        "2023-05-10",
        date(2023, 5, 10),
        pd.Timestamp("2023-05-10").as_unit("ns"),
        pd.Timestamp("2023-05-10 09:00", tz="Asia/Tokyo"),
    ],
)
def test_a_caller_s_frame_keeps_its_columns_and_is_left_untouched(load_sales_project, as_of):
    rows = pd.DataFrame({"note": ["x", "y"], "shop": ["k", "j"], "as_of": as_of}, index=[9, 9])
    before = rows.copy()
    actual = load_sales_project({"every": "7d"}, TOTAL).features(rows)
    assert actual.drop(columns="as_of").values.tolist() == [["x", "k", 3], ["y", "j", 4]]
    assert (actual["as_of"] == pd.Timestamp("2023-05-10", tz="UTC")).all()
    pd.testing.assert_frame_equal(rows, before)


def test_empty_input_gives_empty_output(load_sales_project):
    actual = load_sales_project({"every": "7d"}, TOTAL).features(pd.DataFrame({"shop": [], "as_of": []}))
    assert actual.shape == (0, 3)


def test_rows_may_use_the_source_table_s_column_names(load_sales_project, tmp_path):
    table = SALES | {"columns": {"cents": "eur * 100", "asked": "placed - interval 1 hour"}}
    loaded = load_sales_project(
        {"as_of": "asked"}, {"size": {"kind": "column", "of": "row.cents"}}, table=table
    )
    columns = ["shop", "as_of", "size"]
    served = loaded.features(tmp_path / "sales.csv")
    pd.testing.assert_frame_equal(served[columns][:3], loaded.features()[columns], check_dtype=False)


def test_an_ambiguous_row_column_is_rejected(load_sales_project):
    table = SALES | {"columns": {"eur": "eur * 100", "half": "eur / 2"}}
    with pytest.raises(FeatureproofError, match=r'sales redefines "eur".*new name'):
        load_sales_project({"as_of": "placed"}, {"size": {"kind": "column", "of": "row.half"}}, table=table)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"shops": ["k"], "as_of": ["2023-05-10"]}, 'no column "shop".*Did you mean "shops"'),
        ({"shop": ["k"]}, 'no column "as_of"'),
        ({"shop": ["k", "j"], "as_of": ["2023-05-10", None]}, "as_of is empty in row 2"),
        ({"shop": ["k"], "as_of": ["soon"]}, '"soon"'),
    ],
)
def test_unusable_rows_are_rejected(load_sales_project, rows, message):
    with pytest.raises(FeatureproofError, match=message):
        load_sales_project({"every": "7d"}, TOTAL).features(pd.DataFrame(rows))


def test_rows_that_are_neither_frame_nor_path_are_rejected(load_sales_project):
    with pytest.raises(FeatureproofError, match="expected a pandas DataFrame, not a list"):
        load_sales_project({"every": "7d"}, TOTAL).features([{"shop": "k"}])


def test_a_frame_for_a_table_that_is_not_declared_is_rejected(load_sales_project):
    with pytest.raises(FeatureproofError, match=r'no table "sale"\. Did you mean "sales"'):
        load_sales_project({"every": "7d"}).features(tables={"sale": pd.DataFrame()})


@pytest.mark.parametrize(
    "odd", ["self", 'it\'s, "so"', "a/b\\c", "<script>", "=cmd|x", "売上 額", "%s {x}", "select"]
)
def test_special_characters_work_in_names_for_tables_columns_and_features(project, odd):
    quoted = '"' + f"{odd} n".replace('"', '""') + '"'
    frame = pd.DataFrame(
        {odd: odd, f"{odd} t": ["2023-05-01", "2023-05-02", "2023-06-01"], f"{odd} n": [1, 0, 1]}
    )
    table = {
        "path": "t.csv",
        "happened_at": f"{odd} t",
        "delay": "0s",
        "columns": {f"{odd} d": f"{quoted} * 2"},
    }
    question = {
        "entity": odd,
        "rows": {"table": odd, "as_of": f"{odd} t"},
        "label": {"event_in": odd, "within": "2d"},
    }
    features = {
        f"{odd} w": {
            "kind": "window",
            "of": f"{odd}.{odd} d",
            "stats": "sum",
            "over": "all",
            "where": f"{quoted} > 0",
        },
        f"{odd} c": {"kind": "column", "of": f"row.{odd} d"},
    }
    loaded = project({odd: table}, question, features, {"t": frame.to_csv(index=False)})
    for actual in (loaded.features(), loaded.features(frame[:2])):
        assert actual[[odd, f"{odd} w_sum_all", f"{odd} c"]].values.tolist() == [[odd, 0, 2], [odd, 2, 0]]
