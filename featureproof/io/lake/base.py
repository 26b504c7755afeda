"""The interface that the Delta Lake and Iceberg readers implement."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from featureproof.io.file_batch import UnreadableSourceError


class DataFile(Protocol):
    """One data file of a table version. It is picklable, so that any worker can read it."""

    @property
    def path(self) -> str:
        """The path in the table's filesystem."""

    @property
    def size(self) -> int: ...

    @property
    def header(self) -> list[str]:
        """The column names of the table's current schema."""

    @property
    def is_splittable(self) -> bool:
        """Whether `read_columns` accepts `row_groups`."""

    def read_columns(self, names: Sequence[str], row_groups: range | None) -> pa.Table:
        """Read the columns `names` of the file's live rows. A column that the file predates is null."""


class LakeTable(Protocol):
    def list_commits(self) -> list[Commit]:
        """Return the retained commits, oldest first. The last is the current version."""

    def list_data_files(self, version: int | None) -> Sequence[DataFile]:
        """Return the live files at `version`, or at the current version for `None`."""

    def read_schema(self) -> pa.Schema:
        """Return the current schema."""


@dataclass(frozen=True)
class Commit:
    version: int
    """A Delta version or an Iceberg snapshot id."""
    committed_at: int
    """Microseconds since 1970 in UTC."""


@dataclass(frozen=True)
class EmptyFile:
    """Supplies the schema of a table version that has no data files."""

    path: str
    schema: pa.Schema
    size: int = 0
    is_splittable: bool = False

    @property
    def header(self) -> list[str]:
        return self.schema.names

    def read_columns(self, names: Sequence[str], row_groups: range | None) -> pa.Table:
        return self.schema.empty_table().select(names)


@contextmanager
def translate_errors(description: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert `error_types` and I/O errors to `UnreadableSourceError`. `description` names the format."""
    caught_types: tuple[type[Exception], ...] = (*error_types, OSError, ValueError, pa.ArrowException)
    try:
        yield
    except caught_types as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")[:300]
        raise UnreadableSourceError(f"is {description} that cannot be read: {cause}.") from None
