"""Random histories, with late rows, corrections and deletions, against the time rule applied row by row."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.kernels.version_order import are_versions_ordered
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, to_microseconds
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.joins import lookup_as_of
from featureproof.transforms.engine.scope import FeatureInputs, Scope
from featureproof.transforms.kinds.lookup import Lookup
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.declaration import TableDeclaration
from featureproof.transforms.temporal.versioning import build_versions, filter_valid_versions

TIMEZONE = "America/New_York"
START = pd.Timestamp("2024-10-20", tz=TIMEZONE)  # two weeks before a clock change
DAY = pd.Timedelta(days=1)


def to_days(deltas):
    return deltas / DAY


def compute_decay_weights(window, as_of):
    return 0.5 ** (to_days(as_of - window.ts) / 3)


def compute_trend(window, as_of):
    return np.polyfit(to_days(window.ts - START), window.v, 1)[0] if window.ts.nunique() > 1 else np.nan


REFERENCE = {
    "count": lambda w, _: len(w),
    "sum": lambda w, _: w.v.sum(),
    "mean": lambda w, _: w.v.mean(),
    "min": lambda w, _: w.v.min(),
    "max": lambda w, _: w.v.max(),
    "std": lambda w, _: w.v.std(),
    "first": lambda w, _: w.v.iloc[0] if len(w) else np.nan,
    "last": lambda w, _: w.v.iloc[-1] if len(w) else np.nan,
    "median": lambda w, _: w.v.median(),
    "p90": lambda w, _: w.v.quantile(0.9),
    "distinct": lambda w, _: w.v.nunique(),
    "mode": lambda w, _: w.v.mode().min(),
    "since_first": lambda w, as_of: to_days(as_of - w.ts.min()) if len(w) else np.nan,
    "since_last": lambda w, as_of: to_days(as_of - w.ts.max()) if len(w) else np.nan,
    "mean_gap": lambda w, _: to_days(w.ts.diff()).mean(),
    "trend": compute_trend,
    "decayed_count": lambda w, as_of: compute_decay_weights(w, as_of).sum(),
    "decayed_mean": lambda w, as_of: (
        np.average(w.v, weights=compute_decay_weights(w, as_of)) if len(w) else np.nan
    ),
}


def draw_hours(rng, high, size):
    return pd.to_timedelta(rng.integers(0, high, size), unit="h")


def generate_history(seed, size=500):
    rng = np.random.default_rng(seed)
    ts = START + draw_hours(rng, 24 * 30, size)
    late = draw_hours(rng, 24 * 8, size) * (rng.random(size) < [0, 0.3, 1][seed % 3]).astype(int)
    events = pd.DataFrame(
        {
            "k": rng.integers(0, size // 2, size) if seed % 2 else np.arange(size),
            "id": rng.choice(["a", "b", "c", None], size, p=[0.7, 0.2, 0.05, 0.05]),
            "ts": ts,
            "seen": (ts + late - draw_hours(rng, 3, size) * int(seed == 5)).where(rng.random(size) < 0.97),
            "v": np.where(rng.random(size) < 0.1, np.nan, rng.integers(-5, 12, size) / 4),
            "paid": rng.random(size) < 0.8,
            "void": rng.random(size) < 0.1 * (seed % 2),
        }
    ).drop_duplicates(["k", "seen"])
    rows = pd.DataFrame(
        {
            "id": rng.choice(["a", "a", "b", "c", "unknown", None], 25),
            "as_of": START + draw_hours(rng, 24 * 36, 25),
        }
    )
    return pd.concat([events, events.head(20)], ignore_index=True), rows


def build_inputs(feature, events, key="k"):
    declaration = TableDeclaration(key=key, happened_at="ts", known_at="seen", deleted="void")
    table = filter_valid_versions(build_versions("t", events, declaration, TIMEZONE), declaration)
    return FeatureInputs(FeatureGraph(["id"], TIMEZONE, {"t": declaration}, {"w": feature}), {"t": table})


def compute_feature(feature, events, rows, key="k"):
    return Scope(build_inputs(feature, events, key), rows).compute_feature("w")


def filter_visible(events, entity, as_of):
    latest = events[events.seen < as_of].sort_values("seen").drop_duplicates("k", keep="last")
    return latest[~latest.void & (latest.id == entity)]


def subtract_duration(timestamp, span):
    if span.endswith("h"):
        return timestamp - pd.Timedelta(span)
    local_time = timestamp.tz_localize(None) - int(span[:-1]) * DAY
    return local_time.tz_localize(TIMEZONE, ambiguous=True)


@pytest.mark.parametrize("seed", range(6))
def test_every_statistic_matches_the_per_row_reference(seed):
    events, rows = generate_history(seed)
    offset = "2d" if seed > 3 else None
    spans = ["36h", "9d", "all"]
    window = Window(of="t.v", stats=list(REFERENCE), over=spans, where="paid", half_life="3d", offset=offset)
    actual = compute_feature(window, events, rows)
    for i, (entity, as_of) in enumerate(rows.itertuples(index=False)):
        seen = filter_visible(events, entity, as_of).sort_values(["ts", "seen", "k"])
        end = subtract_duration(as_of, offset) if offset else as_of
        seen = seen[seen.paid & seen.v.notna() & (seen.ts < end)]
        for span in spans:
            window_events = seen if span == "all" else seen[seen.ts >= subtract_duration(end, span)]
            for stat, reference in REFERENCE.items():
                expected = pytest.approx(reference(window_events, as_of), rel=1e-8, abs=1e-9, nan_ok=True)
                assert actual[f"w_{stat}_{span}"][i] == expected, (stat, span, entity, as_of)


@pytest.mark.parametrize("seed", range(4))
def test_a_lookup_gives_the_latest_visible_version(seed):
    events, rows = generate_history(seed)
    actual = compute_feature(Lookup(of="t.v", by="id"), events, rows)["w"]
    seen = [filter_visible(events, *row).sort_values(["seen", "k"]).v for row in rows.itertuples(index=False)]
    np.testing.assert_array_equal(actual, [values.iloc[-1] if len(values) else np.nan for values in seen])


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_lookup_by_key_is_equal_for_sorted_and_unsorted_input(seed):
    events, _ = generate_history(seed)
    events = events.drop_duplicates(["k", "seen"]).sort_values("seen", ignore_index=True)
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"k": rng.integers(-5, 260, 1500), "as_of": START + draw_hours(rng, 24 * 40, 1500).sort_values()}
    )
    versions = events.dropna(subset="seen").astype({"seen": rows.as_of.dtype})
    results = pd.merge_asof(
        rows, versions, left_on="as_of", right_on="seen", by="k", allow_exact_matches=False
    )
    expected = results.v.where(results.void.eq(False))
    np.testing.assert_array_equal(compute_feature(Lookup(of="t.v"), events, rows)["w"], expected)
    reversed_frames = [frame[::-1].reset_index(drop=True) for frame in (events, rows)]
    np.testing.assert_array_equal(compute_feature(Lookup(of="t.v"), *reversed_frames)["w"][::-1], expected)


@pytest.mark.parametrize(
    "stats", [["count", "sum", "min"], ["std"], ["trend"], ["median", "distinct", "mode"]]
)
def test_entity_split_across_threads_applies_late_rows_and_corrections(stats):
    rng = np.random.default_rng(0)
    size = 110_000
    ts = START + pd.to_timedelta(rng.integers(0, 40 * 86_400, size), unit="s")
    seen = ts + draw_hours(rng, 24 * 5, size) * (rng.random(size) < 0.2).astype(int)
    columns = {
        "k": rng.integers(0, 3 * size, size),
        "ts": ts,
        "seen": seen,
        "v": rng.integers(0, 900, size) / 4,
    }
    events = pd.DataFrame({"id": "a", "void": False, **columns}).drop_duplicates(["k", "seen"])
    events = events.sort_values("seen", ignore_index=True)
    rows = pd.DataFrame({"id": "a", "as_of": ts})
    actual = compute_feature(Window(of="t.v", stats=stats, over=["72h", "all"]), events, rows)
    for i in range(0, size, 14_000):
        known = filter_visible(events, "a", ts[i])
        windows = known[known.ts >= ts[i] - 3 * DAY], known
        expected = [REFERENCE[stat](window, ts[i]) for stat in stats for window in windows]
        np.testing.assert_allclose(actual.iloc[i], expected, rtol=1e-8)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_parallel_sorted_lookup_matches_merge_asof(thread_count, request):
    request.addfinalizer(partial(pa.set_cpu_count, pa.cpu_count()))
    pa.set_cpu_count(thread_count)
    rng = np.random.default_rng(0)
    size = 160_000
    ts = START + pd.to_timedelta(np.arange(size), unit="s")
    keys = np.minimum(rng.zipf(1.4, size), 5_000)
    events = pd.DataFrame({"k": keys, "ts": ts, "seen": ts, "v": rng.random(size), "void": False})
    rows = pd.DataFrame({"k": rng.permutation(keys), "as_of": ts})
    results = pd.merge_asof(rows, events, left_on="as_of", right_on="seen", by="k", allow_exact_matches=False)
    np.testing.assert_array_equal(compute_feature(Lookup(of="t.v"), events, rows)["w"], results.v)
    until = build_versions("t", events, TableDeclaration(key="k", known_at="seen"), TIMEZONE).until
    following = events.groupby("k").seen.shift(-1)
    np.testing.assert_array_equal(
        until, np.where(following.isna(), MAX_TIMESTAMP, to_microseconds(following))
    )

    events.loc[size // 3 - 1 : size // 3, ["k", "seen"]] = [0, ts[size // 3]]  # spans a chunk boundary
    with pytest.raises(FeatureproofError, match="k = 0 has two versions"):
        compute_feature(Lookup(of="t.v"), events, rows)


def test_small_batch_matches_the_full_batch():
    events, _ = generate_history(1, size=20_000)
    rng = np.random.default_rng(0)
    events["id"] = rng.integers(0, 2_000, len(events))
    events = events.drop_duplicates(["k", "seen"])
    rows = pd.DataFrame(
        {"id": rng.integers(-50, 2_000, 3_000), "as_of": START + draw_hours(rng, 24 * 36, 3_000)}
    )
    window = Window(of="t.v", stats=list(REFERENCE), over=["9d", "all"], half_life="3d")
    inputs, full_batch = build_inputs(window, events), compute_feature(window, events, rows)
    for batch in (slice(0, 150), slice(150, 300), slice(300, 301)):
        actual = Scope(inputs, rows[batch].reset_index(drop=True)).compute_feature("w")
        np.testing.assert_array_equal(actual, full_batch[batch])


@pytest.mark.parametrize("seed", [1, 2])
def test_values_depend_on_neither_source_order_nor_batch(seed):
    events, rows = generate_history(seed)
    window = Window(of="t.v", stats=list(REFERENCE), over=["9d", "all"], half_life="3d")
    full_batch = compute_feature(window, events, rows)
    shuffled = compute_feature(window, events.sample(frac=1, random_state=0).reset_index(drop=True), rows)
    single_rows = pd.concat(
        [compute_feature(window, events, rows.iloc[[i]].reset_index(drop=True)) for i in range(8)]
    )
    np.testing.assert_allclose(shuffled, full_batch, rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(single_rows, full_batch.head(8))


def test_parallel_windows_match_the_reference():
    rng = np.random.default_rng(0)
    size = 120_000
    ts = START + pd.to_timedelta(rng.integers(0, 40 * 86_400, size), unit="s")
    events = pd.DataFrame(
        {"id": rng.zipf(1.5, size).astype(str), "ts": ts, "seen": ts, "v": rng.random(size)}
    )
    rows = events[["id"]].assign(as_of=ts)
    window = Window(of="t.v", stats=["count", "max"], over=["24h"])
    actual = compute_feature(window, events.assign(void=False), rows, key=None)
    for i in range(0, size, 4_000):
        window_events = events[(events.id == rows.id[i]) & (ts < ts[i]) & (ts >= ts[i] - DAY)]
        np.testing.assert_array_equal(actual.iloc[i], [len(window_events), window_events.v.max()])


@pytest.mark.parametrize("seed", range(40))
def test_versions_are_ordered_unless_unsorted_or_tied_within_a_key(seed):
    rng = np.random.default_rng(seed)
    codes, known = rng.integers(-1, 300, 200), np.sort(rng.integers(0, 20 + 5 * seed, 200))
    codes[rng.random(200) < 0.1] = -1
    known[rng.integers(1, 200)] -= 50 * (seed % 5 == 0)
    tied = pd.DataFrame({"code": codes, "known": known})[codes >= 0].duplicated().any()
    assert are_versions_ordered(codes, 300, known) == (not tied and (np.diff(known) >= 0).all())


@pytest.mark.parametrize("by", [["k"], ["id"], ["k", "id"]])
def test_replace_only_fast_path_matches_the_general_lookup(by):
    events = generate_history(3)[0].dropna(subset="seen").drop_duplicates(["k", "seen"]).sort_values("seen")
    rows = events[["k", "id"]].assign(as_of=events.seen + 2 * DAY).sample(frac=1, random_state=0)
    graph = FeatureGraph(["id"], TIMEZONE, {"t": TableDeclaration(key="k", known_at="seen")}, {})
    results = []
    for frame in (events, events[::-1]):
        table = build_versions("t", frame.reset_index(drop=True), graph.tables["t"], TIMEZONE)
        assert table.is_only_replaced == (frame is events)
        keys = {name: rows[name].reset_index(drop=True) for name in by}
        results.append(lookup_as_of(graph, {"t": table}, "t", "v", keys, to_microseconds(rows.as_of)))
    pd.testing.assert_series_equal(*results)
