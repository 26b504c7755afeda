"""Column type conversion: to the declared type, or to a type inferred from all of the column's values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.file_batch import TEXT, Column, ReadRequest
from featureproof.io.normalization import normalize_text
from featureproof.io.number_parsing import (
    MAX_EXACT_FLOAT_INTEGER,
    has_leading_zeros,
    is_all_true,
    is_any_true,
    looks_like_number,
    match_pattern,
    parse_formatted_numbers,
    parse_plain_numbers,
    raise_if_invalid,
    sample_values,
)
from featureproof.transforms.core.errors import InvalidValueError
from featureproof.transforms.core.time_parsing.infinity import is_infinity
from featureproof.transforms.core.time_parsing.layouts import looks_like_time
from featureproof.transforms.core.time_parsing.parse import parse_arrow_times
from featureproof.transforms.core.time_parsing.parsed_times import NULL_TIME

UNIVERSAL_NULL_MARKS = ("", r"\N")
# Null only among numbers, times and booleans. In a text column NA may be Namibia, and Null a surname.
NON_TEXT_NULL_MARKS = (
    *("NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "Null", "null", "(null)", "None", "none"),
    *("NaN", "nan", "NaT", "0000-00-00", "0000-00-00 00:00:00"),
)
TRUE_LITERALS = ("true", "yes", "t", "y", "on", "1", "1.0")
FALSE_LITERALS = ("false", "no", "f", "n", "off", "0", "0.0")


def convert_column(
    column: Column, name: str, request: ReadRequest, *, is_untyped: bool, is_locale_ambiguous: bool
) -> Column:
    """Return `column` in its declared type or, for untyped text, in the type that all its values share.

    Null marks become nulls. With `is_locale_ambiguous`, "." is not assumed to be the decimal mark. Raises
    `InvalidValueError` for an unparseable value in a column that `request` names or declares a type for.
    """
    source = request.source
    declared_type = _get_declared_type(name, request)
    null_marks = source.null_marks or []
    if pa.types.is_dictionary(column.type) and (declared_type or null_marks):
        column = column.cast(TEXT)
    column = _replace_with_nulls(
        column if all(map(str.isascii, null_marks)) else normalize_text(column), null_marks
    )
    if column.type != TEXT:
        return _cast_to_declared_type(column, declared_type, name, request) if declared_type else column
    if not (is_untyped or declared_type):
        return column

    if declared_type is None and name in request.text_columns:
        return _normalize_mixed_times(
            _replace_with_nulls(pc.utf8_trim_whitespace(column), [*UNIVERSAL_NULL_MARKS, *null_marks])
        )

    point_is_usual = source.decimal == "." or not (source.decimal or is_locale_ambiguous)
    # Fast path: most numeric columns need no cleaning, which costs more than parsing.
    numbers = (
        parse_plain_numbers(column) if declared_type is None and column.null_count < len(column) else None
    )
    if numbers is not None and (
        numbers.type == pa.int64() or (point_is_usual and name not in request.key_columns)
    ):
        return _replace_with_nulls(numbers, null_marks)

    if declared_type == "text" and not is_untyped:
        return column
    text = _replace_with_nulls(pc.utf8_trim_whitespace(column), [*UNIVERSAL_NULL_MARKS, *null_marks])
    if declared_type == "text":
        return text
    values = _replace_with_nulls(text, NON_TEXT_NULL_MARKS)
    if declared_type in ("integer", "number"):
        numbers = parse_plain_numbers(values) if point_is_usual else None
        if numbers is None:
            numbers = parse_formatted_numbers(values, source.decimal, default_to_decimal_point=point_is_usual)
        values = _replace_with_nulls(numbers, null_marks)
    if declared_type:
        return _cast_to_declared_type(values, declared_type, name, request)
    if values.null_count == len(values):
        return text if name in request.key_columns or text.null_count < len(text) else pa.nulls(len(text))
    if name in request.key_columns:
        raise_if_invalid(
            match_pattern(values, r"^\d[.,]\d+E\+\d\d$"),
            "is a key that a spreadsheet has rounded to scientific notation. "
            " Export it again with the column formatted as text.",
        )
    try:
        inferred = (
            _infer_key_column(values)
            if name in request.key_columns
            else _infer_column(values, source.decimal, point_is_usual)
        )
    except InvalidValueError:
        if name in request.referenced_columns and name not in request.key_columns:
            raise
        return text
    return text if inferred is None else _replace_with_nulls(inferred, null_marks)


def _normalize_mixed_times(text: Column) -> Column:
    """Return `text` unchanged, or as ISO 8601 text if it mixes dates, naive times and times with offsets."""
    values = _replace_with_nulls(text, NON_TEXT_NULL_MARKS)
    with suppress(InvalidValueError):
        if _is_mostly_times(sample_values(values)) and (times := _parse_times(values, None)).type == TEXT:
            return times
    return text


def _is_mostly_times(sample: Column) -> bool:
    """Return whether most finite values of `sample`, which has no nulls, look like times."""
    finite = sample.filter(pc.invert(is_infinity(sample)))
    # Databases write an infinite time as "infinity", and an infinite float as "Infinity" or "inf".
    return (
        _is_mostly_matching(finite, looks_like_time)
        if len(finite)
        else is_any_true(match_pattern(sample, "infinity"))
    )


def _get_declared_type(name: str, request: ReadRequest) -> str | None:
    if name in request.time_columns or name in request.source.time_formats:
        return "time"
    return request.source.types.get(name, "boolean" if name in request.boolean_columns else None)


def _cast_to_declared_type(column: Column, declared_type: str, name: str, request: ReadRequest) -> Column:
    """Cast `column` to `declared_type`. Numeric text must already be parsed."""
    column_type = column.type
    if declared_type == "time":
        is_time = pa.types.is_timestamp(column_type) or pa.types.is_date(column_type)
        time_format = request.source.time_formats.get(name)
        if time_format == "%y%m%d" and column_type != TEXT and not is_time:
            # Stored as numbers, the years 2000 to 2009 have lost their leading zeros.
            column = pc.ascii_lpad(column.cast(TEXT), 6, "0")
        return column if is_time else _parse_times(column, time_format)
    if declared_type == "boolean":
        return column if column_type == pa.bool_() else _parse_booleans(column.cast(TEXT))
    if declared_type == "integer":
        return _cast_to_integers(column)
    if declared_type == "number" and column_type == pa.float32():
        return column
    return column.cast(TEXT if declared_type == "text" else pa.float64(), safe=False)


def _replace_with_nulls(column: Column, null_marks: Sequence[str]) -> Column:
    """Replace `null_marks` with nulls. Numbers match by value, so -999 also matches -999.0."""
    if not null_marks:
        return column
    mark_texts = pa.array(null_marks, TEXT)
    if column.type in (pa.int64(), pa.float32(), pa.float64()):
        numbers = mark_texts.filter(match_pattern(mark_texts, r"^-?\d+(\.\d+)?(e[-+]?\d+)?$"))
        if column.type == pa.int64():
            decimals = map(Decimal, numbers.to_pylist())
            numbers = pa.array(
                [int(number) for number in decimals if -(2**63) <= number < 2**63 and number % 1 == 0]
            )
        is_null_mark = pc.is_in(column, numbers.cast(column.type))
    elif column.type in (TEXT, pa.date32()):
        is_null_mark = pc.is_in(column.cast(TEXT), mark_texts)
    else:
        return column
    return (
        pc.if_else(is_null_mark, pa.scalar(None, column.type), column)
        if is_any_true(is_null_mark)
        else column
    )


def _infer_key_column(values: Column) -> Column | None:
    """Return a key column as integers or times, or `None` if it must stay text.

    Keys are never parsed as floats: 1.10 is not 1.1, and 2E5 may be a product code.
    """
    integer_pattern = r"^-?\d+(\.0+)?$"
    if is_all_true(match_pattern(values[:64], integer_pattern)) and is_all_true(
        match_pattern(values, integer_pattern)
    ):
        return parse_plain_numbers(pc.replace_substring_regex(values, r"\.0+$", ""))
    return _parse_times(values, None) if is_all_true(looks_like_time(values[:64])) else None


def _infer_column(values: Column, decimal: str | None, point_is_usual: bool) -> Column | None:
    """Return `values` as numbers, times or booleans, or `None` if they are text.

    Raises `InvalidValueError` if most values are numbers or times but one is not.
    """
    if point_is_usual and (numbers := parse_plain_numbers(values)) is not None:
        return numbers
    sample = sample_values(values)
    if _is_mostly_times(sample):
        return _parse_times(values, None)
    if _is_mostly_matching(sample, looks_like_number):
        # Postcodes, phone numbers and long identifiers are not quantities.
        if (
            has_leading_zeros(values)
            or is_all_true(match_pattern(sample, r"^\+\d{7,}$"))
            or _has_int64_overflow(values)
        ):
            return None
        return parse_formatted_numbers(values, decimal, default_to_decimal_point=point_is_usual)
    if is_all_true(match_pattern(sample, "(?i)^(true|false|yes|no)$")):
        words = set(pc.unique(values).drop_null().to_pylist())
        # A column of only "NO" may be the country code of Norway.
        if words != {"NO"} and {word.lower() for word in words} <= {"true", "false", "yes", "no"}:
            return _parse_booleans(values)
    return None


def _has_int64_overflow(values: Column) -> bool:
    return is_all_true(pc.ascii_is_decimal(values)) and parse_plain_numbers(values) is None


def _is_mostly_matching(values: Column, predicate: Callable[[Column], Column]) -> bool:
    """Return whether `predicate` holds for at least half of the values, or of the distinct values.

    Distinct values count too, because one placeholder word may fill most rows of a numeric column.
    """
    return any(pc.mean(predicate(subset)).as_py() >= 0.5 for subset in (values, pc.unique(values)))


def _parse_booleans(values: Column) -> Column:
    word_indices = pc.index_in(pc.ascii_lower(values), pa.array(TRUE_LITERALS + FALSE_LITERALS))
    raise_if_invalid(
        pc.and_(pc.is_valid(values), pc.is_null(word_indices)),
        "is not true or false. Write true/false, yes/no or 1/0, or list it in the table's `null_marks`.",
    )
    return pc.less(word_indices, len(TRUE_LITERALS))


def _cast_to_integers(numbers: Column) -> Column:
    if pa.types.is_floating(numbers.type):
        numbers = numbers.cast(pa.float64())
        is_invalid = pc.or_(
            pc.not_equal(pc.floor(numbers), numbers), pc.greater(pc.abs(numbers), MAX_EXACT_FLOAT_INTEGER)
        )
        raise_if_invalid(
            is_invalid,
            "is not a 64-bit integer. Correct it, or set `types: {COLUMN: number}` (or text).",
        )
    return numbers.cast(pa.int64())


def _parse_times(values: Column, time_format: str | None) -> Column:
    """Parse dates, naive timestamps or UTC timestamps. A mix of these is returned as ISO 8601 text."""
    times = parse_arrow_times(values, time_format)
    is_null = times.microseconds == NULL_TIME
    timestamps = pa.array(times.microseconds, pa.timestamp("us"), mask=is_null)
    if not (times.is_date_only.any() or times.has_timezone.any()):
        return timestamps
    if (times.is_date_only | is_null).all():
        return timestamps.cast(pa.date32())
    if (times.has_timezone | is_null).all():
        return timestamps.cast(pa.timestamp("us", "UTC"))
    utc_text = timestamps.cast(pa.timestamp("us", "UTC")).cast(TEXT)
    return pc.if_else(
        times.is_date_only,
        timestamps.cast(pa.date32()).cast(TEXT),
        pc.if_else(times.has_timezone, utc_text, timestamps.cast(TEXT)),
    )
