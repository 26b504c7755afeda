"""Formatting of YAML and SQL fragments, quoted so that any name or value round-trips."""

import re
import textwrap
from typing import Any

from featureproof.transforms.core.sql import get_referenced_columns

LINE_WIDTH = 110

_PLAIN_SCALAR = re.compile(r"[^\W\d][\w./*-]*|\d+[smhdw]")
_KEYWORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}


def format_flow_value(value: Any) -> str:
    """Return JSON-like data as one line of YAML."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{format_flow_value(key)}: {format_flow_value(item)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(format_flow_value, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if _PLAIN_SCALAR.fullmatch(value) and value.lower() not in _KEYWORDS and not value.startswith("_"):
        return value
    return '"' + _escape_unprintable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def format_mapping_entry(key: str, value: Any, depth: int = 0, note: str = "") -> str:
    """Return the line `key: value`, indented by `depth` levels, with `note` as a trailing comment."""
    return f"{'  ' * depth}{format_flow_value(key)}: {format_flow_value(value)}" + (
        f"  # {_escape_unprintable(note)}" if note else ""
    )


def format_block_heading(key: str, depth: int = 0) -> str:
    """Return the line that opens block `key`, indented by `depth` levels."""
    return f"{'  ' * depth}{format_flow_value(key)}:"


def format_comment(text: str, depth: int = 0) -> list[str]:
    """Return `text` as comment lines, wrapped to `LINE_WIDTH`."""
    prefix = f"{'  ' * depth}# "
    return [
        prefix + line
        for line in textwrap.wrap(_escape_unprintable(text), LINE_WIDTH - len(prefix), break_on_hyphens=False)
    ]


def quote_sql_identifier(reference: str) -> str:
    """Return a column or `table.column` as SQL, quoted unless it parses as itself."""
    try:
        if re.fullmatch(r"[\w.]+", reference) and get_referenced_columns(reference) == (reference,):
            return reference
    except ValueError:
        pass
    return '"' + reference.replace('"', '""') + '"'


def quote_sql_literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _escape_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in text)
