"""The rules for a user's `checks`, on a source table or on the training matrix."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo

import numpy as np
import pandas as pd
from pandas.api import types

from featureproof.expectations.options import Bound, ColumnCheck
from featureproof.expectations.rules import (
    Rule,
    expect_between,
    expect_column,
    expect_in_set,
    expect_not_null,
    expect_unique,
)
from featureproof.expectations.runner import Expectation
from featureproof.transforms.core.casting import Scalar, to_option_keys
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.schema import get_data_type
from featureproof.transforms.core.sparse import is_sparse

DEFAULT_HINT = "Correct the data, or loosen the check with `mostly` or `warn: true`."
NUMERIC_TYPES = ("integer", "number")
TEMPORAL_TYPES = ("date", "timestamp")
TYPE_BY_INFERRED_DTYPE = {
    "boolean": "boolean",
    "date": "date",
    "datetime": "timestamp",
    "datetime64": "timestamp",
    "decimal": "number",
    "floating": "number",
    "integer": "integer",
    "mixed-integer-float": "number",
    "string": "text",
}


def build_column_rules(
    frame: pd.DataFrame,
    checks: Mapping[str, ColumnCheck],
    key: Sequence[str] = (),
    timezone: tzinfo | None = None,
    column_types: Mapping[str, str] | None = None,
) -> Iterator[Rule]:
    """Yield the rules of `checks`. Versions of one `key` may share a unique value.

    Times without a time zone are in `timezone`. If `frame` is a partition, `column_types` must be those of
    the whole table.
    """
    column_types = infer_column_types(frame, checks) if column_types is None else column_types
    for name, check in checks.items():
        if name in frame:
            yield from _build_check_rules(frame, name, check, key, timezone, column_types.get(name))
        else:
            yield expect_column(frame, name, check.warn)


def infer_column_types(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, str]:
    """Return the type of each of `names` that is in `frame` and has a non-null value."""
    return {
        name: _infer_type(_to_dense_values(frame[name]))
        for name in names
        if name in frame and frame[name].count()
    }


def _build_check_rules(
    frame: pd.DataFrame,
    name: str,
    check: ColumnCheck,
    key: Sequence[str],
    timezone: tzinfo | None,
    column_type: str | None,
) -> Iterator[Rule]:
    def build_row_rule(rule: str, expectation: Expectation, problem: str) -> Rule:
        threshold_note = f"At least {check.mostly * 100:g}% must pass. " if check.mostly < 1 else ""
        return Rule((name,), rule, expectation, problem, threshold_note + DEFAULT_HINT, check.warn)

    def build_type_rule(rule: str, allowed: Sequence[str]) -> Rule:
        problem = f"has type {column_type}, not {' or '.join(allowed)}"
        hint = "Correct the source, or change the check."
        return Rule(
            (name,), rule, expect_in_set(pd.Series([column_type]), allowed), problem, hint, check.warn, False
        )

    values = _to_dense_values(frame[name])
    if check.not_null:
        yield build_row_rule("not_null", expect_not_null(values, mostly=check.mostly), "is null")
    if column_type is None:
        # Every other rule would pass vacuously, so report a warning.
        if not check.not_null:
            problem, hint = (
                "is null in every row",
                "Check the source, or add `not_null: true` to stop on it.",
            )
            yield Rule((name,), "has_values", expect_not_null(values.head(1)), problem, hint, True, False)
        return

    if check.type:
        yield build_type_rule("type", NUMERIC_TYPES if check.type == "number" else [check.type])
    for rule, bound, side, direction in (
        ("min", check.min, "low", "below"),
        ("max", check.max, "high", "above"),
    ):
        if bound is None:
            continue
        required_types = TEMPORAL_TYPES if isinstance(bound, str) else NUMERIC_TYPES
        if column_type in required_types:
            numbers, limit = _to_numeric_scale(values, bound, timezone)
            yield build_row_rule(
                rule, expect_between(numbers, **{side: limit}, mostly=check.mostly), f"is {direction} {bound}"
            )
        else:
            yield build_type_rule(rule, required_types)
    if check.unique:
        duplicate_keys = frame[list(dict.fromkeys([*key, name]))] if key else None
        yield build_row_rule(
            "unique", expect_unique(values.to_frame(name), duplicate_keys, mostly=check.mostly), "is repeated"
        )
    if check.one_of:
        is_allowed = _flag_allowed_values(values, check.one_of)
        allowed_text = ", ".join(map(str, check.one_of[:10])) + (", ..." if len(check.one_of) > 10 else "")
        yield build_row_rule(
            "one_of", expect_in_set(is_allowed, [1], mostly=check.mostly), f"is not one of {allowed_text}"
        )
    if check.matches:
        is_match = _flag_matching_values(
            values.convert_dtypes() if column_type == "integer" else values, check.matches
        )
        yield build_row_rule(
            "matches", expect_in_set(is_match, [1], mostly=check.mostly), f"does not match {check.matches}"
        )


def _flag_allowed_values(values: pd.Series, options: Sequence[Scalar]) -> pd.Series:
    """Return 1 where the value is among `options`, cast to its type; 0 elsewhere; NaN for null."""
    codes, distinct_values = pd.factorize(values if get_data_type(values.dtype) else values.astype("str"))
    column = pd.Series(distinct_values)
    allowed = [spelling for option in options for spelling in to_option_keys(option, column)]
    return pd.Series(np.append(to_key_text(column).isin(allowed), np.nan).astype(np.float32)[codes])


def _to_dense_values(values: pd.Series) -> pd.Series:
    """Return `values` without sparse or categorical encoding."""
    if is_sparse(values):
        return values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype):
        return pd.Series(values.cat.categories.array.take(values.cat.codes.to_numpy(), allow_fill=True))
    return values


def _infer_type(values: pd.Series) -> str:
    """Return the column's type, as named by `type:`. Whole floats are integers, since a null makes them
    floats.
    """
    inferred = types.infer_dtype(values)
    if inferred == "floating":
        numbers = values.dropna().to_numpy(dtype=float)
        if np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all():
            return "integer"
    return TYPE_BY_INFERRED_DTYPE.get(inferred, inferred)


def _to_numeric_scale(values: pd.Series, bound: Bound, timezone: tzinfo | None) -> tuple[pd.Series, float]:
    """Return `values` and `bound` as comparable numbers. GX cannot compare naive and aware timestamps."""
    if not isinstance(bound, str):
        return values.astype("float64"), bound
    limit = pd.Timestamp(bound)
    if getattr(values.dtype, "tz", None) or any(getattr(v, "tzinfo", None) for v in values.dropna().head(1)):
        times = values.astype("datetime64[us, UTC]")
        if limit.tz is None:
            limit = limit.tz_localize(timezone or values.dt.tz, ambiguous=True, nonexistent="shift_forward")
    else:
        times = values.astype("datetime64[us]")
        if limit.tz is not None:
            limit = limit.tz_convert(timezone).tz_localize(None)
    return (times - limit).dt.total_seconds(), 0


def _flag_matching_values(values: pd.Series, pattern: str) -> pd.Series:
    """Return 1 where the whole value matches `pattern`, 0 where it does not, and NaN for null.

    GX's own regex expectation accepts a match anywhere in the value, and on Arrow text its `\\w` is ASCII.
    """
    codes, texts = pd.factorize(values.astype("str"))
    fullmatch = re.compile(pattern).fullmatch
    match_flags = np.array([*(bool(fullmatch(text)) for text in texts.tolist()), np.nan], dtype=np.float32)
    return pd.Series(match_flags[codes])
