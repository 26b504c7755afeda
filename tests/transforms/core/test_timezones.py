"""Calendar arithmetic, SQL and the schedule against `zoneinfo`."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.config.schedule import get_latest_run_date
from featureproof.transforms.core import sql_timezones
from featureproof.transforms.core.durations import DAY, HOUR, Duration
from featureproof.transforms.core.sql import evaluate_expression
from featureproof.transforms.core.sql_rewriter import rewrite_expression
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    MIN_TIMESTAMP,
    NULL_TIMESTAMP,
    from_local_time,
    shift_timestamps,
    to_local_time,
    to_microseconds,
)

ZONES = ["America/Vancouver", "Africa/Casablanca", "Europe/London", "Australia/Lord_Howe", "Pacific/Apia"]


def convert_to_microseconds(times):
    return np.array([time.replace(tzinfo=None) for time in times], "M8[us]").astype(np.int64)


def sample_times(years, count):
    rng = np.random.default_rng(0)
    starts = convert_to_microseconds([datetime(year, 1, 1) for year in years])
    micros = rng.choice(starts, count) + rng.integers(2 * DAY, 363 * DAY, count)
    return pd.Series(pd.to_datetime(micros, unit="us", utc=True))


@pytest.mark.parametrize("timezone", ZONES)
@pytest.mark.parametrize("years", [[2026, 2027], [1, 1883, 1944, 2011, 2040, 2500, 9999]])
def test_conversions_match_zoneinfo(timezone, years):
    times = sample_times(years, 4000)
    local_times = [time.astimezone(ZoneInfo(timezone)) for time in times.dt.to_pydatetime()]
    wall = to_local_time(to_microseconds(times), timezone)
    np.testing.assert_array_equal(wall, convert_to_microseconds(local_times))
    for fold, repeated in enumerate(["earliest", "latest"]):
        expected = convert_to_microseconds(time.replace(fold=fold).astimezone(UTC) for time in local_times)
        np.testing.assert_array_equal(from_local_time(wall, timezone, repeated), expected)


def test_nonexistent_local_time_is_the_transition():
    wall, expected = convert_to_microseconds([datetime(2040, 3, 25, 1, 30), datetime(2040, 3, 25, 1)])
    for repeated in ("earliest", "latest"):
        assert from_local_time(np.array([wall]), "Europe/London", repeated).tolist() == [expected]


@pytest.mark.parametrize("timezone", ["Pacific/Kiritimati", "America/Vancouver"])
def test_extreme_timestamps_do_not_overflow(timezone):
    sentinels, limits = (
        np.array([NULL_TIMESTAMP, MIN_TIMESTAMP, MAX_TIMESTAMP]),
        convert_to_microseconds([datetime.min, datetime.max]),
    )
    for convert in (to_local_time, from_local_time):
        np.testing.assert_array_equal(convert(sentinels, timezone), sentinels)
    np.testing.assert_array_equal(shift_timestamps(limits, Duration("1d"), timezone), limits + DAY)


@pytest.mark.parametrize("timezone", ZONES)
def test_scheduled_run_is_for_its_own_date(timezone):
    for days in range(0, 15 * 365, 97):
        tick = datetime(2026, 1, 6, 2, tzinfo=ZoneInfo(timezone)) + timedelta(days)
        assert get_latest_run_date(int(tick.timestamp()) * 1_000_000, "0 2 * * *", timezone) == tick.date()


@pytest.mark.parametrize("timezone", [*ZONES[:3], "America/Winnipeg", "Europe/Amsterdam"])
def test_sql_matches_zoneinfo(timezone):
    times = sample_times([1935, 2025, 2027, 2040], 300).dt.tz_convert(timezone)
    local_times = times.dt.tz_localize(None)
    frame = pd.DataFrame({"t": times, "local": local_times, "zone": timezone})
    for sql, expected in {
        "hour(t)": times.dt.hour,
        "t::TIMESTAMP": local_times,
        "date_trunc('day', t)::TIMESTAMP": local_times.dt.normalize(),
        "strftime(t, '%d %H:%M')": local_times.dt.strftime("%d %H:%M"),
        "strftime('%d %H', t)": local_times.dt.strftime("%d %H"),
        "t = local AND t = local::VARCHAR": [True] * len(frame),
    }.items():
        assert evaluate_expression(sql, frame, timezone, "of").tolist() == list(expected), sql
    for sql in (f"t AT TIME ZONE '{timezone}'", "timezone(zone, t)"):
        assert evaluate_expression(sql, frame, "UTC", "of").tolist() == local_times.tolist(), sql


@pytest.mark.parametrize(
    "sql",
    [
        "dayname(t) || date_part('hour', t) || last_day(t) || epoch(t) || extract(epoch FROM t)",
        "concat(t, ' ', t::VARCHAR, timezone(t), timezone_hour(t), date_part('timezone_minute', t))",
        "strftime(t, '%H %z %Z') || strftime('%d', t)",
        "t::DATE",
        "date_trunc('month', t)",
        "date_trunc('hour', u)",
        "t + INTERVAL '1 month 2 days 3 hours'",
        "INTERVAL 90 MINUTE + t",
        "t - INTERVAL 1 DAY",
        "epoch(t - u)",
        "epoch(u - t::DATE)",
        "epoch(age(t, u))",
        "date_diff('day', u, t) + 1000 * date_diff('hour', u, t) + date_sub('month', u, t)",
        "t >= '2025-03-09' AND t < '2025-11-02 03:00+01:00'",
        "t BETWEEN DATE '2025-03-09' AND TIMESTAMP '2025-11-02 01:30'",
        "greatest(t, DATE '2025-11-02')",
        "CASE WHEN hour(t) > 5 THEN t ELSE TIMESTAMP '2025-03-09 02:30' END",
        "try_cast(if(hour(t) > 5, 'never', '2025-07-01 10:00') AS TIMESTAMPTZ)",
        "make_timestamptz(2025, month(t), 1, 12, 0, 0)",
        "time_bucket(INTERVAL 1 DAY, t, 'America/New_York')",
        "timezone('America/New_York', t::TIMESTAMP)",
    ],
)
def test_rewritten_sql_matches_duckdb_where_the_databases_agree(sql, monkeypatch):
    timezone = "America/New_York"
    starts = pd.to_datetime(["2025-03-07", "2025-10-31"], utc=True).as_unit("us").asi8
    micros = np.append(np.add.outer(starts, np.arange(200) * HOUR // 2), NULL_TIMESTAMP)
    times = pd.Series(micros.view("M8[us]")).dt.tz_localize("UTC")
    frame = pd.DataFrame({"t": times, "u": pd.Timestamp("2025-03-08 17:45", tz="UTC")})
    expected = evaluate_expression(sql, frame, timezone, "of")
    monkeypatch.setattr(sql_timezones, "has_different_rules", lambda timezone: True)
    rewrite_expression.cache_clear()
    actual = evaluate_expression(sql, frame, timezone, "of")
    rewrite_expression.cache_clear()
    pd.testing.assert_series_equal(actual, expected)


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo"])
def test_sql_is_not_rewritten_where_the_databases_agree(timezone):
    schema = pa.schema({"t": pa.timestamp("us", timezone)})
    assert "local" not in rewrite_expression("hour(t + INTERVAL 1 DAY)", schema, timezone)
