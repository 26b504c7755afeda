import json

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners import BASE_VALUE_COLUMN, LightGBM, Linear, load_predictor
from featureproof.transforms.models.metrics import compute_auc
from featureproof.transforms.models.task import create_task

HOLDOUT_MASK = np.arange(2000) >= 1600
SPECIAL_NAMES = ["a b", "a_b", 'x,{"y"}:[0]', "", "größe\n%"]


@pytest.fixture(params=[LightGBM(max_rounds=20), Linear()], ids=["lightgbm", "linear"])
def learner(request):
    return request.param


@pytest.fixture
def model(learner, data):
    return learner.fit(data[0], data[2], create_task("log_loss"), holdout=HOLDOUT_MASK)


def test_the_model_generalizes_to_holdout_rows(model, data):
    matrix, _, label = data
    assert compute_auc(label[HOLDOUT_MASK], model.predict(matrix[HOLDOUT_MASK])) > 0.85
    assert max(model.compute_gains(), key=model.compute_gains().get) == "spend"


@pytest.mark.parametrize("metric", ["log_loss", "auc", "rmse", "mae"])
@pytest.mark.parametrize("columns", [slice(None), slice(0)])
def test_a_stored_model_predicts_the_same(learner, data, metric, columns):
    matrix, numeric_label, label = data
    model = learner.fit(
        matrix.iloc[:, columns], numeric_label if metric in ("rmse", "mae") else label, create_task(metric)
    )
    stored = load_predictor(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    assert stored == model
    np.testing.assert_array_equal(stored.predict(matrix), model.predict(matrix))


def test_a_row_alone_scores_as_in_a_batch(model, data):
    matrix = data[0][:30]
    individual_results = [model.predict(matrix[index : index + 1])[0] for index in range(30)]
    np.testing.assert_array_equal(individual_results, model.predict(matrix))
    assert model.predict(matrix[:0]).shape == (0,)


def test_columns_are_found_by_name(model, data):
    matrix = data[0]
    np.testing.assert_array_equal(
        model.predict(matrix.iloc[:, ::-1].assign(other="x")), model.predict(matrix)
    )
    with pytest.raises(FeatureproofError, match=r'column "spend".*Did you mean "spent"'):
        model.predict(matrix.rename(columns={"spend": "spent"}))


def test_special_characters_in_column_names_have_no_effect(learner, model, data):
    matrix, _, label = data
    renamed = matrix.set_axis(SPECIAL_NAMES, axis="columns")
    other = learner.fit(renamed, label, create_task("log_loss"), holdout=HOLDOUT_MASK)
    np.testing.assert_array_equal(other.predict(renamed), model.predict(matrix))
    assert list(other.compute_gains()) == SPECIAL_NAMES


def test_an_unseen_category_counts_as_null(model, data):
    matrix = data[0]
    unseen = model.predict(matrix.assign(city="Atlantis"))
    np.testing.assert_array_equal(unseen, model.predict(matrix.assign(city=None)))
    assert not np.allclose(unseen, model.predict(matrix.assign(city="2")))


@pytest.mark.parametrize(
    "types",
    [
        {"city": "category"},
        {"city": pd.CategoricalDtype(list("9543210"))},
        {"city": "float64"},
        {"city": object, "spend": object},
        {"spend": "Float64", "visits": "Int16"},
        {"spend": "double[pyarrow]", "term": "float64"},
    ],
)
def test_predictions_are_independent_of_dtypes(model, data, types):
    matrix = data[0]
    retyped = pd.DataFrame({name: np.asarray(values) for name, values in matrix.items()}).astype(types)
    np.testing.assert_allclose(model.predict(retyped), model.predict(matrix), rtol=1e-12)


def test_contributions_add_up_to_the_log_odds(model, data):
    matrix = data[0][100:150]
    contributions, score = model.predict_contributions(matrix), model.predict(matrix)
    assert list(contributions) == [*matrix, BASE_VALUE_COLUMN]
    assert contributions.index.equals(matrix.index)
    np.testing.assert_allclose(contributions.sum(axis=1), np.log(score / (1 - score)), atol=1e-9)


def test_training_is_independent_of_thread_count(learner, data):
    matrix, _, label = data
    assert learner.fit(matrix, label, create_task("auc"), threads=1) == learner.fit(
        matrix, label, create_task("auc"), threads=2
    )


def test_fit_column_subsets_equals_separate_fits(learner, data):
    matrix, _, label = data
    column_sets = [["spend"], ["city", "spend"], ["term", "visits"], [], ["spend"]]
    individual_results = [
        learner.fit(matrix[names], label, create_task("log_loss"), holdout=HOLDOUT_MASK)
        for names in column_sets
    ]
    assert (
        learner.fit_column_subsets(matrix, label, create_task("log_loss"), column_sets, holdout=HOLDOUT_MASK)
        == individual_results
    )


def test_held_out_rows_add_no_category(learner, data):
    matrix, _, label = data
    model = learner.fit(
        matrix.assign(city=matrix.city.mask(HOLDOUT_MASK, "new")),
        label,
        create_task("auc"),
        holdout=HOLDOUT_MASK,
    )
    assert sorted(model.encoding.vocabularies["city"]) == list("012345")


def test_null_constant_and_infinite_columns_are_tolerated(learner, data):
    matrix, _, label = data
    matrix = matrix.assign(
        empty=np.nan,
        no_text=pd.array([None] * 2000, dtype="str"),
        same=0.1,
        ratio=np.where(matrix.visits == 0, np.inf, matrix.noise),
    )
    assert compute_auc(label, learner.fit(matrix, label, create_task("log_loss")).predict(matrix)) > 0.85


@pytest.mark.parametrize("rows", [1, 2, 10])
def test_a_few_rows_give_a_usable_model(learner, data, rows):
    matrix, _, label = data
    score = learner.fit(matrix[:rows], label[:rows], create_task("log_loss")).predict(matrix)
    assert ((score > 0) & (score < 1)).all()


def test_no_columns_predict_the_rate(learner, data):
    matrix, _, label = data
    assert learner.fit(matrix[[]], label, create_task("log_loss")).predict(matrix) == pytest.approx(
        label.mean()
    )


def test_max_rows_trains_on_a_stable_sample(learner, data):
    matrix, _, label = data
    sample = sample_rows(2000, 500)
    limited = learner.model_copy(update={"max_rows": 500}).fit(matrix, label, create_task("log_loss"))
    assert limited == learner.fit(matrix[sample], label[sample], create_task("log_loss"))
    assert sample.sum() == 500
    assert not (sample_rows(2100, 500)[:2000] & ~sample).any()


def test_invalid_training_data_raises(learner, data):
    matrix, numeric_label, label = data
    for columns, labels, metric, message in [
        (matrix, numeric_label, "log_loss", "each must be 0 or 1"),
        (matrix, numeric_label * np.nan, "rmse", "a finite number"),
        (matrix, label[1:], "auc", "1,999 labels for 2,000 rows"),
        (matrix[:0], label[:0], "auc", "no rows to train on"),
        (matrix.assign(when=pd.Timestamp("2025-01-01")), label, "auc", '"when" holds datetime.*`elapsed`'),
    ]:
        with pytest.raises(FeatureproofError, match=message):
            learner.fit(columns, labels, create_task(metric))


def test_the_link_is_stored_under_the_key_binary(learner, data):
    matrix, numeric_label, label = data
    classifier = learner.fit(matrix, label, create_task("auc")).to_dict()
    regressor = learner.fit(matrix, numeric_label, create_task("mae")).to_dict()
    assert list(classifier)[:4] == ["kind", "encoding", "binary", "rounds"]
    assert (classifier["binary"], regressor["binary"]) == (True, False)


def test_loading_an_unknown_kind_raises(model):
    with pytest.raises(FeatureproofError, match='unknown kind "forest"'):
        load_predictor(model.to_dict() | {"kind": "forest"})
