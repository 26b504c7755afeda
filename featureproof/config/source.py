"""A table's location and parsing options."""

import codecs
import re
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.core.time_parsing.parse import TIME_FORMATS

ColumnType = Literal["text", "integer", "number", "boolean", "time"]


def _validate_time_format(value: str) -> str:
    if value not in TIME_FORMATS and "%" not in value:
        raise ValueError(
            f'"{value}" is not a time format. Use {", ".join(TIME_FORMATS)} or a pattern like "%Y%m%d"'
        )
    return value


def _normalize_encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError(f'"{value}" is not an encoding. Common ones are utf-8, utf-16 and cp1252') from None
    return codecs.lookup(value).name


def _normalize_separator(value: str) -> str:
    if value == "whitespace" or (len(value) == 1 and value.isascii() and value not in '"\r\n\0'):
        return value
    if value in ("tab", r"\t"):
        return "\t"
    raise ValueError(f'"{value}" is not a separator. Use one character, "tab" or "whitespace"')


def _parse_null_mark(value: Any) -> str:
    if value is None or isinstance(value, bool):
        raise ValueError('YAML reads this mark as null, true or false. Put it in quotes, as in "NULL"')
    return str(value)


def _reject_embedded_password(path: str) -> str:
    if re.match(r"\w+://[^/:@]*:[^@]*@", path):
        raise ValueError(
            "this address holds a password, which would be stored. Put credentials in the environment"
        )
    return path


def _validate_variable_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", value):
        raise ValueError(
            "give the name of an environment variable, such as SHOP_DB, and put the address in it"
        )
    return value


class SourceOptions(Options):
    """A table in files or in a database. Most tables need only `path`."""

    path: Annotated[str, Field(min_length=1), AfterValidator(_reject_embedded_password)] | None = None
    """A file, a glob, a partitioned directory, or a URI such as `s3://bucket/orders/`."""
    sql: str | None = None
    """A query, in place of `path`. It runs read-only."""
    connection_env: Annotated[str, AfterValidator(_validate_variable_name)] | None = None
    """The environment variable that holds the address for `sql`: `postgresql://`, `sqlite:///` or `duckdb:///`."""
    types: dict[str, ColumnType] = Field(default_factory=dict)
    """The types of columns that cannot be inferred from their values, such as `{zip: text}`."""
    time_formats: dict[str, Annotated[str, AfterValidator(_validate_time_format)]] = Field(
        default_factory=dict
    )
    """By column: `day_first`, `month_first`, `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, `excel`, or a
    strptime pattern."""
    null_marks: OneOrMore[Annotated[str, BeforeValidator(_parse_null_mark, str | float)]] | None = None
    """More values that mean "missing", in every column, such as `[unknown, -999]`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as `1,234` that read both ways. The other mark groups thousands."""
    separator: Annotated[str, AfterValidator(_normalize_separator)] | None = None
    """One character, `tab` or `whitespace`. By default it is inferred from the first lines."""
    encoding: Annotated[str, AfterValidator(_normalize_encoding)] = "utf-8"
    """The encoding of a text file, such as `cp1252` or `utf-16`."""
    sheet: Annotated[str, BeforeValidator(str, str | int)] | None = None
    """The sheet to read, where a workbook has several."""
    header: Annotated[int, Field(ge=1)] | Annotated[list[str], Field(min_length=1)] | None = None
    """The number of the header's line, or the column names of a file that has no header."""
    footer_rows: Annotated[int, Field(ge=0)] = 0
    """How many rows at the end of each text file or sheet hold totals or notes, and are left out."""
    short_rows: Literal["error", "pad"] = "error"
    """How to handle a row with too few cells: fail, since it may be truncated, or pad it with nulls."""
    optional_columns: OneOrMore[str] | None = None
    """Columns that some of the table's files lack. They are null there."""

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        if (self.path is None) == (self.sql is None):
            raise ValueError("give either `path` or `sql`")
        if (self.sql is None) != (self.connection_env is None):
            raise ValueError(
                "`sql` and `connection_env`, the variable that holds the database's address, go together"
            )
        return self

    def shares_rows_with(self, other: SourceOptions) -> bool:
        """Return whether both read the same query, sheet or file, directly or through a glob or directory."""
        if self.path is None or other.path is None:
            return (self.sql, self.connection_env) == (other.sql, other.connection_env)
        is_other_sheet = self.sheet and other.sheet and self.sheet != other.sheet
        return not is_other_sheet and (
            _contains_path(self.path, other.path) or _contains_path(other.path, self.path)
        )


def _contains_path(pattern: str, path: str) -> bool:
    pattern_path, file_path = (
        PurePosixPath("/project", normpath(candidate)) for candidate in (pattern, path)
    )
    return any(
        candidate == pattern_path or candidate.match(str(pattern_path))
        for candidate in (file_path, *file_path.parents)
    )
