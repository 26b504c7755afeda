"""Row-wise expressions in DuckDB's SQL: `where` filters, derived columns and the `expression` kind."""

from contextlib import suppress
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator

from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.core.sparse import to_dense
from featureproof.transforms.core.sql_database import get_connection
from featureproof.transforms.core.sql_parser import parse_expression
from featureproof.transforms.core.sql_rewriter import rewrite_expression
from featureproof.transforms.core.time_parsing.infinity import clamp_times

NULLABLE_DTYPES = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
INTEGERS_WITH_FRACTIONS = pd.ArrowDtype(pa.float64())
"""The dtype of an integer column in which some rows have a fraction.

SQL reads its other rows as integers, so that the result of `//` or of a cast does not depend on the batch.
"""


def _validate_expression(sql: str) -> str:
    parse_expression(sql)
    return sql


Sql = Annotated[str, AfterValidator(_validate_expression)]
"""A deterministic row-wise expression. It cannot read other rows, files, the clock or random numbers."""


def get_referenced_columns(sql: str) -> tuple[str, ...]:
    """Return the distinct columns that `sql` reads, as written: `amount`, `row.price`, `customers.income`."""
    return parse_expression(sql).columns


def evaluate_expression(sql: str, frame: pd.DataFrame, timezone: str, location: str) -> pd.Series:
    """Return the value of `sql` for each row of `frame`, on the frame's index.

    Column names match exactly, or else case-insensitively. NaN is treated as null. Division by zero, the
    logarithm of zero and infinite results are null. Time functions and timezone-aware results use `timezone`.
    `location` prefixes error messages.
    """
    mixed = [name for name, dtype in frame.dtypes.items() if dtype == INTEGERS_WITH_FRACTIONS]
    if mixed:
        return _evaluate_by_row_type(sql, frame, mixed, timezone, location)
    values = _execute_sql(sql, frame, timezone, location)
    series = _to_pandas(values, timezone)
    if series is None:
        raise FeatureproofError(
            f'{location}: "{sql}" has the unsupported type {values.type}. Return a number, text, '
            "a boolean, a date or a timestamp; date_diff('day', a, b) or epoch(b - a) measures an interval."
        )
    series.index, series.name = frame.index, None
    return series


def evaluate_condition(sql: str, frame: pd.DataFrame, timezone: str, location: str) -> np.ndarray:
    """Return whether each row of `frame` satisfies the condition `sql`. Null counts as false."""
    values = _execute_sql(sql, frame, timezone, location)
    if not (pa.types.is_boolean(values.type) or pa.types.is_null(values.type)):
        raise FeatureproofError(
            f'{location}: "{sql}" has type {values.type}, not boolean. Write a condition, such as amount > 0.'
        )
    return np.array(values.cast(pa.bool_()).fill_null(False), dtype=bool)


def _evaluate_by_row_type(
    sql: str, frame: pd.DataFrame, mixed: list[str], timezone: str, location: str
) -> pd.Series:
    """Evaluate `sql` once per combination of integer and fractional values in the columns `mixed`."""
    floats = frame[mixed].fillna(0).to_numpy(np.float64)
    is_fractional = (np.floor(floats) != floats) | (np.abs(floats) >= 2**63)
    # The first combination is all integers, even without such a row: it decides the type of the result.
    combinations, codes = np.unique(np.insert(is_fractional, 0, False, axis=0), axis=0, return_inverse=True)
    parts = []
    for code, combination in enumerate(combinations):
        dtypes = dict(zip(mixed, np.where(combination, "float64", "Int64").tolist(), strict=True))
        parts.append(evaluate_expression(sql, frame[codes[1:] == code].astype(dtypes), timezone, location))
    if parts[0].dtype.kind == "i" and any(part.dtype.kind == "f" for part in parts):
        parts = [part.astype(INTEGERS_WITH_FRACTIONS) for part in parts]
    return pd.concat(parts).iloc[np.argsort(np.argsort(codes[1:], kind="stable"))]


def _execute_sql(sql: str, frame: pd.DataFrame, timezone: str, location: str) -> pa.ChunkedArray:
    import duckdb

    try:
        parsed = parse_expression(sql)
        arrays = [_to_arrow(_resolve_column(frame, name)) for name in parsed.columns]
        # A constant reads no column, but still needs one value per row.
        table = pa.table(arrays or [pa.nulls(len(frame))], names=list(parsed.aliases) or ["placeholder"])
        text = rewrite_expression(parsed.text, table.schema, timezone)
        return get_connection(timezone).from_arrow(table).project(text).to_arrow_table().column(0)
    except RecursionError:
        raise FeatureproofError(
            f"{location}: the expression is nested too deeply. Split it into several"
        ) from None
    except ValueError as error:
        raise FeatureproofError(f"{location}: {error}") from None
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise FeatureproofError(
            f'{location}: "{sql}" failed: {reason}. '
            "Check the columns' types, which a table's `types` can set, as in `types: {code: text}`; "
            "try_cast(x AS DOUBLE) gives null for a value that does not convert."
        ) from None


def _resolve_column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name in frame.columns:
        return frame[name]
    matches = [column for column in frame.columns if str(column).casefold() == name.casefold()]
    if len(matches) == 1:
        return frame[matches[0]]
    if matches:
        raise ValueError(
            f'"{name}" could be {" or ".join(matches)}. Write it in the same case as the column.'
        )
    raise ValueError(f'there is no column "{name}". {suggest_correction(name, frame.columns)}')


def _to_arrow(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    try:
        values = pa.array(to_dense(column), from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f'column "{column.name}" mixes types ({error}). Give it one type.') from None
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return _widen_type(values)


def _widen_type(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Widen integers to 64 bits, so that overflow is independent of the file format; float16 to float32."""
    if pa.types.is_integer(values.type) and values.type.bit_width < 64:
        return values.cast(pa.int64())
    if pa.types.is_float16(values.type):
        return values.cast(pa.float32())
    return values


def _to_pandas(values: pa.ChunkedArray, timezone: str) -> pd.Series | None:
    """Convert `values` to a supported pandas dtype. Return None if their Arrow type has none."""
    values = _widen_type(values)
    arrow_type = values.type
    if pa.types.is_decimal(arrow_type):
        for integer_type in (
            (pa.int64(), pa.uint64()) if arrow_type.scale == 0 else ()
        ):  # HUGEINT arrives as this
            with suppress(pa.ArrowInvalid):
                return _to_pandas(values.cast(integer_type), timezone)
        # Cast through a string, because Arrow's direct cast turns 0.3 into 0.30000000000000004.
        return _to_pandas(values.cast(pa.string()).cast(pa.float64()), timezone)
    if pa.types.is_floating(arrow_type) or pa.types.is_null(arrow_type):
        numbers = (values.cast(pa.float64()) if pa.types.is_null(arrow_type) else values).to_numpy()
        return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), copy=False)
    if arrow_type in NULLABLE_DTYPES:
        return (
            values.to_pandas(types_mapper=NULLABLE_DTYPES.get)
            if values.null_count
            else pd.Series(values.to_numpy())
        )
    if pa.types.is_timestamp(arrow_type):
        return (
            clamp_times(values).cast(pa.timestamp("us", arrow_type.tz and timezone), safe=False).to_pandas()
        )
    if pa.types.is_date(arrow_type):
        return pd.Series(clamp_times(values), dtype=pd.ArrowDtype(pa.date32()))
    if (
        pa.types.is_string(arrow_type)
        or pa.types.is_large_string(arrow_type)
        or pa.types.is_dictionary(arrow_type)
    ):
        return pd.Series(values.cast(pa.large_string()), dtype="str")
    return None
