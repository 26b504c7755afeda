"""The result type of the time parsers, and functions that they share."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featureproof.transforms.core.errors import InvalidValueError

type Column = pa.Array | pa.ChunkedArray
NULL_TIME = np.iinfo(np.int64).min
# In microseconds. A margin of one day keeps both within the years 1 to 9999 in every time zone.
POSITIVE_INFINITY = int(np.datetime64("9999-12-31", "us").astype(np.int64))
NEGATIVE_INFINITY = int(np.datetime64("0001-01-02", "us").astype(np.int64))


@dataclass(frozen=True)
class ParsedTimes:
    """A parsed time column, before naive values are localized."""

    microseconds: NDArray[np.int64]
    """Microseconds since 1970: UTC where `has_timezone`, else local time. `NO_TIME` for null."""
    is_date_only: NDArray[np.bool_]
    """Whether each value is a date without a time of day."""
    has_timezone: NDArray[np.bool_]
    """Whether each value has a UTC offset or is an epoch value."""


def build_uniform_times(
    microseconds: NDArray[np.int64], *, is_date_only: bool | NDArray[np.bool_], has_timezone: bool
) -> ParsedTimes:
    """Return `ParsedTimes` with the given flags set for every non-null value."""
    is_present = microseconds != NULL_TIME
    return ParsedTimes(microseconds, is_present & is_date_only, is_present & has_timezone)


def raise_if_invalid(is_invalid: NDArray[np.bool_], message: str) -> None:
    """Raise `InvalidValueError` with `message` for the first row at which `is_invalid` is true."""
    if is_invalid.any():
        raise InvalidValueError(message, int(is_invalid.argmax()))


def match_pattern(text: Column, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)
