from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from featureproof import examples
from featureproof.stats.estimate import Estimate
from featureproof.stats.paired import estimate_paired_gain
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.models.learners import LightGBM
from featureproof.transforms.models.task import create_task

ROW = np.arange(2000)
GAIN = 1 + np.random.default_rng(0).normal(size=2000)


@pytest.mark.parametrize(
    ("unit", "day", "message"), [(ROW % 19, ROW % 28, "needs 20 units"), (ROW, ROW % 3, "4 different days")]
)
def test_too_few_units_or_days_give_p_value_1(unit, day, message):
    estimate = estimate_paired_gain(GAIN, unit, day)
    assert estimate.p_value == 1
    assert message in estimate.insufficient_data_reason


def test_no_rows_or_zero_gain_give_p_value_1():
    assert estimate_paired_gain(GAIN[:0], ROW[:0], ROW[:0]).p_value == 1
    assert estimate_paired_gain(0 * GAIN, ROW, ROW % 28).p_value == 1


def test_units_and_days_may_be_of_any_type_and_order():
    expected = estimate_paired_gain(GAIN, ROW % 97, ROW % 28)
    names = np.array([None, *map(str, range(96))], dtype=object)[ROW % 97]
    order = np.random.default_rng(0).permutation(ROW)
    other = estimate_paired_gain(GAIN[order], names[order], (np.datetime64("2025-01-01") + ROW % 28)[order])
    assert (other.standard_error, other.units, other.days) == pytest.approx((expected.standard_error, 97, 28))


@pytest.mark.parametrize("autocorrelation", [0.0, 0.5, 0.8])
def test_the_error_over_many_days_is_that_of_their_autoregression(autocorrelation):
    day = np.arange(20_000)
    gain = lfilter([1], [1, -autocorrelation], np.random.default_rng(0).normal(size=len(day)))
    assert estimate_paired_gain(gain, day, day).standard_error == pytest.approx(
        1 / (1 - autocorrelation) / len(day) ** 0.5, rel=0.05
    )


def test_a_seasonal_but_always_positive_gain_is_significant():
    week = ROW % 32
    gain = 0.05 + 0.025 * np.sin(week / 2.5) + 0.01 * (GAIN - 1)
    assert estimate_paired_gain(gain, ROW, week).p_value < 0.002


def test_a_nan_gain_raises():
    with pytest.raises(FeatureproofError, match="1 of 2,000 rows are missing"):
        estimate_paired_gain(np.where(ROW == 5, np.nan, GAIN), ROW, ROW % 28)


@pytest.mark.parametrize("skew", [-0.5, 0.0, 0.5])
def test_the_interval_touches_zero_at_the_p_value(skew):
    estimate = Estimate(
        mean=2.0, standard_error=1.0, degrees_of_freedom=12, rows=500, units=100, days=13, skew=skew
    )
    assert estimate.compute_interval(estimate.p_value)[0] == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("drawn_per", ["row", "unit", "day"])
def test_noise_columns_rarely_pass_an_ablation_on_real_flights(drawn_per):
    flights = pd.read_parquet(Path(examples.__file__).parent / "flights/data/flights.parquet")[::12]
    label = (~(flights.dep_delay <= 15)).to_numpy(float)
    unit = pd.factorize(flights.tailnum, use_na_sentinel=False)[0]
    day = pd.factorize(flights.scheduled_at.dt.date)[0]
    codes = {"row": np.arange(len(day)), "unit": unit, "day": day}[drawn_per]
    real_features = flights[["carrier", "origin", "dest", "distance"]].assign(
        hour=flights.scheduled_at.dt.hour
    )
    generator = np.random.default_rng(0)
    noise = {f"noise_{index}": generator.normal(size=codes.max() + 1)[codes] for index in range(40)}
    matrix, test_mask = real_features.assign(**noise), day >= 300
    column_sets = [list(real_features), *([*real_features, name] for name in noise)]
    models = LightGBM().fit_column_subsets(
        matrix[~test_mask],
        label[~test_mask],
        create_task("log_loss"),
        column_sets,
        holdout=day[~test_mask] > 240,
    )
    baseline, *others = (
        create_task("log_loss").compute_row_losses(label[test_mask], model.predict(matrix[test_mask]))
        for model in models
    )
    passed = [
        estimate_paired_gain(baseline - loss, unit[test_mask], day[test_mask]).p_value < 0.05
        for loss in others
    ]
    assert np.mean(passed) <= 0.05
