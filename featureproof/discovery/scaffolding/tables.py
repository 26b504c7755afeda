"""Rendering the `tables:` block of a generated project file."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from featureproof.config.yaml_formatting import (
    format_block_heading,
    format_comment,
    format_flow_value,
    format_mapping_entry,
    quote_sql_identifier,
)
from featureproof.discovery.profiling.columns import TIME_PARTS
from featureproof.discovery.profiling.foreign_keys import format_join_option
from featureproof.discovery.scaffolding.answers import Answers
from featureproof.discovery.scaffolding.table_structure import TableStructure, find_joins

MAX_CHECKS = 6
MAX_ONE_OF_VALUES, MIN_ROWS_PER_VALUE = 8, 20

_OPTION_COMMENTS = {
    "null_marks": "values that mean missing",
    "types": "where the values do not show the type",
    "known_at": "a row is used only after this",
    "delay": "a row is used only this long after it happened",
    "static": "these values never change",
    "overwritten": "featureproof records its history from the first run on",
}


def render_tables_block(answers: Answers) -> Iterator[str]:
    yield "tables:"
    for index, structure in enumerate(answers.structures.values()):
        yield from [""] if index else []
        yield from _render_table(structure, answers)


def _render_table(structure: TableStructure, answers: Answers) -> Iterator[str]:
    availability, label = answers.availability[structure.name], answers.label
    happened_at = answers.get_event_time_column(structure.name)
    yield from format_comment(
        f"{len(structure.source.frame):,} rows: {', '.join(structure.source.frame)}.", 1
    )
    for other_table, join in find_joins(structure, answers.structures):
        yield from format_comment(
            f"Joins {other_table.name} with `by: {format_flow_value(format_join_option(join))}`.", 1
        )
    for reason in structure.source.unusable_columns.values():
        yield from format_comment(f"Not usable yet: {reason}", 1)
    yield format_block_heading(structure.name, 1)
    yield from (
        format_mapping_entry(name, value, 2, _OPTION_COMMENTS.get(name, ""))
        for name, value in structure.source.options.items()
    )
    if structure.key:
        key = structure.key if len(structure.key) > 1 else structure.key[0]
        yield format_mapping_entry("key", key, 2, "a repeated key is a later version of that row")
    # A header that differs only in case is matched by the reader.
    renamed_columns = structure.source.original_names.items()
    derived_columns = {
        aligned_name: quote_sql_identifier(original_name)
        for aligned_name, original_name in renamed_columns
        if aligned_name.casefold() != original_name.casefold()
    }
    derived_columns |= structure.derived_columns if happened_at else {}
    if label and label.sql and label.table == structure.name:
        derived_columns[str(label.column)] = label.sql
    if derived_columns:
        yield format_mapping_entry("columns", derived_columns, 2, "row by row, in DuckDB's SQL")
    if happened_at:
        yield format_mapping_entry("happened_at", happened_at, 2, "the event time, for windows")
    yield from (
        format_mapping_entry(name, value, 2, _OPTION_COMMENTS[name]) for name, value in availability.items()
    )
    if structure.valid_to:
        yield format_mapping_entry("valid_to", structure.valid_to, 2, "the end time of a version")
    if structure.sequence:
        yield format_mapping_entry(
            "sequence", structure.sequence, 2, "orders versions of a key that are known at the same time"
        )
    yield from format_comment(answers.get_mutability_warning(structure.name) or "", 2)
    if not availability:
        yield from _render_availability_choices(structure, happened_at)
    if checks := dict(islice(_propose_checks(structure, answers.entity), MAX_CHECKS)):
        yield "    checks:  # the current data passes; without `warn`, a failure stops the run"
        yield from (format_mapping_entry(name, rules | {"warn": True}, 3) for name, rules in checks.items())
    if happened_at:
        yield "    # stale_after: 2d  # once the table is refreshed daily"


def _render_availability_choices(structure: TableStructure, happened_at: str | None) -> Iterator[str]:
    yield from format_comment(
        f"TO ANSWER (--known {structure.name}=WHEN): when does a row become known? Keep one.", 2
    )
    choices: dict[str, Any] = {}
    if structure.time_columns:
        choices["known_at"] = structure.arrival_column or "COLUMN"
    if happened_at:
        choices["delay"] = "12h"
    choices["static"] = True
    if structure.key:
        choices["overwritten"] = True
    yield from (
        f"    # {format_mapping_entry(name, value, 0, _OPTION_COMMENTS[name])}"
        for name, value in choices.items()
    )
    if structure.candidate_key:
        comment = f"{structure.candidate_key} repeats: add this if the repeats are corrections"
        yield f"    # {format_mapping_entry('key', structure.candidate_key, 0, comment)}"


def _propose_checks(structure: TableStructure, entity: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    columns = [profile for name, profile in structure.source.columns.items() if name not in structure.key]
    for column in columns:
        if column.name in (*entity, structure.time_column) and column.non_null_count == column.row_count:
            yield column.name, {"not_null": True}
    for column in columns:
        values = structure.source.frame[column.name]
        if (
            column.name in entity
            or column.name.lower() in TIME_PARTS
            or not column.has_variation
            or not column.non_null_count
        ):
            continue
        if column.role == "number" and values.min() >= 0:
            yield column.name, {"min": 0}
        elif column.role == "category" and column.distinct_count <= min(
            MAX_ONE_OF_VALUES, column.non_null_count / MIN_ROWS_PER_VALUE
        ):
            yield column.name, {"one_of": sorted(values.dropna().unique().tolist())}
