"""Parsing a `--label` answer, such as `no event in orders` or `flights.arr_delay > 15`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from featureproof.discovery.profiling.names import make_unique_name
from featureproof.discovery.scaffolding.prompts import parse_choice
from featureproof.discovery.scaffolding.table_structure import TableStructure
from featureproof.transforms.core.columns import to_floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sql import evaluate_condition, evaluate_expression

LABEL_SYNTAX = (
    "`event in TABLE`, `no event in TABLE`, `count of TABLE`, `sum of TABLE.COLUMN` (each with an optional "
    "`where CONDITION`), `TABLE.COLUMN`, or a condition such as `TABLE.COLUMN > 15`"
)


@dataclass(frozen=True)
class LabelDraft:
    table: str
    entry: dict[str, Any]
    """The options of `label:` that are resolved so far."""
    sql: str | None = None
    """The expression that derives the label column, if it is derived."""

    @property
    def column(self) -> str | None:
        return self.entry.get("column")


def parse_label(text: str, structures: Mapping[str, TableStructure]) -> LabelDraft:
    match = re.fullmatch(r"(?i)((?:no[ _])?event[ _]in.+?|\w+ of .+?) where (.+)", text)
    if not match:
        return _parse_unfiltered_label(text, structures)
    label, where = _parse_unfiltered_label(match[1], structures), match[2]
    try:
        is_match = evaluate_condition(where, structures[label.table].source.frame, "UTC", label.table)
    except FeatureproofError as error:
        raise ValueError(str(error)) from None
    if not is_match.any():
        raise ValueError(f'"{where}" matches no row of {label.table}, so there is nothing to predict')
    return replace(label, entry=label.entry | {"where": where})


def _parse_unfiltered_label(text: str, structures: Mapping[str, TableStructure]) -> LabelDraft:
    if match := re.fullmatch(r"(?i)(no[ _])?event[ _]in[ :]+(.+)", text):
        table = _require_timed_table(match[2], structures)
        return LabelDraft(table.name, {"no_event_in" if match[1] else "event_in": table.name})
    if match := re.fullmatch(r"(?i)count of (.+)", text):
        table = _require_timed_table(match[1], structures)
        return LabelDraft(table.name, {"of": table.name, "stat": "count"})
    if match := re.fullmatch(r"(?i)(sum|mean|min|max) of ([^.]+)\.(.+)", text):
        table = _require_timed_table(match[2], structures)
        numeric_columns = [name for name, profile in table.source.columns.items() if profile.is_quantity]
        column = parse_choice(match[3], numeric_columns, f"{table.name} has no numeric column")
        return LabelDraft(table.name, {"of": f"{table.name}.{column}", "stat": match[1].lower()})
    if match := re.fullmatch(r"(\w+)\.(.+)", text):
        return _parse_column_label(_require_timed_table(match[1], structures), match[2])
    raise ValueError(f'"{text}" is not a label. Write {LABEL_SYNTAX}')


def _require_timed_table(name: str, structures: Mapping[str, TableStructure]) -> TableStructure:
    structure = structures[parse_choice(name, structures, "there is no table")]
    if not (structure.time_column or structure.arrival_column):
        reasons = "".join(f" {reason}" for reason in structure.source.unusable_columns.values())
        raise ValueError(
            f"{structure.name} has no time column, and a label needs one.{reasons} Name one with "
            f"--time {structure.name}=COLUMN, or give its read options with --read"
        )
    return structure


def _parse_column_label(structure: TableStructure, text: str) -> LabelDraft:
    frame = structure.source.frame
    try:
        values = frame[text] if text in frame else evaluate_expression(text, frame, "UTC", structure.name)
    except FeatureproofError as error:
        raise ValueError(str(error)) from None
    if values.nunique() < 2:
        raise ValueError(f'"{text}" is constant in {structure.name}, so there is nothing to predict')
    try:
        to_floats(values, text)
    except FeatureproofError:
        raise ValueError(
            f'"{text}" is neither numeric nor boolean. Write a condition, such as '
            f"{structure.name}.{text} = '{values.dropna().iloc[0]}'"
        ) from None
    if text in frame:
        return LabelDraft(structure.name, {"column": text})
    return LabelDraft(
        structure.name, {"column": make_unique_name("outcome", frame.columns.__contains__)}, text
    )
