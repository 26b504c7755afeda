"""Recognizing a table format from a directory's entries, without importing the format's library."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePosixPath

from pyarrow import fs

from featureproof.io.file_batch import UnreadableSourceError

ICEBERG_METADATA_SUFFIXES = (".metadata.json", ".metadata.json.gz")


class LakeFormat(Enum):
    """Each value is the name of the format's metadata directory."""

    DELTA = "_delta_log"
    HUDI = ".hoodie"
    ICEBERG = "metadata"

    @property
    def description(self) -> str:
        return f"{'an' if self is LakeFormat.ICEBERG else 'a'} {self.name.title()} table"


def list_directory(filesystem: fs.FileSystem, path: str) -> list[fs.FileInfo]:
    return filesystem.get_file_info(fs.FileSelector(path))


def detect_format(filesystem: fs.FileSystem, entries: Sequence[fs.FileInfo]) -> LakeFormat | None:
    """Return the format of the table whose root directory has `entries`, or `None` for a plain directory."""
    directories = {entry.base_name: entry.path for entry in entries if entry.type == fs.FileType.Directory}
    formats = [lake_format for lake_format in LakeFormat if lake_format.value in directories]
    if formats != [LakeFormat.ICEBERG]:
        return next(iter(formats), None)
    metadata = list_directory(filesystem, directories[LakeFormat.ICEBERG.value])
    return formats[0] if any(entry.path.endswith(ICEBERG_METADATA_SUFFIXES) for entry in metadata) else None


def probe_format(filesystem: fs.FileSystem, directory: str) -> LakeFormat | None:
    """Run `detect_format` without listing `directory`, which may be large. `None` if access is denied."""
    with suppress(OSError):
        paths = [f"{directory.rstrip('/')}/{lake_format.value}" for lake_format in LakeFormat]
        return detect_format(filesystem, filesystem.get_file_info(paths))
    return None


def reject_enclosing_table(filesystem: fs.FileSystem, path: str) -> None:
    """Raises `UnreadableSourceError` if an ancestor directory of `path` is the root of a lake table."""
    resolved = Path(path).resolve() if isinstance(filesystem, fs.LocalFileSystem) else PurePosixPath(path)
    for parent in resolved.parents:
        if parent.name and (lake_format := probe_format(filesystem, parent.as_posix())):
            raise build_partial_read_error(lake_format, parent.as_posix())


def build_partial_read_error(lake_format: LakeFormat, root: str) -> UnreadableSourceError:
    """Return the error for a `path` that selects data files of the table at `root` without its metadata."""
    hint = (
        "Hudi is not supported: export the current snapshot to Parquet, Delta or Iceberg."
        if lake_format is LakeFormat.HUDI
        else "Set `path` to that directory, and select rows with `where`."
    )
    return UnreadableSourceError(
        f"names data files of {lake_format.description} ({root}), which include deleted and superseded "
        f"rows. {hint}"
    )
