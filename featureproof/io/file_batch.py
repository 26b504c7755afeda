"""The input (`ReadRequest`) and output (`FileBatch`) shared by the readers of all formats."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pyarrow as pa

from featureproof.config.source import SourceOptions

type Column = pa.Array | pa.ChunkedArray
TEXT = pa.large_string()


@dataclass(frozen=True)
class ReadRequest:
    """A table's source options, and the columns that the project references, by role."""

    source: SourceOptions
    referenced_columns: Collection[str]
    """Every column that the project or the source options reference."""
    time_columns: Collection[str] = ()
    key_columns: Collection[str] = ()
    boolean_columns: Collection[str] = ()
    only_named: bool = False
    text_columns: Collection[str] = ()
    """The columns whose untyped text is not inferred to be numbers, times or booleans."""

    @classmethod
    def from_columns(
        cls,
        source: SourceOptions,
        names: Collection[str],
        times: Collection[str],
        keys: Collection[str],
        booleans: Collection[str],
        texts: Collection[str] = (),
        *,
        only_named: bool,
    ) -> ReadRequest:
        """Build a request whose `names` also include `times`, `keys`, `booleans` and the declared types."""
        all_names = {*names, *times, *keys, *booleans, *source.types, *source.time_formats}
        return cls(source, all_names, times, keys, booleans, only_named, texts)

    def select_columns(self, header: list[str]) -> list[str]:
        """Return the columns of `header` to read: all of them, or with `only_named` those in `names`."""
        return [name for name in header if name in self.referenced_columns] if self.only_named else header


@dataclass(frozen=True)
class FileBatch:
    """The rows of one file or query, before type conversion."""

    header: list[str]
    columns: dict[str, Column]
    row_count: int
    untyped_columns: Collection[str] = ()
    """Text columns whose type must be inferred."""
    locate_row: Callable[[int], str] = lambda row: f"row {row + 1}"
    """Formats a row index as a location for error messages, such as "line 12"."""
    locale_ambiguous_columns: Collection[str] = ()
    """Text columns in which "." may be a thousands separator, as in a semicolon-separated file."""
    quoted_columns: Collection[str] = ()
    """The columns with JSON strings that type inference would convert. They stay text in every file."""
    time_columns: Collection[str] = ()
    """The columns of untyped text that the database declares as timestamps or dates."""


class UnreadableSourceError(Exception):
    """A read failure and its fix. `add_source_location` prefixes the table and file names."""
