"""Naming of generated tables and features, and recognition of columns by name."""

import re
from collections.abc import Callable, Iterable
from itertools import count

from featureproof.ingestion.identifiers import to_snake_case

_SEQUENCE_PATTERN = re.compile(
    r"(.*_)?(lsn|scn|log_pos(ition)?|commit_version|row_version)"
    r"|((cdc|change|kafka|sdc|source)_)?(seq|seqval|sequence|offset|version)(_(no|num|number))?"
)


def get_subject_name(reference: str) -> str:
    """Return the column name in `reference` without an `_id` suffix: `product` for `row.product_id`."""
    return re.sub(r"(?<=.)_id$", "", to_snake_case(reference.rpartition(".")[2]))


def is_id_of(column: str, table: str) -> bool:
    """Return whether `column` is named as the identifier of `table`, like `category_id` for `categories`."""
    subject = get_subject_name(column)
    return subject != to_snake_case(column) and table in (
        subject,
        f"{subject}s",
        f"{subject}es",
        f"{subject[:-1]}ies",
    )


def is_sequence_column(name: str) -> bool:
    """Return whether `name` is typical of the position of a change in a change-data-capture log."""
    return bool(_SEQUENCE_PATTERN.fullmatch(to_snake_case(name)))


def make_unique_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """Return `name`, with the lowest numeric suffix that makes it available if `is_taken(name)`."""
    numbered_names = (f"{name}_{number}" for number in count(2))
    return (
        next(candidate for candidate in numbered_names if not is_taken(candidate)) if is_taken(name) else name
    )


class NameAllocator:
    """Allocates feature names so that neither they nor their output columns collide."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self._used_names = set(reserved_names)

    def allocate_name(
        self, requested_name: str, get_column_names: Callable[[str], list[str]] = lambda _: []
    ) -> str:
        """Reserve and return a unique name. `get_column_names` gives the output columns for a name."""
        name = make_unique_name(
            requested_name,
            lambda candidate: not self._used_names.isdisjoint([candidate, *get_column_names(candidate)]),
        )
        self._used_names |= {name, *get_column_names(name)}
        return name
