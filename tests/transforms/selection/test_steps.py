import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.metrics import mutual_info_score
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.tools import add_constant

from featureproof.transforms.models.learners import LightGBM, Linear
from featureproof.transforms.models.task import create_task
from featureproof.transforms.selection import STEPS, AnyStep, SelectionContext
from featureproof.transforms.selection.correlated_pairs import find_correlated_pairs

ROW_COUNT = 3000
LIGHTGBM = LightGBM(max_rounds=40, params={"num_leaves": 7, "learning_rate": 0.3})
GENERATOR = np.random.default_rng(0)
A, B, NOISE, OTHER_NOISE = GENERATOR.normal(size=(4, ROW_COUNT))
CITY = GENERATOR.integers(0, 4, ROW_COUNT)
LABEL = (2 * A + B + CITY - 1.5 + GENERATOR.logistic(size=ROW_COUNT) > 0).astype(float)
TERM = pd.arrays.SparseArray(np.where(A > 1, A, 0), fill_value=0.0)
LEARNERS = pytest.mark.parametrize("learner", [LIGHTGBM, Linear()], ids=["lightgbm", "linear"])


def create_step(kind, **options):
    return TypeAdapter(AnyStep).validate_python({"kind": kind, **options})


def find_dropped_columns(step, learner=LIGHTGBM, groups=None, **columns):
    return step.find_columns_to_drop(
        pd.DataFrame(columns), SelectionContext(LABEL, create_task("log_loss"), learner, groups=groups or {})
    )


@LEARNERS
@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("jitter", [0.0, 0.05])
def test_duplicate_columns_are_never_both_dropped(kind, learner, jitter):
    dropped = find_dropped_columns(
        create_step(kind), learner, a=A, b=B, twin=A + jitter * OTHER_NOISE, noise=NOISE
    )
    assert not {"a", "twin"} <= set(dropped)
    assert "b" not in dropped
    if kind in ("correlation", "vif", "backward"):
        assert len({"a", "twin"} & set(dropped)) == 1


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("metric", ["auc", "mae"])
def test_every_step_takes_any_column_under_any_name(kind, metric):
    columns = {
        "a b": np.where(OTHER_NOISE > 2, np.inf, B),
        "a_b": pd.Series(CITY).astype("str").mask(NOISE > 1),
        'x,{"y"}:[0]': TERM,
        "": np.nan,
        "größe\n": pd.array(NOISE > 0, dtype="boolean"),
        "no text": pd.array([None] * ROW_COUNT, dtype="str"),
        "sparse zeros": pd.arrays.SparseArray(np.zeros(ROW_COUNT), fill_value=0.0),
    }
    context = SelectionContext(LABEL if metric == "auc" else A + B + CITY, create_task(metric), LIGHTGBM)
    dropped = create_step(kind).find_columns_to_drop(
        pd.DataFrame(columns).set_axis(np.arange(ROW_COUNT)[::-1] * 2), context
    )
    assert set(dropped) <= set(list(columns)[3:])
    assert all(dropped.values())


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("rows", [0, 1, 2, 200])
@pytest.mark.parametrize("label", [LABEL, 0 * LABEL], ids=["mixed", "all zero"])
def test_one_column_always_stays(kind, rows, label):
    matrix = pd.DataFrame({"first": np.nan, "second": np.nan}, index=range(rows))
    assert "first" not in create_step(kind).find_columns_to_drop(
        matrix, SelectionContext(label[:rows], create_task("log_loss"), LIGHTGBM)
    )


def test_constant_retains_columns_that_vary_only_by_nulls_or_in_late_rows():
    dropped = find_dropped_columns(
        create_step("constant"),
        same="x",
        empty=np.nan,
        gap=np.where(A > 0, 1, np.nan),
        late=np.arange(ROW_COUNT) > 2990,
    )
    assert dropped == {"same": "it is x in every row", "empty": "it is null in every row"}


def test_mostly_missing_gives_the_share():
    row = np.arange(ROW_COUNT)
    dropped = find_dropped_columns(
        create_step("mostly_missing"), a=np.where(row < 150, A, np.nan), b=np.where(row < 90, B, np.nan)
    )
    assert dropped == {"b": "it is null in 97.0% of rows, more than 95%"}


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations_equal_pandas(method):
    signed = pd.arrays.SparseArray(np.where(abs(A) > 1, A.round(1), 0), fill_value=0.0)
    matrix = pd.DataFrame({"term": TERM, "a": A, "signed": signed, "minus": -np.exp(A + B)})
    expected = matrix.apply(np.asarray).corr(method)
    pairs = find_correlated_pairs(matrix, 0.01, method)
    assert len(pairs) == 6
    for pair in pairs:
        assert pair.correlation == pytest.approx(expected.loc[pair.earlier, pair.later])


