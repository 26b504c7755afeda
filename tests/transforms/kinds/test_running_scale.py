import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.preprocessing import StandardScaler

from featureproof.transforms.kinds.running_scale import RunningScale

TIMEZONE = "America/New_York"
START = pd.Timestamp("2024-10-28", tz=TIMEZONE)  # daylight saving time ends on the seventh day


def build_timestamps(*day_offsets):
    return START + pd.to_timedelta(day_offsets, unit="D")


@pytest.mark.parametrize("half_life", [None, "36h"])
@pytest.mark.parametrize("every", ["1s", "1h", "1d"])
def test_each_row_is_scaled_by_the_periods_before_its_own(fit_feature, half_life, every):
    random = np.random.default_rng(0)
    as_of = START + pd.to_timedelta(20 * random.integers(0, 1_000, 150), unit="min")
    x = np.where(random.random(150) < 0.1, np.nan, random.lognormal(2, 1, 150))
    kind = RunningScale(of="row.x", half_life=half_life, every=every)
    fitted = fit_feature(kind, x, as_of=as_of, zone=TIMEZONE)
    starts = as_of.normalize() if every == "1d" else as_of.tz_convert("UTC").floor(every)
    for row in range(0, 150, 2):
        past = (as_of < starts[row]) & ~np.isnan(x)
        expected = np.nan
        if past.sum() >= 2:
            weights = 0.5 ** ((as_of[row] - as_of[past]) / pd.Timedelta(half_life)) if half_life else None
            expected = StandardScaler().fit(x[past, None], sample_weight=weights).transform([[x[row]]])[0, 0]
        assert fitted.trained["f"][row] == pytest.approx(expected, rel=1e-9, nan_ok=True)
    pd.testing.assert_frame_equal(fitted(x, as_of=as_of), fitted.trained, check_exact=True)


def test_training_on_later_rows_changes_no_earlier_value(fit_feature):
    x, as_of = np.random.default_rng(0).normal(size=40), build_timestamps(*range(40))
    kind = RunningScale(of="row.x", half_life="5d")
    shorter, longer = fit_feature(kind, x[:25], as_of=as_of[:25]), fit_feature(kind, x, as_of=as_of)
    pd.testing.assert_frame_equal(longer.trained.head(25), shorter.trained, check_exact=True)


def test_serving_does_not_update_the_statistics(fit_feature):
    scaled = fit_feature(RunningScale(of="row.x"), [1, 3], as_of=build_timestamps(0, 1))
    assert scaled([1000, 4, 4], as_of=build_timestamps(5, 6, 900))["f"].tolist() == [998, 2, 2]


def test_a_half_life_follows_a_shift_in_level(fit_feature):
    x = np.random.default_rng(0).normal(size=400) + np.repeat([0, 10], 200)

    def compute_recent_mean(**options):
        return (
            fit_feature(RunningScale(of="row.x", **options), x, as_of=build_timestamps(*range(400)))
            .trained["f"][-50:]
            .mean()
        )

    assert abs(compute_recent_mean(half_life="10d")) < 0.2 < 0.8 < compute_recent_mean()


def test_a_large_offset_costs_no_precision(fit_feature):
    x, as_of = (
        np.random.default_rng(0).integers(0, 9, 60).astype(float),
        build_timestamps(*np.arange(60) // 3),
    )
    unshifted, shifted = (
        fit_feature(RunningScale(of="row.x"), x + offset, as_of=as_of).trained for offset in (0, 1e9)
    )
    np.testing.assert_allclose(shifted, unshifted, atol=1e-6)


def test_score_is_null_below_min_rows_or_with_zero_variance(fit_feature):
    scaled = fit_feature(
        RunningScale(of="row.x", min_rows=3), [0.1] * 4 + [5], as_of=build_timestamps(0, 1, 1, 2, 3)
    )
    np.testing.assert_array_equal(scaled.trained["f"], [np.nan, np.nan, np.nan, 0, np.nan])


def test_zero_half_life_is_rejected():
    with pytest.raises(ValidationError, match="`half_life: 0d`"):
        RunningScale(of="row.x", half_life="0d")
