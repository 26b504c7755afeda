import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.importance import ImportanceOptions, measure_importance
from featureproof.transforms.models.learners import LightGBM, Linear
from featureproof.transforms.models.task import create_task
from featureproof.transforms.selection import SelectionContext

ROW_COUNT = 3000
GENERATOR = np.random.default_rng(0)
A, B, NOISE, OTHER_NOISE = GENERATOR.normal(size=(4, ROW_COUNT))
LABEL = (2 * A + B + GENERATOR.logistic(size=ROW_COUNT) > 0).astype(float)
HOLDOUT_MASK = np.arange(ROW_COUNT) >= 2200
# Random thresholds make the trees use both twins; otherwise the first would take every split.
LIGHTGBM = LightGBM(max_rounds=50, params={"num_leaves": 7, "extra_trees": True})
METHODS = ["permutation", "drop_column", "shap"]
LEARNERS = pytest.mark.parametrize("learner", [LIGHTGBM, Linear()], ids=["lightgbm", "linear"])


def compute_importance_table(
    columns, learner=LIGHTGBM, label=LABEL, metric="log_loss", groups=None, **options
):
    matrix = pd.DataFrame(columns, index=range(ROW_COUNT))
    model = learner.fit(matrix, label, create_task(metric), holdout=HOLDOUT_MASK)
    context = SelectionContext(label, create_task(metric), learner, HOLDOUT_MASK, groups or {})
    return measure_importance(
        ImportanceOptions(**{"methods": METHODS} | options), model, matrix, context
    ).set_index("column")


@LEARNERS
def test_every_method_ranks_signal_over_noise_under_any_name(learner):
    table = compute_importance_table({"": NOISE, "a b": A, 'x,{"y"}': B}, learner)
    for statistic in ["gain", *(f"{method}_mean" for method in METHODS)]:
        assert table[statistic].sort_values().index.tolist() == ["", 'x,{"y"}', "a b"]
    assert table.gain.sum() == pytest.approx(1)
    assert abs(table.permutation_mean[""]) < 0.01
    assert 0 < table.permutation_spread["a b"] < 0.2 * table.permutation_mean["a b"]


@LEARNERS
def test_duplicate_columns_are_important_only_as_a_group(learner):
    columns = {"a": A, "b": B, "twin": A}
    alone, together = (
        compute_importance_table(columns, learner, group_above=None),
        compute_importance_table(columns, learner),
    )
    assert together.group.tolist() == ["a", "b", "a"]
    assert together.permutation_mean["a"] == together.permutation_mean["twin"]
    assert together.permutation_mean["a"] > 1.3 * alone.permutation_mean[["a", "twin"]].sum()
    assert alone.drop_column_mean[["a", "twin"]].max() < 0.01 < 0.15 < together.drop_column_mean["a"]


def test_monotonic_transforms_and_sparse_terms_are_grouped():
    terms = {
        name: pd.arrays.SparseArray(np.where(values > 1, values, 0), fill_value=0.0)
        for name, values in {"cheap": NOISE, "late": OTHER_NOISE}.items()
    }
    table = compute_importance_table(
        {"spend": np.exp(3 * A), "b": B, "log": A, **terms}, groups={"words": list(terms)}
    )
    assert table.group.tolist() == ["spend", "b", "spend", "cheap", "cheap"]


def test_drop_column_is_a_refit_without_it():
    matrix, label = pd.DataFrame({"a": A, "b": B}), A + B + OTHER_NOISE
    full_loss, reduced_loss = (
        create_task("rmse").compute_loss(
            label[HOLDOUT_MASK],
            LIGHTGBM.fit(rows, label, create_task("rmse"), holdout=HOLDOUT_MASK).predict(rows[HOLDOUT_MASK]),
        )
        for rows in (matrix, matrix[["a"]])
    )
    table = compute_importance_table(matrix, label=label, metric="rmse")
    assert table.drop_column_mean["b"] == pytest.approx(reduced_loss - full_loss)
    assert 0.01 < table.drop_column_spread["b"] < 0.05


def test_shap_is_the_mean_size_of_lightgbms_own_contributions():
    matrix = pd.DataFrame({"a": A, "b": B})
    booster = LIGHTGBM.fit(matrix, LABEL, create_task("log_loss"), holdout=HOLDOUT_MASK).booster
    expected = np.abs(booster.predict(matrix[HOLDOUT_MASK].to_numpy(), pred_contrib=True))[:, :2].mean(axis=0)
    assert compute_importance_table(matrix, methods="shap").shap_mean.tolist() == pytest.approx(expected)


def test_an_overfitted_column_has_no_permutation_importance():
    table = compute_importance_table(
        {"a": A, "remembered": np.where(HOLDOUT_MASK, NOISE, LABEL + NOISE)}, methods="permutation"
    )
    assert table.gain["remembered"] > 0.1
    assert table.permutation_mean["remembered"] < 0.02


def test_the_seed_fixes_the_shuffles():
    first, again, other = (
        compute_importance_table({"a": A}, methods="permutation", seed=seed) for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not first.equals(other)


@LEARNERS
@pytest.mark.parametrize(
    ("columns", "label"),
    [({}, LABEL), ({"same": 1.0, "text": "x"}, LABEL), ({"a": A}, 0 * LABEL)],
    ids=["no columns", "no splits", "one label"],
)
def test_a_model_that_learned_nothing_has_no_importance(learner, columns, label):
    table = compute_importance_table(columns, learner, label)
    assert table.index.tolist() == list(columns)
    np.testing.assert_allclose(table.drop(columns="group").to_numpy(float), 0, atol=1e-9)
