"""Recognition, by name, of the columns that delimit the versions of a type 2 slowly changing table."""

import re
from collections.abc import Iterable

from featureproof.ingestion.identifiers import to_snake_case

_TOOL_INTERVALS = {
    "dbt_valid_to": "dbt_valid_from",
    "dlt_valid_to": "dlt_valid_from",
    "fivetran_end": "fivetran_start",
    "sys_end_time": "sys_start_time",
}
"""End columns that only a snapshot tool writes, each with its start column."""
_START_PATTERN = re.compile(r"(.*(?:valid|effective|row|scd|record)_)(from|start)(_.*)?")
_END_WORDS = {"from": ("to", "until"), "start": ("end",)}


def find_validity_columns(columns: Iterable[str]) -> tuple[str | None, str | None]:
    """Return the start and the end column among `columns`, each `None` if there is none.

    A generic end column such as `valid_to` counts only together with its start column.
    """
    spellings = {to_snake_case(name): name for name in columns}
    for end, start in _TOOL_INTERVALS.items():
        if end in spellings:
            return spellings.get(start), spellings[end]
    for name, spelling in spellings.items():
        if match := _START_PATTERN.fullmatch(name):
            for word in _END_WORDS[match[2]]:
                if (end := f"{match[1]}{word}{match[3] or ''}") in spellings:
                    return spelling, spellings[end]
    return None, None


def is_tool_end_column(name: str) -> bool:
    """Return whether only a snapshot tool uses the column name `name`, unlike a coupon's `valid_to`."""
    return to_snake_case(name) in _TOOL_INTERVALS
