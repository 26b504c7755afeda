"""The Python API."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any
from warnings import warn

import pandas as pd

from featureproof.config.document import read_document
from featureproof.datasets.request_rows import Rows, restore_input_values
from featureproof.io.clock import Clock, get_current_timestamp
from featureproof.registry.project_state import ProjectState
from featureproof.reporting.status import get_status
from featureproof.serving.change_detection import ChangeDetector, StateSnapshot
from featureproof.serving.explain import ExplainRequest, explain_features, explain_score
from featureproof.serving.feature_table import FeatureTable
from featureproof.serving.scorer import Scorer
from featureproof.tracking.target import TrackingTarget
from featureproof.transforms.core.errors import ConfigError, FeatureproofError, suggest_correction

Frames = Mapping[str, pd.DataFrame]


class Project:
    """A project file and its home. Each call uses the current project file, tables and champion."""

    def __init__(
        self, path: str | Path, home: str | Path | None = None, clock: Clock = get_current_timestamp
    ) -> None:
        self._detector = ChangeDetector(path, home, clock)
        self.path, self.home, self._clock = self._detector.path, self._detector.home, clock
        self._cache: dict[object, tuple[Any, StateSnapshot]] = {}

    def features(self, rows: Rows | None = None, tables: Frames | None = None) -> pd.DataFrame:
        """Return `rows` in order, with the point-in-time value of every feature and candidate at `as_of`.

        `rows` is a frame or a file with the entity columns and `as_of`. Without it, the result is the
        training table, with `label`. `tables` gives frames to use in place of the project's files.
        """
        with self._use_engine(FeatureTable, tables) as table:
            return table.compute_training_table() if rows is None else table.compute_features(rows)

    def score(self, rows: Rows, tables: Frames | None = None) -> pd.DataFrame:
        """Return `rows` with `score`, `arm` and `model_version`. A live home logs the scores."""
        with self._use_engine(Scorer, tables) as scorer:
            batch = scorer.score_and_log(rows, self._clock())
        return restore_input_values(batch.scope.rows, rows, scorer.dataset).assign(**batch.columns)

    def explain(
        self, entity: Mapping[str, Any], as_of: object = None, *, most_rows: int = 5
    ) -> dict[str, Any]:
        """Return each feature's value, source rows and contribution, as `featureproof explain --json` does.

        `entity` gives the row's columns, and `as_of` defaults to the current time. `most_rows` limits each
        list of source rows. Nothing is logged.
        """
        request = ExplainRequest(entity, as_of, self._clock(), most_rows)
        if self.home.open_ledger().champion:
            with self._use_engine(Scorer, None) as scorer:
                return explain_score(scorer, request)
        with self._use_engine(FeatureTable, None) as table:
            return explain_features(table, request)

    def ablate_candidates(
        self, candidates: Iterable[str] | Mapping[str, Any] | None = None, night: date | str | None = None
    ) -> pd.DataFrame:
        """Return the offline verdict that the run of `night` would give each candidate. Nothing is stored.

        `candidates` is names in the project file, or a mapping in its grammar; by default, all that it lists.
        The result is indexed by candidate, with `passed`, `gain`, `gain_low`, `gain_high`, `relative_gain`,
        `reason` and `state`. The baseline is the champion or, before there is one, `features:`.
        """
        from featureproof.pipeline.ablate import ablate_candidates  # scoring does not need the pipeline
        from featureproof.pipeline.ablation_table import to_frame

        report = ablate_candidates(self.path, self.home.path, self._clock(), candidates, night)
        for message in report.warnings:
            warn(message, stacklevel=2)
        return to_frame(report)

    def check(self) -> list[str]:
        """Validate the project file and tables, and return any advice. An error lists all issues."""
        from featureproof.pipeline.check import check_project  # Great Expectations takes seconds to import

        result = check_project(self.path, self.home.path, self._clock())
        if result.errors:
            raise ConfigError(result.errors)
        return result.notes

    def status(self) -> dict[str, Any]:
        """Return the data that `featureproof status --json` prints."""
        return get_status(self.path, self.home.path)

    def mlflow_uri(self) -> str:
        """Return the project's MLflow tracking URI, after relocating the embedded store if the home moved."""
        return TrackingTarget(read_document(self.path), self.home).prepare_tracking_uri()

    @contextmanager
    def _use_engine[Engine: (FeatureTable, Scorer)](
        self, create_engine: Callable[[ProjectState, Frames, int], Engine], frames: Frames | None
    ) -> Iterator[Engine]:
        """Yield a `create_engine` instance: the cached one, with its indexes, if its data is current."""
        if not isinstance(frames, Mapping | None):
            raise FeatureproofError('tables: give frames by name, as in tables={"orders": frame}.')
        snapshot = self._detector.take_snapshot()
        for name in frames or ():
            if name not in snapshot.fingerprints:
                raise FeatureproofError(
                    f'tables: there is no table "{name}". {suggest_correction(name, snapshot.fingerprints)}'
                )
        engine, cached_snapshot = self._cache.get(create_engine, (None, snapshot))
        if frames:
            engine = create_engine(snapshot.state, frames, snapshot.timestamp)
        elif engine is None or not cached_snapshot.is_dataset_current(engine.dataset, snapshot):
            engine = create_engine(snapshot.state, {}, snapshot.timestamp)
            self._cache[create_engine] = engine, snapshot
        with snapshot.state.file.add_error_location():
            yield engine


def load(path: str | Path = "featureproof.yaml", home: str | Path | None = None) -> Project:
    """Open the project file at `path`. If it is invalid, a `FeatureproofError` lists all issues."""
    return Project(path, home)
