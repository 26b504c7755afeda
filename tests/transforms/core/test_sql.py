from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import TypeAdapter, ValidationError

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sql import (
    Sql,
    evaluate_condition,
    evaluate_expression,
    get_referenced_columns,
)

DATE = pd.ArrowDtype(pa.date32())
TIMEZONE = "America/New_York"
FRAME = pd.DataFrame(
    {
        "a": [6.0, np.nan, 0.0],
        "b": [3, 2, 0],
        "small": np.array([100, 100, 1], dtype="int8"),
        "row.price": [1.5, 2.5, 3.5],
        "city": pd.array(["Leeds", None, "東京"], dtype="str"),
        "size": pd.Categorical(["S", "L", None]),
        "sparse": pd.arrays.SparseArray([0.0, 2.0, 0.0], fill_value=0.0),
        "seen": pd.to_datetime(["2025-03-09 03:30", "2025-03-09 12:00", None], utc=True),
        "day": pd.array([date(2025, 1, 31), None, date(2025, 3, 1)], dtype=DATE),
        'it\'s "odd"': [1, 2, 3],
        "user": ['{"k": {"n": 1}}', "{}", None],
    },
    index=[7, 7, 2],
)


def evaluate(sql, frame=FRAME, timezone=TIMEZONE):
    return evaluate_expression(sql, frame, timezone, "tables.orders.where")


@pytest.mark.parametrize(
    ("sql", "values", "dtype"),
    [
        ("a / b", [2, None, None], "float64"),
        ("coalesce(a / b, -1)", [2, -1, -1], "float64"),
        ("1 / a > 0", [True, None, None], "boolean"),
        ("6 // b", [2, 3, None], "Int64"),
        ("7 % b", [1, 1, None], "Int64"),
        ("coalesce(ln(b - 2), -1)", [0, -1, -1], "float64"),
        ("log(2, b + 1) + log(b + 7)", [3, np.log2(3) + np.log10(9), np.log10(7)], "float64"),
        ("sqrt(b - 2) >= 0", [True, True, None], "boolean"),
        ("b ** -1", [1 / 3, 0.5, None], "float64"),
        ("exp(b * 1000)", [None, None, 1], "float64"),
        ("a IS NULL", [False, True, False], "bool"),
        ("small * small", [10_000, 10_000, 1], "int64"),
        ("row.price * 2 -- doubled", [3, 5, 7], "float64"),
        ('ROW.Price + "row.price"', [3, 5, 7], "float64"),
        ('"it\'s ""odd""" + 1', [2, 3, 4], "int64"),
        ("'é''' || upper(city)", ["é'LEEDS", None, "é'東京"], "str"),
        ("size", ["S", "L", None], "str"),
        ("sparse + 1", [1, 3, 1], "float64"),
        ("city LIKE 'L%' AND b IN (1, 3) AND b BETWEEN 0 AND 5", [True, False, False], "bool"),
        ("CASE WHEN b > 2 THEN 'big' ELSE 'small' END", ["big", "small", "small"], "str"),
        ("nullif(split_part(city, 'e', 1), '')", ["L", None, "東京"], "str"),
        ("hour(seen)", [22, 8, None], "Int64"),
        ("extract(month FROM day)", [1, None, 3], "Int64"),
        ("seen::DATE", [date(2025, 3, 8), date(2025, 3, 9), None], DATE),
        ("day + INTERVAL 1 DAY", ["2025-02-01", None, "2025-03-02"], "datetime64[us]"),
        ("date_trunc('day', seen)", ["2025-03-08", "2025-03-09", None], f"datetime64[us, {TIMEZONE}]"),
        ("list_sum(list_transform([1, 2], x -> x * b))", [9, 6, 0], "int64"),
        ("len([x FOR x IN [1, 2] IF x < b])", [2, 1, 0], "int64"),
        ("(user -> 'k') ->> 'n'", ["1", None, None], "str"),
        ("1", [1, 1, 1], "int64"),
        ("0.3", [0.3, 0.3, 0.3], "float64"),
        ("NULL", [None, None, None], "float64"),
    ],
)
def test_expression_returns_values_on_the_frame_index(sql, values, dtype):
    pd.testing.assert_series_equal(evaluate(sql), pd.Series(values, index=FRAME.index, dtype=dtype))
    assert len(evaluate(sql, FRAME.iloc[:0])) == 0


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("(SELECT 1)", "subquery"),
        ("a IN (SELECT * FROM 'orders.csv')", "subquery"),
        ("sum(a)", r"sum\(\) reads other rows"),
        ("count(*)", "reads other rows"),
        ("geomean(a)", "reads other rows"),
        ("read_text('orders.csv')", "reads other rows"),
        ("lag(a) OVER ()", "reads other rows"),
        ("*", "Name each column"),
        ("greatest(*COLUMNS('a'))", "Name each column"),
        ("#1", "Name each column"),
        ("a + ?", "Name each column"),
        ("unnest([1, 2])", "one row into many"),
        ("regexp_split_to_table(a, ',')", "one row into many"),
        ("1; SELECT 2", "more than one"),
        ("1; DROP TABLE t", "more than one"),
        ("a, b", "more than one"),
        ("a b", "more than one"),
        ("DISTINCT a", "more than one"),
        ("a FROM t", "more than one"),
        ("a WHERE b", "more than one"),
        ("a LIMIT 1", "more than one"),
        ("a UNION SELECT 1", "more than one"),
        ("NOW()", "clock"),
        ("today()", "clock"),
        ("current_date - a", "clock"),
        ("CURRENT_TIMESTAMP", "clock"),
        ("age(a)", "clock"),
        ("(a).age()", "clock"),
        ("ago(INTERVAL 1 DAY)", "clock"),
        ("list_transform(a, lambda x: random())", "random numbers"),
        ("current_setting('threads')", "environment"),
        ("getvariable('x')", "environment"),
        ("getenv('HOME')", "not a function"),
        ("lowr(a)", 'Did you mean "lower"'),
        ("a.age()", r"Write age\(a"),
        ("a +", "not valid SQL"),
        (" ", "not an expression"),
        ("a\0b", "not an expression"),
        pytest.param("1+" * 20_000 + "1", "limit is 20,000", id="long"),
        pytest.param("1+" * 900 + "1", "nested too deeply", id="deep"),
        pytest.param("(" * 5000 + "1" + ")" * 4000, "nested too deeply", id="brackets"),
    ],
)
def test_non_row_wise_expression_is_rejected(sql, reason):
    with pytest.raises(ValidationError, match=reason):
        TypeAdapter(Sql).validate_python(sql)
    with pytest.raises(FeatureproofError, match=f"^tables.orders.where: .*{reason}"):
        evaluate(sql)


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("b + a * b", ("b", "a")),
        ("row.price / customers.Income", ("row.price", "customers.Income")),
        ("list_transform(xs, lambda x, i: x.n + i + y)[1] + x", ("xs", "y", "x")),
        ("age(a, b) > INTERVAL 1 DAY AND pi() > 3", ("a", "b")),
        ("'now()'", ()),
    ],
)
def test_referenced_columns_keep_their_spelling(sql, columns):
    assert get_referenced_columns(sql) == columns


