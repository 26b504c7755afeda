"""SQL expressions on values that DuckDB's default conversions get wrong."""

from datetime import date

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sql import evaluate_condition, evaluate_expression
from featureproof.transforms.core.sql_parser import MAX_EXPRESSION_DEPTH

LARGE_ID = 2**60 + 1
FRAME = pd.DataFrame(
    {
        "opted_in": pd.array([True, False, None], "boolean"),
        "code": pd.array(["007", "7", "A7"], "str"),
        "release": pd.array(["2.1", "2.10", None], "str"),
        "town": pd.array(["M\u00e1laga", "Malaga", None], "str"),
        "quantity": [1, 2, 7],
        "id": pd.array([LARGE_ID, LARGE_ID - 1, None], "Int64"),
        "unsigned_id": np.array([2**63 + 1, 2**63 + 2, 1], np.uint64),
        "rate": np.array([0.1, 0.7, 2.35], np.float32),
        "x": [-27.0, 16.0, np.inf],
    }
)


def get_matching_rows(sql, frame=FRAME, timezone="UTC"):
    return np.flatnonzero(evaluate_condition(sql, frame, timezone, "where")).tolist()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("opted_in = 'Yes'", [0]),
        ("opted_in IN ('OFF', 'no')", [1]),
        ("coalesce(opted_in, 'No') = 'No'", [1, 2]),
        ("code = '007'", [0]),
        ("code = 007", [0]),
        ("code = 7", [1]),
        ("trim(code) NOT IN (7, 'A7')", [0]),
        ("release = 2.10", [1]),
        ("coalesce(release, 0) = '0'", [2]),
        ("quantity = '007'", [2]),
        ("quantity = '1.5'", []),
        ("quantity BETWEEN '1.4' AND '6.5'", [1]),
        ("quantity > '-1'", [0, 1, 2]),
        ("town = 'Ma\u0301laga'", [0]),
        ("town LIKE 'Ma\u0301%'", [0]),
        (f"id = {LARGE_ID}", [0]),
        (f"id = '{LARGE_ID}'", [0]),
        ("id = 1.152921504606846977e18", [0]),
        (f"unsigned_id = {2**63 + 2}", [1]),
    ],
)
def test_literal_takes_the_column_type(sql, expected):
    assert get_matching_rows(sql) == expected


@pytest.mark.parametrize("sql", ["opted_in = 'Unknown'", "quantity = 'many'", "lower(opted_in) = 'yes'"])
def test_literal_of_another_type_raises_with_a_hint(sql):
    with pytest.raises(FeatureproofError, match="`types"):
        get_matching_rows(sql)


def test_integer_results_are_exact():
    assert evaluate_expression("id::HUGEINT + 2", FRAME, "UTC", "of").tolist() == [
        LARGE_ID + 2,
        LARGE_ID + 1,
        pd.NA,
    ]
    assert evaluate_expression("unsigned_id + quantity", FRAME, "UTC", "of").tolist() == [
        2**63 + 2,
        2**63 + 4,
        8,
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "rate = 0.1",
        "rate > 0.1",
        "rate >= 0.7",
        "rate IN (0.7, 2.35)",
        "rate BETWEEN 0.7 AND 2.35",
        "rate * 10 = 7",
        "abs(rate) <= 0.1",
        "coalesce(rate, 0) = '0.7'",
        "nullif(rate, 0.1) IS NULL",
        "CASE rate WHEN 0.1 THEN true END",
    ],
)
def test_float32_compares_as_in_duckdb(sql):
    expected = duckdb.from_arrow(pa.table({"rate": FRAME.rate})).project(sql).fetchall()
    assert evaluate_condition(sql, FRAME, "UTC", "where").tolist() == [bool(value) for (value,) in expected]


