"""levels and category, which choose among the other encoders."""

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.encoding.hashing import generate_token_noise

HIERARCHY = ["row.department", "row.category", "row.product"]


def test_levels_are_one_hot_on_top_and_target_encoded_below(fit_encoder, generate_shop):
    rows, label = generate_shop()
    fitted = fit_encoder({"kind": "levels", "of": HIERARCHY, "one_hot_up_to": 5}, rows, label)
    actual, rates = (
        fitted.training,
        fit_encoder({"kind": "target_encode", "of": HIERARCHY}, rows, label).training,
    )
    assert list(actual)[3:] == ["x_department_(other)", "x_category", "x_product"]
    np.testing.assert_array_equal(actual.x_department_d1, rows.department == "d1")
    np.testing.assert_array_equal(actual[["x_category", "x_product"]], rates[["x_category", "x"]])
    assert "Chose `target_encode` for row.category (nodes: 12)." in fitted.notes


@pytest.mark.parametrize(("pool", "levels"), [("sum", 1), ("mean", 3)])
def test_pooling_projects_the_unpooled_columns(fit_encoder, generate_shop, pool, levels):
    rows, label = generate_shop()
    unpooled = fit_encoder(
        {"kind": "levels", "of": HIERARCHY, "below": "embed", "size": 4}, rows, label
    ).training
    pooled = fit_encoder({"kind": "levels", "of": HIERARCHY, "pool": pool, "size": 4}, rows, label).training
    directions = generate_token_noise([name[1:] for name in unpooled], 4, seed=0) / 2
    assert list(unpooled)[-4:] == ["x_product_1", "x_product_2", "x_product_3", "x_product_4"]
    np.testing.assert_allclose(pooled, unpooled.to_numpy() @ directions / levels, atol=1e-12)


@pytest.mark.parametrize(
    ("values", "linear", "choice", "reason"),
    [
        (5, True, "one_hot", "5 values on 6,000 rows, a linear model"),
        (50, True, "one_hot", "50 values"),
        (80, False, "target_encode", "too rare"),
        (1000, True, "target_encode", "1,000 values"),
        (4500, False, "hash", "about 50% of later rows"),
    ],
)
def test_category_delegates_to_the_chosen_kind_and_notes_the_reason(
    fit_encoder, values, linear, choice, reason
):
    rows, label = {"v": np.arange(6000) % values}, np.random.default_rng(0).random(6000)
    fitted = fit_encoder({"kind": "category", "of": "row.v"}, rows, label, linear=linear)
    pd.testing.assert_frame_equal(
        fitted.training, fit_encoder({"kind": choice, "of": "row.v"}, rows, label).training
    )
    assert fitted.notes.startswith(f"Chose `{choice}`")
    assert reason in fitted.notes


def test_low_cardinality_numbers_are_native_categories_for_trees(fit_encoder):
    fitted = fit_encoder({"kind": "category", "of": "row.v"}, {"v": [7.0, 2.5, np.nan]})
    pd.testing.assert_series_equal(fitted.training.x, pd.Series(["7", "2.5", None], name="x", dtype="str"))
    assert fitted.notes.startswith("Chose `native`")
