"""Invariants of every encoder, under each option that changes its code path."""

import numpy as np
import pandas as pd
import pytest

HIERARCHY = ["row.department", "row.category", "row.product"]
OPTIONS = [
    {"kind": "frequency", "of": HIERARCHY},
    {"kind": "target_encode", "of": HIERARCHY, "smoothing": "auto"},
    {"kind": "target_encode", "of": HIERARCHY, "method": "out_of_fold", "smoothing": "auto"},
    {"kind": "target_encode", "of": HIERARCHY, "method": "out_of_fold", "by_entity": True, "smoothing": 0},
    {"kind": "one_hot", "of": "row.product"},
    {"kind": "one_hot", "of": "row.product", "top": 5},
    {"kind": "ordinal", "of": "row.product"},
    {"kind": "ordinal", "of": "row.product", "order": ["p1", "p0", 3]},
    {"kind": "hash", "of": HIERARCHY, "second_hash": True},
    {"kind": "hash", "of": HIERARCHY, "output": "columns", "buckets": 40},
    {"kind": "path", "of": HIERARCHY},
    {"kind": "path", "of": HIERARCHY, "then": "one_hot", "top": 8},
    {"kind": "path", "of": HIERARCHY, "then": "token"},
    {"kind": "node2vec", "of": HIERARCHY, "jitter": 0.1},
    {"kind": "embed", "of": HIERARCHY, "against": "row.department", "smoothing": 1},
    {"kind": "embed", "of": "row.product", "size": 1},
    {"kind": "embed", "of": "row.customer_id"},
    {"kind": "levels", "of": HIERARCHY},
    {"kind": "levels", "of": HIERARCHY, "below": "embed", "one_hot_up_to": 0, "size": 2},
    {"kind": "levels", "of": HIERARCHY, "pool": "mean"},
    {"kind": "category", "of": "row.department"},
    {"kind": "category", "of": "row.product"},
]

pytestmark = pytest.mark.parametrize(
    "options", OPTIONS, ids=lambda options: "-".join([options["kind"], *list(options)[2:]])
)


def to_dense_frame(frame):
    return pd.DataFrame({name: np.asarray(column) for name, column in frame.items()})


def test_a_row_alone_equals_that_row_in_a_batch(fit_encoder, generate_shop, options):
    rows, label = generate_shop()
    fitted = fit_encoder(options, rows, label)
    later = rows[300:306].reset_index(drop=True)
    later.loc[0, "product"], later.loc[1, "department"], later.loc[2, "category"] = "new", "new", None
    batch = fitted.transform(later)
    single_rows = pd.concat(
        [to_dense_frame(fitted.transform(later[index : index + 1])) for index in later.index],
        ignore_index=True,
    )
    pd.testing.assert_frame_equal(single_rows, to_dense_frame(batch), check_exact=True)
    assert list(batch) == list(fitted.training) == list(fitted.transform(later[:0]))
    assert all(name.startswith("x") for name in batch)
    assert fitted.world.graph.features["x"].outputs("x") in (None, list(batch))


def test_training_value_is_independent_of_its_own_label(fit_encoder, generate_shop, options):
    rows, label = generate_shop()
    before = fit_encoder(options, rows, label).training
    label[400] = 1000
    pd.testing.assert_frame_equal(
        fit_encoder(options, rows, label).training[400:401], before[400:401], check_exact=True
    )


@pytest.mark.parametrize("size", [0, 1, 40])
@pytest.mark.parametrize("value", ["same", None, np.nan])
def test_constant_and_null_columns_and_few_rows_can_be_fitted(
    fit_encoder, generate_shop, options, size, value
):
    rows, label = generate_shop(size)
    fitted = fit_encoder(options, rows.assign(department=value, category=value, product=value), label * 250.5)
    served = fitted.transform(generate_shop(5, seed=1)[0])
    assert (len(fitted.training), len(served)) == (size, 5)
    assert not np.isinf(to_dense_frame(served).select_dtypes("number")).any(axis=None)


def test_values_match_across_types(fit_encoder, generate_shop, options):
    rows, label = generate_shop()
    fitted = fit_encoder(options, rows.assign(product=rows.index % 50), label)
    later = rows[:50].drop(columns="as_of")
    expected = fitted.transform(later.assign(product=later.index))
    for dtype in ("float64", "str", "Int64", "category", "object"):
        served = fitted.transform(later.assign(product=later.index.to_series().astype(dtype)))
        pd.testing.assert_frame_equal(served, expected)
