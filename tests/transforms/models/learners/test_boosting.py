import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError

from featureproof.transforms.models.learners import Learner, LightGBM, Linear, load_predictor
from featureproof.transforms.models.learners.boosting_params import (
    DEFAULT_PARAMS,
    FIXED_PARAMS,
    PARAMETER_RANGES,
)
from featureproof.transforms.models.metrics import compute_auc
from featureproof.transforms.models.task import create_task

HOLDOUT_MASK = np.arange(2000) >= 1600


def test_predictions_equal_lightgbm_called_directly(data):
    matrix, _, label = data
    categories_by_frequency = matrix.city.value_counts().index
    plain = matrix.assign(
        term=np.asarray(matrix.term),
        city=matrix.city.astype("category").cat.set_categories(categories_by_frequency),
    )
    params = DEFAULT_PARAMS | FIXED_PARAMS | {"objective": "binary", "num_leaves": 7}
    reference = lightgbm.train(params, lightgbm.Dataset(plain, label), 30)
    model = LightGBM(params={"num_leaves": 7}).fit(matrix, label, create_task("log_loss"), rounds=30)
    np.testing.assert_allclose(model.predict(matrix), reference.predict(plain), rtol=1e-12)


def test_early_stopping_keeps_the_best_round(data):
    matrix, _, label = data
    stopped = LightGBM().fit(matrix, label, create_task("log_loss"), holdout=HOLDOUT_MASK)
    again = LightGBM().fit(
        matrix[~HOLDOUT_MASK], label[~HOLDOUT_MASK], create_task("log_loss"), rounds=stopped.rounds
    )
    assert 10 < stopped.rounds < 200
    np.testing.assert_array_equal(again.predict(matrix), stopped.predict(matrix))


def test_sparse_training_is_independent_of_thread_count():
    generator = np.random.default_rng(0)
    terms = generator.random((10_000, 200)) * (generator.random((10_000, 200)) < 0.02)
    matrix = pd.DataFrame(terms).add_prefix("term_").astype(pd.SparseDtype(float, 0.0))
    label = terms[:, :3].sum(axis=1) + generator.normal(0, 0.1, 10_000)
    one, two = (
        LightGBM().fit(matrix, label, create_task("rmse"), rounds=10, threads=threads) for threads in (1, 2)
    )
    assert one == two
    assert set(pd.Series(one.compute_gains()).nlargest(3).index) == {"term_0", "term_1", "term_2"}


def test_scaling_a_column_changes_nothing(data):
    matrix, _, label = data
    scaled = matrix.assign(spend=matrix.spend / 1000, visits=matrix.visits * 50)
    before, after = (
        LightGBM().fit(frame, label, create_task("auc"), rounds=30).predict(frame)
        for frame in (matrix, scaled)
    )
    np.testing.assert_allclose(before, after, rtol=1e-12)


def test_mae_without_columns_predicts_the_median(data):
    matrix, numeric_label, _ = data
    skewed = np.exp(numeric_label)
    assert LightGBM().fit(matrix[[]], skewed, create_task("mae")).predict(matrix[:1]) == np.median(skewed)


def test_every_allowed_parameter_exists_in_lightgbm(data):
    matrix, _, label = data
    booster = lightgbm.train(FIXED_PARAMS, lightgbm.Dataset(matrix[["spend"]], label), 1)
    assert [name for name in PARAMETER_RANGES if f"[{name}: " not in booster.model_to_string()] == []


def test_the_default_kind_is_lightgbm():
    adapter = TypeAdapter(Learner)
    assert adapter.validate_python({"max_rounds": 5}) == LightGBM(max_rounds=5)
    assert adapter.validate_python({"kind": "linear"}) == Linear()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_leafs": 7}, 'Did you mean "num_leaves"'),
        ({"n_estimators": 7}, "Set model.max_rounds instead"),
        ({"num_leaves": 1}, "a whole number from 2"),
        ({"learning_rate": True}, "learning_rate is True"),
        ({"extra_trees": 1}, "true or false"),
        ({"bagging_fraction": 0.5}, "Add bagging_freq"),
        ({"objective": "tweedie"}, "Set question.metric .log_loss, auc, rmse or mae. instead"),
        ({"monotone_constraints": [1, -1]}, '"monotone_constraints" is not a parameter that can be set'),
        ({"num_leaves": [7, 15]}, r"num_leaves is \[7, 15\]. Write a whole number"),
        ({"max_depth": None}, "max_depth is None. Write a whole number"),
        ({"is_unbalance": True, "scale_pos_weight": 3}, "Keep one"),
    ],
)
def test_an_invalid_parameter_raises(params, message):
    with pytest.raises(ValidationError, match=message):
        LightGBM(params=params)


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_a_large_label_offset_shifts_scores_and_the_base_value_only(data, metric):
    matrix, numeric_label, _ = data
    label, offset = np.round(numeric_label * 64) / 64, 2.0**40
    plain, shifted = (
        LightGBM(max_rounds=30).fit(matrix, values, create_task(metric), holdout=HOLDOUT_MASK)
        for values in (label, label + offset)
    )
    shifted = load_predictor(json.loads(json.dumps(shifted.to_dict())))

    assert shifted.rounds == plain.rounds > 10 and shifted.compute_gains() == plain.compute_gains()
    np.testing.assert_allclose(shifted.predict(matrix) - offset, plain.predict(matrix), atol=1e-3)
    contributions = shifted.predict_contributions(matrix[:50])
    np.testing.assert_array_equal(
        contributions.iloc[:, :-1], plain.predict_contributions(matrix[:50]).iloc[:, :-1]
    )
    np.testing.assert_allclose(contributions.sum(axis=1) - offset, plain.predict(matrix[:50]), atol=1e-3)


@pytest.mark.parametrize(
    "params", [{"scale_pos_weight": 20}, {"scale_pos_weight": 0.3}, {"is_unbalance": True}]
)
def test_class_weights_keep_the_ranking_and_the_calibration(params):
    generator = np.random.default_rng(0)
    matrix = pd.DataFrame(generator.normal(size=(30_000, 5))).add_prefix("x")
    probability = 1 / (1 + np.exp(4 - 0.7 * matrix.to_numpy().sum(axis=1)))
    label = (generator.random(30_000) < probability).astype(float)
    holdout = np.arange(30_000) >= 20_000
    unweighted, weighted = (
        LightGBM(params={"num_leaves": 7} | weights).fit(
            matrix, label, create_task("log_loss"), holdout=holdout
        )
        for weights in ({}, params)
    )
    scores = weighted.predict(matrix[holdout])

    assert weighted.rounds > 20 and weighted.text != unweighted.text
    assert (
        compute_auc(label[holdout], scores)
        > compute_auc(label[holdout], unweighted.predict(matrix[holdout])) - 0.01
    )
    for rows in np.array_split(np.argsort(scores), [8000, 9500]):
        assert scores[rows].mean() == pytest.approx(probability[holdout][rows].mean(), rel=0.2)
