"""Resolving the file and directory arguments of `init` to table names and paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from featureproof.config.source import SourceOptions
from featureproof.discovery.profiling.names import make_unique_name
from featureproof.ingestion.identifiers import to_snake_case
from featureproof.io.files import find_files
from featureproof.io.read import list_table_files, read_table
from featureproof.transforms.core.errors import FeatureproofError

MAX_COMPARED_FILES = 20
"""The number of a directory's entries whose headers are compared to decide whether it is one table."""

_RESERVED_NAMES = ("row", "as_of")
_NON_DATA_SUFFIXES = (".yaml", ".yml", ".toml", ".py", ".ipynb", ".sql", ".html", ".pdf", ".png")


def resolve_table_paths(files: Sequence[str], directory: Path) -> dict[str, str]:
    """Return each table's path, relative to `directory`, by name. A complete numbered series is one table."""
    paths_by_glob: dict[str, list[str]] = {}
    for path in dict.fromkeys(
        table_path
        for file in files
        for table_path in _list_table_paths(_to_project_path(directory, file), directory)
    ):
        paths_by_glob.setdefault(_to_series_glob(path), []).append(path)
    path_by_name: dict[str, str] = {}
    for glob, paths in paths_by_glob.items():
        is_complete_series = len(paths) > 1 and {file.name for file in find_files(glob, directory)} == set(
            paths
        )
        for path in [glob] if is_complete_series else paths:
            path_by_name[
                make_unique_name(
                    _derive_table_name(path), lambda name: name in path_by_name or name in _RESERVED_NAMES
                )
            ] = path
    return path_by_name


def _to_project_path(directory: Path, file: str) -> str:
    if "://" in file:
        return file
    relative = Path(os.path.relpath(Path(file).expanduser(), directory))
    # An absolute path stays absolute, unless it is inside the project directory.
    is_outside = Path(file).is_absolute() and relative.parts[:1] == ("..",)
    return Path(file).as_posix() if is_outside else relative.as_posix()


def _list_table_paths(path: str, directory: Path) -> list[str]:
    """Return `[path]`, or its entries if it is a directory whose files have incompatible columns."""
    if "://" in path or not (directory / path).is_dir():
        return [path]
    all_files = [file.name for file in list_table_files(path, directory, _derive_table_name(path))]
    data_files = [name for name in all_files if not name.lower().endswith(_NON_DATA_SUFFIXES)]
    entries = {Path(path, Path(name).relative_to(path).parts[0]).as_posix(): name for name in data_files}
    compared_files = list({_to_series_glob(entry): file for entry, file in entries.items()}.values())[
        :MAX_COMPARED_FILES
    ]
    headers = (
        [_read_column_names(file, directory) for file in compared_files] if len(compared_files) > 1 else []
    )
    widest_header = max(headers, key=len, default=set())
    is_one_table = data_files == all_files and all(header <= widest_header for header in headers)
    return [path] if is_one_table or not entries else list(entries)


def _read_column_names(path: str, directory: Path) -> set[str]:
    """Return the file's column names in snake case; none if it is unreadable with the default options."""
    try:
        frame = read_table(SourceOptions(path=path), directory, table=path, only_named=True)
    except FeatureproofError:
        return set()
    return {to_snake_case(name) for name in frame.attrs["header"]}


def _to_series_glob(path: str) -> str:
    """Return `path` with its numeric suffix as a wildcard: `orders_*.csv` for `orders_01.csv`."""
    if "://" in path:
        return path
    parent, slash, name = path.rpartition("/")
    stem, dot, suffixes = name.partition(".")
    return parent + slash + re.sub(r"\d[\d_-]*$", "*", stem) + dot + suffixes


def _derive_table_name(path: str) -> str:
    parts = path.partition("://")[2].partition("?")[0] if "://" in path else path
    stems = (part.partition(".")[0].partition("*")[0] for part in reversed(parts.split("/")))
    usable_stems = (stem for stem in stems if re.search(r"[^\W_]", stem) and "=" not in stem)
    return to_snake_case(next(usable_stems, "table"))
