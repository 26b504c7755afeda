"""Converting DECIMAL values without rounding integers or keys."""

import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.file_batch import TEXT, Column
from featureproof.io.number_parsing import is_all_true, match_pattern


def convert_decimals(column: Column, *, is_key: bool) -> Column:
    """Convert Arrow decimals, or their text, to int64 if all are integers and otherwise to float64.

    The result is text for integers beyond 64 bits and, with `is_key`, where float64 would lose a digit.
    """
    if pa.types.is_decimal(column.type):
        try:
            column[:64].cast(pa.int64())  # Arrow fails slowly, so a few values are tried first
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            # Arrow writes a zero of scale 10 as 0E-10.
            column = pc.replace_substring_regex(column.cast(TEXT), r"^0E-\d+$", "0")
    integer_pattern = r"^-?\d+(\.0*)?$"
    if is_all_true(match_pattern(column[:64], integer_pattern)) and is_all_true(
        match_pattern(column, integer_pattern)
    ):
        digits = _strip_trailing_zeros(column)
        try:
            return digits.cast(pa.int64())
        except pa.ArrowInvalid:
            return digits
    # Arrow's direct cast from decimal can miss the nearest float, and then `price = 19.99` matches nothing.
    floats = column.cast(pa.float64())
    if not is_key:
        return floats
    digits = _strip_trailing_zeros(column)
    return floats if is_all_true(pc.equal(floats.cast(TEXT), digits)) else digits


def _strip_trailing_zeros(text: Column) -> Column:
    return pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
