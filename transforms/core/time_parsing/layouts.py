"""Human-readable date and time layouts, such as `1 Mar 2025` and `01/03/2025 9:30 pm`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featureproof.transforms.core.durations import DAY, SECOND
from featureproof.transforms.core.errors import InvalidValueError
from featureproof.transforms.core.time_parsing.parsed_times import (
    NULL_TIME,
    Column,
    ParsedTimes,
    raise_if_invalid,
)

DATE_ORDER_HINT = (
    "Write dates as 2024-01-25, or set `time_formats: {COLUMN: day_first}` (or month_first) on the table."
)
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTHS += ["october", "november", "december"]
_MONTH_NAMES = [*_MONTHS, *(month[:3] for month in _MONTHS), "sept"]
_MONTH_NUMBERS = np.array([*range(1, 13), *range(1, 13), 9, 0])
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME_OF_DAY = (
    r"(?:(?:t|,? +(?:at )?)(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+))?)?)? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?)?"
)
_DATE_LAYOUTS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<name>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<name>[a-z]{3,9})\.?[-/ ]+(?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]+(?P<year>\d{4}|\d\d)",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
)


def looks_like_time(text: Column) -> Column:
    """Return whether each string starts with a date that cannot be a number, a code or a version (1.2.10)."""
    month = f"(?:{'|'.join(_MONTH_NAMES)})"
    dates = (
        r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
        rf"|\d\d?[a-z.]{{0,2}}[-/ ]{month}\.?,?[-/ ]\d{{2,4}}|{month}\.? \d\d?[a-z]{{0,2}},? \d{{4}}"
    )
    return pc.match_substring_regex(text, rf"^{_WEEKDAY}(?:{dates})(?:$|[t, ]+(?:at )?\d)", ignore_case=True)


def parse_date_layouts(text: pa.Array, order: str | None) -> ParsedTimes:
    """Parse lowercase `text` in any mix of `_DATE_LAYOUTS`. `order` is `day_first`, `month_first` or None."""
    microseconds = np.full(len(text), NULL_TIME)
    is_date_only, has_timezone = np.zeros((2, len(text)), dtype=bool)
    unparsed_rows = np.arange(len(text))
    for layout in _DATE_LAYOUTS:
        groups = pc.extract_regex(text.take(unparsed_rows), f"^{_WEEKDAY}{layout}{_TIME_OF_DAY}$")
        is_matched = groups.is_valid().to_numpy(zero_copy_only=False)
        rows, unparsed_rows = unparsed_rows[is_matched], unparsed_rows[~is_matched]
        if len(rows):
            try:
                times = _assemble_times(groups.drop_null(), order)
            except InvalidValueError as error:
                raise InvalidValueError(str(error), rows[error.row]) from None
            microseconds[rows], is_date_only[rows], has_timezone[rows] = (
                times.microseconds,
                times.is_date_only,
                times.has_timezone,
            )
    raise_if_invalid(
        microseconds == NULL_TIME,
        "is not a date or time. Write it as 2024-01-25 09:30, list it in the table's `null_marks`, "
        'or give its pattern, such as `time_formats: {COLUMN: "%d.%m.%Y %Hh%M"}`.',
    )
    return ParsedTimes(microseconds, is_date_only, has_timezone)


def _assemble_times(parts: pa.StructArray, order: str | None) -> ParsedTimes:
    """Build times from the regex groups of one layout; `NO_TIME` for an invalid date or time of day."""

    def get_integer_group(name: str) -> NDArray[np.int64]:
        return pc.ascii_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    def is_group_equal(name: str, value: str) -> NDArray[np.bool_]:
        return pc.equal(parts.field(name), value).to_numpy(zero_copy_only=False)

    year = get_integer_group("year")
    if "first" in parts.type.names:
        first_field, second_field = get_integer_group("first"), get_integer_group("next")
        if order is None:
            is_padded = pc.min(pc.binary_length(parts.field("first"))).as_py() == 2
            order = _infer_date_order(
                first_field, second_field, year_may_lead=is_padded and bool(year.max() <= 31)
            )
        day, month = (first_field, second_field) if order == "day_first" else (second_field, first_field)
    elif "name" in parts.type.names:
        names = pc.index_in(parts.field("name"), pa.array(_MONTH_NAMES)).fill_null(-1)
        day, month = get_integer_group("day"), _MONTH_NUMBERS[names.to_numpy()]
    else:
        day, month = get_integer_group("day"), get_integer_group("month")
    # Two-digit years run from 1969 to 2068, as in POSIX strptime.
    is_short_year = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = np.where(is_short_year, (year + 31) % 100 + 1969, year)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)

    hour, minute, second, zone_hour = (
        get_integer_group("hour"),
        get_integer_group("minute"),
        get_integer_group("second"),
        get_integer_group("zone_hour"),
    )
    is_twelve_hour = ~is_group_equal("half", "")
    is_valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_valid &= (hour <= np.where(is_twelve_hour, 12, 23)) & (minute < 60) & (second < 60) & (zone_hour < 24)
    hour = np.where(is_twelve_hour, hour % 12 + 12 * is_group_equal("half", "p"), hour)
    offset = (zone_hour * 60 + get_integer_group("zone_minute")) * np.where(
        is_group_equal("sign", "-"), -1, 1
    )
    fraction = pc.utf8_slice_codeunits(pc.ascii_rpad(parts.field("fraction"), 6, "0"), 0, 6).cast(pa.int64())
    microseconds = days.view(np.int64) * DAY + ((hour * 60 + minute - offset) * 60 + second) * SECOND
    has_timezone = ~(is_group_equal("utc", "") & is_group_equal("sign", ""))
    return ParsedTimes(
        np.where(is_valid, microseconds + fraction.to_numpy(), NULL_TIME),
        is_group_equal("hour", ""),
        has_timezone,
    )


def _infer_date_order(
    first_field: NDArray[np.int64], second_field: NDArray[np.int64], *, year_may_lead: bool
) -> str:
    """Return `day_first` or `month_first`, inferred from fields above 12. Raise if the order is ambiguous."""
    days_first, months_first = first_field > 12, second_field > 12
    if days_first.any() and months_first.any():
        is_minority = min(months_first, days_first, key=np.count_nonzero)
        raise_if_invalid(
            is_minority, "has a different day/month order than other values. Use one order in the column."
        )
    if months_first.any():
        return "month_first"
    if not days_first.any():
        raise_if_invalid(
            first_field != second_field,
            f"is ambiguous: the day/month order cannot be inferred. {DATE_ORDER_HINT}",
        )
    elif year_may_lead:
        raise_if_invalid(
            days_first, f"is ambiguous: its first field could be the day or the year. {DATE_ORDER_HINT}"
        )
    return "day_first"
