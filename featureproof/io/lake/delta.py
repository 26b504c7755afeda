"""Delta Lake tables. `deltalake` replays the log; pyarrow reads the live files, by row group if need be."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from pyarrow import fs

from featureproof.io.file_batch import Column, UnreadableSourceError
from featureproof.io.lake.base import Commit, translate_errors

SUPPORTED_READER_FEATURES = frozenset(
    [
        *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
        *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
    ]
)
_OPERATIONS_WITHOUT_DATA_CHANGE = ("OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES")


@dataclass(frozen=True)
class DeltaFile:
    filesystem: fs.FileSystem
    path: str
    size: int
    schema: pa.Schema
    partition_values: dict[str, pa.Scalar]
    """By physical column name."""
    live_rows: pa.Array | None
    """The deletion vector: false for a deleted row. Rows beyond its end are live."""
    is_splittable: bool = True

    @property
    def header(self) -> list[str]:
        return self.schema.names

    def read_columns(self, names: Sequence[str], row_groups: range | None) -> pa.Table:
        fields = [self.schema.field(name) for name in names]
        with self.filesystem.open_input_file(self.path) as stream:
            file = pq.ParquetFile(stream, page_checksum_verification=True, coerce_int96_timestamp_unit="us")
            groups = range(file.num_row_groups) if row_groups is None else row_groups
            offsets = [
                0,
                *accumulate(
                    file.metadata.row_group(group_index).num_rows for group_index in range(groups.stop)
                ),
            ]
            stored_names = [_get_physical_name(field) for field in fields]
            stored = file.read_row_groups(
                groups, [name for name in stored_names if name in file.schema_arrow.names]
            )
        start, stop = offsets[groups.start], offsets[groups.stop]
        table = pa.table([self._build_column(field, stored, stop - start) for field in fields], list(names))
        if self.live_rows is None:
            return table
        mask, deletion_vector = np.ones(stop - start, bool), np.asarray(self.live_rows[start:stop])
        mask[: len(deletion_vector)] = deletion_vector
        return table.filter(mask)

    def _build_column(self, field: pa.Field, stored: pa.Table, row_count: int) -> Column:
        name = _get_physical_name(field)
        if name in self.partition_values:
            return pa.repeat(self.partition_values[name], row_count)
        if name not in stored.column_names:
            return pa.nulls(row_count, field.type)
        column = stored[name]
        # A file from before a schema overwrite may hold another type. It is then typed like any other file.
        with suppress(pa.ArrowException):
            if pa.types.is_nested(field.type) and name != field.name:
                return column.combine_chunks().view(field.type)  # replaces the physical names of its fields
            if pa.types.is_nested(field.type) or pa.types.is_timestamp(column.type):
                return column.cast(field.type, safe=False)
        return column


class DeltaReader:
    """The table at `root` in `filesystem`. `uri` is the same location, with the options of `path`."""

    def __init__(self, filesystem: fs.FileSystem, root: str, uri: str) -> None:
        self._filesystem, self._root = filesystem, root
        self._uri, _, query = uri.partition("?") if "://" in uri else (uri, "", "")
        self._storage_options = _convert_storage_options(query)
        with _translate_errors():
            self._current = self._load_version(None)
            self._schema = pa.schema(self._current.schema().to_arrow())

    def read_schema(self) -> pa.Schema:
        return self._schema

    def list_commits(self) -> list[Commit]:
        with _translate_errors():
            return [
                Commit(entry["version"], self._get_commit_time(entry))
                for entry in reversed(list(self._current.history()))
                if entry.get("operation") not in _OPERATIONS_WITHOUT_DATA_CHANGE
            ]

    def list_data_files(self, version: int | None) -> list[DeltaFile]:
        with _translate_errors():
            table = self._current if version is None else self._load_version(version)
            schema, actions = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions())
            live_rows = self._read_deletion_vectors(table)
        partition_names = {
            name: _get_physical_name(schema.field(name)) for name in table.metadata().partition_columns
        }
        files = []
        for index, (uri, size) in enumerate(
            zip(actions["path"].to_pylist(), actions["size_bytes"].to_pylist(), strict=True)
        ):
            path = self._resolve_path(uri)
            values = {
                physical: actions["partition"][index][name] for name, physical in partition_names.items()
            }
            files.append(
                DeltaFile(self._filesystem, path, size, self._schema, values, live_rows.pop(path, None))
            )
        if live_rows:
            raise UnreadableSourceError(
                f"is a Delta table with a deletion vector for an unknown file, {min(live_rows)}."
            )
        return files

    def _load_version(self, version: int | None) -> DeltaTable:
        table = DeltaTable(self._uri, version=version, storage_options=self._storage_options)
        if unsupported := set(table.protocol().reader_features or ()) - SUPPORTED_READER_FEATURES:
            raise UnreadableSourceError(
                f"is a Delta table that requires the reader feature {min(unsupported)}, which is not "
                "supported. Export it without that feature."
            )
        return table

    def _get_commit_time(self, entry: dict[str, Any]) -> int:
        if milliseconds := entry.get("inCommitTimestamp") or entry.get("timestamp"):
            return milliseconds * 1000
        return (
            self._filesystem.get_file_info(f"{self._root}/_delta_log/{entry['version']:020}.json").mtime_ns
            // 1000
        )

    def _read_deletion_vectors(self, table: DeltaTable) -> dict[str, pa.Array]:
        if "deletionVectors" not in (table.protocol().reader_features or ()):
            return {}
        vectors, prefix = pa.table(table.deletion_vectors()), table.table_uri.rstrip("/") + "/"
        paths = [self._resolve_path(uri.removeprefix(prefix)) for uri in vectors["filepath"].to_pylist()]
        # The copy keeps a pickled file from carrying the vectors of all other files.
        masks = [pa.concat_arrays([vector.values]) for vector in vectors["selection_vector"]]
        return dict(zip(paths, masks, strict=True))

    def _resolve_path(self, uri: str) -> str:
        """Return the filesystem path for a `uri` from the log, which is absolute in a shallow clone."""
        parts = urlsplit(uri)
        is_absolute = parts.scheme or uri.startswith("/")
        return unquote(parts.netloc + parts.path) if is_absolute else f"{self._root}/{unquote(uri)}"


def _translate_errors() -> AbstractContextManager[None]:
    return translate_errors("a Delta table", DeltaError)


def _get_physical_name(field: pa.Field) -> str:
    """Return the name of `field` in data files, which differs from its logical name under column mapping."""
    return (field.metadata or {}).get(b"delta.columnMapping.physicalName", field.name.encode()).decode()


def _convert_storage_options(query: str) -> dict[str, str]:
    """Return the `storage_options` of `deltalake` for the `query` of a pyarrow S3 URI."""
    parameters, options = dict(parse_qsl(query)), {}
    if "region" in parameters:
        options["aws_region"] = parameters["region"]
    if endpoint := parameters.get("endpoint_override"):
        url = endpoint if "://" in endpoint else f"{parameters.get('scheme', 'https')}://{endpoint}"
        options |= {"aws_endpoint_url": url, "allow_http": str(url.startswith("http://")).lower()}
    return options
