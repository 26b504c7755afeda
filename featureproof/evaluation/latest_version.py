"""Detection of a `known_at` table whose source holds only the latest version of each key.

An update moves such a row's `known_at` forward, so earlier prediction rows find no version: a null in
training means "updated later", and never occurs in serving. A table whose keys really arrive late has nulls
too, but has them in serving as well. The tests here compare the training rows with the rows at export time.
Once snapshots have shown the source to replace versions, that observation takes their place.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from featureproof.execution.partitioned_provider import JoinSpec, PartitionedProvider
from featureproof.ingestion.replacements import Replacements, count_replacements
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Indices, Mask, take_rows
from featureproof.transforms.core.concatenation import concat_frames
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, Timestamps, to_datetime
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.kinds.lookup import Lookup
from featureproof.transforms.kinds.window import Window
from featureproof.transforms.temporal.versioned_table import HAPPENED_COLUMN, VersionedTable

WEEK = 7 * DAY
FIRST_KNOWN, SECOND_KNOWN = "__first_known", "__second_known"

MIN_COUNT = 20
"""The minimum number of keys or rows behind any comparison."""
MAX_DUPLICATE_KEY_COUNT = 4
"""A source with up to this many repeated keys still counts as holding one version per key."""
MIN_AFFECTED_SHARE = 0.2
"""The minimum share of training rows that precede the table's version history."""
MIN_LABEL_Z_SCORE, MIN_DIFFERENCE_Z_SCORE = 2.5, 3.5
FINAL_PERIOD_SHARE, MIN_HAZARD_RATIO, MIN_ARRIVAL_DAY_COUNT = 0.1, 3.0, 5
MIN_HIDDEN_EVENT_SHARE, REFERENCE_WEEK_COUNT = 0.1, 8
MIN_REPLACED_KEY_COUNT, MIN_REPLACED_EVENT_SHARE = 5, 0.02
MIN_EXPLAINED_SHARE = 0.2
"""The share of the hidden keys or events that the observed rate of replacements must account for."""


def detect_latest_version_leak(training_set: TrainingSet, feature: str) -> str | None:
    """Return the evidence that `feature`, or a feature upstream of it, reads such a table, or `None`."""
    scope = training_set.scope
    for join, is_window in _list_joins(scope, feature):
        evidence = scope.get_or_compute((_check_join, join), partial(_check_join, training_set, join))
        if not evidence and is_window and scope.graph.tables[join.table].happened_at:
            key = (_check_event_volume, join.table)
            evidence = scope.world.cache.get_or_compute(key, partial(_check_event_volume, scope, join.table))
        if evidence:
            return f"{join.table} appears to hold only the latest version of each key: {evidence}"
    return None


def has_replaced_versions(scope: Scope, feature: str) -> bool:
    """Whether `feature` reads a table whose snapshots show its source to replace versions."""
    return any(_get_replacements(scope, join.table) for join, _ in _list_joins(scope, feature))


def _list_joins(scope: Scope, feature: str) -> Iterator[tuple[JoinSpec, bool]]:
    """Yield each join to a table with `key` and `known_at`, and whether a window makes it."""
    graph = scope.graph
    for name in graph.get_upstream_features([feature]):
        kind = graph.features[name]
        explicit_join = JoinSpec.from_kind(graph, kind) if isinstance(kind, Lookup | Window) else None
        for table in dict.fromkeys(edge.name for edge in graph.get_edges(name) if edge.source == "table"):
            key = graph.tables[table].key
            if not (key and graph.tables[table].known_at):
                continue
            if explicit_join and explicit_join.table == table:
                yield explicit_join, isinstance(kind, Window)
            elif set(key) <= set(scope.rows):
                yield JoinSpec.from_kind(graph, Lookup(of=f"{table}.{key[0]}")), False


@dataclass(frozen=True)
class _JoinedRows:
    """Prediction rows in order of `as_of`, each with its key's code and first `known_at` (or the maximum)."""

    as_of: Timestamps
    key_codes: Indices
    first_known: Timestamps

    @property
    def is_missing(self) -> Mask:
        return self.first_known >= self.as_of


