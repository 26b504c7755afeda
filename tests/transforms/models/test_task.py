from typing import get_args

import numpy as np
import pytest
from sklearn import metrics as reference

from featureproof.transforms.models.binning import FOLD_COUNT, bin_values
from featureproof.transforms.models.metrics import MetricName, compute_auc
from featureproof.transforms.models.task import TASK_TYPES, create_task

GENERATOR = np.random.default_rng(0)
SCORES = GENERATOR.uniform(0.05, 0.6, 500).round(2)  # rounded to produce ties
LABEL = (GENERATOR.random(500) < SCORES).astype(float)
REFERENCES = {
    "log_loss": reference.log_loss,
    "auc": reference.roc_auc_score,
    "rmse": reference.root_mean_squared_error,
    "mae": reference.mean_absolute_error,
}


@pytest.fixture(params=get_args(MetricName))
def task(request):
    return create_task(request.param)


def test_every_metric_name_has_a_task():
    assert set(TASK_TYPES) == set(get_args(MetricName))


def test_metrics_equal_scikit_learns(task):
    expected = REFERENCES[task.metric](LABEL, SCORES)
    loss = 1 - expected if task.metric == "auc" else expected
    assert task.summarize_metrics(LABEL, SCORES)[task.metric] == pytest.approx(expected)
    assert task.compute_loss(LABEL, SCORES) == pytest.approx(loss)
    mean_row_loss = task.compute_row_losses(LABEL, SCORES).mean()
    assert mean_row_loss == pytest.approx(loss**2 if task.metric == "rmse" else loss)


def test_metrics_of_no_rows_are_nan(task):
    assert np.isnan(task.compute_loss(LABEL[:0], SCORES[:0]))


def test_the_standard_error_of_a_difference_approximates_the_jackknifes(task):
    other_scores = np.roll(SCORES, 1)
    differences = [
        task.compute_loss(LABEL[mask], other_scores[mask]) - task.compute_loss(LABEL[mask], SCORES[mask])
        for mask in ~np.eye(500, dtype=bool)
    ]
    standard_error = task.compute_difference_standard_error(LABEL, SCORES, other_scores)
    assert standard_error == pytest.approx(np.std(differences) * np.sqrt(499), rel=0.02)


def test_the_initial_score_minimises_the_objective(task):
    score = task.compute_initial_score(LABEL)
    losses = [
        task.surrogate_task.compute_loss(LABEL, np.full(500, score + shift)) for shift in (0, -0.01, 0.01)
    ]
    assert np.argmin(losses) == 0


def test_the_gradient_of_the_link_loss_is_the_residual(task):
    margins = np.array([task.link.to_margin(score) for score in SCORES])
    upper, lower = (task.link.compute_losses(LABEL, margins + shift) for shift in (1e-6, -1e-6))
    np.testing.assert_allclose(task.link.to_scores(margins), SCORES)
    np.testing.assert_allclose((upper - lower) / 2e-6, SCORES - LABEL, atol=1e-6)


def test_only_labels_outside_the_domain_are_invalid(task):
    is_invalid = task.find_invalid_labels(np.array([0, 1, np.nan, np.inf, 0.5]))
    assert is_invalid.tolist() == [False, False, True, True, task.metric in ("log_loss", "auc")]


def test_the_leakage_statistic_separates_a_label_copy_from_noise(task):
    copy, noise = (
        task.compute_column_association(bin_values(values, 16), LABEL, np.arange(500) % FOLD_COUNT)
        for values in (LABEL, np.random.default_rng(1).normal(size=500))
    )
    assert copy.value > 0.99
    assert abs(noise.value - noise.null_mean) < 4 * noise.null_std
    assert task.compute_score_association(LABEL, LABEL) == pytest.approx(1)
    assert task.compute_score_association(LABEL, np.zeros(500)) == noise.null_mean


def test_log_loss_is_finite_for_a_certain_misclassification():
    losses = create_task("log_loss").compute_row_losses([1, 0], [0.0, 1.0])
    assert losses == pytest.approx([34.54, 34.54], abs=0.01)


def test_one_class_has_no_auc_and_constant_row_losses():
    assert np.isnan(compute_auc(np.ones(5), SCORES[:5]))
    assert create_task("auc").compute_row_losses(np.ones(5), SCORES[:5]).tolist() == [0.5] * 5
