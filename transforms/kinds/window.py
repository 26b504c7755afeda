"""The `window` kind: point-in-time aggregates over a table's recent rows."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks
from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from featureproof.transforms.core.casting import to_option_keys
from featureproof.transforms.core.columns import Floats, is_number, take_values, to_floats
from featureproof.transforms.core.durations import DAY, Duration
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.core.kernels.compilation import Int32s
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.nested import to_json_text
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.core.sql import Sql, get_referenced_columns
from featureproof.transforms.core.timestamps import Timestamps, shift_timestamps
from featureproof.transforms.engine.graph import Edge, FeatureGraph
from featureproof.transforms.engine.joins import By, get_event_index, get_join_edges
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.provenance import Provenance, trace_join, trace_window
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.temporal.event_index import get_join_keys
from featureproof.transforms.temporal.versioned_table import VersionedTable
from featureproof.transforms.temporal.window_sweep import (
    MERGEABLE_STATISTICS,
    ORDER_STATISTICS,
    SweepValues,
    WindowSweep,
)

ROW_STATISTICS = {"count", "since_first", "since_last", "mean_gap", "decayed_count"}
CATEGORICAL_STATISTICS = {"distinct", "first", "last", "mode"}
EXTREME_STATISTICS = {"min", "max"}
SINGLE_SCAN_STATISTICS = {"count", "sum", "mean", "min", "max"}
MAX_COLUMNS = 2_000


def _validate_statistic(stat: str) -> str:
    if (
        stat not in MERGEABLE_STATISTICS
        and stat not in ORDER_STATISTICS
        and not re.fullmatch(r"p(100|[0-9]{1,2})", stat)
    ):
        raise ValueError(
            f'"{stat}" is not a statistic. '
            + suggest_correction(stat, [*MERGEABLE_STATISTICS, *ORDER_STATISTICS, "p90"])
        )
    return stat


def _parse_window_span(value: Any, handler: ValidatorFunctionWrapHandler) -> str:
    return "all" if value == "all" else Duration(value)


Statistic = Annotated[str, AfterValidator(_validate_statistic)]
WindowSpan = Annotated[str, WrapValidator(_parse_window_span)]


class Window(Kind):
    """Statistics over the rows of a table that happened in `[as_of - span, as_of)` and were known by then.

    Outputs are `<name>_<stat>_<span>`. Null values are skipped. An empty window has 0 for `count`, `sum`,
    `distinct` and `decayed_count`, and null for the rest. Times are in days; `trend` is the least-squares
    slope per day; `std` is the sample one; quantiles interpolate; a tied `mode` is the smallest value.
    Values that differ only by rounding have a `std` and `trend` of 0. `distinct`, `mode`, `first`, `last`,
    `min` and `max` are exact for 64-bit integers.
    """

    example: ClassVar[dict[str, Any]] = {
        "of": "orders.amount",
        "stats": ["count", "sum"],
        "over": ["7d", "30d"],
        "where": "status = 'paid'",
    }

    kind: Literal["window"] = "window"
    of: str
    """A table, or `table.column`."""
    stats: OneOrMore[Statistic]
    """Any of `count`, `sum`, `mean`, `min`, `max`, `std`, `first`, `last`, `median`, a percentile such as
    `p90`, `distinct`, `mode`, `since_first`, `since_last`, `mean_gap`, `trend`, `decayed_count` and
    `decayed_mean`."""
    over: OneOrMore[WindowSpan]
    """Spans such as `30d`, or `all`."""
    where: Sql | None = None
    """Counts only the versions for which this condition holds."""
    by: By | None = None
    """The join columns; the entity by default, and `[]` for the whole table."""
    offset: Duration | None = None
    """Ends the windows this long before `as_of`."""
    half_life: Duration | None = None
    """The half-life of the weights in `decayed_count` and `decayed_mean`."""
    per: Annotated[dict[str, OneOrMore[str | int | bool]], Field(min_length=1, max_length=1)] | None = None
    """`{column: [values]}`: a set of outputs for each of these values, named `..._<value>`."""

    @model_validator(mode="after")
    def _validate_statistics(self) -> Self:
        if "." not in self.of and (
            column_stats := [stat for stat in self.stats if stat not in ROW_STATISTICS]
        ):
            raise ValueError(f"`{column_stats[0]}` needs a column. Write `of: {self.of}.COLUMN`")
        if (
            any(stat.startswith("decayed") for stat in self.stats)
            and not (self.half_life or Duration("0s")).microseconds
        ):
            raise ValueError("decayed statistics need a `half_life` above zero, such as `half_life: 14d`")
        if len(self.stats) * len(self.over) * len(self._suffixes) > MAX_COLUMNS:
            raise ValueError(f"would make over {MAX_COLUMNS:,} columns. List fewer stats, spans or values")
        return self

    @property
    def _suffixes(self) -> list[str]:
        return [f"_{value}" for values in self.per.values() for value in values] if self.per else [""]

    def get_join_columns(self, graph: FeatureGraph) -> dict[str, str]:
        """Return the join as `{table column: reference on the prediction row}`."""
        return {name: name for name in graph.entity} if self.by is None else self.by

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        table, _, column = self.of.partition(".")
        declaration = graph.get_table(table)
        if declaration.static and not declaration.happened_at and set(self.over) != {"all"}:
            raise FeatureproofError(f"{table} has no `happened_at` to place its rows in a window. Add one.")
        filters = [*(get_referenced_columns(self.where) if self.where else []), *(self.per or [])]
        edges = [Edge("table", table, name) for name in [column or None, *filters]]
        return edges + get_join_edges(graph, table, self.get_join_columns(graph))

    def outputs(self, name: str) -> list[str]:
        return [
            f"{name}_{stat}_{span}{suffix}"
            for suffix in self._suffixes
            for stat in self.stats
            for span in self.over
        ]

    def earliest(self, graph: FeatureGraph, as_of: int) -> dict[str, int]:
        table = self.of.partition(".")[0]
        key_edges = [
            graph.resolve_reference(graph.qualify_left_key(name))
            for name in self.get_join_columns(graph).values()
        ]
        if "all" in self.over or any((edge.source, edge.name) == ("table", table) for edge in key_edges):
            return {}
        spans = [
            max(Duration(span).microseconds for span in self.over),
            self.offset.microseconds if self.offset else 0,
        ]
        return {table: as_of - sum(spans) - 2 * DAY}  # margin for daylight saving transitions

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        return scope.world.provider.aggregate_windows(scope, name, self)

    def compute_from_tables(self, name: str, scope: Scope) -> pd.DataFrame:
        """Compute the outputs from the in-memory tables of `scope`. The `TableProvider` calls this."""
        table, _, column = self.of.partition(".")
        versioned_table, sweep = scope.world.tables[table], self._get_sweep(scope, table, column)
        encoded = self._select_encoded_stats(versioned_table, column)
        numeric = [stat for stat in self.stats if stat not in encoded]
        results: dict[str, list[Sequence[Floats | pd.Series]]] = {}
        for stats, encode in ((encoded, True), (numeric, False)):
            if stats:
                results |= self._compute_stats(scope, sweep, stats, encode)
        columns = [
            output
            for subset in range(len(self._suffixes))
            for stat in self.stats
            for output in results[stat][subset]
        ]
        return _build_frame(columns, _get_column_index(*self.outputs(name)).view())

    def _compute_stats(
        self, scope: Scope, sweep: WindowSweep, stats: list[str], encode: bool
    ) -> dict[str, list[Sequence[Floats | pd.Series]]]:
        """Return `result[stat][per value][span]`, computed on dictionary codes if `encode`, else float64."""
        table, _, column = self.of.partition(".")
        versioned_table = scope.world.tables[table]

        def arrange_values() -> tuple[list[SweepValues], pd.Series | None]:
            subsets, dictionary = self.encode_values(versioned_table, column, encode)
            return [SweepValues(sweep.events, values) for values in subsets], dictionary

        key = (sweep.events, column, self.where, repr(self.per), encode)
        subsets, dictionary = versioned_table.get_or_compute(key, arrange_values)

        def decode_spans(stat: str, spans: list[Floats]) -> Sequence[Floats | pd.Series]:
            if dictionary is None or stat in ROW_STATISTICS or stat == "distinct":
                return spans
            return [take_values(dictionary, np.nan_to_num(codes, nan=-1).astype(int)) for codes in spans]

        results = [self._aggregate_values(scope, sweep, values, stats) for values in subsets]
        return {stat: [decode_spans(stat, result[stat]) for result in results] for stat in stats}

    def trace_provenance(self, scope: Scope) -> list[Provenance]:
        """Return the table rows in the widest span, and those that the join reads."""
        (table, _, column), by = self.of.partition("."), self.get_join_columns(scope.graph)
        versioned_table, timezone = scope.world.tables[table], scope.graph.timezone
        in_window = versioned_table.happened_at < self._get_window_start(scope.as_of, "0s", timezone)
        if "all" not in self.over:
            in_window &= versioned_table.happened_at >= min(
                self._get_window_start(scope.as_of, span, timezone) for span in self.over
            )
        subsets, _ = self.encode_values(versioned_table, column)
        is_counted = np.logical_or.reduce([~np.isnan(values) for values in subsets])
        return [trace_window(scope, table, by, in_window, is_counted), *trace_join(scope, by)]

    def _aggregate_values(
        self, scope: Scope, sweep: WindowSweep, values: SweepValues, names: list[str]
    ) -> dict[str, list[Floats]]:
        """Return an array per span for each statistic in `names`.

        Features that differ only in their single-scan statistics share one sweep, which computes each
        statistic once.
        """
        stats = dict.fromkeys(names)
        pending: dict[str, list[Floats]] = scope.get_or_compute((sweep, values, self._window_key), dict)
        if not stats.keys() <= pending.keys():
            shared_stats = scope.get_or_compute(
                (Window, scope.requested_features), lambda: _collect_single_scan_statistics(scope)
            )
            lower_bounds = [self._count_events_before(scope, sweep, span) for span in self.over]
            upper_bound = self._count_events_before(scope, sweep, "0s") if self.offset else None
            half_life = self.half_life.days if self.half_life else np.inf
            all_stats = list(stats | shared_stats.pop(self._window_key, {}))
            pending |= sweep.aggregate_between(values, all_stats, lower_bounds, upper_bound, half_life)
        return {stat: pending.pop(stat) for stat in stats}

    @property
    def _window_key(self) -> str:
        return repr((self.of, self.where, self.by, self.per, self.over, self.offset, self.half_life))

    def _count_events_before(self, scope: Scope, sweep: WindowSweep, span: str) -> Int32s:
        """Return, per row, the number of events more than `span` before the end of its windows."""

        def count_events() -> Int32s:
            if span == "all":
                return np.zeros(len(sweep.as_of), np.int32)
            return sweep.count_events_before(self._get_window_start(sweep.as_of, span, scope.graph.timezone))

        return scope.get_or_compute((sweep, self.offset, span), count_events)

    def _get_window_start(self, as_of: Timestamps, span: str, timezone: str) -> Timestamps:
        end = shift_timestamps(as_of, self.offset, timezone, -1) if self.offset else as_of
        return shift_timestamps(end, Duration(span), timezone, -1)

    def _select_encoded_stats(self, versioned_table: VersionedTable, column: str) -> list[str]:
        """Return the statistics that need sorted dictionary codes, since float64 would merge values."""
        if not column:
            return []
        source = versioned_table.get_column(column)
        if not is_number(source):
            # Beside arithmetic the text is read as numbers, but "7" and "007" are still two values.
            supported = (
                ROW_STATISTICS | CATEGORICAL_STATISTICS
                if set(self.stats) <= ROW_STATISTICS | CATEGORICAL_STATISTICS
                else {"distinct"}
            )
        elif versioned_table.get_or_compute(
            ("exceeds float precision", column), lambda: _exceeds_float_precision(source)
        ):
            supported = ROW_STATISTICS | CATEGORICAL_STATISTICS | EXTREME_STATISTICS
        else:
            return []
        return [stat for stat in self.stats if stat in supported]

    def _get_sweep(self, scope: Scope, table: str, column: str) -> WindowSweep:
        by = self.get_join_columns(scope.graph)
        tie_column = column if {"first", "last"} & set(self.stats) else None

        def build_sweep() -> WindowSweep:
            left_keys = [scope.column(scope.graph.qualify_left_key(name)) for name in by.values()]
            events = get_event_index(
                scope.graph,
                scope.world.tables,
                table,
                list(by),
                tie_breaker=tie_column,
                requested_keys=left_keys,
            )
            return WindowSweep(
                events, events.keys.find_codes(get_join_keys(left_keys, len(scope))), scope.as_of
            )

        return scope.get_or_compute((WindowSweep, table, tie_column, *by.items()), build_sweep)

    def encode_values(
        self, versioned_table: VersionedTable, column: str, encode: bool | None = None
    ) -> tuple[list[Floats], pd.Series | None]:
        """Return a float per version for each `per` value (NaN to skip it), and the dictionary if encoded.

        `encode` defaults to whether any of `stats`, other than `min` and `max`, needs dictionary codes.
        """
        if encode is None:
            encode = bool(set(self._select_encoded_stats(versioned_table, column)) - EXTREME_STATISTICS)
        dictionary = None
        if not column:
            values = np.zeros(len(versioned_table.known_at))
        elif encode:
            source = to_json_text(versioned_table.get_column(column))
            sortable_values = to_key_text(source) if isinstance(source.dtype, pd.CategoricalDtype) else source
            codes, distinct = pd.factorize(sortable_values, sort=True)
            values, dictionary = np.where(codes < 0, np.nan, codes), pd.Series(distinct)
        else:
            values = to_floats(versioned_table.get_column(column), self.of)
        if self.where:
            values = np.where(versioned_table.match_condition(self.where), values, np.nan)
        if not self.per:
            return [values], dictionary
        ((split_column, options),) = self.per.items()
        split_values = versioned_table.get_column(split_column)
        text = to_key_text(split_values)
        masks = [text.isin(to_option_keys(option, split_values)) for option in options]
        return [np.where(mask, values, np.nan) for mask in masks], dictionary


def _collect_single_scan_statistics(scope: Scope) -> dict[str, dict[str, None]]:
    """Return the requested single-scan statistics, as an ordered set, for each window key."""
    requested: dict[str, dict[str, None]] = {}
    for kind in map(scope.graph.features.get, scope.requested_features):
        if isinstance(kind, Window) and set(kind.stats) <= SINGLE_SCAN_STATISTICS:
            requested.setdefault(kind._window_key, {}).update(dict.fromkeys(kind.stats))
    return requested


@lru_cache(4096)
def _get_column_index(*names: str) -> pd.Index:
    return pd.Index(names)


def _build_frame(columns: list[Floats | pd.Series], names: pd.Index) -> pd.DataFrame:
    if any(isinstance(column, pd.Series) for column in columns):
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)
    # For one row, the usual constructor takes longer than the statistics do.
    blocks = [(column[None], np.array([index])) for index, column in enumerate(columns)]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(columns[0])), names)


def _exceeds_float_precision(values: pd.Series) -> bool:
    """Return whether `values` holds integers, such as 64-bit ids, that float64 cannot distinguish."""
    return values.dtype.kind in "iu" and bool(((values > 2**53) | (values < -(2**53))).any())
