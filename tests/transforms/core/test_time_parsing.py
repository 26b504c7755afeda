import random
from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.time_parsing.parse import parse_times
from featureproof.transforms.core.time_parsing.parsed_times import NULL_TIME

EPOCH = datetime(1970, 1, 1)


def parse_to_strings(values, format=None):
    """Parse `values` and format each as a date, a UTC time ending in Z, or a naive local time."""
    times = parse_times(values if isinstance(values, pd.Series) else pd.Series(values), "t.at", format)
    found = []
    for micros, bare, zoned in zip(
        times.microseconds.tolist(), times.is_date_only, times.has_timezone, strict=True
    ):
        time = None if micros == NULL_TIME else EPOCH + timedelta(microseconds=micros)
        found.append(time.date() if bare else f"{time.isoformat()}Z" if zoned else time)
    return found


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%Y/%m/%d %H:%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S"),
        *(
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M:%S %p",
            "%d.%m.%Y, %H:%M",
            "%d-%b-%y %H:%M",
            "%a, %d %b %Y %H:%M",
        ),
        *("%B %d, %Y at %I:%M%p", "%Y-%m-%d", "%Y%m%d", "%m/%d/%y", "%d%b%Y", "%A %d %B %Y"),
    ],
)
def test_common_layouts_match_strptime(layout):
    generator = random.Random(0)
    strings = [(EPOCH + timedelta(seconds=generator.uniform(0, 2.5e9))).strftime(layout) for _ in range(300)]
    expected = [datetime.strptime(text, layout) for text in strings]
    if "%M" not in layout:
        expected = [time.date() for time in expected]
    assert parse_to_strings([*strings, None, " "]) == [*expected, None, None]
    assert parse_to_strings(strings) == parse_to_strings(strings, layout) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("2025-03-01T09:30:00Z", "2025-03-01 10:30+01", "2025-03-01 15:00:00 +0530", "2025-03-01 09:30 UTC"),
        *("1 Mar 2025 4:30 am GMT-5", "2025-03-01T09:30:00.000000999Z"),
    ],
)
def test_value_with_an_offset_is_timezone_aware(text):
    assert parse_to_strings([text]) == ["2025-03-01T09:30:00Z"]


def test_mixed_column_keeps_flags_per_value():
    assert parse_to_strings(["2025-03-01", "2025-03-01 00:00", "2025-03-01T00:00Z", "20250301.0"]) == [
        date(2025, 3, 1),
        datetime(2025, 3, 1),
        "2025-03-01T00:00:00Z",
        date(2025, 3, 1),
    ]


@pytest.mark.parametrize("dtype", ["Int64", "float64", "str", object])
@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_epoch_unit_is_inferred_from_magnitude(scale, dtype):
    counts = pd.Series([1740821400 * scale, None], dtype="Int64").astype(dtype)
    assert parse_to_strings(counts) == ["2025-03-01T09:30:00Z", None]


@pytest.mark.parametrize(
    ("value", "format", "expected"),
    [
        (1740821400.25, None, "2025-03-01T09:30:00.250000Z"),
        (1740821400123456789, None, "2025-03-01T09:30:00.123456Z"),
        (-86400, "epoch_s", "1969-12-31T00:00:00Z"),
        (1740821400, "epoch_ms", "1970-01-21T03:33:41.400000Z"),
        (2025030109, "epoch_s", "2034-03-03T20:21:49Z"),
        (2025030109, "%Y%m%d%H", datetime(2025, 3, 1, 9)),
        (202503, "%Y%m", date(2025, 3, 1)),
        (45717, "excel", date(2025, 3, 1)),
        (45717.395833333, "excel", datetime(2025, 3, 1, 9, 30)),
        ("02/03/25", "day_first", date(2025, 3, 2)),
        ("02/03/25", "month_first", date(2025, 2, 3)),
        ("03/03/2025", None, date(2025, 3, 3)),
    ],
)
def test_explicit_format_resolves_ambiguous_values(value, format, expected):
    assert parse_to_strings([value], format) == [expected]


def test_typed_columns_pass_through():
    assert parse_to_strings(pd.Series(pd.to_datetime(["2025-03-01", None]))) == [datetime(2025, 3, 1), None]
    assert parse_to_strings(pd.Series([pd.Timestamp("2025-03-01 09:00", tz="Asia/Tokyo")])) == [
        "2025-03-01T00:00:00Z"
    ]
    assert parse_to_strings([date(2025, 3, 1), None]) == [date(2025, 3, 1), None]
    assert parse_to_strings(pd.Series(["2025-03-01"], dtype="category")) == [date(2025, 3, 1)]
    assert parse_to_strings([None]) == [None]
    assert parse_to_strings([]) == []


@pytest.mark.parametrize(
    ("values", "format", "message"),
    [
        (["04/05/2025", "05/06/2025"], None, '"04/05/2025" is ambiguous'),
        (["25/03/14"], None, "could be the day or the year"),
        (["13/01/2025", "14/01/2025", "01/15/2025"], None, '"01/15/2025" has a different day/month order'),
        (["13/01/2025"], "month_first", '"13/01/2025" is not a date'),
        (["2025-03-01", "2025-02-29"], None, '"2025-02-29" is not a date'),
        ([20250301, 20251301], None, '"20251301" is not a date'),
        (["2025-03-01 25:00"], None, "is not a date"),
        (["2025-03-01 09:30 CST"], None, "is not a date"),
        (["1 Mars 2025"], None, "is not a date"),
        ([45717], None, "`time_formats: {at: epoch_s}`"),
        ([2025030109], None, "time unit cannot be inferred"),
        ([1740821400, 1740821400000], None, "time unit cannot be inferred"),
        (["1740821400", "soon"], None, '"soon" is not a number'),
        ([1740821400000], "epoch_s", "out of range"),
        (["2025-03-01"], "%d/%m/%Y", "does not match"),
        (["2025-03-01"], "%Q", "cannot be read with"),
        (["2025-03-01", "now"], "%Y-%m-%d", '"now" does not match'),
        (pd.Series([[1]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))), None, "not times"),
    ],
)
def test_ambiguous_or_invalid_values_are_rejected(values, format, message):
    with pytest.raises(FeatureproofError, match=r"^t\.at: ") as caught:
        parse_to_strings(values, format)
    assert message in str(caught.value)
