"""Parsing a `path` option into a filesystem, a root path and glob patterns."""

import re
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from featureproof.io.lake.detection import (
    ICEBERG_METADATA_SUFFIXES,
    LakeFormat,
    probe_format,
)

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Location:
    """A `path` option, split before its first wildcard."""

    filesystem: fs.FileSystem
    root: str
    """The part without wildcards, as a path in `filesystem`."""
    base: str
    """The same part as the project file writes it."""
    query: str
    patterns: list[str]
    """The path segments from the first wildcard on."""

    @classmethod
    def from_path(cls, path: str, directory: Path) -> Location:
        """Parse `path`, a URI or a path relative to `directory`."""
        is_uri = "://" in path
        base_path, _, query = path.partition("?") if is_uri else (path, "", "")
        segments = base_path.split("/")
        # A file may really be called "orders [final].csv".
        is_literal = not is_uri and (directory / path).exists()
        wildcard_index = next(
            (index for index, part in enumerate(segments) if _WILDCARD.search(part) and not is_literal),
            len(segments),
        )
        base = "/".join(segments[:wildcard_index])
        if is_uri:
            filesystem, root = fs.FileSystem.from_uri(f"{base}?{query}" if query else base)
        else:
            filesystem, root = (
                fs.LocalFileSystem(),
                (directory / Path(base).expanduser()).absolute().as_posix(),
            )
        return cls(filesystem, root.rstrip("/"), base, query, segments[wildcard_index:])

    def format_name(self, path: str) -> str:
        """Return the filesystem `path` as it would be written in the project file."""
        if not path.startswith(self.root):
            return path
        relative_path = path[len(self.root) :]
        return self.base.rstrip("/") + relative_path if self.base else relative_path.lstrip("/")

    def detect_lake_format(self) -> LakeFormat | None:
        """Return the format of the lake table whose root or metadata file this is, or `None`."""
        if any(self.patterns):
            return None
        if self.root.endswith(ICEBERG_METADATA_SUFFIXES):
            return LakeFormat.ICEBERG
        return probe_format(self.filesystem, self.root)
