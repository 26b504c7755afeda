"""The first champion, and an overriding one, get the leak guards that a candidate gets."""

import numpy as np
import pytest

from featureproof import FeatureproofError
from tests.shop import RATING


@pytest.mark.parametrize("override", [None, "launch"])
def test_two_columns_that_determine_the_label_together_are_refused(shop, override):
    generator = np.random.default_rng(0)
    shop.orders["promised"] = generator.uniform(0, 100, len(shop.orders))
    shop.orders["delivered"] = shop.orders.promised + generator.normal(0, 15, len(shop.orders))
    shop.orders["is_late"] = (shop.orders.delivered > shop.orders.promised).astype(int)
    shop.config["question"] |= {
        "rows": {"table": "orders", "as_of": "ordered_at"},
        "label": {"column": "is_late", "delay": "1d"},
    }
    shop.config["candidates"] = {}
    shop.config["features"]["promised"] = {"kind": "column", "of": "row.promised"}
    if override:
        shop.run_night(59)
    shop.config["features"]["delivered"] = {"kind": "column", "of": "row.delivered"}

    with pytest.raises(FeatureproofError, match=r"features\.(delivered|promised).*with the other features"):
        shop.run_night(60, override=override)

    for name in ("promised", "delivered"):
        shop.config["features"][name]["reviewed"] = "known when the order is placed"
    shop.run_night(60, override=override)
    assert "delivered" in shop.get_status()["champion"]["features"]


def test_an_override_cannot_add_a_column_that_the_source_history_shows_to_be_backfilled(shop):
    shop.config["candidates"] = {"rating": RATING}
    for number in (60, 61, 62):
        shop.run_night(number)
    shop.config["features"]["rating"] = shop.config["candidates"].pop("rating")

    with pytest.raises(FeatureproofError, match=r"features\.rating: orders\.rating was filled in"):
        shop.run_night(63, override="launch")
