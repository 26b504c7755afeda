from decimal import Decimal, localcontext

import numpy as np
import pytest
from sklearn.preprocessing import PowerTransformer

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.kinds.power import Power

RANDOM = np.random.default_rng(0)
SAMPLES = {
    "skewed": RANDOM.lognormal(2, 1, 400),
    "left-skewed": 30 - RANDOM.gamma(2, 2, 400),
    "rates": RANDOM.exponential(0.05, 400),
    "counts": RANDOM.poisson(1, 400).astype(float),
    "mixed": RANDOM.lognormal(1, 1, 400) - 3,
    "negative": -RANDOM.lognormal(1, 1, 400),
    "up to zero": -RANDOM.poisson(1, 400).astype(float),
}


@pytest.mark.parametrize(
    ("method", "sample"),
    [("yeo_johnson", name) for name in SAMPLES] + [("box_cox", name) for name in list(SAMPLES)[:3]],
)
def test_lambda_and_values_match_scikit_learn(fit_feature, method, sample):
    x = np.append(SAMPLES[sample], np.nan)
    later = np.append(x[::40], [0.5, 7] if method == "box_cox" else [-2, 0, 7])
    reference = PowerTransformer(method.replace("_", "-")).fit(x[:, None])
    fitted = fit_feature(Power(of="row.x", method=method), x)
    assert fitted.state["lambda"] == pytest.approx(reference.lambdas_[0], rel=1e-5, abs=1e-6)
    np.testing.assert_allclose(fitted(later), reference.transform(later[:, None]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("method", ["box_cox", "yeo_johnson"])
@pytest.mark.parametrize("skew_sign", [-1, 1])
def test_calendar_years_keep_their_order_and_their_precision(fit_feature, method, skew_sign):
    years = 2015.0 + skew_sign * np.random.default_rng(0).geometric(0.3, 300)
    fitted = fit_feature(Power(of="row.x", method=method), years)
    with localcontext(prec=60):
        power = Decimal(fitted.state["lambda"])
        exact = np.array([(Decimal(year) + (method == "yeo_johnson")) ** power / power for year in years])
        expected = (exact - exact.mean()) / exact.var().sqrt()
    np.testing.assert_allclose(fitted.trained["f"], expected.astype(float), atol=1e-8)
    assert fitted.trained["f"].nunique() == len(set(years))
    extremes = fitted([1, 1990, 2015, 2040, 1e9])["f"]
    assert np.isfinite(extremes).all() and extremes.is_monotonic_increasing


def test_box_cox_error_on_negatives_suggests_yeo_johnson(fit_feature):
    with pytest.raises(
        FeatureproofError, match=r"row\.x is zero or less on 2 .* down to -4\. Use Yeo-Johnson"
    ):
        fit_feature(Power(of="row.x", method="box_cox"), [3, 0, -4, 5])


def test_box_cox_serves_null_for_a_value_outside_its_domain(fit_feature):
    served = fit_feature(Power(of="row.x", method="box_cox"), [1, 2, 9])([-1, 0, np.inf, 2])
    assert served["f"].isna().tolist() == [True, True, True, False]


def test_log1p_needs_no_training_and_mirrors_below_zero(fit_feature):
    logged = fit_feature(Power(of="row.x", method="log1p"), [0, 9, -9, np.nan])
    assert not logged.fit.states
    np.testing.assert_allclose(logged.trained["f"], [0, np.log(10), -np.log(10), np.nan])


@pytest.mark.parametrize("method", ["box_cox", "yeo_johnson"])
def test_a_constant_column_gives_zero(fit_feature, method):
    assert fit_feature(Power(of="row.x", method=method), [7.0] * 5).trained["f"].tolist() == [0] * 5


def test_lambda_matches_scikit_learn_when_many_values_share_each_bin(fit_feature):
    x = np.append(np.random.default_rng(1).lognormal(1, 1, 50_000) - 2, 1e7)
    expected = PowerTransformer().fit(x[:, None]).lambdas_[0]
    assert fit_feature(Power(of="row.x"), x).state["lambda"] == pytest.approx(expected, abs=1e-6)
