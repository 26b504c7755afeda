"""Iceberg tables, read through `pyiceberg` from their metadata files, without a catalog."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
from pyarrow import fs
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.metadata import TableMetadata

from featureproof.io.file_batch import UnreadableSourceError
from featureproof.io.lake.base import Commit, translate_errors
from featureproof.io.lake.detection import ICEBERG_METADATA_SUFFIXES, list_directory


class _RelocatedFileIO(FileIO):
    """Read-only access to a table whose metadata records `location` and whose files are at `root`.

    Iceberg stores absolute paths, so a copied table would otherwise read the files of the original.
    """

    def __init__(self, filesystem: fs.FileSystem, root: str, location: str) -> None:
        super().__init__()
        self._filesystem, self._root, self._prefix = (
            filesystem,
            root,
            _strip_scheme(location).rstrip("/") + "/",
        )

    def resolve_path(self, location: str) -> str:
        path = _strip_scheme(location)
        return f"{self._root}/{path.removeprefix(self._prefix)}" if path.startswith(self._prefix) else path

    def new_input(self, location: str) -> PyArrowFile:
        return PyArrowFile(location, self.resolve_path(location), self._filesystem)

    def new_output(self, location: str) -> PyArrowFile:
        raise PermissionError(f"{location} is opened read-only")

    def delete(self, location: object) -> None:
        raise PermissionError(f"{location} is opened read-only")


@dataclass(frozen=True)
class IcebergFile:
    path: str
    size: int
    metadata: TableMetadata
    io: FileIO
    task: FileScanTask
    is_splittable: bool = False

    @property
    def header(self) -> list[str]:
        return [field.name for field in self.metadata.schema().fields]

    def read_columns(self, names: Sequence[str], row_groups: range | None) -> pa.Table:
        with _translate_errors():
            projection = self.metadata.schema().select(*names)
            return (
                ArrowScan(self.metadata, self.io, projection, AlwaysTrue())
                .to_table([self.task])
                .select(names)
            )


class IcebergReader:
    """The table at `root`, as of `metadata_path` or, for `None`, of its latest metadata file."""

    def __init__(self, filesystem: fs.FileSystem, root: str, metadata_path: str | None) -> None:
        with _translate_errors():
            path = metadata_path or _find_latest_metadata(filesystem, f"{root}/metadata")
            self._metadata = FromInputFile.table_metadata(PyArrowFile(path, path, filesystem))
        self._io = _RelocatedFileIO(filesystem, root, self._metadata.location)

    def read_schema(self) -> pa.Schema:
        return self._metadata.schema().as_arrow()

    def list_commits(self) -> list[Commit]:
        log = self._metadata.snapshot_log
        written_at = sorted(entry.timestamp_ms for entry in self._metadata.metadata_log)

        def was_visible(start: int, stop: int) -> bool:
            # A transaction, such as an overwrite, can add several snapshots in one metadata file.
            return (
                not written_at
                or start < written_at[0]
                or bisect_left(written_at, start) < bisect_left(written_at, stop)
            )

        visible = [
            entry
            for entry, following in pairwise(log)
            if was_visible(entry.timestamp_ms, following.timestamp_ms)
        ]
        return [Commit(entry.snapshot_id, entry.timestamp_ms * 1000) for entry in [*visible, *log[-1:]]]

    def list_data_files(self, version: int | None) -> list[IcebergFile]:
        if version is not None and self._metadata.snapshot_by_id(version) is None:
            raise UnreadableSourceError(f"is an Iceberg table whose snapshot {version} has expired.")
        with _translate_errors():
            tasks = list(DataScan(self._metadata, self._io, snapshot_id=version).plan_files())
        return [
            IcebergFile(
                self._io.resolve_path(task.file.file_path),
                task.file.file_size_in_bytes,
                self._metadata,
                self._io,
                task,
            )
            for task in tasks
        ]


def _translate_errors() -> AbstractContextManager[None]:
    return translate_errors("an Iceberg table", ResolveError, ValidationError, NotImplementedError, EOFError)


def _strip_scheme(location: str) -> str:
    return re.sub(r"^\w{2,}:(//)?", "", location)


def _find_latest_metadata(filesystem: fs.FileSystem, directory: str) -> str:
    """Return the highest-version metadata file: `v7.metadata.json` or `00007-<uuid>.metadata.json`."""
    by_version: dict[int, list[fs.FileInfo]] = {}
    for entry in list_directory(filesystem, directory):
        match = re.match(r"v?(\d+)(?:\.|-[\da-f]{8}-)", entry.base_name)
        if match and entry.base_name.endswith(ICEBERG_METADATA_SUFFIXES):
            by_version.setdefault(int(match[1]), []).append(entry)
    latest = by_version.get(max(by_version, default=0), [])
    # A table that is dropped and created again restarts at version 0, beside the files of the old one.
    first_version_count = len(by_version.get(0, []))
    if len(latest) != 1 or first_version_count > 1:
        raise UnreadableSourceError(
            "is an Iceberg table whose metadata files do not show which one is current. Set `path` to the "
            "*.metadata.json file that its catalog names."
        )
    return latest[0].path
