"""A table's temporal declaration: its key, its event time, and when its rows became known."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, model_validator

from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import suggest_correction
from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.core.sql import Sql, get_referenced_columns

_get_timezone_names = cache(available_timezones)


def validate_timezone(timezone: str) -> str:
    if timezone != "UTC" and timezone not in (timezones := _get_timezone_names()):
        raise ValueError(
            f'"{timezone}" is not a time zone. {suggest_correction(timezone, sorted(timezones))}'
        )
    return timezone


Timezone = Annotated[str, AfterValidator(validate_timezone)]


class TableDeclaration(Options):
    """The options of a table that determine which of its rows a feature can read, and when."""

    key: OneOrMore[str] | None = None
    """The columns that identify a row. A repeated key is a later version of that row."""
    happened_at: str | None = None
    """The event time column, which assigns a row to windows."""
    known_at: str | None = None
    """The column with the time at which a row first became available."""
    delay: Duration | None = None
    """Instead of `known_at`: a row becomes available this long after `happened_at`."""
    static: bool = False
    """Instead of `known_at`: the values never change and were always available."""
    overwritten: bool = False
    """Instead of `known_at`: the table holds only current values, so featureproof records its history."""
    valid_to: str | None = None
    """The column at which a version ends, as in a dbt snapshot; null while it is open."""
    sequence: str | None = None
    """The column that orders versions of a key that share a `known_at`, such as a change log's offset."""
    deleted: str | None = None
    """A boolean column that marks a version as the deletion of its row."""
    columns: dict[str, Sql] = {}
    """Derived columns, each a row-wise SQL expression over the preceding columns."""
    where: Sql | None = None
    """Keeps only the versions for which this row-wise SQL condition holds."""
    timezone: Timezone | None = None
    """The time zone of timestamps without an offset, if it differs from the project's."""

    @model_validator(mode="after")
    def _validate_time_options(self) -> Self:
        availability_options = [
            name for name in ("known_at", "delay", "static", "overwritten") if getattr(self, name)
        ]
        if not availability_options:
            raise ValueError(
                "does not say when its rows became known. Add one of `known_at: COLUMN`, `delay: 12h`, "
                "`static: true` or `overwritten: true`; there is no default, since one would hide a leak"
            )
        if len(availability_options) > 1:
            raise ValueError(
                f"has both `{availability_options[0]}` and `{availability_options[1]}`. Keep exactly one"
            )
        if self.delay and not self.happened_at:
            raise ValueError("has `delay` but no `happened_at` to add it to. Add `happened_at: COLUMN`")
        if self.overwritten and not self.key:
            raise ValueError(
                "is `overwritten` but has no `key` to identify rows across snapshots. Add `key: COLUMN`"
            )
        if self.sequence and not self.key:
            raise ValueError("has `sequence` but no `key` whose versions it orders. Add `key: COLUMN`")
        if self.valid_to and self.valid_to in (*self.time_columns, *(self.key or [])):
            raise ValueError(
                f"has `valid_to: {self.valid_to}`, which is also its `key`, `happened_at` or `known_at`. "
                "Name the column at which a version ends"
            )
        return self

    @property
    def time_columns(self) -> list[str]:
        return [name for name in (self.happened_at, self.known_at) if name]

    @property
    def declared_columns(self) -> list[str]:
        """The columns that the declaration itself references, independent of any feature."""
        names = [*(self.key or []), *self.time_columns, *filter(None, [self.deleted, *self.tie_breakers])]
        return list(dict.fromkeys([*names, *(get_referenced_columns(self.where) if self.where else [])]))

    @property
    def tie_breakers(self) -> list[str]:
        """The columns that can order versions of a key that share a `known_at`."""
        return [name for name in (self.sequence, self.valid_to) if name]

    @property
    def end_columns(self) -> set[str]:
        """`valid_to` and its source columns, except those that also identify or date a version."""
        if not self.valid_to:
            return set()
        identifying = [*(self.key or []), *self.time_columns, *filter(None, [self.sequence])]
        readable = {name.casefold() for name in self.get_upstream_columns(identifying)}
        return {
            name for name in self.get_upstream_columns([self.valid_to]) if name.casefold() not in readable
        }

    def get_upstream_columns(self, names: Iterable[str]) -> set[str]:
        """Return `names` and every column that they are derived from, transitively."""
        upstream = set(names)
        for name, sql in reversed(self.columns.items()):
            if name.casefold() in {column.casefold() for column in upstream}:
                upstream.update(get_referenced_columns(sql))
        return upstream