def _check_join(training_set: TrainingSet, join: JoinSpec) -> str | None:
    """Return the evidence that rows miss their key in training, but not at export time."""
    if not join.right_keys or any(table != join.table for table, _ in join.right_keys):
        return None
    scope, columns = training_set.scope, [column for _, column in join.right_keys]
    arrivals = concat_frames(
        list(
            scope.world.provider.map_partitions(
                scope, join.table, partial(_get_key_arrivals, columns), by=columns
            )
        )
    )
    if len(arrivals) < MIN_COUNT:
        return None
    keys, first_known = KeyIndex([arrivals[column] for column in columns]), arrivals[FIRST_KNOWN].to_numpy()
    first_known_by_code = np.full(keys.size + 1, MAX_TIMESTAMP)  # code -1 selects the last entry
    first_known_by_code[keys.codes] = first_known

    def join_rows(rows: Scope, end: int) -> tuple[_JoinedRows, Mask]:
        values = [rows.column(reference) for reference in join.left_keys]
        key_codes = KeyIndex(values).codes
        selected = (key_codes >= 0) & (rows.as_of <= end)
        known = first_known_by_code[keys.find_codes(values)]
        return _JoinedRows(rows.as_of[selected], key_codes[selected], known[selected]), selected

    replacements = _get_replacements(scope, join.table)
    export_time = _estimate_export_time(first_known, arrivals[SECOND_KNOWN].to_numpy(), replacements)
    training, selected = join_rows(scope, export_time)
    is_hidden = training.is_missing & (training.first_known != MAX_TIMESTAMP)
    if is_hidden.sum() < MIN_COUNT or np.mean(scope.as_of <= export_time) < MIN_AFFECTED_SHARE:
        return None
    if (
        _compute_label_z_score(training, training_set.label[selected], training_set.day[selected])
        < MIN_LABEL_Z_SCORE
    ):
        return None
    hidden_key_count = len(np.unique(training.key_codes[is_hidden]))
    if replacements and _is_explained(
        replacements, hidden_key_count, export_time - int(training.as_of.min())
    ):
        return (
            f"{_describe_replacements(replacements)}, and {is_hidden.mean():.0%} of the training rows before "
            "that miss a key only because its `known_at` is later, which predicts the label"
        )
    if scope.world.build_rows is None:
        return None
    rows, _ = join_rows(Scope(scope.world, scope.world.build_rows(export_time), scope.fit), export_time)
    if not len(rows.as_of):
        return None
    # Keys that arrive after the prediction rows end say nothing of what such a row would have seen.
    end = min(export_time, int(rows.as_of[-1] + np.diff(rows.as_of).max(initial=0)))
    start = max(int(rows.as_of[0]), int(first_known.min()))
    if end > start and (_has_rising_hazard(rows, start, end) or _has_fewer_recent_misses(rows, start, end)):
        return (
            f"{is_hidden.mean():.0%} of the training rows miss a key only because its `known_at` is later, "
            "which predicts the label and does not happen to a row that is scored now"
        )
    return None


def _get_replacements(scope: Scope, table: str) -> Replacements | None:
    """Return what the snapshots of `table` show of replaced versions, or `None` if they show too few."""
    provider = scope.world.provider
    if not isinstance(provider, PartitionedProvider) or not (
        snapshots := provider.catalog.get_snapshots(table)
    ):
        return None

    def merge_partitions() -> Replacements:
        parts = provider.catalog.workers.map_partitions(
            snapshots.count, lambda index: count_replacements(snapshots.load_snapshot(index))
        )
        return replace(parts[0], key_count=sum(part.key_count for part in parts))

    replacements = scope.world.cache.get_or_compute((Replacements, table), merge_partitions)
    return replacements if replacements.key_count >= MIN_REPLACED_KEY_COUNT else None


def _is_explained(replacements: Replacements, hidden_count: float, duration: int) -> bool:
    """Whether replacements at the observed rate, for `duration` microseconds, explain `hidden_count` keys."""
    rate = replacements.key_count / (replacements.end - replacements.start)
    return rate * duration >= MIN_EXPLAINED_SHARE * hidden_count


