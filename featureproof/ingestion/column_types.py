"""Reconciling the types of a history's columns with those of a new snapshot."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.columns import is_number, is_time, take_values
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.nested import cast_nested, is_nested, to_json_text

NUMBER_PATTERN = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
"""Text with a leading zero is an identifier, and not a number."""
INTEGER_PATTERN = r"-?[0-9]{1,18}"
MIN_NUMBER_SHARE = 0.9
"""The share of numbers above which a text column is a numeric one with bad values."""


def count_numbers(text: pd.Series) -> int:
    """Return how many values of the column `text` are numbers."""
    return int(_match_numbers(text).sum())


def describe_value_type(values: pd.Series) -> str | None:
    """Return "times", "numbers" or "text" for `values`, or `None` if all are null."""
    if not values.notna().any():
        return None
    return "times" if is_time(values) else "numbers" if is_number(values) else "text"


def unify_types(old: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both frames, with each retyped column cast to a common type: text as a last resort."""
    old, new = old.copy(deep=False), new.copy(deep=False)
    for name in [name for name in new if name in old and old[name].dtype != new[name].dtype]:
        before, after = old[name], new[name]
        value_types = {describe_value_type(before), describe_value_type(after)}
        if describe_value_type(after) is None:
            new[name] = take_values(before, np.full(len(new), -1))
        elif is_nested(before) or is_nested(after):
            old[name], new[name] = _unify_nested(before, after)
        elif value_types == {"numbers"}:
            if after.dtype == np.float32 and before.dtype == np.float64:
                narrowed = before.astype(np.float32)  # release 0.2.0 stored float32 columns as float64
                old[name] = narrowed if narrowed.astype(np.float64).equals(before) else before
            elif before.dtype.kind != after.dtype.kind:  # booleans that gain a null stay booleans
                old[name], new[name] = (
                    values.astype("Int64") if values.dtype.kind == "b" else values
                    for values in (before, after)
                )
        elif all(isinstance(values.dtype, pd.DatetimeTZDtype) for values in (before, after)):
            old[name] = before.astype(after.dtype)
        elif (
            describe_value_type(after) == "numbers"
            and describe_value_type(before) == "text"
            and _is_mostly_numbers(before)
        ):
            old[name] = _parse_numbers(before)  # it was text because of a few bad values
        elif None not in value_types:
            old[name], new[name] = to_key_text(before), to_key_text(after)
    return old, new


def align_columns(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return `old` with the columns of `new`, typed so that the two can be concatenated."""
    columns = {}
    for name in new:
        if name not in old or describe_value_type(old[name]) is None:
            columns[name] = take_values(new[name], np.full(len(old), -1))
        else:
            columns[name] = old[name].reset_index(drop=True)
    return pd.DataFrame(columns, copy=False)


def _unify_nested(before: pd.Series, after: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return both columns in one type. A nested column is read as JSON text while nothing references it."""
    if not is_nested(after):
        return to_json_text(before), to_key_text(after)
    data_type = after.dtype.pyarrow_dtype
    if is_nested(before):
        # A field that the source has dropped keeps its past values.
        schemas = [pa.schema({"value": values.dtype.pyarrow_dtype}) for values in (after, before)]
        with suppress(pa.ArrowException):
            data_type = pa.unify_schemas(schemas, promote_options="permissive").field("value").type
    return cast_nested(before, data_type), cast_nested(after, data_type)


def _is_mostly_numbers(text: pd.Series) -> bool:
    return count_numbers(text) > MIN_NUMBER_SHARE * text.count()


def _match_numbers(text: pd.Series) -> pd.Series:
    return to_key_text(text).str.fullmatch(NUMBER_PATTERN, na=False)


def _parse_numbers(text: pd.Series) -> pd.Series:
    """Parse the numbers in `text` exactly, with null for any other value."""
    numbers = to_key_text(text).where(_match_numbers(text))
    is_integer = numbers.dropna().str.fullmatch(INTEGER_PATTERN).all()
    parsed = pc.cast(pa.array(numbers), pa.int64() if is_integer else pa.float64())
    return parsed.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
