import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance

from benchmarks._importance_peer import PrefittedEstimator, generate_dataset, generate_sklearn_permutations
from featureproof.transforms.importance.permutation import compute_permutation_importance
from featureproof.transforms.models.learners import LightGBM, Linear
from featureproof.transforms.models.task import create_task

LIGHTGBM = LightGBM(max_rounds=25, params={"min_data_per_group": 10, "cat_smooth": 5.0})
LEARNERS = pytest.mark.parametrize("learner", [LIGHTGBM, Linear()], ids=["lightgbm", "linear"])


@pytest.fixture(scope="module")
def data():
    """Training rows, and held-out rows with unseen categories, infinities and nulls where there were none."""
    matrix, label = generate_dataset(3300, 6)
    holdout = matrix[3000:].reset_index(drop=True)
    holdout.loc[:20, "x3"] = "unseen"
    holdout.loc[10:40, ["x1", "x2"]] = np.nan
    holdout.loc[50:55, "x0"] = [np.inf, -np.inf] * 3
    return matrix[:3000], label[:3000], holdout, label[3000:]


@LEARNERS
@pytest.mark.parametrize("metric", ["log_loss", "auc", "rmse", "mae"])
def test_importance_equals_scikit_learn_with_categories_and_nulls(data, learner, metric):
    matrix, label, holdout, holdout_label = data
    if metric in ("rmse", "mae"):
        label = label + np.random.default_rng(0).normal(0, 0.1, len(label))
    model = learner.fit(matrix, label, create_task(metric))
    expected = permutation_importance(
        PrefittedEstimator(),
        holdout,
        holdout_label,
        scoring=lambda _, rows, truth: -create_task(metric).compute_loss(truth, model.predict(rows)),
        n_repeats=3,
        random_state=0,
    ).importances
    groups, permutations = [[name] for name in holdout], generate_sklearn_permutations(0, len(holdout), 3)
    actual = compute_permutation_importance(
        model, model.encoding.transform(holdout), holdout_label, create_task(metric), groups, permutations
    )
    assert expected[[0, 3]].mean(axis=1).min() > 0
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@LEARNERS
def test_a_group_with_sparse_columns_equals_shuffling_it_and_predicting(data, learner):
    def add_sparse_column(rows):
        return rows.assign(x1=pd.arrays.SparseArray(rows.x1.where(rows.x1 > 0.5, 0), fill_value=0.0))

    matrix, label, holdout, holdout_label = data
    model, holdout = (
        learner.fit(add_sparse_column(matrix), label, create_task("log_loss")),
        add_sparse_column(holdout),
    )
    groups, order = [["x0", "x1", "x3"], ["x2", "x5"]], np.random.default_rng(0).permutation(len(holdout))
    shuffled = [holdout.assign(**{name: holdout[name].array[order] for name in group}) for group in groups]
    baseline_loss, *losses = (
        create_task("log_loss").compute_loss(holdout_label, model.predict(rows))
        for rows in [holdout, *shuffled]
    )
    actual = compute_permutation_importance(
        model, model.encoding.transform(holdout), holdout_label, create_task("log_loss"), groups, order[None]
    )
    np.testing.assert_allclose(actual[:, 0], np.array(losses) - baseline_loss, atol=1e-12)
