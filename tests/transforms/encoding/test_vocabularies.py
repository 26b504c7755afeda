"""frequency, one_hot, ordinal and path."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.preprocessing import OneHotEncoder

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.kinds.ordinal import Ordinal
from featureproof.transforms.kinds.path import Path
from featureproof.transforms.models.learners.matrix_encoding import MatrixEncoder, SparseColumn


@pytest.mark.parametrize(("stat", "expected"), [("count", [3, 1, 0, 1]), ("share", [0.6, 0.2, 0, 0.2])])
def test_frequency_counts_the_training_rows(fit_encoder, stat, expected):
    fitted = fit_encoder(
        {"kind": "frequency", "of": "row.v", "stat": stat}, {"v": ["7", "007", "7", None, "7.0"]}
    )
    assert fitted.transform({"v": ["7", "007", "8", None]}).x.tolist() == expected


@pytest.mark.parametrize("products", [10, 60])
def test_one_hot_equals_scikit_learn(fit_encoder, generate_shop, products):
    rows = generate_shop(products=products)[0][["product"]]
    reference = OneHotEncoder(sparse_output=False).set_output(transform="pandas").fit_transform(rows)
    actual = fit_encoder({"kind": "one_hot", "of": "row.product"}, rows).training
    names = [name.replace("product", "x").replace("nan", "(null)") for name in reference]
    np.testing.assert_array_equal(actual[names], reference)
    assert list(actual.columns.difference(names)) == ["x_(other)"]


def test_wide_one_hot_reaches_the_model_sparse(fit_encoder, generate_shop):
    matrix = fit_encoder({"kind": "one_hot", "of": "row.product"}, generate_shop()[0]).training
    encoded = MatrixEncoder.fit(matrix).transform(matrix)
    assert all(isinstance(column, SparseColumn) for column in encoded.columns.values())
    assert (encoded.to_array().sum(axis=1) == 1).all()


def test_one_hot_pools_rare_and_unseen_values_and_escapes_reserved_tokens(fit_encoder):
    values = ["(other)"] * 4 + [None] * 3 + ["(null)"] * 2 + ["rare"]
    fitted = fit_encoder({"kind": "one_hot", "of": "row.v", "min_share": 0.2}, {"v": values})
    served = fitted.transform({"v": ["(other)", None, "(null)", "rare", "new"]})
    assert list(served) == ["x_\\(other)", "x_(null)", "x_\\(null)", "x_(other)"]
    assert served.to_numpy().argmax(axis=1).tolist() == [0, 1, 2, 3, 3]
    assert "1 of them, on 10.0% of the training rows" in fitted.notes


@pytest.mark.parametrize("values", [150, 100_000])
def test_one_hot_rejects_high_cardinality_without_top(fit_encoder, values):
    rows = {"v": np.arange(values)[::-1]}
    with pytest.raises(FeatureproofError, match=f"row.v has {values:,} values.*`target_encode`.*`top: 50`"):
        fit_encoder({"kind": "one_hot", "of": "row.v"}, rows)
    top_columns = fit_encoder({"kind": "one_hot", "of": "row.v", "top": 2, "min_share": 0}, rows).training
    assert list(top_columns) == ["x_0", "x_1", "x_(other)"]


def test_a_stated_order_needs_no_fit_and_suits_a_linear_model(fit_encoder):
    options = {"kind": "ordinal", "of": "row.v", "order": ["S", 2.0, True]}
    fitted = fit_encoder(options, {"v": ["true", "2", "S", None, "XL"]}, linear=True)
    np.testing.assert_array_equal(fitted.training.x, [2, 1, 0, np.nan, np.nan])
    assert fitted.fit.states == {}
    with pytest.raises(ValidationError, match='names "2" more than once'):
        Ordinal(of="row.v", order=[2, "2"])


def test_arbitrary_codes_are_for_trees_only(fit_encoder):
    options, rows = {"kind": "ordinal", "of": "row.v"}, {"v": ["b", None, "a"]}
    np.testing.assert_array_equal(
        fit_encoder(options, rows).transform({"v": ["a", "b", "c"]}).x, [0, 1, np.nan]
    )
    with pytest.raises(FeatureproofError, match=r"linear model.*`order: \[S, M, L\]`"):
        fit_encoder(options, rows, linear=True)


def test_two_paths_never_share_a_token(fit_encoder):
    rows = {"a": ["x/y", "x", "x\\", "x", None], "b": ["z", "y/z", "y/z", "z", "z"]}
    tokens = fit_encoder({"kind": "path", "of": ["row.a", "row.b"], "then": "token"}, rows).training.x
    assert tokens.is_unique
    assert tokens[3:].tolist() == ["x/z", "(null)/z"]


@pytest.mark.parametrize(("then", "options"), [("hash", {"buckets": 16, "seed": 4}), ("one_hot", {"top": 5})])
def test_a_path_is_the_encoding_of_its_levels_crossed(fit_encoder, generate_shop, then, options):
    rows, options = generate_shop()[0], {"of": ["row.department", "row.category"], **options}
    path, crossed = ({"kind": "path", "then": then, **options}, {"kind": then, **options})
    pd.testing.assert_frame_equal(fit_encoder(path, rows).training, fit_encoder(crossed, rows).training)


def test_path_rejects_an_option_of_another_encoder():
    with pytest.raises(ValidationError, match="needs `then: one_hot`"):
        Path(of="row.a", top=3)
