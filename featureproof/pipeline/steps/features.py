"""The step of a stateless feature: its values for every prediction row, computed incrementally."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from featureproof.datasets.feature_fingerprints import FeatureFingerprints
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.frames import load_frame
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.step_names import get_feature_step
from featureproof.storage.artifacts import Artifact
from featureproof.storage.incremental_frame import IncrementalFrame
from featureproof.storage.parquet import read_parquet
from featureproof.transforms.core.columns import Mask, take_rows
from featureproof.transforms.core.concatenation import concat_frames
from featureproof.transforms.core.digests import slugify
from featureproof.transforms.core.threads import map_parallel
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.pruning import prune_old_versions
from featureproof.transforms.engine.scope import Scope


@dataclass(frozen=True)
class FeatureOutput(StepOutput):
    computed_row_count: int
    """The rows that were computed, and not reused from an earlier run."""
    seconds: float
    notes: list[str]


def compute_feature(context: RunContext, name: str) -> FeatureOutput:
    """Compute feature `name` for the days whose definition or input data changed since it was stored."""
    cache, dataset = get_cache(context.run_id), load_dataset(context)
    graph = dataset.definition.graph
    parents = {parent: load_feature(context, parent) for parent in graph.get_parents(name)}
    fingerprints = cache.get_or_compute(FeatureFingerprints, lambda: FeatureFingerprints(dataset))
    start, computed_row_count = time.perf_counter(), 0

    def compute_blocks(blocks: Mask) -> pd.DataFrame:
        nonlocal computed_row_count
        rows = np.repeat(blocks, np.diff(fingerprints.bounds))
        # Features that lack the same rows share a scope, and with it their joins.
        shared_scope = cache.get_or_compute(
            (Scope, blocks.tobytes()), lambda: Scope(dataset.inputs, take_rows(dataset.scope.rows, rows))
        )
        scope = prune_old_versions(shared_scope, name)
        for parent, artifact in parents.items():
            frame = artifact.frame if rows[: artifact.unloaded_row_count].any() else artifact.tail
            scope.set_feature_values(parent, take_rows(frame, rows[len(rows) - len(frame) :]))
        computed_row_count = len(scope)
        return scope.compute_feature(name)

    path = get_feature_path(context, name)
    files = IncrementalFrame(
        path, fingerprints.fingerprint_feature(name), fingerprints.bounds, compute_blocks
    )
    tail = files.refresh()
    unloaded_row_count = len(dataset.scope) - len(tail)
    cache.set_value(
        path, Artifact(path, tail, {}, unloaded_row_count=unloaded_row_count, read=partial(files.read, tail))
    )
    notes = list(graph.features[name].notes(graph, {}))
    return FeatureOutput(computed_row_count, time.perf_counter() - start, notes)


def load_feature(context: RunContext, name: str) -> Artifact:
    """Return the stored values of feature `name`. A fitted feature has them only for the training rows."""
    read_output(context, get_feature_step(name), FeatureOutput)
    path = get_feature_path(context, name)
    if load_state(context).plan.merged_definition.graph.is_fitted(name):
        return load_frame(context, path)
    return get_cache(context.run_id).get_or_compute(path, lambda: _read_directory(path))


def load_feature_values(context: RunContext, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """Return the stored values of the stateless features among `names` and upstream of them.

    They are also set on the scope of `load_dataset`, which then does not compute them.
    """
    dataset = load_dataset(context)
    graph = dataset.definition.graph
    stateless_names = [name for name in graph.get_upstream_features(names) if not graph.is_fitted(name)]
    frames = {name: load_feature(context, name).frame for name in stateless_names}
    for name, frame in frames.items():
        dataset.scope.set_feature_values(name, frame)
    return frames


def get_feature_path(context: RunContext, name: str) -> Path:
    graph = load_state(context).plan.merged_definition.graph
    return context.state_directory.artifacts_directory / "features" / get_feature_file_name(graph, name)


def get_feature_file_name(graph: FeatureGraph, name: str) -> str:
    """Return the name of a fitted feature's file, or of a stateless feature's directory."""
    return f"{slugify(name)}.parquet" if graph.is_fitted(name) else slugify(name)


def _read_directory(path: Path) -> Artifact:
    """Read an `IncrementalFrame`, whose file names sort in row order."""
    frames = list(map_parallel(read_parquet, sorted(path.glob("*.parquet"))))
    return Artifact(path, concat_frames(frames) if frames else pd.DataFrame(), {})
