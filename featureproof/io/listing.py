"""Listing the data files of a plain directory or glob."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pyarrow import fs

from featureproof.io.file_batch import UnreadableSourceError
from featureproof.io.lake.detection import (
    build_partial_read_error,
    detect_format,
    list_directory,
)

# Metadata, documentation, lock files and incomplete writes in a data directory.
_IGNORED_NAME_PATTERN = re.compile(
    r"^([._]|~\$|readme)|\.(crc|tmp|part|partial|crdownload|md)$", re.IGNORECASE
)
_MARKER_FILE_PATTERN = re.compile(r"(^|\.)(success|done|manifest)$|_\$folder\$$", re.IGNORECASE)


def walk_files(filesystem: fs.FileSystem, info: fs.FileInfo, patterns: list[str]) -> Iterator[fs.FileInfo]:
    """Yield the files under `info` that match `patterns`, one pattern per directory level.

    A matching directory is included recursively. Raises for a lake table and for an uncommitted write.
    """
    if info.is_file and not patterns:
        yield info
    if info.type != fs.FileType.Directory:
        return
    entries = list_directory(filesystem, info.path)
    matches = list(_match_entries(filesystem, info, entries, patterns))
    if matches and (lake_format := detect_format(filesystem, entries)):
        raise build_partial_read_error(lake_format, info.path)
    if (matches or not patterns) and (marker := _find_write_marker(entries)):
        raise UnreadableSourceError(
            f"is still being written, or its job failed: {marker} exists. Run again once the job has "
            "finished; after a failed job, write the directory again and delete that entry."
        )
    yield from matches


def _match_entries(
    filesystem: fs.FileSystem, info: fs.FileInfo, entries: list[fs.FileInfo], patterns: list[str]
) -> Iterator[fs.FileInfo]:
    pattern, *remaining_patterns = patterns or ["*"]
    if pattern in ("**", ""):
        yield from walk_files(filesystem, info, remaining_patterns)
    for child in entries:
        is_marker = child.is_file and _MARKER_FILE_PATTERN.search(child.base_name)
        if is_marker or (
            _IGNORED_NAME_PATTERN.search(child.base_name)
            and not ("=" in child.base_name and not child.is_file)
        ):
            continue
        if pattern == "**":
            yield from walk_files(filesystem, child, patterns)
        elif fnmatchcase(child.base_name, pattern):
            yield from walk_files(filesystem, child, remaining_patterns)


def _find_write_marker(entries: list[fs.FileInfo]) -> str | None:
    """Return the path of an entry that indicates an uncommitted Spark, Hadoop or Databricks write."""
    entry_by_name = {entry.base_name: entry for entry in entries}
    succeeded_at = entry_by_name["_SUCCESS"].mtime_ns if "_SUCCESS" in entry_by_name else None
    for entry in entries:
        name = entry.base_name
        is_uncommitted = (
            name.startswith("_started_") and name.replace("_started_", "_committed_") not in entry_by_name
        )
        # A job that skips its cleanup leaves a staging directory that is older than its _SUCCESS file.
        is_stale = succeeded_at and entry.mtime_ns and entry.mtime_ns < succeeded_at
        is_staging = name == "_temporary" or name.startswith((".spark-staging-", "__magic"))
        if is_uncommitted or (is_staging and not is_stale):
            return entry.path
    return None
