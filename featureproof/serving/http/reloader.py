"""Hot reloading of the scorer. A replacement is loaded in the background, so no request waits for it."""

import logging
from dataclasses import dataclass
from threading import Event
from typing import Any

from featureproof.serving.change_detection import ChangeDetector, StateSnapshot
from featureproof.serving.scorer import Scorer
from featureproof.transforms.core.durations import SECOND
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.timestamps import to_datetime

POLL_INTERVAL_SECONDS = 1.0
RETRY_DELAY = 15 * SECOND
STABILITY_TIMEOUT = 60 * SECOND
"""Files that keep changing for this long are read without waiting for them to be stable."""

_logger = logging.getLogger("featureproof")


@dataclass(frozen=True)
class LoadedScorer:
    scorer: Scorer
    snapshot: StateSnapshot
    problem: str | None
    """Why a table fell back to the last pipeline run's copy, if one did."""

    @classmethod
    def from_snapshot(cls, snapshot: StateSnapshot) -> LoadedScorer:
        warnings: list[str] = []
        scorer = Scorer(snapshot.state, {}, snapshot.timestamp, warnings.append, in_memory=True)
        with snapshot.state.file.add_error_location():
            scorer.warm_up()
        return cls(scorer, snapshot, "\n".join(warnings) or None)

    @property
    def versions(self) -> list[int]:
        return [deployed.record.version for deployed in self.scorer.deployment.models]


class ScorerReloader:
    """`refresh_interval` is the TTL of queries and settled labels, whose changes cannot be detected."""

    def __init__(self, detector: ChangeDetector, refresh_interval: int) -> None:
        self._detector, self._refresh_interval = detector, refresh_interval
        self.clock = detector.clock
        self._last_snapshot = detector.take_snapshot()
        self._failed_snapshot: StateSnapshot | None = None
        self._validated_at = self._last_snapshot.timestamp
        self.loaded = LoadedScorer.from_snapshot(self._last_snapshot)
        self.problem: str | None = None
        """Why `loaded` is stale, if it is."""
        self._set_problem(self.loaded.problem)

    def poll_for_changes(self, stop: Event) -> None:
        while not stop.wait(POLL_INTERVAL_SECONDS):
            self.reload_if_changed()

    def reload_if_changed(self) -> None:
        """Poll once, and replace `loaded` if it is stale and its source files are stable."""
        try:
            self._reload_scorer()
        except Exception as error:  # after any error, the last valid scorer keeps serving
            self._set_problem(str(error) if isinstance(error, FeatureproofError) else repr(error))

    def get_health(self) -> dict[str, Any]:
        loaded, problem = self.loaded, self.problem
        deployment, state = loaded.scorer.deployment, loaded.snapshot.state
        oldest_variant = next(iter(deployment.variants), None)
        return {
            "status": "stale" if problem else "ok",
            "problem": problem,
            "project": state.file.config.name,
            "mode": "replay" if deployment.replay else "live",
            "champion": deployment.champion.record.version,
            "challenger": oldest_variant and oldest_variant.challenger.record.version,
            "candidate": oldest_variant and oldest_variant.test.candidate,
            "read_at": to_datetime(loaded.snapshot.timestamp, "UTC").isoformat(),
        }

    def _reload_scorer(self) -> None:
        previous, snapshot = self._last_snapshot, self._detector.take_snapshot()
        self._last_snapshot, dataset = snapshot, self.loaded.scorer.dataset
        if self.loaded.snapshot.is_dataset_current(
            dataset, snapshot, self._refresh_interval, self._refresh_interval
        ):
            self._activate_scorer(self.loaded)
            return
        failed = self._failed_snapshot
        if (
            failed
            and failed.matches(snapshot, snapshot.fingerprints)
            and snapshot.timestamp - failed.timestamp < RETRY_DELAY
        ):
            return
        # A partly written CSV file parses, so files must be unchanged in two polls and again after loading.
        timed_out = snapshot.timestamp - self._validated_at > STABILITY_TIMEOUT and not self.problem
        if not (timed_out or previous.matches(snapshot, dataset.loaded_table_names)):
            return
        self._failed_snapshot = snapshot
        loaded = LoadedScorer.from_snapshot(snapshot)
        if loaded.problem and loaded.versions == self.loaded.versions:
            self._set_problem(loaded.problem)  # keep the loaded tables: they are no older than the last run's
            return
        self._failed_snapshot = None
        if timed_out or snapshot.matches(
            self._detector.take_snapshot(), loaded.scorer.dataset.loaded_table_names
        ):
            self._activate_scorer(loaded)

    def _activate_scorer(self, loaded: LoadedScorer) -> None:
        self.loaded, self._validated_at = loaded, self.clock()
        self._set_problem(loaded.problem)

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            _logger.warning("Reload failed; serving the last valid state: %s", problem)
        self.problem = problem
