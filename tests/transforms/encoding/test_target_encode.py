import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.engine.graph import LABEL, FeatureGraph
from featureproof.transforms.kinds.target_encode import TargetEncode

COLUMNS = ["department", "category", "product"]
FLAT = {"kind": "target_encode", "of": "row.product"}
HIERARCHY = {"kind": "target_encode", "of": [f"row.{name}" for name in COLUMNS]}


def parse_times(*texts):
    return pd.to_datetime(list(texts), utc=True)


def compute_reference_encoding(rows, label, usable, row, smoothings):
    """Return one row's encoding at each level, from the labels in mask `usable`."""
    if not usable.any():
        return [np.nan] * len(COLUMNS)
    values, in_node = [label[usable].mean()], usable
    for name, weight in zip(COLUMNS, smoothings, strict=True):
        column = rows[name].fillna("?").to_numpy()
        in_node = in_node & (column == column[row])
        node_labels = label[in_node]
        if weight == "auto" and len(node_labels):
            weight = node_labels.var() / label[usable].var() if label[usable].var() else 0
        values.append(
            (node_labels.sum() + weight * values[-1]) / (len(node_labels) + weight)
            if len(node_labels)
            else values[-1]
        )
    return values[1:]


def test_worked_example(fit_encoder):
    fitted = fit_encoder(
        {"kind": "target_encode", "of": "row.city", "smoothing": 2},
        {"city": ["x", "z", "x"]},
        [1, 0, 1],
        settled=parse_times("2024-01-02 10:00", "2024-01-02 10:00", "2024-01-09 10:00"),
    )
    as_of = parse_times("2024-01-05", "2024-01-10", "2024-01-10", "2024-01-02")
    served = fitted.transform({"city": ["x", "x", "new", "x"], "as_of": as_of})
    np.testing.assert_allclose(served.x, [2 / 3, 5 / 6, 2 / 3, np.nan])
    assert fitted.fit.states == {}
    assert LABEL in fitted.world.graph.get_edges("x")


@pytest.mark.parametrize("smoothings", [[5, 0, 2.5], ["auto", 3, "auto"]])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_each_level_reads_only_labels_settled_strictly_before(fit_encoder, generate_shop, smoothings, offset):
    rows, label = generate_shop(200)
    label = label + offset
    delays = np.random.default_rng(1).integers(0, 40, len(rows))
    settled = rows.as_of + pd.to_timedelta(delays, unit="min")
    actual = fit_encoder({**HIERARCHY, "smoothing": smoothings}, rows, label, settled).training
    expected = [
        compute_reference_encoding(rows, label, (settled < as_of).to_numpy(), i, smoothings)
        for i, as_of in enumerate(rows.as_of)
    ]
    assert list(actual) == ["x_department", "x_category", "x"]
    np.testing.assert_allclose(actual - offset, np.array(expected) - offset, atol=1e-12 + offset * 1e-14)


def test_later_labels_change_no_earlier_row_with_auto_smoothing(fit_encoder, generate_shop):
    rows, label = generate_shop()
    options = {**HIERARCHY, "smoothing": "auto"}
    changed = np.where(np.arange(len(label)) < 300, label, 1e6)
    before, after = (fit_encoder(options, rows, labels).training for labels in (label, changed))
    pd.testing.assert_frame_equal(before[:301], after[:301], check_exact=True)


@pytest.mark.parametrize("method", ["settled", "out_of_fold"])
def test_a_new_leaf_gets_exactly_its_parents_value_and_nodes_are_keyed_by_path(
    fit_encoder, generate_shop, method
):
    fitted = fit_encoder({**HIERARCHY, "method": method}, *generate_shop())
    served = fitted.transform(
        {"department": ["d0", "d1", "d1"], "category": "c0", "product": ["new", "new", "p0"]}
    )
    assert served.x.tolist() == served.x_category.tolist()
    assert served.x[0] != served.x[1]


@pytest.mark.parametrize("smoothing", [0, 7.5, "auto"])
@pytest.mark.parametrize("target", ["binary", "continuous"])
def test_out_of_fold_equals_scikit_learn(fit_encoder, generate_shop, smoothing, target):
    rows, label = generate_shop(603, products=200)
    label = label if target == "binary" else 1000 + label + np.random.default_rng(0).normal(size=len(label))
    fitted = fit_encoder({**FLAT, "method": "out_of_fold", "smoothing": smoothing, "seed": 3}, rows, label)
    reference = TargetEncoder(smooth=smoothing, target_type=target, cv=KFold(5, shuffle=True, random_state=3))
    np.testing.assert_allclose(fitted.training, reference.fit_transform(rows[["product"]], label), rtol=1e-12)
    later = pd.DataFrame({"product": ["p0", "new", np.nan, "p3"]})
    np.testing.assert_allclose(fitted.transform(later), reference.transform(later), rtol=1e-12)


def test_every_level_is_out_of_fold(fit_encoder, generate_shop):
    rows, label = generate_shop(150)
    smoothings = [4, "auto", 2]
    actual = fit_encoder(
        {**HIERARCHY, "method": "out_of_fold", "smoothing": smoothings}, rows, label
    ).training
    for training_rows, fold_rows in KFold(5, shuffle=True, random_state=0).split(rows):
        usable = np.isin(rows.index, training_rows)
        expected = [compute_reference_encoding(rows, label, usable, row, smoothings) for row in fold_rows]
        np.testing.assert_allclose(actual.iloc[fold_rows], expected, atol=1e-12)


def test_folds_by_entity_hide_all_of_an_entitys_labels_from_it(fit_encoder, generate_shop):
    rows, label = generate_shop()
    options = {**HIERARCHY, "method": "out_of_fold", "by_entity": True}
    is_entity = (rows.customer_id == rows.customer_id[0]).to_numpy()
    before, after = (fit_encoder(options, rows, labels).training for labels in (label, label + 9 * is_entity))
    assert is_entity.sum() > 1
    pd.testing.assert_frame_equal(before[is_entity], after[is_entity], check_exact=True)
    assert not before[~is_entity].equals(after[~is_entity])
    np.testing.assert_allclose(fit_encoder(options, rows[::-1], label[::-1]).training[::-1], before)


def test_entity_folds_are_rejected_for_the_entity_column():
    kind = TargetEncode(of="row.id", method="out_of_fold", by_entity=True)
    with pytest.raises(FeatureproofError, match="Remove `by_entity`"):
        kind.get_edges(FeatureGraph(["id"], "UTC", {}, {}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": [1, 2]}, "one for each"),
        ({"smoothing": -1}, "greater than or equal to 0"),
        ({"folds": 3}, "add `method: out_of_fold`"),
        ({"method": "naive"}, "'settled' or 'out_of_fold'"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValidationError, match=message):
        TargetEncode(**HIERARCHY, **options)
