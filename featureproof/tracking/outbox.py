"""The outbox for MLflow: the ledger events after a stored cursor, then the aliases and states."""

from functools import cached_property

from mlflow.entities import Run

from featureproof.reporting.events import LedgerEvent, read_events
from featureproof.storage.records import LiveTest, ModelVersion
from featureproof.tracking.candidate_runs import build_child_runs, build_live_test_runs
from featureproof.tracking.candidate_tags import summarize_candidates
from featureproof.tracking.connection import MlflowConnection
from featureproof.tracking.event_runs import build_event_run
from featureproof.tracking.model_registry import ModelRegistry
from featureproof.tracking.target import TrackingTarget, format_run_link
from featureproof.training.model import Model
from featureproof.transforms.core.digests import slugify


class Outbox:
    """The caller holds the state directory's lock."""

    def __init__(self, connection: MlflowConnection, target: TrackingTarget) -> None:
        self.connection, self._target = connection, target
        self._state_directory, self._ledger = target.home, target.home.open_ledger()

    def send_pending(self) -> None:
        for event in self._find_pending_events():
            self._publish_event(event)
            cursor = {"experiment": self.connection.experiment_id, "revision": event.revision}
            self._ledger.set_setting(self._target.cursor_setting, cursor)
        self._update_aliases()
        self._update_candidate_tags()

    def get_event_run(self, event: LedgerEvent) -> Run:
        return self.connection.find_run(event.key) or self._publish_event(event)

    @cached_property
    def _events(self) -> list[LedgerEvent]:
        return list(read_events(self._ledger))

    @cached_property
    def _registry(self) -> ModelRegistry:
        return ModelRegistry(self.connection, self._state_directory)

    def _find_pending_events(self) -> list[LedgerEvent]:
        """Return the events after the cursor, or all if the store was replaced and lacks the cursor's run."""
        cursor = self._ledger.get_setting(self._target.cursor_setting) or {"revision": 0}
        sent = [event for event in self._events if event.revision <= cursor["revision"]]
        return self._events[len(sent) if sent and self.connection.find_run(sent[-1].key) else 0 :]

    def _publish_event(self, event: LedgerEvent) -> Run:
        models = {
            record.version: model
            for record in event.get_records(ModelVersion)
            if (model := self._load_model(record))
        }
        run_spec = build_event_run(event, self._ledger, models)
        run = self.connection.write_run(run_spec)
        for version in event.get_records(ModelVersion):
            if not self._registry.find_version(version):
                self._registry.register_version(version, models.get(version.version), run)
        for child in build_child_runs(event, run_spec):
            self.connection.write_run(child, run)
        for test in build_live_test_runs(event, run_spec):
            self.connection.write_run(test)
        return run

    def _update_aliases(self) -> None:
        """Point the aliases at the deployed versions, and delete those of the tests that have ended."""
        champion, tests = self._ledger.champion, self._ledger.running_tests
        candidates = {test.candidate for event in self._events for test in event.get_records(LiveTest)}
        numbers = {test.candidate: self._ensure_registered(test.challenger_version) for test in tests}
        self._registry.set_alias("champion", self._ensure_registered(champion.version) if champion else None)
        self._registry.set_alias("challenger", next(iter(numbers.values()), None))
        for name in candidates:
            self._registry.set_alias(f"challenger_{slugify(name)}", numbers.get(name))

    def _update_candidate_tags(self) -> None:
        runs = self.connection.find_tagged_runs("candidate")

        def find_run_link(key: str) -> str | None:
            return (
                format_run_link(self.connection.experiment_id, runs[key].info.run_id) if key in runs else None
            )

        for key, summary in summarize_candidates(self._events).items():
            if key in runs:
                self.connection.update_tags(runs[key], summary.build_tags(find_run_link))

    def _ensure_registered(self, number: int) -> str:
        """Return MLflow's number for a deployed version, after restoring it or its files if deleted."""
        version = self._ledger.get_model_version(number)
        if mlflow_version := self._registry.find_version(version):
            if not self._registry.has_intact_files(mlflow_version) and (model := self._load_model(version)):
                self._registry.restore_files(mlflow_version, version, model)
            return mlflow_version
        run = self.get_event_run(next(event for event in self._events if version in event.records))
        return self._registry.find_version(version) or self._registry.register_version(
            version, self._load_model(version), run
        )

    def _load_model(self, version: ModelVersion) -> Model | None:
        path = self._state_directory.models_directory / version.file
        return Model.load(path, self._target.document.path.parent) if path.exists() else None
