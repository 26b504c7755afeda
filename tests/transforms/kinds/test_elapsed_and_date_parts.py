"""The `elapsed` and `date_parts` kinds."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.kinds.date_parts import DateParts
from featureproof.transforms.kinds.elapsed import Elapsed

TIMEZONE = "America/New_York"


@pytest.mark.parametrize(
    ("unit", "per_day"), [("days", 1), ("hours", 24), ("weeks", 1 / 7), ("years", 1 / 365.25)]
)
def test_elapsed_has_a_fraction_and_a_sign(fit_feature, unit, per_day):
    timestamps = pd.to_datetime(["2025-02-27 12:00", "2025-03-02 00:00", None]).tz_localize(TIMEZONE)
    actual = fit_feature(Elapsed(of="row.x", unit=unit), timestamps, zone=TIMEZONE).trained["f"]
    np.testing.assert_allclose(actual, per_day * np.array([1.5, -1, np.nan]))


def test_date_means_local_midnight_and_hours_are_exact(fit_feature):
    as_of = pd.Timestamp("2025-03-10", tz=TIMEZONE)  # the day before had 23 hours
    actual = fit_feature(
        Elapsed(of="row.x", unit="hours"), ["2025-03-09", "2025-03-10T00:00Z"], zone=TIMEZONE, as_of=as_of
    )
    assert actual.trained["f"].tolist() == [23, 4]


def test_elapsed_rejects_as_of_and_invalid_timestamps(fit_feature):
    with pytest.raises(FeatureproofError, match="always 0"):
        fit_feature(Elapsed(of="as_of"), [1])
    with pytest.raises(FeatureproofError, match=r"row\.x.*soon"):
        fit_feature(Elapsed(of="row.x"), ["soon"])


@pytest.mark.parametrize("zone", ["UTC", TIMEZONE, "Asia/Kathmandu", "Australia/Lord_Howe"])
def test_date_parts_match_pandas_in_local_time(fit_feature, zone):
    seconds = np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 5_000)
    times = pd.Series(pd.to_datetime(seconds, unit="s", utc=True))
    local = times.dt.tz_convert(zone).dt
    pandas_parts = [
        "minute",
        "hour",
        "day",
        "day_of_year",
        "month",
        "quarter",
        "year",
        "is_month_start",
        "is_month_end",
    ]
    expected = {part: getattr(local, part) for part in pandas_parts}
    expected |= {
        "weekday": local.day_of_week,
        "week": local.isocalendar().week,
        "is_weekend": local.day_of_week > 4,
    }
    actual = fit_feature(DateParts(of="row.x", parts=list(expected)), times, zone=zone).trained
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected).add_prefix("f_").astype(float))


def test_cyclic_encodings_wrap_around(fit_feature):
    cycles = ["hour", "weekday", "day", "day_of_year", "month"]
    times = ["2023-12-31 23:59", "2024-01-01 00:00", None]  # a Sunday and a Monday
    encoded = fit_feature(DateParts(of="row.x", cyclic=cycles), times).trained.to_numpy()
    steps = 2 * np.pi / np.array([24 * 60, 7, 31, 365, 12])
    np.testing.assert_allclose(encoded[0], np.column_stack([-np.sin(steps), np.cos(steps)]).ravel())
    np.testing.assert_array_equal(encoded[1:], [[0, 1] * 5, [np.nan] * 10])


def test_holiday_distances_cross_year_boundaries(fit_feature):
    kind = DateParts(of="row.x", parts=["is_holiday", "days_since_holiday", "days_to_holiday"], holidays="US")
    dated = fit_feature(kind, ["2024-07-04 23:30", "2024-12-29 00:00"], zone=TIMEZONE)
    assert dated.trained.to_numpy().tolist() == [[1, 0, 0], [0, 4, 3]]


@pytest.mark.parametrize(("region", "expected"), [("GB-SCT", 1), ("GB-ENG", 0)])
def test_a_subdivision_has_its_own_holidays(fit_feature, region, expected):
    assert (
        fit_feature(DateParts(of="row.x", holidays=region), ["2025-01-02"]).trained["f_is_holiday"][0]
        == expected
    )


def test_holidays_require_a_valid_region(fit_feature):
    with pytest.raises(ValidationError, match="needs a country"):
        DateParts(of="as_of", parts="is_holiday")
    with pytest.raises(FeatureproofError, match='"ZZ" is not the ISO code'):
        fit_feature(DateParts(of="as_of", holidays="ZZ"), [1])
    with pytest.raises(FeatureproofError, match='Did you mean "GB-SCT"'):
        fit_feature(DateParts(of="as_of", holidays="GB-SCOT"), [1])


@pytest.mark.filterwarnings("error")
def test_null_timestamp_causes_no_holiday_calendar_warning(fit_feature):
    kind = DateParts(of="row.x", parts="is_holiday", holidays="IN")
    np.testing.assert_equal(
        fit_feature(kind, ["2024-08-15", None]).trained["f_is_holiday"].tolist(), [1, np.nan]
    )
