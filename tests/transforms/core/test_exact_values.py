"""64-bit integers stay exact, and rounding errors are no variation."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.transforms.core.keys import KeyIndex, to_key_text
from featureproof.transforms.core.partitioning import hash_partition
from featureproof.transforms.core.row_hashes import hash_rows
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, Scope
from featureproof.transforms.kinds.bins import Bins
from featureproof.transforms.kinds.date_parts import DateParts
from featureproof.transforms.kinds.elapsed import Elapsed
from featureproof.transforms.kinds.running_scale import RunningScale
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.models.learners import Linear
from featureproof.transforms.models.task import create_task
from featureproof.transforms.selection import STEPS, SelectionContext
from featureproof.transforms.temporal.declaration import TableDeclaration
from featureproof.transforms.temporal.versioning import build_versions

LARGE_ID = 2**61
NOISY_CONSTANT = [0.7 * 3, 2.1]


def compute_window(values, stats):
    times = pd.date_range("2025-01-01", periods=len(values), tz="UTC")
    declaration = TableDeclaration(happened_at="at", delay="0s")
    events = build_versions("t", pd.DataFrame({"id": 1, "at": times, "x": values}), declaration, "UTC")
    graph = FeatureGraph(["id"], "UTC", {"t": declaration}, {"f": Window(of="t.x", stats=stats, over="all")})
    rows = pd.DataFrame({"id": [1], "as_of": pd.Timestamp("2026-01-01", tz="UTC")})
    frame = Scope(FeatureInputs(graph, {"t": events}), rows).compute_feature("f")
    return {stat: frame[f"f_{stat}_all"].tolist()[0] for stat in stats}


def make_scope(kind, timezone="UTC", **columns):
    rows = pd.DataFrame(columns)
    rows["as_of"] = pd.date_range("2025-01-01", periods=len(rows), tz=timezone)
    return Scope(FeatureInputs(FeatureGraph(["id"], timezone, {}, {"f": kind}), {}), rows)


@pytest.mark.parametrize("other_stats", [[], ["mean"], ["count", "median", "std"]])
@pytest.mark.parametrize(("base", "dtype"), [(LARGE_ID, "Int64"), (-(2**63), "Int64"), (2**63, "UInt64")])
def test_window_keeps_64_bit_integers(base, dtype, other_stats):
    values = pd.array([base + 3, base + 1, None, base + 4, base + 4, base + 2], dtype)
    offsets = {"first": 3, "last": 2, "mode": 4, "min": 1, "max": 4}
    expected = {"distinct": 4} | {stat: base + offset for stat, offset in offsets.items()}
    if other_stats:
        expected |= compute_window(values.astype(float), other_stats)
    assert compute_window(values, list(expected)) == expected


def test_distinct_compares_text_beside_arithmetic():
    assert compute_window(["7", "007", "7"], ["distinct", "sum"]) == {"distinct": 2, "sum": 21}


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", "category", "str", "object", "decimal"])
def test_adjacent_64_bit_keys_stay_distinct(dtype):
    keys = pd.Series([0, *range(LARGE_ID, LARGE_ID + 20)])
    if dtype == "decimal":
        typed = pd.Series(list(map(Decimal, keys)), dtype=pd.ArrowDtype(pa.decimal128(38, 10)))
    else:
        typed = keys.astype(dtype)
    assert to_key_text(typed).tolist() == list(map(str, keys))
    np.testing.assert_array_equal(KeyIndex([keys]).find_codes([typed]), KeyIndex([keys]).codes)
    np.testing.assert_array_equal(hash_partition([typed], 21, 64), hash_partition([keys], 21, 64))
    assert len(set(hash_rows(typed.to_frame("key"), ["key"]))) == len(keys)


def test_float32_has_the_key_and_hash_of_its_exact_value():
    float32_frame = pd.DataFrame({"x": np.array([0.1, 3], np.float32)})
    assert to_key_text(float32_frame.x).tolist() == ["0.10000000149011612", "3"]
    np.testing.assert_array_equal(
        hash_rows(float32_frame, ["x"]), hash_rows(float32_frame.astype(float), ["x"])
    )


@pytest.mark.parametrize("repeats", [2, 40])
def test_window_of_rounding_errors_has_no_spread(repeats):
    assert compute_window(NOISY_CONSTANT * repeats, ["std", "trend"]) == {"std": 0, "trend": 0}
    assert compute_window([1e-20, 2e-20] * repeats, ["std"])["std"] > 0


def test_running_scale_ignores_rounding_errors():
    scope = make_scope(RunningScale(of="row.x"), x=[*NOISY_CONSTANT * 3, 2.5])
    scope.fit_features(["f"], np.zeros(len(scope)))
    np.testing.assert_array_equal(scope.compute_feature("f").f, [np.nan, np.nan, 0, 0, 0, 0, np.nan])


def test_bins_do_not_split_rounding_errors():
    scope = make_scope(Bins(of="row.x", bins=4), x=[*NOISY_CONSTANT * 20, 9.0])
    scope.fit_features(["f"], np.zeros(len(scope)))
    assert scope.compute_feature("f").f.tolist() == [0] * 40 + [1]


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("constant", {}, ["noise"]),
        ("l1", {}, ["noise"]),
        ("mutual_information", {}, ["noise"]),
        ("correlation", {}, []),
        ("correlation", {"method": "spearman"}, []),
        ("vif", {}, []),
    ],
)
def test_selection_treats_rounding_errors_as_constant(kind, options, expected):
    label = np.tile([0.0, 1.0], 200)
    matrix = pd.DataFrame({"noise": NOISY_CONSTANT * 200, "signal": label})
    assert (
        list(
            STEPS[kind](**options).find_columns_to_drop(
                matrix, SelectionContext(label, create_task("log_loss"), Linear())
            )
        )
        == expected
    )


@pytest.mark.parametrize("timezone", ["UTC", "Pacific/Kiritimati", "America/Vancouver"])
def test_infinite_times_have_a_sign_and_no_date_parts(timezone):
    times = ["infinity", "-infinity", "2024-07-04"]
    elapsed = make_scope(Elapsed(of="row.x", unit="years"), timezone, x=times).compute_feature("f").f
    assert elapsed[0] < -7000 and elapsed[1] > 2000
    parts = make_scope(DateParts(of="row.x", holidays="US"), timezone, x=times).compute_feature("f")
    assert parts[:2].isna().all(axis=None) and parts.f_is_holiday[2] == 1
