"""Each window statistic and option, on a small table with precomputed expected values."""

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, Scope
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.declaration import TableDeclaration
from featureproof.transforms.temporal.versioning import build_versions

START = pd.Timestamp("2025-01-01", tz="UTC")
ORDERS = pd.DataFrame(
    {
        "id": ["a", "a", "a", "a", "a", "a", "b"],
        "day": [2, 4, 6, 7, 8, 10, 9],
        "amount": [1.0, 5.0, 5.0, None, 9.0, 100.0, 50.0],
        "shop": ["web", "till", "web", "web", None, "web", "till"],
        "big": [2**60, 2**60 + 1, 2**60, 2**60, 2**60 + 2, 0, 0],
    }
)


def compute_on_day_ten(orders=ORDERS, entity="a", **features):
    declaration = TableDeclaration(happened_at="ts", known_at="ts")
    orders = orders.assign(ts=START + pd.to_timedelta(orders.day, unit="D"))
    graph = FeatureGraph(
        ["id"], "UTC", {"t": declaration}, {name: Window(**options) for name, options in features.items()}
    )
    inputs = FeatureInputs(graph, {"t": build_versions("t", orders, declaration, "UTC")})
    rows = pd.DataFrame({"id": [entity], "as_of": START + pd.Timedelta(days=10)})
    return Scope(inputs, rows).compute_matrix(features).iloc[0].tolist()


EXPECTED_STATISTICS = {
    "count": 4,
    "sum": 20,
    "mean": 5,
    "min": 1,
    "max": 9,
    "std": (32 / 3) ** 0.5,
    "first": 1,
    "last": 9,
    "median": 5,
    "p0": 1,
    "p25": 4,
    "p90": 7.8,
    "p100": 9,
    "distinct": 3,
    "mode": 5,
    "since_first": 8,
    "since_last": 2,
    "mean_gap": 2,
    "trend": 24 / 20,
    "decayed_count": 1 / 16 + 1 / 8 + 1 / 4 + 1 / 2,
    "decayed_mean": (1 + 2 * 5 + 4 * 5 + 8 * 9) / 15,
}


@pytest.mark.parametrize("stat", EXPECTED_STATISTICS)
def test_single_statistic_matches_expected_value(stat):
    window = {"of": "t.amount", "stats": stat, "over": "8d", "half_life": "2d"}
    assert compute_on_day_ten(w=window) == [pytest.approx(EXPECTED_STATISTICS[stat])]
    expected_when_empty = 0 if stat in ("count", "sum", "distinct", "decayed_count") else np.nan
    np.testing.assert_array_equal(compute_on_day_ten(entity="unknown", w=window), [expected_when_empty])
    np.testing.assert_array_equal(compute_on_day_ten(ORDERS.head(0), w=window), [expected_when_empty])


def test_window_durations_are_accepted_in_any_order():
    assert compute_on_day_ten(w={"of": "t.amount", "stats": "sum", "over": ["6d", "2d", "all", "4d"]}) == [
        19,
        9,
        20,
        14,
    ]


def test_offset_shifts_both_window_bounds():
    window = {"of": "t.amount", "stats": ["sum", "median"], "over": ["4d", "all"], "offset": "2d"}
    assert compute_on_day_ten(w=window) == [10, 11, 5, 5]


def test_per_gives_a_set_of_outputs_for_each_value():
    window = {
        "of": "t.amount",
        "stats": ["count", "sum"],
        "over": "all",
        "per": {"shop": ["web", "till", "app"]},
    }
    assert compute_on_day_ten(w=window) == [2, 6, 1, 5, 0, 0]


def test_text_and_long_integers_keep_their_values():
    stats = {"stats": ["distinct", "first", "last", "mode"], "over": "6d"}
    assert compute_on_day_ten(w={"of": "t.shop", **stats}) == [2, "till", "web", "web"]
    assert compute_on_day_ten(w={"of": "t.big", **stats})[0] == 3


def test_features_with_different_options_do_not_share_cached_values():
    window = {"of": "t.amount", "stats": "sum", "over": "4d"}
    changes = [{}, {"where": "amount > 5"}, {"per": {"shop": "web"}}, {"by": []}, {"offset": "2d"}]
    assert compute_on_day_ten(**{f"w{i}": window | options for i, options in enumerate(changes)}) == [
        14,
        9,
        5,
        64,
        10,
    ]


def test_features_that_differ_only_in_statistics_get_separate_results():
    stats = ["max", ["sum", "count"], "median", "sum", ["last", "mean"], "mean"]
    features = {
        f"w{i}": {"of": "t.amount", "stats": options, "over": "4d"} for i, options in enumerate(stats)
    }
    assert compute_on_day_ten(**features) == [9, 14, 2, 7, 14, 9, 7, 7]


def test_large_value_outside_the_window_causes_no_cancellation_error():
    orders = pd.DataFrame({"id": "a", "day": np.arange(1000) / 100, "amount": [1e300, *[0.25] * 999]})
    assert compute_on_day_ten(orders, w={"of": "t.amount", "stats": ["sum", "std"], "over": "9d"}) == [225, 0]


def test_negative_zero_is_zero_and_infinity_has_a_rank():
    orders = pd.DataFrame({"id": "a", "day": range(5), "amount": [0.0, -np.inf, -0.0, -3.0, 2.0]})
    window = {"of": "t.amount", "stats": ["distinct", "mode", "p25"], "over": "all"}
    assert compute_on_day_ten(orders, w=window) == [4, 0, -3]