def _describe_replacements(replacements: Replacements) -> str:
    return (
        f"its source has replaced a version of {replacements.key_count:,} keys since the first snapshot, "
        f"on {to_datetime(replacements.start, 'UTC'):%Y-%m-%d}"
    )


def _get_key_arrivals(columns: list[str], versioned_table: VersionedTable) -> pd.DataFrame:
    """Return one row per value of `columns`, with its event time and its first two arrival times."""
    keys = versioned_table.get_key_index(columns)
    indices = np.flatnonzero((keys.codes >= 0) & (versioned_table.arrived_at != MAX_TIMESTAMP))
    codes, known = keys.codes[indices], versioned_table.arrived_at[indices]
    first_known, second_known = np.full((2, keys.size), MAX_TIMESTAMP)
    np.minimum.at(first_known, codes, known)
    np.minimum.at(second_known, codes, np.where(known > first_known[codes], known, MAX_TIMESTAMP))
    row_indices = np.full(keys.size, -1)
    row_indices[codes] = indices
    is_used = row_indices >= 0
    times = {FIRST_KNOWN: first_known[is_used], SECOND_KNOWN: second_known[is_used]}
    times[HAPPENED_COLUMN] = versioned_table.happened_at[row_indices[is_used]]
    return take_rows(versioned_table.frame[columns], row_indices[is_used]).assign(**times)


def _estimate_export_time(
    first_known: Timestamps, second_known: Timestamps, replacements: Replacements | None
) -> int:
    """Return the time up to which the table has one version per key, ignoring far-future outliers.

    Later versions come from the source's own version history, or from the snapshots of earlier runs.
    A source that has `replacements` loses versions however many it holds, until its first snapshot.
    """
    median, high = np.quantile(first_known, [0.5, 0.99])
    newest = first_known[first_known <= high + (high - median) / 4].max()
    if replacements:
        return int(min(newest, replacements.start))
    history_start = np.partition(second_known, MAX_DUPLICATE_KEY_COUNT)[MAX_DUPLICATE_KEY_COUNT]
    return int(min(newest, history_start - 1))


def _compute_label_z_score(rows: _JoinedRows, label: np.ndarray, day: Indices) -> float:
    """Return |z| of the covariance of missingness and label rank within days, clustered by key."""
    frame = pd.DataFrame({"missing": rows.is_missing.astype(float), "rank": pd.Series(label).rank()})
    residuals = frame - frame.groupby(day).transform("mean")
    totals = np.bincount(rows.key_codes, residuals["missing"] * residuals["rank"])
    standard_error = np.linalg.norm(totals)
    return float(abs(totals.sum()) / standard_error) if standard_error else 0.0


