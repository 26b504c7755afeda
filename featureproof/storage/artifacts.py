"""Intermediate outputs of a run. A deleted artifact is rebuilt by the next run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from featureproof.storage.parquet import Metadata, write_parquet


@dataclass(frozen=True)
class Artifact:
    path: Path
    tail: pd.DataFrame
    """The rows that are in memory: all of them, or the last ones."""
    metadata: Metadata
    reused: bool = False
    unloaded_row_count: int = 0
    """The number of rows before `tail`, which are read when `frame` is first accessed."""
    read: Callable[[], pd.DataFrame] | None = None

    @property
    def row_count(self) -> int:
        return self.unloaded_row_count + len(self.tail)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.read() if self.read and self.unloaded_row_count else self.tail


def write_artifact(path: Path, frame: pd.DataFrame, metadata: Metadata | None = None) -> Artifact:
    write_parquet(path, frame, metadata or {}, durable=False)
    return Artifact(path, frame, metadata or {})
