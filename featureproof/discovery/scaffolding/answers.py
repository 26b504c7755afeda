"""Collecting what cannot be inferred from data: the entity, the label and each table's availability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from featureproof.config.prediction_task import require_positive_duration
from featureproof.discovery.profiling.names import is_sequence_column
from featureproof.discovery.scaffolding.labels import LABEL_SYNTAX, LabelDraft, parse_label
from featureproof.discovery.scaffolding.prompts import (
    InitOptions,
    Prompter,
    parse_choice,
    parse_choices,
    parse_flag,
    parse_table_flags,
)
from featureproof.discovery.scaffolding.table_structure import TableStructure, infer_entity, infer_structure
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError

Availability = dict[str, Any]
"""When a table's rows become known: `known_at`, `delay`, `static` or `overwritten`. Empty if unanswered."""


@dataclass(frozen=True)
class Answers:
    structures: dict[str, TableStructure]
    entity: list[str]
    label: LabelDraft | None
    availability: dict[str, Availability]

    def get_event_time_column(self, table: str) -> str | None:
        """Return the `happened_at` column of `table`, or `None` for a dimension table that needs none."""
        structure, availability = self.structures[table], self.availability[table]
        if "delay" in availability or (self.label and self.label.table == table):
            return structure.time_column or structure.arrival_column
        return None if structure.is_dimension_table(self.entity) else structure.time_column

    def get_mutability_warning(self, table: str) -> str | None:
        """Return a warning if a later time column suggests that rows of `table` change once known."""
        structure = self.structures[table]
        if not (structure.time_column and self.availability[table].keys() & {"delay", "static"}):
            return None
        label_time_column = (
            self.label.entry.get("known_at") if self.label and self.label.table == table else None
        )
        later_columns = [
            name
            for name in structure.find_later_time_columns(structure.time_column)
            if name != label_time_column
        ]
        if not later_columns:
            return None
        return (
            f"In {table}, {later_columns[0]} is later than {structure.time_column}. If any column is filled "
            "in later, features will leak future data: declare the table with `known_at` or `overwritten`."
        )


def collect_answers(
    structures: Mapping[str, TableStructure], init_options: InitOptions, prompter: Prompter
) -> Answers:
    """Resolve every answer from `init_options` or `prompter`, which records the unanswered ones."""
    known_flags = parse_table_flags("--known", init_options.known, structures)
    entity = _resolve_entity(_apply_overrides(structures, init_options), init_options, prompter)
    structures = {
        name: infer_structure(structure.source.align_entity_columns(entity), init_options.settles)
        for name, structure in structures.items()
    }
    structures = _apply_overrides(structures, init_options)
    label = prompter.resolve_answer(
        "--label WHAT",
        init_options.label,
        f"What do you want to predict? Answer {LABEL_SYNTAX}.",
        partial(_parse_entity_label, structures=structures, entity=entity),
    )
    if label and not label.column:
        prompt_text = "How far ahead does the label look? Give a duration, such as 30d."
        within = prompter.resolve_answer("--within SPAN", init_options.within, prompt_text, parse_period)
        label = replace(label, entry=label.entry | ({"within": within} if within else {}))
    availability_by_table = {}
    for name, structure in structures.items():
        parse_answer = partial(_parse_availability, structure=structure, entity=entity)
        prompt_text = (
            f"When does a row of {name} become known? Answer {describe_availability_options(structure)}."
        )
        availability_by_table[name] = (
            prompter.resolve_answer(f"--known {name}=WHEN", known_flags.get(name), prompt_text, parse_answer)
            or {}
        )
        structures[name] = _infer_key(structure, availability_by_table[name], entity)
    if label:
        label = _resolve_settlement(
            label, structures[label.table], availability_by_table[label.table], init_options, prompter
        )
    return Answers(structures, entity, label, availability_by_table)


def describe_availability_options(structure: TableStructure) -> str:
    choices = []
    if structure.arrival_column:
        choices.append(f"the column with that time (perhaps {structure.arrival_column})")
    elif structure.time_columns:
        choices.append("the column with that time")
    if structure.time_column:
        choices.append(f"a delay after {structure.time_column}, such as 12h")
    return "; ".join(
        [*choices, "`static` if values never change", "`overwritten` if it has only current values"]
    )


def parse_period(text: str) -> Duration:
    return require_positive_duration(Duration(text))


def arrives_late(availability: Availability) -> bool:
    return "known_at" in availability or "overwritten" in availability


def _apply_overrides(
    inferred: Mapping[str, TableStructure], init_options: InitOptions
) -> dict[str, TableStructure]:
    """Return the `inferred` structures with the `--key` and `--time` flags applied."""
    structures = dict(inferred)
    for name, text in parse_table_flags("--key", init_options.key, structures).items():
        key = (
            parse_flag("--key", text, partial(_parse_key, structure=structures[name])) if text.strip() else []
        )
        structures[name] = replace(structures[name], key=key, candidate_key=None)
    for name, text in parse_table_flags("--time", init_options.time, structures).items():
        time_column = parse_flag("--time", text, partial(_parse_time_column, structure=structures[name]))
        structures[name] = replace(structures[name], time_column=time_column, derived_columns={})
    return structures


def _parse_key(text: str, structure: TableStructure) -> list[str]:
    aligned_names = {
        original_name: aligned_name for aligned_name, original_name in structure.source.original_names.items()
    }
    names = parse_choices(
        text, [*structure.source.columns, *aligned_names], f"{structure.name} has no column"
    )
    return [aligned_names.get(name, name) for name in names]


