from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pytest

from featureproof.io.read import normalize_frame
from featureproof.transforms.core.errors import FeatureproofError

NOON = datetime(2025, 3, 1, 12)


@pytest.mark.parametrize(
    ("values", "expected", "dtype"),
    [
        (pd.Series([1, 2], dtype="int8"), [1, 2], "int64"),
        (pd.Series([2**62 + 1, None], dtype=object), [2**62 + 1, None], "Int64"),
        (pd.Series([0.5, None], dtype="Float32"), [0.5, None], "float32"),
        (pd.Series([0.5, None], dtype="double[pyarrow]"), [0.5, None], "float64"),
        (pd.Series([0.5, None], dtype="Sparse[float64]"), [0.5, None], "float64"),
        (pd.Series([Decimal("19.99")]), [19.99], "float64"),
        (pd.Series([True, None]), [True, None], "boolean"),
        (pd.Series(["007", "1.5", None], dtype=object), ["007", "1.5", None], "str"),
        (pd.Series([7, "A7", None]), ["7", "A7", None], "str"),
        (pd.Series([3, 4], dtype="category"), [3, 4], "int64"),
        (pd.Series([NOON], dtype="datetime64[ns]"), [NOON], "datetime64[us]"),
        (pd.Series([date(2025, 3, 1), None]), [date(2025, 3, 1), None], "date32[day][pyarrow]"),
        (pd.Series([NOON.date(), NOON]), ["2025-03-01", "2025-03-01 12:00:00"], "str"),
        (pd.Series([NOON, NOON.replace(tzinfo=UTC)]), [f"{NOON}", f"{NOON}+00:00"], "str"),
        (pd.Series(["2025-03"], dtype="period[M]"), ["2025-03"], "str"),
        (pd.cut(pd.Series([1, 9]), [0.5, 5.5]), ["(0.5, 5.5]", None], "str"),
    ],
)
def test_frame_is_converted_to_canonical_dtypes(to_lists, values, expected, dtype):
    original = pd.DataFrame({"v": values})
    frame = normalize_frame(original, table="t")
    assert (to_lists(frame)["v"], str(frame["v"].dtype)) == (expected, dtype)
    assert original["v"].dtype == values.dtype
    assert normalize_frame(frame, table="t") is frame


def test_names_are_matched_and_a_named_index_becomes_a_column():
    original = pd.DataFrame({" Paid": [1.5, 2.5], 0: [1, 2]}, index=pd.Index([9, 9], name="shop"))
    frame = normalize_frame(original, table="t", names=["shop", "paid"])
    assert frame.to_dict("index") == {
        0: {"shop": 9, "paid": 1.5, "0": 1},
        1: {"shop": 9, "paid": 2.5, "0": 2},
    }


def test_exact_name_takes_precedence_over_a_case_insensitive_match():
    assert list(normalize_frame(pd.DataFrame({"V": [1], "v": [2]}), table="t", names=["v"])) == ["V", "v"]


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [([{"v": 1}], "not a list"), (pd.DataFrame([[1, 2]], columns=["v", "v"]), '2 columns named "v"')],
)
def test_non_frames_and_duplicate_columns_are_rejected(frame, expected_message):
    with pytest.raises(FeatureproofError, match=expected_message):
        normalize_frame(frame, table="t", names=["v"])
