"""Reading a table, a standalone file or a user's DataFrame into canonical column names and dtypes."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from featureproof.config.source import SourceOptions
from featureproof.io.column_types import convert_column
from featureproof.io.dtypes import (
    is_canonical,
    to_canonical_arrow,
    to_canonical_series,
    to_pandas,
)
from featureproof.io.file_batch import TEXT, Column, FileBatch, ReadRequest, UnreadableSourceError
from featureproof.io.files import SourceFile, find_files, list_versions
from featureproof.io.formats import read_file_batch
from featureproof.io.header import match_header
from featureproof.io.sql import run_query
from featureproof.transforms.core.errors import FeatureproofError, InvalidValueError, suggest_correction
from featureproof.transforms.core.nested import serialize_nested
from featureproof.transforms.core.progress import report_progress


def read_table(
    source: SourceOptions,
    directory: Path,
    *,
    table: str,
    names: Collection[str] = (),
    times: Collection[str] = (),
    keys: Collection[str] = (),
    booleans: Collection[str] = (),
    texts: Collection[str] = (),
    only_named: bool = False,
    files: Sequence[SourceFile] | None = None,
) -> pd.DataFrame:
    """Read all rows of `source`, inferring each column's type once across all of its files.

    `table` is the name used in errors, and relative paths start at `directory`. `names` are the columns that
    the project references: headers match them regardless of case and padding, and an unparseable value in one
    is an error. A name that the source lacks is omitted. `times` and `booleans` must have those types, `keys`
    may mix text and numbers, and no type is inferred for `texts`.

    With `only_named` no other column is read; `frame.attrs["header"]` still lists all of them. `files`
    replaces the listing of `source.path`.
    """
    request = ReadRequest.from_columns(source, names, times, keys, booleans, texts, only_named=only_named)
    with report_progress(f"reading {table}"):
        batches = _read_batches(request, directory, table, files)
        header = merge_headers(batches, source, table)
        selected_names = request.select_columns(header)
        columns = {
            name: to_pandas(concat_and_convert_column(name, batches, request, table))
            for name in selected_names
        }
    frame = pd.DataFrame(
        columns, index=pd.RangeIndex(sum(batch.row_count for batch in batches.values())), copy=False
    )
    frame.attrs["header"] = header
    return frame


def read_file(
    path: str | Path,
    *,
    names: Collection[str] = (),
    times: Collection[str] = (),
    keys: Collection[str] = (),
    booleans: Collection[str] = (),
    texts: Collection[str] = (),
    null_marks: list[str] | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a file that no project declares, such as prediction rows or an A/B test log. See `read_table`."""
    try:
        source = SourceOptions(path=str(path), null_marks=null_marks or None, decimal=decimal)
    except ValidationError as error:
        # Pydantic's own message quotes the path, and with it any password.
        raise FeatureproofError(f"path: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    table = Path(path).name.partition(".")[0]
    return read_table(
        source, Path(), table=table, names=names, times=times, keys=keys, booleans=booleans, texts=texts
    )


def normalize_frame(
    frame: pd.DataFrame, *, table: str, names: Collection[str] = (), keys: Collection[str] = ()
) -> pd.DataFrame:
    """Return `frame` with the column names, dtypes and index that `read_table` produces.

    A frame that already has them is returned as is. Text stays text, and decimals in `keys` stay exact. An
    index level in `names` becomes a column.
    """
    if not isinstance(frame, pd.DataFrame):
        raise FeatureproofError(f"{table}: expected a pandas DataFrame, not a {type(frame).__name__}.")
    if levels := [level for level in frame.index.names if level in names and level not in frame.columns]:
        frame = frame.reset_index(levels)
    if not (isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0 and frame.index.step == 1):
        frame = frame.reset_index(drop=True)
    labels = frame.columns.tolist()
    with add_source_location(table, "the frame"):
        header = match_header([str(label) for label in labels], names)
    if header != labels:
        frame = frame.set_axis(header, axis="columns")
    if noncanonical_indices := [
        index for index, (_, values) in enumerate(frame.items()) if not is_canonical(values)
    ]:
        frame = frame.copy(deep=False)
        for index in noncanonical_indices:
            frame.isetitem(index, to_canonical_series(frame.iloc[:, index], is_key=header[index] in keys))
    return frame


def fingerprint_source(source: SourceOptions, directory: Path) -> str | None:
    """Return a hash that changes when the source's files do, without opening them; `None` for a query."""
    if source.path is None:
        return None
    with translate_listing_errors(source.path, "path"):
        versions = list_versions(source.path, directory)
    return hashlib.sha256(repr(versions).encode()).hexdigest()[:16]


@contextmanager
def add_source_location(table: str, source_name: str) -> Iterator[None]:
    """Convert `UnreadableSourceError` to a `FeatureproofError` that names `table` and `source_name`."""
    try:
        yield
    except UnreadableSourceError as error:
        raise FeatureproofError(f"{table}: {source_name} {error}") from None


def list_table_files(path: str, directory: Path, table: str) -> list[SourceFile]:
    """Call `find_files`, converting its errors to a `FeatureproofError` that names `table`."""
    with translate_listing_errors(path, table):
        return find_files(path, directory)


@contextmanager
def translate_listing_errors(path: str, table: str) -> Iterator[None]:
    """Raises `FeatureproofError` if listing `path` fails. The message omits a URI's options."""
    with add_source_location(table, path.partition("?")[0]):
        try:
            yield
        except (OSError, ValueError, RuntimeError, pa.ArrowException) as error:
            raise UnreadableSourceError(f"cannot be listed: {str(error).replace(path, 'the path')}") from None


def _read_batches(
    request: ReadRequest, directory: Path, table: str, files: Sequence[SourceFile] | None
) -> dict[str, FileBatch]:
    """Read each file of the source, or run its query. The keys are names for error messages."""
    path = request.source.path
    if path is None:
        with add_source_location(table, "the query"):
            return {"the query's": run_query(request, directory)}
    batches = {}
    for file in files or list_table_files(path, directory, table):
        with add_source_location(table, file.name):
            batches[file.name] = read_file_batch(file, request)
    if not batches:
        directory_suffix = "" if "://" in path or Path(path).is_absolute() else f" in {directory.absolute()}"
        display_path = path.partition("?")[0] if "://" in path else path
        raise FeatureproofError(
            f'{table}: there is no file "{display_path}"{directory_suffix}. Check the path.'
        )
    return batches


def merge_headers(batches: dict[str, FileBatch], source: SourceOptions, table: str) -> list[str]:
    """Return the union of the batches' columns. Raise if it is empty or lacks a declared column."""
    header = list(dict.fromkeys(name for batch in batches.values() for name in batch.header))
    if not header:
        raise FeatureproofError(
            f"{table}: {next(iter(batches))} is empty. If it is being written, run again when it is complete."
        )
    for name in [*source.types, *source.time_formats]:
        if name not in header:
            raise FeatureproofError(
                f'{table}: there is no column "{name}" for `types` or `time_formats`. '
                + suggest_correction(name, header)
            )
    return header


def concat_and_convert_column(
    name: str, batches: dict[str, FileBatch], request: ReadRequest, table: str
) -> Column:
    """Concatenate column `name` of all `batches` and convert it, so that it has one type in every file."""
    parts = []
    for source_name, batch in batches.items():
        is_optional = name not in request.referenced_columns or name in (
            request.source.optional_columns or ()
        )
        if name not in batch.columns and batch.row_count and not is_optional:
            raise FeatureproofError(
                f'{table}: {source_name} has no column "{name}", which other files have. Export it again, '
                f"or set `optional_columns: [{name}]` on the table to read it as null there."
            )
        part = batch.columns.get(name, pa.nulls(batch.row_count))
        if request.referenced_columns and name not in request.referenced_columns:
            # Checks and histories compare whole rows, including the columns that no feature reads.
            part = serialize_nested(part)
        parts.append(to_canonical_arrow(part, is_key=name in request.key_columns))
    if name not in request.source.types and any(name in batch.time_columns for batch in batches.values()):
        request = replace(request, time_columns={*request.time_columns, name})
    location = f"{table}.{name}"
    try:
        column, has_mixed_types = _concat_columns(parts)
        is_untyped = has_mixed_types or any(name in batch.untyped_columns for batch in batches.values())
        is_untyped &= not any(name in batch.quoted_columns for batch in batches.values())
        is_locale_ambiguous = any(name in batch.locale_ambiguous_columns for batch in batches.values())
        return convert_column(
            column, name, request, is_untyped=is_untyped, is_locale_ambiguous=is_locale_ambiguous
        )
    except InvalidValueError as error:
        message = error.format_message(column[error.row].as_py(), name)
        raise FeatureproofError(f"{location}, {_locate_row(error.row, batches)}: {message}") from None
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        type_names = " and ".join(dict.fromkeys(str(part.type) for part in parts))
        raise FeatureproofError(
            f"{location}: its types ({type_names}) cannot be converted to the required type. "
            "Export it as text, numbers or times, with the same type in every file."
        ) from None


def _concat_columns(parts: list[Column]) -> tuple[Column, bool]:
    """Concatenate `parts`. Also return whether conflicting types forced a cast to text."""
    if len(parts) == 1:
        return parts[0], False
    data_types = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    common_type, has_mixed_types = find_common_type(data_types)
    cast_parts = [
        part.cast(common_type) if part.null_count < len(part) else pa.nulls(len(part), common_type)
        for part in parts
    ]
    chunks = [chunk for part in cast_parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, common_type), has_mixed_types


def find_common_type(data_types: set[pa.DataType]) -> tuple[pa.DataType, bool]:
    """Return a type that represents all `data_types`, and whether it is text only because they conflict."""
    if len(data_types) == 1:
        return next(iter(data_types)), False
    if data_types <= {pa.int64(), pa.float32(), pa.float64()}:
        return pa.float64(), False
    if all(getattr(data_type, "tz", None) for data_type in data_types):
        return pa.timestamp("us", "UTC"), False
    return TEXT, not all(data_type == TEXT or pa.types.is_dictionary(data_type) for data_type in data_types)


def _locate_row(row: int, batches: dict[str, FileBatch]) -> str:
    for source_name, batch in batches.items():
        if row < batch.row_count:
            return f"{source_name} {batch.locate_row(row)}"
        row -= batch.row_count
    raise IndexError(row)
