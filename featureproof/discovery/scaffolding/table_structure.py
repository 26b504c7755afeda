"""Inferring a table's key and time columns, and the project's entity, from column names and values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from featureproof.config.yaml_formatting import quote_sql_identifier
from featureproof.discovery.profiling.columns import TIME_PARTS, is_identifier
from featureproof.discovery.profiling.foreign_keys import find_foreign_keys
from featureproof.discovery.profiling.names import is_id_of, is_sequence_column, make_unique_name
from featureproof.discovery.scaffolding.source_tables import SourceTable
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.ingestion.validity_columns import find_validity_columns, is_tool_end_column
from featureproof.stats.estimate import MIN_UNITS
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.keys import compute_group_codes
from featureproof.transforms.core.sql import evaluate_expression
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    NULL_TIMESTAMP,
    Timestamps,
    is_finite_timestamp,
    parse_timestamps,
)

_ARRIVAL_PATTERN = re.compile(
    r"load|ingest|updated|modified|synced|inserted|received|known|exported|snapshot|valid_from"
)
_HISTORY_AFFIX_PATTERN = re.compile(r"^(dim|snap)_|_(cdc|changes|changelog|scd2?|snapshots?)$")
_PERSON_PATTERN = re.compile(
    r"customer|user|account|member|household|client|patient|subscriber|visitor|player"
)


@dataclass(frozen=True, eq=False)
class TableStructure:
    source: SourceTable
    key: list[str]
    time_column: str | None
    """The event time column."""
    arrival_column: str | None
    """A column named like a load time. It is suggested for `known_at`, but never used as a default."""
    derived_columns: dict[str, str] = field(default_factory=dict)
    candidate_key: str | None = None
    """An identifier with duplicates, which is the key only if the rows are versions."""
    valid_to: str | None = None
    sequence: str | None = None

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def time_columns(self) -> list[str]:
        return [name for name, profile in self.source.columns.items() if profile.role == "time"]

    def get_values(self, column: str) -> pd.Series:
        frame = self.source.frame
        return (
            evaluate_expression(self.derived_columns[column], frame, "UTC", self.name)
            if column in self.derived_columns
            else frame[column]
        )

    def find_later_time_columns(self, reference_column: str) -> list[str]:
        """Return the time columns that are later than `reference_column` in most rows."""

        def parse_column(column: str) -> Timestamps:
            return parse_timestamps(self.get_values(column), "UTC", column).start

        reference_timestamps, timestamps_by_column = (
            parse_column(reference_column),
            {name: parse_column(name) for name in self.time_columns},
        )
        timestamps_by_column.pop(str(self.valid_to), None)
        return [
            name
            for name, timestamps in timestamps_by_column.items()
            if (timestamps > reference_timestamps).sum() > is_finite_timestamp(timestamps).sum() / 2
        ]

    def has_columns(self, columns: list[str]) -> bool:
        return set(columns) <= set(self.source.columns)

    def is_dimension_table(self, entity: list[str]) -> bool:
        """Return whether its rows describe objects, such as customers, and not events."""
        return bool(self.key) and (not self.time_column or set(self.key) <= set(entity))


def infer_structure(source: SourceTable, label_time_column: str | None = None) -> TableStructure:
    """Infer the key and time columns of `source`. `label_time_column` loses ties for the event time."""
    structure = TableStructure(source, _find_unique_key(source), None, None)
    arrival_column = next(
        (name for name in structure.time_columns if _ARRIVAL_PATTERN.search(to_snake_case(name))), None
    )
    start, end = find_validity_columns(source.frame)
    if (
        start in structure.time_columns
        and end
        and (end in structure.time_columns or not source.frame[end].count())
    ):
        key = _find_versioned_key(source, start, end)
        # Without versions, a generic pair such as `valid_from` and `valid_to` may be a coupon's dates.
        if (
            is_tool_end_column(end)
            or (key and not structure.key)
            or (key and source.frame.duplicated(key).any())
        ):
            structure, arrival_column = replace(structure, key=key, valid_to=end), start
    validity = (start, end) if structure.valid_to else ()
    event_columns = [
        name
        for name in structure.time_columns
        if not _ARRIVAL_PATTERN.search(to_snake_case(name)) and name not in validity
    ]
    # A column with nulls, such as shipped_at, records a later event than the row's own.
    time_column = max(
        event_columns,
        key=lambda name: (source.columns[name].non_null_count, name != label_time_column),
        default=None,
    )
    derived_columns = {} if time_column else _derive_time_column(source)
    candidate_keys = (
        name for name in source.columns if _is_row_identifier(name, source.name) and not structure.key
    )
    return replace(
        structure,
        time_column=time_column or next(iter(derived_columns), None),
        arrival_column=arrival_column,
        derived_columns=derived_columns,
        candidate_key=next(candidate_keys, None),
    )


def find_joins(
    structure: TableStructure, structures: Mapping[str, TableStructure]
) -> list[tuple[TableStructure, dict[str, str]]]:
    """Return each other table that `structure` has a foreign key to, with the join."""
    return [
        (other, join)
        for other in structures.values()
        if other is not structure and other.key
        for join in find_foreign_keys(structure.source.frame, other.name, other.source.frame, other.key)
    ]


def infer_entity(structures: Mapping[str, TableStructure]) -> str | None:
    """Return the most likely entity column of the largest event table: a recurring identifier, or its key."""
    main_table = max(
        structures.values(), key=lambda table: (bool(table.time_column), len(table.source.frame))
    )
    foreign_keys = {column for _, join in find_joins(main_table, structures) for column in join.values()}

    def rank_column(name: str) -> tuple[bool, bool, bool, int]:
        distinct_count, is_person = (
            main_table.source.columns[name].distinct_count,
            bool(_PERSON_PATTERN.search(to_snake_case(name))),
        )
        is_key = name in main_table.key or name == main_table.candidate_key
        is_recurring_id = (
            not is_key
            and (name in foreign_keys or is_identifier(name) or is_person)
            and distinct_count >= MIN_UNITS
        )
        return is_recurring_id, is_key, is_person, distinct_count

    names = [name for name, profile in main_table.source.columns.items() if profile.role == "category"]
    return max(names, key=rank_column, default=None)


def _is_row_identifier(column: str, table: str) -> bool:
    names = (table, _HISTORY_AFFIX_PATTERN.sub("", table))
    return to_snake_case(column) == "id" or any(is_id_of(column, name) for name in names)


def _find_versioned_key(source: SourceTable, start: str, end: str) -> list[str]:
    """Return the identifier or entity whose `[start, end)` intervals do not overlap, or `[]`."""
    frame = source.frame
    starts, ends = (parse_timestamps(frame[name], "UTC", name).start for name in (start, end))
    intervals = pd.DataFrame({"start": starts, "end": np.where(ends == NULL_TIMESTAMP, MAX_TIMESTAMP, ends)})
    identifiers = [[name] for name in source.columns if _is_row_identifier(name, source.name)]
    for key in [*identifiers, list(source.entity)]:
        if key and set(key) <= set(frame):
            ordered = intervals.assign(code=compute_group_codes(frame[key])).sort_values(
                ["code", "start", "end"]
            )
            codes, start_times, end_times = (ordered[name].to_numpy() for name in ("code", "start", "end"))
            if (
                codes.min() >= 0
                and not ((codes[1:] == codes[:-1]) & (start_times[1:] < end_times[:-1])).any()
            ):
                return key
    return []


def _find_unique_key(source: SourceTable) -> list[str]:
    first_column = next(iter(source.columns), None)
    unique_columns = [
        name for name, profile in source.columns.items() if profile.is_unique and profile.role == "category"
    ]
    unique_columns = [name for name in unique_columns if not is_sequence_column(name)]
    row_identifiers = [name for name in unique_columns if _is_row_identifier(name, source.name)]
    has_time_column = any(profile.role == "time" for profile in source.columns.values())
    # In a short log of events, another table's identifier may be unique by chance.
    likely_keys = [
        name
        for name in unique_columns
        if name == first_column or (is_identifier(name) and not has_time_column)
    ]
    return (row_identifiers or likely_keys)[:1]


def _derive_time_column(source: SourceTable) -> dict[str, str]:
    """Return `{name: sql}` for a time built from year, month, day, hour and minute columns, or `{}`."""
    integer_columns = {
        to_snake_case(name): quote_sql_identifier(name)
        for name, values in source.frame.items()
        if values.dtype.kind == "i"
    }
    parts = [integer_columns.get(part, "0") for part in TIME_PARTS]
    if "0" in parts[:3]:
        return {}
    sql = (
        f"make_timestamp({', '.join(parts)}, 0)"
        if "hour" in integer_columns
        else f"make_date({', '.join(parts[:3])})"
    )
    try:
        evaluate_expression(sql, source.frame, "UTC", source.name)
    except FeatureproofError:
        return {}
    return {make_unique_name("happened_at", source.frame.columns.__contains__): sql}