def test_float32_arithmetic_is_in_float64():
    np.testing.assert_array_equal(
        evaluate_expression("rate / 3", FRAME, "UTC", "of"), FRAME.rate.astype(float) / 3
    )


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("x ** 0.25 > 1", [1, 2]),
        ("2 * pow(x, 0.5) + 1 > 0", [1, 2]),
        ("x - x >= 0", [0, 1]),
        ("x * 0 IS NULL", [2]),
        ("coalesce(x / x, -1) = -1", [2]),
        ("greatest(x ^ 0.5, 5) = 5", [0, 1]),
        ("CASE WHEN acosh(x) > 0 THEN false ELSE true END", [0]),
        ("(x ^ 0.5)::VARCHAR IS NULL", [0]),
        ("'NaN'::DOUBLE > x", []),
        ("len(list_filter([0.5, 2], lambda p: x ^ p > 0)) = 1", [0]),
        pytest.param("cbrt(" * 12 + "x ^ 0.5" + " + 1)" * 12 + " > 0", [1, 2], id="nested"),
    ],
)
def test_nan_is_null_inside_an_expression(sql, expected):
    assert get_matching_rows(sql) == expected


@pytest.mark.parametrize("timezone", ["UTC", "Pacific/Kiritimati", "America/Vancouver"])
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("ends > as_of", [0]),
        ("ends + INTERVAL 1 YEAR > as_of", [0, 2]),
        ("date_diff('day', as_of, ends) > 30", [0]),
        ("epoch(ends - as_of) < 0", [1, 2]),
        ("ends = 'infinity'", [0]),
        ("ends > TIMESTAMP '-infinity'", [0, 2]),
        ("isfinite(ends)", [2]),
        ("isinf(end_date)", [0, 1]),
        ("TIMESTAMP 'infinity' - as_of IS NULL", [0, 1, 2]),
    ],
)
def test_infinite_timestamps_keep_their_order(sql, expected, timezone):
    dates = pd.Series([date(9999, 12, 31), date(1, 1, 2), date(2025, 1, 1)], dtype=pd.ArrowDtype(pa.date32()))
    ends = dates.astype("datetime64[us]").dt.tz_localize("UTC").dt.tz_convert(timezone)
    frame = pd.DataFrame({"ends": ends, "end_date": dates, "as_of": pd.Timestamp("2025-06-01", tz=timezone)})
    assert get_matching_rows(sql, frame, timezone) == expected


@pytest.mark.parametrize(
    ("template", "depth", "reference"),
    [
        ("cbrt({})", 100, np.cbrt),
        ("(1 + {})", MAX_EXPRESSION_DEPTH, lambda x: 1 + x),
        ("sqrt({})", 40, np.sqrt),
        ("ln({} + 2)", 30, lambda x: np.log(x + 2)),
        ("pow({}, 1.01)", 40, lambda x: x**1.01),
        ("nullif({}, 3)", 40, lambda x: np.where(x == 3, np.nan, x)),
    ],
)
def test_deeply_nested_expression_matches_numpy(template, depth, reference):
    frame = pd.DataFrame({"x": [3.0, 0.5, -8.0, np.nan]})
    sql, expected = "x", frame.x.to_numpy()
    with np.errstate(invalid="ignore"):
        for _ in range(depth):
            sql, expected = template.format(sql), reference(expected)
    np.testing.assert_allclose(evaluate_expression(sql, frame, "UTC", "of"), expected, rtol=1e-12)


def test_large_operands_keep_nan_guards_and_lazy_branches():
    root = "abs(" * 40 + "x ^ 0.5" + ")" * 40
    assert get_matching_rows(f"pow({root}, {root} * 0) = 1") == [1]
    assert get_matching_rows(f"len(list_filter([0.5, 2], lambda p: ({root} - 5) ^ p > 0)) = 1") == [1]
    parsed_code = "cbrt(" * 20 + "code::DOUBLE" + ")" * 20
    assert get_matching_rows(f"CASE WHEN code <> 'A7' THEN {parsed_code} END > 1") == [0, 1]


def test_expression_beyond_the_depth_limit_is_rejected():
    with pytest.raises(FeatureproofError, match="201 levels and the limit is 200"):
        evaluate_expression("x" + " + 1" * (MAX_EXPRESSION_DEPTH + 1), FRAME, "UTC", "of")


def test_infinite_result_is_the_last_representable_day():
    assert evaluate_expression("TIMESTAMP 'infinity'", FRAME, "UTC", "of")[0] == pd.Timestamp("9999-12-31")