def _resolve_entity(
    structures: Mapping[str, TableStructure], init_options: InitOptions, prompter: Prompter
) -> list[str]:
    def parse_entity(text: str) -> list[str]:
        columns = dict.fromkeys(
            name for structure in structures.values() for name in structure.source.columns
        )
        entity = parse_choices(text, columns, "no table has a column")
        if not any(structure.has_columns(entity) for structure in structures.values()):
            raise ValueError(
                f"no single table has all of {', '.join(entity)}. Name columns of the same table"
            )
        return entity

    prompt_text = "Which entity is a prediction for? Name its column, or several with commas."
    entity = prompter.resolve_answer(
        "--entity COLUMN", init_options.entity, prompt_text, parse_entity, infer_entity(structures)
    )
    if not entity:
        raise FeatureproofError("No column looks like an identifier. Name the entity with --entity COLUMN.")
    return entity


def _parse_entity_label(text: str, structures: Mapping[str, TableStructure], entity: list[str]) -> LabelDraft:
    label = parse_label(text, structures)
    if not structures[label.table].has_columns(entity):
        raise ValueError(
            f"{label.table} lacks the entity, {', '.join(entity)}. Choose another, or see --entity"
        )
    return label


def _parse_availability(text: str, structure: TableStructure, entity: list[str]) -> Availability:
    if text == "overwritten" and not _infer_key(structure, {text: True}, entity).key:
        raise ValueError(
            f"an overwritten table needs a key, and none was found. Add --key {structure.name}=COLUMN"
        )
    if text in ("static", "overwritten"):
        return {text: True}
    if not _is_duration(text, structure):
        if not structure.time_columns:
            raise ValueError(
                f'"{text}" is not valid for {structure.name}. '
                f"Answer {describe_availability_options(structure)}"
            )
        return {"known_at": _parse_time_column(text, structure)}
    if not (structure.time_column or structure.arrival_column):
        raise ValueError(
            f"{structure.name} has no time column for a delay. "
            f"Answer {describe_availability_options(structure)}"
        )
    return {"delay": Duration(text)}


def _infer_key(structure: TableStructure, availability: Availability, entity: list[str]) -> TableStructure:
    """Return `structure` with the key and sequence that can be inferred once `availability` is known."""
    frame = structure.source.frame
    if structure.key:
        return _find_sequenced_structure(structure, structure.key, availability) or structure
    if "overwritten" in availability or ("static" in availability and not structure.time_column):
        return (
            replace(structure, key=entity)
            if structure.has_columns(entity) and not frame.duplicated(entity).any()
            else structure
        )
    if "known_at" in availability and structure.candidate_key:
        key = [structure.candidate_key]
        if not frame[key[0]].hasnans:
            without_sequence = (
                structure
                if _has_duplicates(structure, [*key, availability["known_at"]])
                else replace(structure, key=key)
            )
            return _find_sequenced_structure(structure, key, availability) or without_sequence
    return structure


def _find_sequenced_structure(
    structure: TableStructure, key: list[str], availability: Availability
) -> TableStructure | None:
    """Return `structure` with `key` and a column that orders its duplicates, or `None` if there is none."""
    if "known_at" not in availability or not _has_duplicates(structure, key):
        return None
    for name in filter(is_sequence_column, structure.source.columns):
        if name not in key and not _has_duplicates(structure, [*key, availability["known_at"], name]):
            return replace(structure, key=key, sequence=name)
    return None


def _has_duplicates(structure: TableStructure, columns: list[str]) -> bool:
    """Return whether two different rows are equal in `columns`."""
    return bool(
        structure.source.frame[list(structure.source.columns)].drop_duplicates().duplicated(columns).any()
    )


def _resolve_settlement(
    label: LabelDraft,
    structure: TableStructure,
    availability: Availability,
    init_options: InitOptions,
    prompter: Prompter,
) -> LabelDraft:
    """Return `label` with the option that says when it is final, if it needs one."""

    def parse_column_settlement(text: str) -> dict[str, str]:
        return (
            {"delay": Duration(text)}
            if _is_duration(text, structure)
            else {"known_at": _parse_time_column(text, structure)}
        )

    def parse_event_settlement(text: str) -> dict[str, str]:
        return {"settles_after": Duration(text)}

    if label.column:
        prompt_text = (
            f"When does the label become known? Name the column with that time, or a delay after "
            f"{structure.time_column or structure.arrival_column}, such as 1d."
        )
        settlement = prompter.resolve_answer(
            "--settles WHEN", init_options.settles, prompt_text, parse_column_settlement
        )
    elif init_options.settles or arrives_late(availability):
        prompt_text = (
            f"How long can rows of {structure.name} arrive late or be corrected? Give a duration, such as 2d."
        )
        settlement = prompter.resolve_answer(
            "--settles SPAN", init_options.settles, prompt_text, parse_event_settlement
        )
    else:
        return label
    return replace(label, entry=label.entry | (settlement or {}))


def _is_duration(text: str, structure: TableStructure) -> bool:
    return text[:1].isdigit() and text not in structure.time_columns


def _parse_time_column(text: str, structure: TableStructure) -> str:
    if reason := structure.source.unusable_columns.get(text):
        raise ValueError(f"{reason} Give such options with --read")
    return parse_choice(text, structure.time_columns, f"{structure.name} has no time column")
