"""The `checks` and `stale_after` blocks of the project file."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, StrictBool, StrictInt, field_validator, model_validator

from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.options import OneOrMore, Options

Bound = StrictInt | FiniteFloat | str
ColumnType = Literal["number", "integer", "text", "boolean", "date", "timestamp"]


def _to_number(bound: Bound) -> float:
    if not isinstance(bound, str):
        return bound
    time = datetime.fromisoformat(bound)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


class ColumnCheck(Options):
    """The rules for one column. All rules except `not_null` ignore nulls."""

    min: Bound | None = None
    """The lowest value allowed: a number, or a date or time such as 2025-01-31."""
    max: Bound | None = None
    """The highest value allowed."""
    not_null: bool = False
    """Every row has a value."""
    unique: bool = False
    """No value occurs twice."""
    one_of: OneOrMore[StrictBool | StrictInt | float | str] | None = None
    """The values allowed."""
    matches: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """A regular expression that the whole value matches."""
    type: ColumnType | None = None
    """The column's data type."""
    mostly: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of rows that must pass each rule."""
    warn: bool = False
    """Report a failure as a warning, and continue the run."""

    @field_validator("min", "max", mode="before")
    @classmethod
    def _validate_bound(cls, bound: Any) -> Any:
        if isinstance(bound, date):
            return bound.isoformat()
        if bound is None or (isinstance(bound, int | float) and not isinstance(bound, bool)):
            return bound
        try:
            datetime.fromisoformat(bound)
        except TypeError, ValueError:
            raise ValueError(
                f'"{bound}" is not a bound. Write a number, or a date such as 2025-01-31'
            ) from None
        return bound

    @field_validator("matches")
    @classmethod
    def _validate_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f'"{pattern}" is not a regular expression: {error}') from None
        return pattern

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        rules = (self.min, self.max, self.one_of, self.matches, self.type)
        if all(rule is None for rule in rules) and not self.not_null and not self.unique:
            raise ValueError("this checks nothing. Add min, max, not_null, unique, one_of, matches or type")
        if self.min is None or self.max is None:
            return self
        if isinstance(self.min, str) != isinstance(self.max, str):
            raise ValueError(f"min is {self.min} and max is {self.max}. Make both numbers, or both times")
        if _to_number(self.min) > _to_number(self.max):
            raise ValueError(f"min ({self.min}) is above max ({self.max}). Swap them")
        return self


class Staleness(Options):
    """How old a table's newest row may be: `2d`, or `{after: 2d, warn: true}`."""

    after: Duration
    """The table is stale once its newest row is older than this."""
    warn: bool = False
    """Report a stale table as a warning, and continue the run."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"after": value}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        """Return a JSON Schema that accepts both the mapping and the shorthand."""
        json_schema = handler.resolve_ref_schema(handler(schema))
        return (
            {"anyOf": [json_schema["properties"]["after"], json_schema]}
            if "properties" in json_schema
            else json_schema
        )
