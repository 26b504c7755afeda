"""Random tables with `valid_to`, `sequence` and withdrawn versions, against the time rule applied per row."""

import numpy as np
import pandas as pd
import pytest

from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, to_microseconds
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, Scope
from featureproof.transforms.kinds.lookup import Lookup
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.declaration import TableDeclaration
from featureproof.transforms.temporal.versioning import (
    ObservedValidity,
    build_versions,
    filter_valid_versions,
)

START, DAY = pd.Timestamp("2024-01-01", tz="UTC"), pd.Timedelta(days=1)
FEATURES = {
    "total": Window(of="t.v", stats=["sum"], over=["all"]),
    "ends": Window(of="t.ended", stats=["count"], over=["all"]),
    "by_key": Lookup(of="t.v"),
    "fresh": Lookup(of="t.v", max_age="6d"),
    "by_id": Lookup(of="t.v", by="id"),
}


def draw_days(generator, low, high, size):
    return pd.Series(pd.to_timedelta(generator.integers(low, high, size), unit="D"))


def build_scope(declaration, features, versions, rows, observed=None):
    table = filter_valid_versions(build_versions("t", versions, declaration, "UTC", observed), declaration)
    return Scope(FeatureInputs(FeatureGraph(["id"], "UTC", {"t": declaration}, features), {"t": table}), rows)


def assert_features_equal(scope, expected):
    """Compare all features with `expected`, also on tables truncated at the median `as_of`."""
    names, cutoff = list(scope.graph.features), int(np.median(scope.as_of))
    expected = np.array(expected, float)
    np.testing.assert_array_equal(scope.compute_matrix(names).astype(float), expected)
    np.testing.assert_array_equal(
        scope.truncate_at(cutoff).compute_matrix(names).astype(float), expected[scope.as_of <= cutoff]
    )


@pytest.mark.parametrize("seed", range(6))
def test_latest_source_version_is_valid_until_its_valid_to(seed):
    generator, size = np.random.default_rng(seed), 120
    known = START + draw_days(generator, 0, 20, size)
    versions = pd.DataFrame(
        {
            "k": generator.integers(0, 10, size),
            "id": generator.integers(0, 3, size),
            "known": known,
            "ended": (known + draw_days(generator, -1, 15, size)).where(generator.random(size) < 0.4),
            "lsn": generator.permutation(size),
            "v": generator.integers(1, 1000, size),
            "void": generator.random(size) < 0.1,
        }
    )
    observed_at = (known + draw_days(generator, 0, 9, size)).where(
        generator.random(size) < 0.3 * (seed % 3 == 2)
    )
    removed_at = (known + draw_days(generator, 0, 12, size)).where(
        generator.random(size) < 0.6 * (seed % 3 > 0)
    )
    not_before = np.where(observed_at.isna(), MIN_TIMESTAMP, to_microseconds(observed_at))
    observed = ObservedValidity(
        not_before, np.where(removed_at.isna(), MAX_TIMESTAMP, to_microseconds(removed_at)), np.arange(size)
    )
    rows = pd.DataFrame(
        {
            "k": generator.integers(0, 11, 110),
            "id": generator.integers(0, 3, 110),
            "as_of": START + draw_days(generator, 0, 36, 110).sort_values(ignore_index=True),
        }
    )
    declaration = TableDeclaration(
        key="k", known_at="known", valid_to="ended", sequence="lsn", deleted="void"
    )
    scope = build_scope(declaration, FEATURES, versions, rows, observed if seed else None)

    records = versions.assign(arrived=observed_at.fillna(known), gone=removed_at).sort_values(
        ["known", "lsn"]
    )
    records, expected = list(records.itertuples()), []
    for key, entity, as_of in rows.itertuples(index=False):
        latest = {
            record.k: record for record in records if record.arrived < as_of and not record.gone < as_of
        }
        visible = {k: record for k, record in latest.items() if not (record.void or record.ended < as_of)}
        entity_versions = sorted(
            (record for record in visible.values() if record.id == entity), key=lambda v: (v.arrived, v.k)
        )
        version = visible.get(key)
        fresh = version.v if version and version.arrived >= as_of - 6 * DAY else None
        expected.append(
            [
                sum(record.v for record in entity_versions),
                0,
                version and version.v,
                fresh,
                entity_versions[-1].v if entity_versions else None,
            ]
        )
    assert_features_equal(scope, expected)


@pytest.mark.parametrize("seed", range(3))
def test_keyless_lookup_returns_the_known_event_with_the_latest_event_time(seed):
    generator, size = np.random.default_rng(seed), 80
    happened = START + draw_days(generator, 0, 20, size)
    events = pd.DataFrame(
        {
            "id": generator.integers(0, 5, size),
            "happened": happened,
            "known": happened + draw_days(generator, -3 * (seed == 2), 12, size),
            "v": generator.integers(1, 1000, size),
        }
    )
    removed_at = (events.known + draw_days(generator, 1, 9, size)).where(generator.random(size) < 0.3 * seed)
    observed = ObservedValidity(
        np.full(size, MIN_TIMESTAMP),
        np.where(removed_at.isna(), MAX_TIMESTAMP, to_microseconds(removed_at)),
        np.arange(size),
    )
    rows = pd.DataFrame(
        {"id": generator.integers(0, 6, 60), "as_of": START + draw_days(generator, 0, 36, 60)}
    )
    declaration = TableDeclaration(happened_at="happened", known_at="known")
    scope = build_scope(declaration, {"latest": Lookup(of="t.v")}, events, rows, observed)

    records, expected = (
        list(events.assign(gone=removed_at).sort_values(["happened", "known", "v"]).itertuples()),
        [],
    )
    for entity, as_of in rows.itertuples(index=False):
        entity_versions = [
            record.v
            for record in records
            if record.id == entity and record.known < as_of and not record.gone < as_of
        ]
        expected.append(entity_versions[-1:] or [None])
    assert_features_equal(scope, expected)
