import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.kinds.impute import Impute
from featureproof.transforms.kinds.missing import Missing

NAN = np.nan


@pytest.mark.parametrize(
    "values", [[0, NAN], ["", None], pd.array([False, None]), pd.to_datetime(["2020", None])]
)
def test_missing_marks_only_nulls_of_any_type(fit_feature, values):
    assert fit_feature(Missing(of="row.x"), values).trained["f"].tolist() == [0, 1]


@pytest.mark.parametrize(("method", "strategy"), [("mean",) * 2, (None, "median"), ("mode", "most_frequent")])
def test_fill_value_matches_scikit_learn_and_uses_only_training_rows(fit_feature, method, strategy):
    x, later = np.array([9, 9, 1, 2, 2, 4, 30, 5, NAN]), np.array([NAN, 500, 500, 500])
    expected = SimpleImputer(strategy=strategy).fit(x[:, None]).transform(later[:, None])
    np.testing.assert_allclose(fit_feature(Impute(of="row.x", method=method), x)(later), expected)


@pytest.mark.parametrize("method", ["mean", "median", "mode"])
def test_groups_are_filled_from_their_own_rows_or_else_from_all(fit_feature, method):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "x": np.where(random.random(200) < 0.4, NAN, random.integers(0, 6, 200)),
            "g": random.choice(["a", "b", "c", None], 200),
            "h": random.integers(0, 15, 200),
        }
    )

    def compute_fill(values):
        return values.mode().min() if method == "mode" else values.agg(method)

    expected = rows.x.fillna(rows.groupby(["g", "h"]).x.transform(compute_fill)).fillna(compute_fill(rows.x))
    filled = fit_feature(Impute(of="row.x", method=method, within=["row.g", "row.h"]), **rows)
    np.testing.assert_allclose(filled.trained["f"], expected)
    np.testing.assert_allclose(filled(rows.x, g=rows.g, h=rows.h.astype("str"))["f"], expected)
    assert filled([NAN], g=["new"], h=[1])["f"][0] == pytest.approx(compute_fill(rows.x))


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_text_is_filled_with_its_mode(fit_feature, dtype):
    sizes = pd.Series(["S", "L", "L", "M", "S", "S", None], dtype=dtype)
    filled = fit_feature(Impute(of="row.x", within="row.g"), sizes, g=[1, 1, 1, 2, 2, 3, 3])
    assert filled([NAN] * 3, g=[1, 2, 9])["f"].tolist() == ["L", "M", "S"]


def test_a_constant_needs_no_training(fit_feature):
    zeroed = fit_feature(Impute(of="row.x", value=0), [2, NAN, np.inf])
    assert zeroed.trained["f"].tolist() == [2, 0, 0] and not zeroed.fit.states
    assert fit_feature(Impute(of="row.x", value="none"), ["a", None]).trained["f"].tolist() == ["a", "none"]


@pytest.mark.parametrize("empty", [NAN, None])
def test_all_null_column_keeps_its_nulls_and_gets_a_note(fit_feature, empty):
    filled = fit_feature(Impute(of="row.x"), [empty] * 2)
    np.testing.assert_array_equal(filled([1.5, NAN])["f"], [1.5, NAN])
    assert "no values in the training rows" in filled.notes


def test_imputation_without_an_indicator_gets_a_note(fit_feature):
    assert "{kind: missing, of: row.x}" in fit_feature(Impute(of="row.x"), [1]).notes
    assert not fit_feature(Impute(of="row.x"), [1], others={"gap": Missing(of="row.x")}).notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "constant"}, "no `value`"),
        ({"method": "mean", "value": 0}, "both `value` and `method`"),
        ({"within": "row.g", "value": 0}, "both `value` and `within`"),
    ],
)
def test_conflicting_options_are_rejected(options, message):
    with pytest.raises(ValidationError, match=message):
        Impute(of="row.x", **options)


def test_timestamps_and_the_mean_of_text_are_rejected(fit_feature):
    with pytest.raises(FeatureproofError, match="`elapsed`"):
        fit_feature(Impute(of="row.x"), pd.to_datetime(["2020", None]))
    with pytest.raises(FeatureproofError, match='"S" is not a number'):
        fit_feature(Impute(of="row.x", method="mean"), ["S"])


def test_missing_indicator_outperforms_imputation_when_missingness_is_informative(fit_feature):
    aucs = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        risky = random.random(4_000) < 0.3
        income = np.where(risky, random.normal(20, 5, 4_000), random.normal(45, 10, 4_000))
        defaulted = random.random(4_000) < np.where(risky, 0.4, 0.08)
        income[risky & (random.random(4_000) < 0.8)] = NAN
        filled, indicator = (fit_feature(kind(of="row.x"), income).trained for kind in (Impute, Missing))
        scores = [
            LogisticRegression().fit(matrix, defaulted).decision_function(matrix)
            for matrix in (filled, indicator, np.hstack([filled, indicator]))
        ]
        aucs.append([roc_auc_score(defaulted, score) for score in scores])
    np.testing.assert_allclose(np.mean(aucs, axis=0), [0.55, 0.68, 0.71], atol=0.03)