def test_exact_column_name_precedes_case_insensitive_match():
    frame = pd.DataFrame({"ab": [1], "AB": [10]})
    assert evaluate("AB - ab", frame).tolist() == [9]
    with pytest.raises(FeatureproofError, match='"Ab" could be ab or AB'):
        evaluate("Ab", frame)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("citty", 'no column "citty". Did you mean "city"'),
        ("city::INT", "Leeds.*try_cast"),
        ("city + 1", "failed"),
        ("seen - seen", "date_diff"),
    ],
)
def test_errors_start_with_the_location(sql, reason):
    with pytest.raises(FeatureproofError, match=f"^tables.orders.where: .*{reason}"):
        evaluate(sql)
    assert evaluate("b").tolist() == [3, 2, 0]


def test_condition_treats_null_as_false_and_rejects_numbers():
    assert evaluate_condition("a >= 0", FRAME, TIMEZONE, "where").tolist() == [True, False, True]
    assert evaluate_condition("a >= 0", FRAME.iloc[:0], TIMEZONE, "where").dtype == bool
    with pytest.raises(FeatureproofError, match="not boolean"):
        evaluate_condition("b", FRAME, TIMEZONE, "where")


def test_large_frame_keeps_row_order():
    frame = pd.DataFrame({"n": np.random.default_rng(0).permutation(500_000)})
    np.testing.assert_array_equal(evaluate("n * 2", frame), frame.n * 2)


def test_concurrent_threads_have_independent_timezones():
    def compute_hour(task):
        timezone = ["UTC", TIMEZONE, "Asia/Tokyo", "America/Winnipeg"][task % 4]
        return evaluate(f"hour(seen) + {task}", timezone=timezone).iloc[0] - task

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compute_hour, range(60))) == [3, 22, 12, 21] * 15
