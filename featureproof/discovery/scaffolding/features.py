"""Rendering the `features:` and `candidates:` blocks of a generated project file.

They read only past events, the calendar and the entity. A prediction row's other columns are omitted, because
only the user knows which of them are available at `as_of`.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any

from featureproof.config.yaml_formatting import format_block_heading, format_mapping_entry
from featureproof.discovery.profiling.columns import MAX_CATEGORY_CARDINALITY
from featureproof.discovery.profiling.foreign_keys import find_foreign_keys, format_join_option
from featureproof.discovery.profiling.names import NameAllocator
from featureproof.discovery.scaffolding.answers import Answers
from featureproof.discovery.scaffolding.prediction_task import TaskScaffold
from featureproof.discovery.scaffolding.table_structure import TableStructure
from featureproof.ingestion.identifiers import to_snake_case

MAX_CANDIDATES, MAX_COLUMNS = 3, 4

FeatureEntries = dict[str, dict[str, Any]]


def render_feature_blocks(task: TaskScaffold) -> Iterator[str]:
    answers, label = task.answers, task.answers.label
    name_allocator = NameAllocator([*answers.entity, *answers.structures, "as_of", "label"])
    horizon_days = ceil(task.horizon.days)
    windows = [f"{horizon_days}d", f"{3 * horizon_days}d"]
    event_tables = [
        structure for name, structure in answers.structures.items() if _is_event_table(answers, name)
    ]
    yield "features:  # the first champion; after the first night, changes go through `candidates`"
    rows = task.rows_entry or {}
    is_weekly = rows.get("every") == "7d"
    if not (event_tables and is_weekly):
        parts = ["month"] if is_weekly else ["weekday", "hour"] if "as_of" in rows else ["weekday"]
        yield format_mapping_entry(
            name_allocator.allocate_name("calendar"), {"kind": "date_parts", "of": "as_of", "parts": parts}, 1
        )
    for structure in event_tables:
        entry = {"kind": "window", "of": structure.name, "stats": ["count"], "over": windows[:1]}
        if label and label.table == structure.name and "stat" in label.entry:
            entry |= {"of": label.entry["of"], "stats": [label.entry["stat"]]}
        if label and label.table == structure.name and "where" in label.entry:
            entry["where"] = label.entry["where"]
        yield format_mapping_entry(name_allocator.allocate_name(f"recent_{structure.name}"), entry, 1)
    yield ""
    yield "candidates:  # each must win an ablation, then a live test; `featureproof suggest` finds more"
    for name, entries in list(_propose_candidates(answers, event_tables, windows))[:MAX_CANDIDATES]:
        if len(entries) == 1:
            yield format_mapping_entry(name_allocator.allocate_name(name), next(iter(entries.values())), 1)
        else:
            yield from [
                format_block_heading(name_allocator.allocate_name(name), 1),
                format_block_heading("group", 2),
            ]
            yield from (
                format_mapping_entry(name_allocator.allocate_name(member), entry, 3)
                for member, entry in entries.items()
            )


def _is_event_table(answers: Answers, table: str) -> bool:
    structure = answers.structures[table]
    return (
        bool(answers.get_event_time_column(table))
        and structure.has_columns(answers.entity)
        and not structure.is_dimension_table(answers.entity)
    )


def _propose_candidates(
    answers: Answers, event_tables: list[TableStructure], windows: list[str]
) -> Iterator[tuple[str, FeatureEntries]]:
    label = answers.label
    label_table = answers.structures[label.table] if label and label.column else None
    if label and label_table:
        past_label_entry = {
            "kind": "window",
            "of": f"{label_table.name}.{label.column}",
            "stats": ["mean"],
            "over": windows,
        }
        # With one row per entity there is no per-entity history, so aggregate over all entities.
        yield (
            to_snake_case("past", str(label.column)),
            {"": past_label_entry if label_table in event_tables else past_label_entry | {"by": []}},
        )
    for structure in sorted(event_tables, key=lambda table: bool(label and table.name != label.table)):
        if structure is label_table:
            continue
        history_entry = {
            "kind": "window",
            "of": structure.name,
            "stats": ["count", "since_last", "mean_gap"],
            "over": ["all"],
        }
        yield f"{structure.name}_history", {"": history_entry}
        numeric_columns = [
            name
            for name, profile in structure.source.columns.items()
            if profile.is_quantity and name != structure.sequence
        ][:MAX_COLUMNS]
        aggregate_entry = {
            "kind": "window",
            "of": structure.name,
            "stats": ["sum", "mean"],
            "over": windows[1:],
        }
        if numeric_columns:
            yield (
                f"{structure.name}_amounts",
                {
                    to_snake_case(name): aggregate_entry | {"of": f"{structure.name}.{name}"}
                    for name in numeric_columns
                },
            )
    for structure in answers.structures.values():
        if structure not in event_tables and (entries := _propose_lookups(structure, answers)):
            yield f"{structure.name}_columns", entries


def _propose_lookups(structure: TableStructure, answers: Answers) -> FeatureEntries:
    entity_table = next(other for other in answers.structures.values() if other.has_columns(answers.entity))
    entity_frame = entity_table.source.frame[answers.entity]
    joins = (
        find_foreign_keys(entity_frame, structure.name, structure.source.frame, structure.key)
        if structure.key
        else []
    )
    if not joins or (answers.label and answers.label.table == structure.name):
        return {}
    by = {} if list(joins[0]) == list(joins[0].values()) else {"by": format_join_option(joins[0])}
    lookup_columns = [
        name
        for name, profile in structure.source.columns.items()
        if name not in (*structure.key, structure.sequence)
        and (
            profile.is_quantity
            or (profile.is_recurring_category and profile.distinct_count <= MAX_CATEGORY_CARDINALITY)
        )
    ]
    return {
        to_snake_case(name): {"kind": "lookup", "of": f"{structure.name}.{name}", **by}
        for name in lookup_columns[:MAX_COLUMNS]
    }
