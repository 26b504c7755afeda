import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.kinds.scale import Scale
from featureproof.transforms.models.learners import LightGBM, Linear
from featureproof.transforms.models.metrics import compute_auc
from featureproof.transforms.models.task import create_task

SCALERS = {"standard": StandardScaler, "min_max": MinMaxScaler, "robust": RobustScaler}


@pytest.mark.parametrize("method", SCALERS)
@pytest.mark.parametrize("zeros", [0, 0.9])
def test_served_values_match_scikit_learn(fit_feature, method, zeros):
    random = np.random.default_rng(0)
    x = np.where(
        random.random(500) < 0.1, np.nan, random.lognormal(3, 1, 500) * (random.random(500) >= zeros)
    )
    later = np.array([-40, 0, 3.5, 1e5, np.nan])
    expected = SCALERS[method]().fit(x[:, None]).transform(later[:, None])
    np.testing.assert_allclose(fit_feature(Scale(of="row.x", method=method), x)(later), expected, rtol=1e-12)


@pytest.mark.parametrize("method", SCALERS)
def test_a_constant_column_is_only_centred(fit_feature, method):
    scaled = fit_feature(Scale(of="row.x", method=method), [0.3, 0.1 + 0.2] * 4)
    np.testing.assert_allclose(scaled([0.3, 2.3])["f"], [0, 2], atol=1e-15)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_scaling_is_unit_invariant_and_ignores_infinities(fit_feature, unit):
    scaled = fit_feature(Scale(of="row.x"), unit * np.array([1, 3, np.inf]))
    np.testing.assert_allclose(scaled.trained["f"], [-1, 1, np.nan])


def test_text_is_rejected_with_the_offending_value(fit_feature):
    with pytest.raises(FeatureproofError, match=r'f: row\.x: "tall" is not a number'):
        fit_feature(Scale(of="row.x"), ["1", "tall"])


def test_redundancy_note_appears_only_for_trees(fit_feature):
    assert "Trees gain nothing" in fit_feature(Scale(of="row.x"), [1, 2]).notes
    assert not fit_feature(Scale(of="row.x"), [1, 2], linear=True).notes


def fit_predict(learner, x, label):
    matrix = pd.DataFrame({"f": x})
    return learner.fit(matrix, label, create_task("log_loss"), rounds=20).predict(matrix)


@pytest.mark.parametrize("method", SCALERS)
def test_scaling_leaves_lightgbm_unchanged_and_changes_the_linear_model(fit_feature, method):
    random = np.random.default_rng(0)
    x = random.integers(1, 60, 3_000) / 1_000
    label = (random.random(3_000) < 15 * x).astype(float)
    scaled = fit_feature(Scale(of="row.x", method=method), x).trained["f"]
    np.testing.assert_array_equal(fit_predict(LightGBM(), scaled, label), fit_predict(LightGBM(), x, label))
    assert np.abs(fit_predict(Linear(), scaled, label) - fit_predict(Linear(), x, label)).max() > 0.1


def test_with_more_values_than_lightgbm_has_bins_scaling_still_gains_nothing(fit_feature):
    # LightGBM keeps a bin edge at zero, so centring shifts its other edges slightly.
    random = np.random.default_rng(0)
    x = random.random(5_000)
    label = (random.random(5_000) < x).astype(float)
    scaled = fit_feature(Scale(of="row.x"), x).trained["f"]
    raw_auc = compute_auc(label, fit_predict(LightGBM(), x, label))
    assert compute_auc(label, fit_predict(LightGBM(), scaled, label)) == pytest.approx(raw_auc, abs=0.002)
