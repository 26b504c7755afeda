"""An entry under `tables:`."""

from typing import Any

from featureproof.config.source import SourceOptions
from featureproof.expectations.options import ColumnCheck, Staleness
from featureproof.transforms.temporal.declaration import TableDeclaration

MAX_ROW_LOSS = 0.2
"""The share of its rows that a table may lose between two reads."""


class TableConfig(TableDeclaration, SourceOptions):
    """A table's location, time semantics and validation rules."""

    checks: dict[str, ColumnCheck] = {}
    """Validation rules by column, such as `{amount: {min: 0}}`."""
    stale_after: Staleness | None = None
    """Stops the night when the newest row is older than this."""
    may_shrink: bool = False
    """Lets the table lose over 20% of its rows in a night, which is otherwise treated as a truncated file."""

    def get_semantics(self) -> dict[str, Any]:
        """Return the options that determine feature values. The others may change under a champion."""
        return {name: value for name, value in self.to_dict().items() if name in SEMANTIC_OPTIONS}

    def describe_row_loss(self, name: str, previous_row_count: int, row_count: int) -> str | None:
        """Return an error message if table `name` lost more than `MAX_ROW_LOSS` of its rows, else `None`."""
        if self.may_shrink or row_count >= previous_row_count * (1 - MAX_ROW_LOSS):
            return None
        return (
            f"{name} has {row_count:,} rows, and had {previous_row_count:,} when last read. "
            "If it is being written, run again afterwards. "
            "If the rows were removed on purpose, add `may_shrink: true` to the table."
        )

    def with_location_of(self, other: TableConfig) -> TableConfig:
        """Return a copy with the semantic options of this table and all other options of `other`."""
        if bool(self.sql) != bool(other.sql):
            return self
        return other.model_copy(update={name: getattr(self, name) for name in SEMANTIC_OPTIONS})


SEMANTIC_OPTIONS = {*TableDeclaration.model_fields, "sql"}
