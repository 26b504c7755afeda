"""Parsing formatted numbers: decimal commas, thousands separators, currency signs and percentages."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.file_batch import TEXT, Column
from featureproof.transforms.core.errors import InvalidValueError

MAX_EXACT_FLOAT_INTEGER = float(2**53)
SAMPLE_SIZE = 1000
_DIGITS_PATTERN = r"(?:\d[\d.,'’\p{Zs}]*|[.,]\d+)(?:[eE][-+]?\d+)?"  # noqa: RUF001
_FORMATTED_NUMBER_PATTERN = (
    rf"^\(?[-+\x{{2212}}]?(?:\p{{Sc}}\p{{Zs}}?)?-?"
    rf"(?:{_DIGITS_PATTERN}|(?i:inf|infinity))\p{{Zs}}?[\p{{Sc}}%]?[-)]?$"
)
_PLAIN_NUMBER_PATTERN = r"^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?$"
_TEXT_TYPE_HINT = "set `types: {COLUMN: text}` if the column is a category."
_GROUPED_NUMBER_TEMPLATE = (
    r"^[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:G\d{2,3})*G\d{3})(?:D\d*)?|D\d+|(?i:inf|infinity))(?:[eE][-+]?\d+)?$"
)


def match_pattern(text: Column, pattern: str) -> Column:
    """Return a mask of the values that contain the regular expression `pattern`; null for a null."""
    return pc.match_substring_regex(text, pattern)


def is_all_true(mask: Column) -> bool:
    """Return whether every non-null value of `mask` is true."""
    return pc.all(mask, min_count=0).as_py()


def is_any_true(mask: Column) -> bool:
    """Return whether any value of `mask` is true."""
    return pc.any(mask, min_count=0).as_py()


def raise_if_invalid(is_invalid: Column, message: str) -> None:
    """Raise `InvalidValueError` with `message` for the first row where `is_invalid` is true."""
    if is_any_true(is_invalid):
        raise InvalidValueError(message, pc.index(is_invalid, True).as_py())


def sample_values(column: Column) -> Column:
    """Return at most `SAMPLE_SIZE` evenly spaced non-null values of `column`."""
    non_null = column.drop_null()
    step = len(non_null) // SAMPLE_SIZE + 1
    return non_null if step == 1 else non_null.take(np.arange(0, len(non_null), step))


def looks_like_number(text: Column) -> Column:
    """Return a mask of the values that are numbers in any supported notation."""
    return match_pattern(text, _FORMATTED_NUMBER_PATTERN)


def has_leading_zeros(text: Column) -> bool:
    """Return whether `text` contains a value such as 007, which indicates codes and not quantities."""
    # Exactly the values that start with 0 and another digit sort between these two.
    has_zero_prefix = pc.and_(
        pc.greater_equal(text, pa.scalar("00", TEXT)), pc.less(text, pa.scalar("0:", TEXT))
    )
    return is_any_true(has_zero_prefix) and is_any_true(
        match_pattern(text.filter(has_zero_prefix), r"^[\d.]+$")
    )


def parse_plain_numbers(text: Column) -> Column | None:
    """Parse unformatted numbers such as -1.5e3. Return `None` if any value has another notation."""
    # Arrow fails slowly, so a few values are tried first.
    if not is_all_true(match_pattern(text[:SAMPLE_SIZE], _PLAIN_NUMBER_PATTERN)) or has_leading_zeros(text):
        return None
    try:
        return _parse_digits(text)
    except pa.ArrowInvalid:
        return None


def parse_formatted_numbers(text: Column, decimal: str | None, *, default_to_decimal_point: bool) -> Column:
    """Parse numbers that share one notation, or raise `InvalidValueError`.

    If `decimal` is `None`, the decimal mark is inferred from the values. A value such as 1.250 is ambiguous
    unless `point_is_usual`, which makes "." the default.
    """
    raise_if_invalid(
        pc.invert(looks_like_number(text)),
        f"is not a number. Correct it, list it in the table's `null_marks`, or {_TEXT_TYPE_HINT}",
    )
    units = pc.replace_substring_regex(text, r"[^\p{Sc}%]+", "")
    if distinct_units := [unit for unit in pc.unique(units).to_pylist() if unit]:
        allowed_units = ["%"] if "%" in distinct_units else [distinct_units[0], ""]
        has_other_unit = pc.and_(pc.is_valid(text), pc.invert(pc.is_in(units, pa.array(allowed_units))))
        raise_if_invalid(
            has_other_unit,
            f'is not in "{allowed_units[0]}", the unit of other values. Use one unit per column.',
        )
    text = pc.replace_substring_regex(text, r"\p{Zs}?[\p{Sc}%]\p{Zs}?", "")
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$|^\x{2212}", r"-\1\2")

    matches_by_mark = {
        mark: match_pattern(text, _build_grouped_pattern(mark)) for mark in ([decimal] if decimal else ".,")
    }
    mark = max(matches_by_mark, key=lambda mark: pc.sum(matches_by_mark[mark], min_count=0).as_py())
    raise_if_invalid(
        pc.invert(matches_by_mark[mark]),
        f'is not a number with "{mark}" as its decimal mark. Correct it, set `decimal`, or {_TEXT_TYPE_HINT}',
    )
    if not decimal and is_all_true(matches_by_mark[","]) and is_all_true(matches_by_mark["."]):
        raise_if_invalid(
            match_pattern(text, "," if default_to_decimal_point else "[.,]"),
            "is ambiguous: its separator could be a decimal mark or a thousands separator. "
            'Set `decimal: "."` or `decimal: ","` on the table.',
        )
    digits = pc.replace_substring(pc.replace_substring_regex(text, rf"^\+|[^-+\w{mark}]", ""), ",", ".")
    numbers = _parse_digits(digits)
    if numbers is None or distinct_units == ["%"]:
        return pc.divide(digits.cast(pa.float64()), 100.0 if distinct_units == ["%"] else 1.0)
    return numbers


def _build_grouped_pattern(decimal: str) -> str:
    thousands_separator = "," if decimal == "." else "."
    return _GROUPED_NUMBER_TEMPLATE.replace("G", rf"[{thousands_separator}'\x{{2019}}\p{{Zs}}]").replace(
        "D", f"[{decimal}]"
    )


def _is_all_integers(digits: Column) -> bool:
    return is_all_true(pc.ascii_is_decimal(digits)) or is_all_true(
        pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-"))
    )


def _parse_digits(digits: Column) -> Column | None:
    """Parse integers or floats. Return `None` for integers beyond 64 bits, which must be identifiers."""
    if not _is_all_integers(digits[:SAMPLE_SIZE]) or not _is_all_integers(digits):
        floats = digits.cast(pa.float64())
        if not is_any_true(pc.greater_equal(pc.abs(floats), MAX_EXACT_FLOAT_INTEGER)):
            return floats
        if not is_all_true(match_pattern(digits, r"^-?\d+(\.0*)?$|(?i)^nan$")):
            return floats
        digits = pc.replace_substring_regex(digits, r"\.0*$", "")
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