def test_correlation_drops_only_for_a_column_that_stays():
    dropped = find_dropped_columns(create_step("correlation", above=0.6), a=A, both=-(A + B), b=B)
    assert list(dropped) == ["both"]
    assert 'correlation with "a" is -0.7' in dropped["both"]


def test_correlation_finds_a_renamed_category_but_not_two_identifiers():
    ids = pd.Series(range(ROW_COUNT)).astype("str")
    names = np.array(list("wxyz"))[CITY]
    assert list(
        find_dropped_columns(
            create_step("correlation"), code=CITY.astype(str), name=names, id=ids, ref="r" + ids
        )
    ) == ["name"]


def compute_reference_vifs(matrix):
    inputs = add_constant(matrix).to_numpy()
    return [variance_inflation_factor(inputs, index + 1) for index in range(matrix.shape[1])]


def test_vif_equals_statsmodels():
    matrix = pd.DataFrame({"a": A + 100, "b": B, "total": A + B + 0.3 * OTHER_NOISE})
    assert find_dropped_columns(create_step("vif"), **matrix) == {
        "total": f"its VIF is {compute_reference_vifs(matrix)[2]:.2f}, above 10"
    }
    assert "infinite" in find_dropped_columns(create_step("vif"), a=A, b=B, total=A + B)["total"]


def test_vif_leaves_every_factor_within_the_limit_and_drops_no_more():
    generator = np.random.default_rng(1)
    mixed = generator.normal(size=(ROW_COUNT, 5)) @ generator.normal(size=(5, 12)) + 0.5 * generator.normal(
        size=(ROW_COUNT, 12)
    )
    matrix = pd.DataFrame(mixed).add_prefix("x")
    dropped = find_dropped_columns(create_step("vif"), **matrix)
    retained = [name for name in matrix if name not in dropped]
    assert dropped
    assert max(compute_reference_vifs(matrix[retained])) <= 10
    assert all(max(compute_reference_vifs(matrix[[*retained, name]])) > 10 for name in dropped)


def test_mutual_information_equals_scikit_learns_less_chance():
    matrix = pd.DataFrame({"city": CITY.astype(str), "id": np.arange(ROW_COUNT).astype(str), "noise": NOISE})
    shares = create_step("mutual_information").compute_shares(
        matrix, SelectionContext(LABEL, create_task("auc"), LIGHTGBM)
    )
    expected = mutual_info_score(CITY, LABEL) / mutual_info_score(LABEL, LABEL)
    assert shares == pytest.approx({"city": expected, "id": 0, "noise": 0}, abs=0.003)


@pytest.mark.parametrize("kind", ["mutual_information", "gain"])
def test_keep_retains_the_highest_ranked_columns(kind):
    dropped = find_dropped_columns(
        create_step(kind, keep=2, below=0), noise=NOISE, b=B, a=A, jitter=OTHER_NOISE
    )
    assert list(dropped) == ["noise", "jitter"]
    assert "not among the best 2" in dropped["noise"]


@LEARNERS
@pytest.mark.parametrize(
    "step", [create_step("backward"), create_step("l1", strength=3), create_step("gain", below=0.02)]
)
def test_noise_is_dropped_and_signal_is_retained(step, learner):
    dropped = find_dropped_columns(
        step, learner, noise=NOISE, a=A, b=B, city=CITY.astype(str), jitter=OTHER_NOISE
    )
    assert list(dropped) == ["noise", "jitter"]


def test_l1_does_not_depend_on_units():
    assert list(
        find_dropped_columns(create_step("l1", strength=3), a=A * 1e-6, b=B * 1e6, noise=NOISE * 1e6)
    ) == ["noise"]


def test_backward_drops_a_features_columns_together():
    groups = {"useful": ["a", "noise"], "useless": ["jitter", "same"]}
    dropped = find_dropped_columns(
        create_step("backward"), groups=groups, a=A, noise=NOISE, jitter=OTHER_NOISE, same=1.0, b=B
    )
    assert list(dropped) == ["jitter", "same"]


def test_backward_keeps_columns_that_help_only_together():
    matrix = pd.DataFrame({"a": A, "b": B, "noise": NOISE})
    context = SelectionContext((A * B > 0).astype(float), create_task("log_loss"), LightGBM(max_rounds=40))
    assert list(create_step("backward").find_columns_to_drop(matrix, context)) == ["noise"]


def test_steps_have_notes_for_unsuitable_learners():
    assert "only to the linear model" in create_step("vif").get_notes(LIGHTGBM)[0]
    assert "Consider gain" in create_step("l1").get_notes(LIGHTGBM)[0]
    assert "Consider l1" in create_step("gain").get_notes(Linear())[0]
    assert (
        create_step("vif").get_notes(Linear())
        == create_step("l1").get_notes(Linear())
        == create_step("gain").get_notes(LIGHTGBM)
        == []
    )
