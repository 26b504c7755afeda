import numpy as np
import pytest
from sklearn.preprocessing import KBinsDiscretizer

from featureproof.transforms.kinds.bins import Bins


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize(
    ("method", "strategy"), [("equal_frequency", "quantile"), ("equal_width", "uniform")]
)
@pytest.mark.parametrize("bins", [2, 7, 50])
@pytest.mark.parametrize("decimals", [0, 6])
def test_codes_match_scikit_learn(fit_feature, method, strategy, bins, decimals):
    x = np.random.default_rng(0).lognormal(1, 1, 700).round(decimals)
    later = np.append(x, [-5, 1e6])
    reference = KBinsDiscretizer(bins, encode="ordinal", strategy=strategy).fit(x[:, None])
    fitted = fit_feature(Bins(of="row.x", bins=bins, method=method), np.append(x, [np.nan, np.inf]))
    np.testing.assert_array_equal(fitted(later), reference.transform(later[:, None]))


def test_a_bin_includes_its_lower_edge_and_a_null_has_its_own_column(fit_feature):
    binned = fit_feature(Bins(of="row.x", bins=2, method="equal_width", output="columns"), [0, 10])
    assert binned([4.9, 5, np.nan]).to_dict("list") == {
        "f_0": [1, 0, 0],
        "f_1": [0, 1, 0],
        "f_(null)": [0, 0, 1],
    }


def test_an_amount_that_is_nearly_always_zero_still_fills_two_bins(fit_feature):
    binned = fit_feature(Bins(of="row.x"), [0] * 98 + [3, 8])
    np.testing.assert_array_equal(binned([0, 3, 8, np.nan])["f"], [0, 1, 1, np.nan])
    assert "fills 2 of the 10 bins" in binned.notes


def test_notes_recommend_indicator_columns_for_the_linear_model(fit_feature):
    assert "`output: columns`" in fit_feature(Bins(of="row.x"), range(50), linear=True).notes
    assert not fit_feature(Bins(of="row.x", output="columns"), range(50), linear=True).notes


def test_sketch_option_gives_the_exact_quantile_edges(fit_feature):
    x = np.random.default_rng(0).lognormal(0, 3, 1_000)
    binned = fit_feature(Bins(of="row.x", sketch=True), x)
    assert binned.state == fit_feature(Bins(of="row.x"), x).state
    assert binned.trained["f"].value_counts().tolist() == [100] * 10
