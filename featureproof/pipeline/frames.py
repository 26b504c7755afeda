"""The Parquet files of step outputs. The process that wrote a frame keeps it, and any other reads it."""

from pathlib import Path

import pandas as pd

from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext
from featureproof.storage.artifacts import Artifact, write_artifact
from featureproof.storage.parquet import read_parquet


def store_frame(context: RunContext, path: Path, frame: pd.DataFrame) -> None:
    get_cache(context.run_id).set_value(path, write_artifact(path, frame))


def load_frame(context: RunContext, path: Path) -> Artifact:
    return get_cache(context.run_id).get_or_compute(path, lambda: Artifact(path, read_parquet(path), {}))
