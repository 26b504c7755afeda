"""The grouping and time zone fast paths, against NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.core.durations import SECOND
from featureproof.transforms.core.kernels.grouping import group_by_time
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    from_local_time,
    parse_timestamps,
    to_local_time,
)

TIME_GENERATORS = {
    "uniform": lambda rng, size: rng.integers(0, 10**15, size),
    "tied": lambda rng, size: rng.integers(0, 5, size),
    "sorted": lambda rng, size: np.arange(size) // 3,
    "of every magnitude": lambda rng, size: rng.integers(-(2**62), 2**62, size) >> rng.integers(0, 63, size),
    "extreme": lambda rng, size: rng.choice([MIN_TIMESTAMP, -1, 0, 1, MAX_TIMESTAMP], size),
}


@pytest.mark.parametrize("times", TIME_GENERATORS)
@pytest.mark.parametrize("size", [0, 40, 120_000])
def test_grouping_is_a_stable_sort(times, size):
    rng = np.random.default_rng(0)
    codes, times = np.minimum(rng.zipf(1.3, size), 500) - 2, TIME_GENERATORS[times](rng, size)
    grouped, order = group_by_time(codes, times, 499), np.lexsort((times, codes))
    np.testing.assert_array_equal(grouped.order, order[codes[order] >= 0])
    np.testing.assert_array_equal(grouped.times, times[grouped.order])


@pytest.mark.parametrize(
    "timezone", ["America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Cairo"]
)
def test_bucketed_conversion_matches_direct_conversion(timezone):
    start = pd.Timestamp("2010-01-01").value // 1000
    times = (
        start + np.arange(100_000) * 1_000 * SECOND
    )  # Apia skipped a day of these, and Cairo changed often
    local = pd.to_datetime(times, unit="us", utc=True).tz_convert(timezone).tz_localize(None)
    np.testing.assert_array_equal(to_local_time(times, timezone), local.as_unit("us").asi8)
    for ambiguous in ("earliest", "latest"):
        small_batches = [from_local_time(part, timezone, ambiguous) for part in np.split(times, 200)]
        np.testing.assert_array_equal(
            from_local_time(times, timezone, ambiguous), np.concatenate(small_batches)
        )


def test_parsed_timestamps_are_read_only():
    times = pd.Series(pd.date_range("2025-01-01", periods=3))
    assert not parse_timestamps(times, "UTC", "t").start.flags.writeable
