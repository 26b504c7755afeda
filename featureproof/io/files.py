"""Resolving a `path` option to source files, on a local filesystem or in an object store."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyarrow import fs

from featureproof.io.file_batch import UnreadableSourceError
from featureproof.io.lake.base import DataFile, EmptyFile, LakeTable
from featureproof.io.lake.detection import (
    ICEBERG_METADATA_SUFFIXES,
    list_directory,
    reject_enclosing_table,
)
from featureproof.io.lake.opening import open_lake_table
from featureproof.io.listing import walk_files
from featureproof.io.location import Location


@dataclass(frozen=True)
class SourceFile:
    """One file of a table."""

    filesystem: fs.FileSystem
    info: fs.FileInfo
    name: str
    """The path relative to the project file, which does not change when the project moves."""
    partitions: dict[str, str | None]
    """Hive partition values, from `column=value` directories."""
    row_groups: range | None = None
    """The part of a Parquet file to read; all of it by default."""
    data_file: DataFile | None = None
    """Set for a file of a Delta or Iceberg table, which must be read through the table's metadata."""

    def __reduce__(self) -> tuple[Callable[..., SourceFile], tuple[Any, ...]]:
        """Arrow cannot pickle a `FileInfo`, and Dask sends files to its workers."""
        info_fields = self.info.path, self.info.size, self.info.mtime_ns
        return _restore_source_file, (
            self.filesystem,
            *info_fields,
            self.name,
            self.partitions,
            self.row_groups,
            self.data_file,
        )

    @property
    def version(self) -> tuple[str, int, int]:
        """The name, size and modification time, which change when the file does."""
        return self.name, self.info.size, self.info.mtime_ns

    def has_changed(self) -> bool:
        """Return whether the file was modified after it was listed."""
        current_info = self.filesystem.get_file_info(self.info.path)
        return current_info.size != self.info.size or (
            isinstance(self.filesystem, fs.LocalFileSystem) and current_info.mtime_ns != self.info.mtime_ns
        )


def _restore_source_file(
    filesystem: fs.FileSystem, path: str, size: int, mtime_ns: int, *other_fields: Any
) -> SourceFile:
    return SourceFile(
        filesystem, fs.FileInfo(path, fs.FileType.File, size=size, mtime_ns=mtime_ns), *other_fields
    )


def find_files(path: str, directory: Path) -> list[SourceFile]:
    """Return the files that `path` matches, sorted by name. A relative `path` starts at `directory`.

    The list is empty if nothing matches. For a Delta or Iceberg table, these are the live files of its
    current version.
    """
    location = Location.from_path(path, directory)
    if table := open_lake_table(location):
        return _list_lake_files(location, table, None)
    return _list_plain_files(location)


def list_versions(path: str, directory: Path) -> list[tuple[str, int, int]]:
    """Return the name, size and modification time of each file at `path`, without reading any.

    For a lake table, these are its metadata files.
    """
    location = Location.from_path(path, directory)
    if not (lake_format := location.detect_lake_format()):
        return [file.version for file in _list_plain_files(location)]
    if location.root.endswith(ICEBERG_METADATA_SUFFIXES):
        entries = [location.filesystem.get_file_info(location.root)]
    else:
        entries = list_directory(location.filesystem, f"{location.root}/{lake_format.value}")
    return sorted((entry.base_name, entry.size, entry.mtime_ns) for entry in entries if entry.is_file)


def find_commits(path: str, directory: Path, after: int | None) -> list[tuple[int, list[SourceFile]]]:
    """Return the timestamp and live files of each commit after `after`, oldest first; none for plain files.

    Times are microseconds in UTC and strictly increasing. The result starts after the last commit whose log
    entries or data files have been removed.
    """
    location = Location.from_path(path, directory)
    if not (table := open_lake_table(location)):
        return []
    commits = table.list_commits()
    # Writers' clocks can disagree. Of the commits that share a time, only the last was ever visible.
    commit_times = accumulate((commit.committed_at for commit in commits), max)
    versions = {
        committed_at: commit.version
        for committed_at, commit in zip(commit_times, commits, strict=True)
        if after is None or committed_at > after
    }
    retained_commits, existing_paths = [], {location.root}
    for committed_at, version in reversed(versions.items()):
        try:
            files = _list_lake_files(location, table, version)
        except UnreadableSourceError:
            break
        paths = list({file.info.path for file in files} - existing_paths)
        if not all(info.is_file for info in location.filesystem.get_file_info(paths)):
            break
        existing_paths.update(paths)
        retained_commits.append((committed_at, files))
    return retained_commits[::-1]


def _list_lake_files(location: Location, table: LakeTable, version: int | None) -> list[SourceFile]:
    data_files = table.list_data_files(version) or [EmptyFile(location.root, table.read_schema())]
    files = []
    for data_file in sorted(data_files, key=lambda data_file: data_file.path):
        info = fs.FileInfo(data_file.path, fs.FileType.File, size=data_file.size, mtime_ns=0)
        files.append(
            SourceFile(
                location.filesystem, info, location.format_name(data_file.path), {}, data_file=data_file
            )
        )
    return files


def _list_plain_files(location: Location) -> list[SourceFile]:
    filesystem, root = location.filesystem, location.root
    reject_enclosing_table(filesystem, root)
    info_by_path = {
        info.path: info for info in walk_files(filesystem, filesystem.get_file_info(root), location.patterns)
    }
    files = []
    for path, info in sorted(info_by_path.items()):
        pairs = (part.split("=", 1) for part in path[len(root) :].split("/")[:-1] if "=" in part)
        partitions = {
            key: None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in pairs
        }
        files.append(SourceFile(filesystem, info, location.format_name(path), partitions))
    return files
