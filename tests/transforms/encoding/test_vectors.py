"""node2vec and embed."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.linear_model import LinearRegression

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.encoding.taxonomy import TaxonomyPaths
from featureproof.transforms.encoding.walks import Tree

HIERARCHY = ["row.department", "row.category", "row.product"]
NODE2VEC = {"kind": "node2vec", "of": HIERARCHY}


def build_catalog(size):
    product = np.arange(size)
    return pd.DataFrame({"department": product % 3, "category": product % 12, "product": product})


@pytest.mark.parametrize("size", [36, 1200])
def test_vector_distance_increases_with_tree_distance(fit_encoder, size):
    rows = build_catalog(size)
    distances = pdist(fit_encoder(NODE2VEC, rows).training)
    siblings, related = (pdist(rows[[name]]) == 0 for name in ("category", "department"))
    assert distances[siblings].max() < distances[~siblings].min()
    assert distances[related & ~siblings].mean() < distances[~related].mean()


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 2), (4, 0.5)])
def test_return_probability_follows_p_and_q(p, q):
    tree = Tree.from_taxonomy(
        TaxonomyPaths.from_columns([pd.Series(["a"] * 3), pd.Series([1, 2, 3])]).taxonomy
    )
    leaf, parent = tree.node_ids[1][0], tree.node_ids[0][0]
    walks = tree.sample_walks(np.full(40_000, leaf), 3, p, q, np.random.default_rng(0))
    weights = np.full(5, 1 / q)
    weights[[leaf, parent]] = 1 / p, 0
    assert (walks[:, 1] == parent).all()
    np.testing.assert_allclose(np.bincount(walks[:, 2]) / len(walks), weights / weights.sum(), atol=0.01)


def test_vectors_change_with_the_taxonomy_and_the_seed_but_not_with_the_rows(fit_encoder):
    rows = build_catalog(60)
    expected = fit_encoder(NODE2VEC, rows).training
    assert fit_encoder(NODE2VEC, pd.concat([rows[::-1], rows[:9]])).transform(rows).equals(expected)
    assert not fit_encoder(NODE2VEC, build_catalog(61)).transform(rows).equals(expected)
    assert not fit_encoder({**NODE2VEC, "seed": 1}, rows).training.equals(expected)


def test_unseen_leaf_gets_its_parent_vector_plus_jitter(fit_encoder):
    rows, new = build_catalog(60), {"department": 0, "category": 0, "product": [0, *range(1000, 1500)]}
    fitted = fit_encoder(NODE2VEC, rows)
    unjittered, jittered = (
        fitted.transform(new),
        fit_encoder({**NODE2VEC, "jitter": 0.1}, rows).transform(new),
    )
    assert (unjittered[1:] == fitted.state["vectors"][1][:8]).all(axis=None)
    assert jittered[:1].equals(unjittered[:1])
    assert (jittered - unjittered)[1:].to_numpy().std() == pytest.approx(0.1, rel=0.05)


def test_node2vec_rejects_one_level_and_too_many_steps(fit_encoder):
    with pytest.raises(FeatureproofError, match="no structure to walk"):
        fit_encoder({"kind": "node2vec", "of": "row.product"}, build_catalog(9))
    with pytest.raises(FeatureproofError, match="Lower `walks` or `length`"):
        fit_encoder({**NODE2VEC, "walks": 1000, "length": 100}, build_catalog(3000))


def test_embed_recovers_interaction_factors_consistently_across_folds(fit_encoder):
    random = np.random.default_rng(0)
    product, customer = random.integers(0, 100, 20_000), random.integers(0, 300, 20_000)
    product_factors, customer_factors = (
        random.normal(size=(100, 2))[product],
        random.normal(size=(300, 2))[customer],
    )
    label = (product_factors * customer_factors).sum(axis=1) + random.logistic(size=len(product)) > 0
    rows = pd.DataFrame({"customer_id": customer, "product": product})
    fitted = fit_encoder({"kind": "embed", "of": "row.product"}, rows, label)
    regression = LinearRegression().fit(fitted.training, product_factors)
    assert regression.score(fitted.training, product_factors) > 0.8
    assert regression.score(fitted.transform(rows), product_factors) > 0.8
    assert fitted.notes == ""


def test_embeds_first_column_is_the_ridge_effect(fit_encoder, generate_shop):
    rows, label = generate_shop()
    fitted = fit_encoder({"kind": "embed", "of": "row.customer_id", "smoothing": 3}, rows, 50 + 9 * label)
    standard = pd.Series((label - label.mean()) / label.std()).groupby(rows.customer_id)
    expected = standard.transform("sum") / (standard.transform("size") + 3)
    np.testing.assert_allclose(fitted.transform(rows).x_1, expected, atol=1e-6)
    assert "no interaction was found" in fitted.notes


def test_embedded_leaf_diverges_from_its_parent_as_it_gains_labels(fit_encoder, generate_shop):
    rows, label = generate_shop()
    ancestors = {"department": "d0", "category": "c0"}
    distances = []
    for count in (0, 2, 10, 60):
        new_rows = pd.DataFrame({**ancestors, "product": "new", "customer_id": 1000 + np.arange(count)})
        all_rows = pd.concat([rows.drop(columns="as_of"), new_rows])
        fitted = fit_encoder({"kind": "embed", "of": HIERARCHY}, all_rows, [*label, *np.ones(count)])
        leaf, parent = fitted.transform({**ancestors, "product": ["new", "never seen"]}).to_numpy()
        distances.append(np.linalg.norm(leaf - parent))
        assert parent[0] != 0
    assert 0 == distances[0] < distances[1] < distances[2] < distances[3]


def test_embed_hides_all_of_an_entitys_labels_from_it(fit_encoder, generate_shop):
    rows, label = generate_shop()
    is_entity = (rows.customer_id == rows.customer_id[0]).to_numpy()
    before, after = (
        fit_encoder({"kind": "embed", "of": HIERARCHY}, rows, y).training
        for y in (label, label + 5 * is_entity)
    )
    assert before[is_entity].equals(after[is_entity])
    assert not before[~is_entity].equals(after[~is_entity])
