import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from featureproof.experiments.abtest import abtest
from featureproof.stats.clusters import estimate_clustered_mean
from featureproof.stats.paired import estimate_paired_gain

COLUMNS = {"unit": "user", "arm": "arm", "control": "a", "metric": "revenue"}


def fit_cluster_robust_regression(log, outcome, weights=1.0, **covariates):
    design = sm.add_constant(pd.DataFrame({"treated": (log.arm == "b") * 1.0, **covariates}))
    return sm.WLS(outcome, design, weights).fit(cov_type="cluster", cov_kwds={"groups": log.user})


def assert_matches_regression(result, fit, lift_within=1e-9):
    low, high = fit.conf_int(alpha=0.1).loc["treated"]
    assert result.lift == pytest.approx(fit.params["treated"], abs=lift_within)
    assert result.interval[1] - result.interval[0] == pytest.approx(high - low, rel=0.02)


@pytest.mark.parametrize("share", [0.5, 0.2])
def test_one_analysis_agrees_with_cluster_robust_least_squares(make_log, share):
    log = make_log(effect=0.08, users=5000, share=share)
    result, fit = abtest(log, **COLUMNS, share=share), fit_cluster_robust_regression(log, log.revenue)
    assert_matches_regression(result, fit)
    assert stats.norm.isf(result.p_value) == pytest.approx(fit.tvalues["treated"], rel=0.02)
    assert result.control_mean == pytest.approx(fit.params["const"])
    assert (result.rows, result.units, result.level) == (len(log), 5000, 0.05)


def test_one_row_per_unit_agrees_with_the_t_test():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=40), generator.normal(0.4, 2, size=40)
    log = pd.DataFrame({"user": range(80), "arm": ["a"] * 40 + ["b"] * 40, "revenue": [*a, *b]})
    result, welch = abtest(log, **COLUMNS), stats.ttest_ind(b, a, equal_var=False)
    assert result.interval == pytest.approx(tuple(welch.confidence_interval(0.9)))
    assert result.p_value == pytest.approx(stats.t.sf(welch.statistic, welch.df))


def test_a_ratio_agrees_with_weighted_least_squares(make_log):
    log = make_log(effect=0.2)
    fit = fit_cluster_robust_regression(log, log.revenue / log.orders, weights=log.orders)
    assert_matches_regression(abtest(log, **COLUMNS, denominator="orders"), fit)


def test_cuped_agrees_with_regression_adjustment_and_narrows_the_interval(make_log):
    log = make_log(effect=0.1, users=5000)
    adjusted, unadjusted = abtest(log, **COLUMNS, before="last_month"), abtest(log, **COLUMNS)
    fit = fit_cluster_robust_regression(log, log.revenue, last_month=log.last_month)
    assert_matches_regression(adjusted, fit, lift_within=0.05 * fit.bse["treated"])
    assert np.ptp(adjusted.interval) < 0.7 * np.ptp(unadjusted.interval)


def test_cuped_keeps_units_with_a_null_covariate(make_log):
    log = make_log()
    log["last_month"] = log.last_month.mask(log.user % 3 == 0)
    adjusted = abtest(log, **COLUMNS, before="last_month")
    assert adjusted.rows == len(log)
    assert np.ptp(adjusted.interval) < 0.9 * np.ptp(abtest(log, **COLUMNS).interval)


@pytest.mark.parametrize("uninformative", [np.nan, 0.0, 0.1])
def test_an_uninformative_covariate_has_no_effect(make_log, uninformative):
    log = make_log().assign(last_month=uninformative)
    assert abtest(log, **COLUMNS, before="last_month") == abtest(log, **COLUMNS)


def test_the_variance_is_that_of_leaving_out_each_cluster():
    generator = np.random.default_rng(0)
    total, weight = generator.normal(size=30), generator.integers(1, 50, 30).astype(float)
    estimate = estimate_clustered_mean(total, weight)
    left_out = np.array(
        [np.delete(total, index).sum() / np.delete(weight, index).sum() for index in range(30)]
    )
    assert estimate.variance == pytest.approx(29 / 30 * ((left_out - estimate.mean) ** 2).sum())


def test_the_paired_error_agrees_with_two_way_clustering():
    generator = np.random.default_rng(0)
    unit, day = generator.integers(0, 300, 20_000), generator.integers(0, 100, 20_000)
    gain = generator.normal(size=300)[unit] + generator.normal(size=100)[day] + generator.normal(size=20_000)
    groups = np.column_stack([unit, day])
    fit = sm.OLS(gain, np.ones(len(gain))).fit(cov_type="cluster", cov_kwds={"groups": groups})
    estimate = estimate_paired_gain(gain, unit, day)
    assert estimate.mean == pytest.approx(fit.params[0])
    assert estimate.standard_error == pytest.approx(fit.bse[0], rel=0.01)
    assert (estimate.rows, estimate.units, estimate.days) == (20_000, 300, 100)
