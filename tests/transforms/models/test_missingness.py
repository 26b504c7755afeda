import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.models import missingness
from featureproof.transforms.models.learners import LightGBM
from featureproof.transforms.models.metrics import compute_auc
from featureproof.transforms.models.missingness import diagnose_missing_values
from featureproof.transforms.models.task import create_task


def generate_customers(rows=5000, seed=0):
    generator = np.random.default_rng(seed)
    matrix = pd.DataFrame(
        {
            "income": generator.normal(40, 10, rows),
            "age": generator.uniform(18, 80, rows),
            "channel": generator.choice(["web", "app", "shop"], rows),
            "postcode": generator.integers(0, rows // 3, rows).astype(str),
        }
    )
    return matrix, (generator.random(rows) < 0.3).astype(float), generator.random(rows)


def mask_income(matrix, where):
    return matrix.assign(income=matrix.income.mask(where))


@pytest.mark.parametrize("rows", [60, 500, 5000])
@pytest.mark.parametrize("seed", range(5))
def test_random_nulls_are_diagnosed_as_random(rows, seed):
    matrix, label, uniform_draws = generate_customers(rows, seed)
    (diagnosis,) = diagnose_missing_values(mask_income(matrix, uniform_draws < 0.2), label)
    assert (diagnosis.column, diagnosis.case, diagnosis.explained_by) == ("income", "at random", None)
    assert diagnosis.share == (uniform_draws < 0.2).mean()


@pytest.mark.parametrize("cause", ["age", "channel"])
def test_nulls_that_depend_on_another_column_name_it(cause):
    matrix, label, uniform_draws = generate_customers()
    is_high_null_rate = matrix.age < 30 if cause == "age" else matrix.channel == "app"
    (diagnosis,) = diagnose_missing_values(
        mask_income(matrix, uniform_draws < np.where(is_high_null_rate, 0.7, 0.05)), label
    )
    assert (diagnosis.case, diagnosis.explained_by) == ("explained by another column", cause)
    assert f'Keep "{cause}" in the model' in diagnosis.advice


def test_nulls_confounded_by_another_column_are_not_predictive():
    matrix, _, uniform_draws = generate_customers()
    app = (matrix.channel == "app").to_numpy()
    label = (np.random.default_rng(1).random(len(app)) < np.where(app, 0.6, 0.1)).astype(float)
    (diagnosis,) = diagnose_missing_values(
        mask_income(matrix, uniform_draws < np.where(app, 0.7, 0.05)), label
    )
    assert diagnosis.case == "explained by another column"


def test_nulls_can_predict_a_numeric_label():
    matrix, _, uniform_draws = generate_customers()
    (diagnosis,) = diagnose_missing_values(
        mask_income(matrix, uniform_draws < 0.2), matrix.income.to_numpy() + 5 * (uniform_draws < 0.2)
    )
    assert diagnosis.case == "predictive of the label"


def test_withheld_income_is_predictive_and_its_indicator_is_worth_keeping():
    generator = np.random.default_rng(0)
    risky = generator.random(4000) < 0.3
    income = pd.Series(np.where(risky, generator.normal(20, 5, 4000), generator.normal(45, 10, 4000)))
    income = income.mask(risky & (generator.random(4000) < 0.8))
    label = (generator.random(4000) < np.where(risky, 0.4, 0.08)).astype(float)
    (diagnosis,) = diagnose_missing_values(income.to_frame("income"), label)
    assert diagnosis.case == "predictive of the label"
    assert "Add a `missing` feature" in diagnosis.advice
    assert compute_auc(label, income.isna()) == pytest.approx(0.68, abs=0.04)
    holdout_mask = np.arange(4000) >= 2000
    model = LightGBM().fit(income.to_frame("income"), label, create_task("auc"), holdout=holdout_mask)
    assert compute_auc(
        label[holdout_mask], model.predict(income.to_frame("income")[holdout_mask])
    ) == pytest.approx(0.71, abs=0.04)


def test_jointly_null_columns_do_not_explain_each_other():
    matrix, label, uniform_draws = generate_customers()
    matrix.loc[uniform_draws < 0.2, ["income", "channel"]] = None
    assert [(diagnosis.column, diagnosis.case) for diagnosis in diagnose_missing_values(matrix, label)] == [
        ("income", "at random"),
        ("channel", "at random"),
    ]


def test_full_empty_and_sparse_columns():
    matrix, label, uniform_draws = generate_customers()
    matrix["term"] = pd.arrays.SparseArray(np.where(uniform_draws < 0.1, uniform_draws, 0), fill_value=0.0)
    assert diagnose_missing_values(matrix, label) == diagnose_missing_values(matrix[:0], label[:0]) == []
    (diagnosis,) = diagnose_missing_values(matrix.assign(income=np.nan), label)
    assert "null in every row" in diagnosis.advice


def test_the_advice_quotes_the_shift_that_another_column_hides():
    generator = np.random.default_rng(0)
    young = generator.random(20_000) < 0.5
    null = generator.random(20_000) < np.where(young, 0.8, 0.2)
    matrix = pd.DataFrame({"young": young * 1.0, "income": np.where(null, np.nan, 1.0)})

    (diagnosis,) = diagnose_missing_values(matrix, 3.0 * null - 5.0 * young)

    assert 'alike in "young", the label shifts by +3 where' in diagnosis.advice


def test_the_shortlist_of_a_wide_matrix_gives_the_diagnosis_of_an_exhaustive_search(monkeypatch):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(4000, 60))
    matrix = pd.DataFrame(values).add_prefix("x").assign(store=generator.integers(80, size=4000).astype(str))
    null_rates = {
        "x0": np.where(values[:, 50] > 0, 0.4, 0.15),
        "x1": np.where(np.abs(values[:, 41]) > 1.5, 0.6, 0.05),
        "x2": np.where(values[:, 32] > 2.2, 0.9, 0),
        "x3": np.where(matrix.store.astype(int) % 2, 0.6, 0.1),
        "x4": np.where(values[:, 23] > -1, 1, 0.8),
        "x5": 0.3,
    }
    for name, rate in null_rates.items():
        matrix[name] = matrix[name].mask(generator.random(4000) < rate)
    label = generator.normal(size=4000)

    diagnoses = diagnose_missing_values(matrix, label)

    assert [diagnosis.explained_by for diagnosis in diagnoses] == ["x50", "x41", "x32", "store", "x23", None]
    monkeypatch.setattr(missingness, "SHORTLIST_SIZE", matrix.shape[1])
    assert diagnoses == diagnose_missing_values(matrix, label)