def _has_rising_hazard(rows: _JoinedRows, start: int, end: int) -> bool:
    """Whether missing keys arrive at a much higher rate just before `end` than earlier.

    A real arrival does not depend on the export time. A last update does: it always precedes the export.
    """
    _, first_indices = np.unique(rows.key_codes, return_index=True)
    entered, arrived = np.maximum(rows.as_of[first_indices], start), rows.first_known[first_indices]
    entered, arrived = entered[arrived > entered], arrived[arrived > entered]
    boundary = end - int(FINAL_PERIOD_SHARE * (end - start))

    def measure_period(low: int, high: int) -> tuple[int, float]:
        exposure = np.clip(arrived, low, high) - np.clip(entered, low, high)
        return int(np.sum((arrived > low) & (arrived <= high))), exposure.sum(dtype=float)

    early_count, early_exposure = measure_period(start, boundary)
    final_count, final_exposure = measure_period(boundary, end)
    is_batch_load = len(np.unique(arrived[arrived <= end] // DAY)) < MIN_ARRIVAL_DAY_COUNT
    if is_batch_load or not early_exposure:
        return False
    expected_count = (early_count + 1) * final_exposure / early_exposure
    z_score = (final_count - expected_count) / np.sqrt(expected_count + 1)
    return bool(final_count >= MIN_HAZARD_RATIO * expected_count and z_score >= 2 * MIN_DIFFERENCE_Z_SCORE)


def _has_fewer_recent_misses(rows: _JoinedRows, start: int, end: int) -> bool:
    """Whether, for short-lived keys such as an order's, the newest rows miss half as often as earlier ones.

    The reference rows lie whole weeks earlier, or whole days in a short history, to cancel seasonality.
    """
    lifetimes = pd.Series(rows.as_of).groupby(rows.key_codes).agg(["min", "max"])
    is_missing = rows.is_missing
    if (lifetimes["max"] - lifetimes["min"]).median() > FINAL_PERIOD_SHARE * (end - start):
        return False
    season = WEEK if end - start >= 5 * WEEK else DAY
    for target_count in (MIN_COUNT, 3 * MIN_COUNT, 10 * MIN_COUNT):
        row_count = int(target_count * len(is_missing) / max(int(is_missing.sum()), 1))
        low, high = int(rows.as_of[-min(row_count, len(is_missing))]), int(rows.as_of[-1])
        step = season * ((high - low) // season + 1)
        newest, *references = (
            is_missing[slice(*np.searchsorted(rows.as_of, [low - offset, high - offset + 1]))]
            for offset in range(0, 5 * step, step)
        )
        if rates := [reference.mean() for reference in references if len(reference)]:
            expected_count = np.median(rates) * len(newest)
            deficit = expected_count - newest.sum()
            if deficit > max(expected_count / 2, MIN_DIFFERENCE_Z_SCORE * np.sqrt(expected_count)):
                return True
    return False


def _check_event_volume(scope: Scope, table: str) -> str | None:
    """Return the evidence that past weeks' events were partly hidden, although the last week is complete.

    With real late arrivals, the last week before the export lacks the same share of its events.
    """
    key = scope.graph.get_join_key(table)
    events = concat_frames(
        list(scope.world.provider.map_partitions(scope, table, partial(_get_key_arrivals, key), by=key))
    )
    if len(events) < MIN_COUNT:
        return None
    happened, known = events[HAPPENED_COLUMN].to_numpy(), events[FIRST_KNOWN].to_numpy()
    replacements = _get_replacements(scope, table)
    export_time = _estimate_export_time(known, events[SECOND_KNOWN].to_numpy(), replacements)
    if np.mean(scope.as_of <= export_time) < MIN_AFFECTED_SHARE:
        return None
    is_recent = (happened <= export_time) & (happened > export_time - (REFERENCE_WEEK_COUNT + 1) * WEEK)
    week, known = (export_time - happened[is_recent]) // WEEK, known[is_recent]
    # One day of tolerance covers the jitter of a daily load.
    is_visible = known <= export_time - week * WEEK + np.where(week > 0, DAY, 0)
    totals = np.bincount(week)[1:-1]  # the oldest week may be partial
    visible_counts = np.bincount(week, is_visible)
    if len(totals) < 3:
        return None
    current_count, past_counts = visible_counts[0], visible_counts[1:-1]
    hidden_count = totals.mean() - past_counts.mean()
    if (
        replacements
        and hidden_count >= max(MIN_REPLACED_EVENT_SHARE * totals.mean(), MIN_COUNT / len(totals))
        and _is_explained(replacements, hidden_count, WEEK)
    ):
        return (
            f"{_describe_replacements(replacements)}, and before that a window of 7 days lacks "
            f"{hidden_count / totals.mean():.0%} of its rows because their `known_at` is later"
        )
    noise = max(totals.std(ddof=1), np.sqrt(totals.mean()))
    if (
        hidden_count >= max(MIN_HIDDEN_EVENT_SHARE * totals.mean(), MIN_DIFFERENCE_Z_SCORE * noise)
        and current_count >= totals.mean() - hidden_count / 3
        and current_count > past_counts.max()
    ):
        return (
            f"in training, a window of 7 days lacks {hidden_count / totals.mean():.0%} of its rows because "
            "their `known_at` is later, but the last 7 days before the export are complete"
        )
    return None
