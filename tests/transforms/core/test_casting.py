"""Casting values and options to a column's type."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.core.casting import Notation, cast_frame, cast_key, cast_values, to_option_keys
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.schema import ColumnSchema, infer_schema, merge_schemas

TOKYO = Notation("UTC", "Asia/Tokyo", time_format="%d.%m.%Y %H", null_marks=["unknown", "-999"])
NOON_IN_TOKYO = pd.Timestamp("2024-02-01 03:00Z")


def to_list(values):
    return [None if pd.isna(value) else value for value in values.tolist()]


@pytest.mark.parametrize(
    ("data_type", "values", "expected"),
    [
        (
            "text",
            ["007", 7, 7.0, 1.5, True, "E\u0301", "unknown"],
            ["007", "7", "7", "1.5", "true", "É", None],
        ),
        ("boolean", ["Yes", " no ", 1, 0.0, False, "", -999], [True, False, True, False, False, None, None]),
        ("integer", [str(2**53 + 1), 2**62 + 1, 3.0, "-999.0", None], [2**53 + 1, 2**62 + 1, 3, None, None]),
        ("integer", [1, "2.5"], [1, 2.5]),
        ("number", ["1e3", 2, "unknown", "yes"], [1000, 2, None, 1]),
        ("float32", [0.1, "0.1", 0.10000000149011612], [float(np.float32(0.1))] * 3),
        ("timestamp", ["01.02.2024 12", "2024-02-01 12:00", "2024-02-01T03:00Z"], [NOON_IN_TOKYO] * 3),
        ("date", ["2024-02-01", "2024-01-31T20:00Z", "unknown"], [date(2024, 2, 1)] * 2 + [None]),
    ],
)
def test_value_has_one_result_alone_and_in_a_batch(data_type, values, expected):
    column = ColumnSchema(data_type)

    assert to_list(cast_values(values, column, TOKYO)) == expected
    assert [to_list(cast_values([value], column, TOKYO))[0] for value in values] == expected


@pytest.mark.parametrize(
    ("data_type", "values", "message"),
    [
        ("boolean", ["yes", "yes", "maybe"], 'row 3: "maybe" is not a boolean'),
        ("boolean", [1, 2], 'row 2: "2" is not a boolean'),
        ("number", ["1", "1_000"], 'row 2: "1_000" is not a number'),
        ("integer", ["0.5", str(2**53 + 1)], "row 2: .* cannot be stored exactly"),
        ("date", ["2024-01-01", "soon"], 'row 2: "soon"'),
    ],
)
def test_invalid_value_is_reported_with_its_column_and_row(data_type, values, message):
    with pytest.raises(FeatureproofError, match=rf"^rows\.x, {message}"):
        cast_frame(pd.DataFrame({"x": values}), {"x": ColumnSchema(data_type)}, "rows")


def test_float32_input_matches_a_float64_column():
    frame = pd.DataFrame({"x": np.array([0.1, np.nan], np.float32)})

    assert to_list(cast_frame(frame, {"x": ColumnSchema("number")}, "rows").x) == [0.1, None]


@pytest.mark.parametrize(
    ("keys", "expected"), [(["7", "8.0"], [7, 8]), (["7", "007"], ["7", "007"]), (["guest"], ["guest"])]
)
def test_integer_key_is_cast_only_if_it_stays_the_same_key(keys, expected):
    assert cast_key(pd.Series(keys), ColumnSchema("integer")).tolist() == expected


@pytest.mark.parametrize(
    ("option", "values", "expected"),
    [
        ("Yes", [True], ["true"]),
        (0, [True], ["false"]),
        ("maybe", [True], []),
        (True, ["unsure"], ["true", "True", "TRUE"]),
        ("1.50", [1.5], ["1.5"]),
        ("007", [7], []),
    ],
)
def test_option_takes_the_column_type(option, values, expected):
    assert to_option_keys(option, pd.Series(values)) == expected


def test_partitions_give_the_schema_of_the_whole_table():
    frame = pd.DataFrame({"answer": ["True", "unsure", "False"], "x": [np.nan, np.nan, 1], "empty": np.nan})

    schema = merge_schemas([infer_schema(frame[:2]), infer_schema(frame[2:])])

    assert schema == infer_schema(frame)
    assert schema == {"answer": ColumnSchema("text", ("False", "True")), "x": ColumnSchema("number")}
