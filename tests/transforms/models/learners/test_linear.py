import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from featureproof.transforms.models.learners import Linear
from featureproof.transforms.models.task import create_task


def build_dense_design(matrix):
    numbers = matrix.drop(columns="city").apply(np.asarray)
    return pd.concat([numbers.fillna(numbers.mean()), pd.get_dummies(matrix.city) * 1.0], axis=1)


@pytest.mark.parametrize("strength", [1.0, 50.0])
def test_logistic_regression_equals_scikit_learns(data, strength):
    matrix, _, label = data
    inputs = build_dense_design(matrix)
    reference = LogisticRegression(alpha=strength, solver="newton-cholesky", tol=1e-10).fit(inputs, label)
    score = Linear(strength=strength).fit(matrix, label, create_task("log_loss")).predict(matrix)
    np.testing.assert_allclose(score, reference.predict_proba(inputs)[:, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("penalty", "reference"), [("l2", Ridge(alpha=50)), ("l1", Lasso(alpha=50 / 2000, tol=1e-10))]
)
def test_ridge_and_lasso_equal_scikit_learns(data, penalty, reference):
    matrix, numeric_label, _ = data
    inputs = build_dense_design(matrix)
    score = (
        Linear(penalty=penalty, strength=50).fit(matrix, numeric_label, create_task("rmse")).predict(matrix)
    )
    np.testing.assert_allclose(score, reference.fit(inputs, numeric_label).predict(inputs), atol=1e-4)


def test_l1_logistic_regression_equals_scikit_learns_and_zeroes_noise(data):
    matrix, _, label = data
    inputs = build_dense_design(matrix)
    reference = LogisticRegression(alpha=40, l1_ratio=1, solver="saga", tol=1e-8, max_iter=5000)
    model = Linear(penalty="l1", strength=40).fit(matrix, label, create_task("log_loss"))
    expected = reference.fit(inputs, label).predict_proba(inputs)[:, 1]
    np.testing.assert_allclose(model.predict(matrix), expected, atol=1e-4)
    assert model.compute_gains()["noise"] == 0


def test_the_solver_converges_on_badly_scaled_data(data):
    matrix, numeric_label, _ = data
    matrix = matrix.assign(spend=matrix.spend * 1e7, visits=matrix.visits + 1.7e9)
    inputs, label = build_dense_design(matrix), 1e6 * numeric_label + 1e9
    expected = Ridge(solver="svd").fit(inputs, label).predict(inputs)
    np.testing.assert_allclose(
        Linear().fit(matrix, label, create_task("rmse")).predict(matrix), expected, atol=100
    )


def test_scaling_a_column_changes_the_predictions(data):
    matrix, _, label = data
    shrunk = matrix.assign(spend=matrix.spend / 1000)
    before, after = (
        Linear().fit(frame, label, create_task("log_loss")).predict(frame) for frame in (matrix, shrunk)
    )
    assert np.abs(before - after).mean() > 0.1
