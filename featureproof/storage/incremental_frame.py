"""A frame stored as a directory of Parquet files, of which only the changed ones are rewritten."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from featureproof.storage.files import delete_all_except
from featureproof.storage.parquet import read_metadata, read_parquet, write_parquet
from featureproof.transforms.core.columns import Indices, Mask
from featureproof.transforms.core.concatenation import concat_frames
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.core.row_hashes import Hashes
from featureproof.transforms.core.threads import map_parallel

SMALL_FILE_ROW_COUNT, LARGE_FILE_ROW_COUNT = 10_000, 100_000
"""Rows per file. The newest rows are in small files until they fill a large one, to limit rewriting."""


def get_file_start_rows(row_count: int) -> Indices:
    """Return the index of each file's first row. All are multiples of the small file size."""
    large_file_row_count = row_count - row_count % LARGE_FILE_ROW_COUNT
    return np.append(
        np.arange(0, large_file_row_count, LARGE_FILE_ROW_COUNT),
        np.arange(large_file_row_count, row_count, SMALL_FILE_ROW_COUNT),
    )


class _RowRange(NamedTuple):
    """A range of the rows of `file` or, if that is None, of the newly built rows."""

    file: Path | None
    start: int
    stop: int


@dataclass(frozen=True)
class IncrementalFrame:
    """Segments of rows, each with a fingerprint of its inputs. No segment crosses a small file's boundary.

    A file's name and metadata identify its segments, so the directory stays consistent after a crash.
    """

    directory: Path
    fingerprints: Hashes
    bounds: Indices
    """The first row index of each segment, followed by the total row count."""
    build: Callable[[Mask], pd.DataFrame]
    """Computes the rows of the segments that the mask selects."""

    def refresh(self) -> pd.DataFrame:
        """Build and store the missing segments. Return the rows of at least the last file."""
        try:
            return self._refresh_frame()
        except _CorruptFileError:
            return self._rebuild_frame()

    def read(self, tail: pd.DataFrame) -> pd.DataFrame:
        """Return all rows, given the `tail` that `refresh` returned."""
        unread_row_count = self.bounds[-1] - len(tail)
        earlier_paths = [
            path
            for path, segments in self._segments_by_file.items()
            if self.bounds[segments.start] < unread_row_count
        ]
        try:
            return concat_frames([*map_parallel(_read_rows, earlier_paths), tail])
        except _CorruptFileError:
            return self._rebuild_frame()

    @cached_property
    def _segments_by_file(self) -> dict[Path, slice]:
        """The expected files, in row order, with the segment indices of each."""
        first_segments = np.searchsorted(self.bounds, get_file_start_rows(self.bounds[-1])).tolist()
        segments = [slice(*pair) for pair in pairwise([*first_segments, len(self.fingerprints)])]
        names = [
            f"{self.bounds[file_segments.start]:012}-{compute_digest(self.fingerprints[file_segments].tolist())}"
            for file_segments in segments
        ]
        return {
            self.directory / f"{name}.parquet": file_segments
            for name, file_segments in zip(names, segments, strict=True)
        }

    def _rebuild_frame(self) -> pd.DataFrame:
        delete_all_except(self.directory, set())
        return self._refresh_frame()

    def _refresh_frame(self) -> pd.DataFrame:
        existing_paths = set(self.directory.glob("*.parquet"))
        missing_paths = [path for path in self._segments_by_file if path not in existing_paths]
        is_stale, row_ranges = self._plan_files(missing_paths, existing_paths - self._segments_by_file.keys())
        built = self.build(is_stale) if is_stale.any() or not self._segments_by_file else pd.DataFrame()
        get_source_rows = cache(lambda file: _read_rows(file) if file else built)
        frames = {
            path: concat_frames([get_source_rows(file)[start:stop] for file, start, stop in row_ranges[path]])
            for path in missing_paths
        }
        delete_all_except(self.directory, {path.name for path in self._segments_by_file})
        map_parallel(lambda path: self._write_file(path, frames[path]), missing_paths)
        if is_stale.all():
            return built
        paths = list(self._segments_by_file)
        last_reused_index = max((index for index, path in enumerate(paths) if path not in frames), default=-1)
        return concat_frames(
            [frames[path] for path in paths[last_reused_index + 1 :]] or [_read_rows(paths[-1])]
        )

    def _plan_files(
        self, missing_paths: list[Path], outdated_paths: Iterable[Path]
    ) -> tuple[Mask, dict[Path, list[_RowRange]]]:
        """Return the mask of segments to build, and the source row ranges of each missing file."""
        stored = {
            fingerprint: (file, start)
            for file in outdated_paths
            for fingerprint, start in _read_segment_starts(file).items()
        }
        fingerprints, sizes = self.fingerprints.tolist(), np.diff(self.bounds).tolist()
        is_stale, built_row_count = np.zeros(len(fingerprints), bool), 0
        row_ranges: dict[Path, list[_RowRange]] = {}
        for path in missing_paths:
            file_ranges = row_ranges[path] = []
            for segment in range(len(fingerprints))[self._segments_by_file[path]]:
                file, start = stored.get(fingerprints[segment], (None, built_row_count))
                if file is None:
                    is_stale[segment], built_row_count = True, built_row_count + sizes[segment]
                if file_ranges and (file_ranges[-1].file, file_ranges[-1].stop) == (file, start):
                    file_ranges[-1] = file_ranges[-1]._replace(stop=start + sizes[segment])
                else:
                    file_ranges.append(_RowRange(file, start, start + sizes[segment]))
        return is_stale, row_ranges

    def _write_file(self, path: Path, frame: pd.DataFrame) -> None:
        segments = self._segments_by_file[path]
        starts = self.bounds[segments] - self.bounds[segments.start]
        write_parquet(
            path,
            frame,
            {"stamps": self.fingerprints[segments].tolist(), "starts": starts.tolist()},
            durable=False,
        )


class _CorruptFileError(Exception):
    """A file's rows cannot be read."""


def _read_rows(path: Path) -> pd.DataFrame:
    try:
        return read_parquet(path)
    except RunFailedError:
        raise _CorruptFileError from None


def _read_segment_starts(path: Path) -> dict[int, int]:
    """Return the first row index of each segment in the file, by fingerprint."""
    try:
        metadata = read_metadata(path)
    except RunFailedError:
        return {}
    return dict(zip(metadata["stamps"], metadata["starts"], strict=True))
