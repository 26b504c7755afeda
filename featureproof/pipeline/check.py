"""Validation of a project file and its tables without a run. Nothing is stored."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from featureproof.config.definition import ColumnUse
from featureproof.config.document import ConfigPath, ValidationIssue
from featureproof.config.project_file import parse_project_file
from featureproof.config.validation import iter_experiment_uses
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.evaluation.warnings import format_history_warnings
from featureproof.ingestion.table_reader import TableReader
from featureproof.registry.project_state import ProjectState
from featureproof.stats.estimate import MIN_UNITS
from featureproof.storage.records import RunCompleted
from featureproof.storage.state_directory import StateDirectory
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.errors import ConfigError, FeatureproofError
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.engine.scope import FeatureError, Scope

SAMPLE_ROW_COUNT = 2_000
"""The rows that a stateless feature is computed on. A fitted feature is computed on all training rows."""


@dataclass
class CheckResult:
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    row_counts: dict[str, int] = field(default_factory=dict)
    """The row count of each readable table, of the prediction rows and of the settled labels."""


def check_project(path: str | Path, home: str | Path | None, now: int) -> CheckResult:
    """Return every error and note for the project file at `path`, with its tables read at `now`."""
    file, parse_errors = parse_project_file(path)
    if file is None:
        return CheckResult(parse_errors)
    state = ProjectState.load(file, StateDirectory.resolve(file.document.path, home))
    result = CheckResult(list(parse_errors))
    checker = _ProjectChecker(state, result)
    dataset = checker.check_tables(now)
    if not result.errors:
        checker.check_features(dataset)
    unapplied_edits = [] if parse_errors else file.format_issues(state.plan.find_held_back_edits())
    return replace(result, errors=list(dict.fromkeys([*result.errors, *unapplied_edits])))


class _ProjectChecker:
    """Adds the outcome of each check to `result`."""

    def __init__(self, state: ProjectState, result: CheckResult) -> None:
        self._state, self._result = state, result
        self._file, self._definition = state.file, state.plan.file_definition

    def check_tables(self, now: int) -> Dataset:
        """Read and validate every table at `now`, and return their dataset."""
        state = self._state
        last_run = state.ledger.get_latest(RunCompleted)
        run_timestamp = last_run.run_timestamp if last_run and state.home.mode == "replay" else now
        reader = TableReader(
            self._definition,
            list(self._iter_valid_uses()),
            self._file.directory,
            self._file,
            schemas=state.schemas,
            requires_valid_to=True,
        )
        config = LoadConfig(reader, state.home, now, self._file.config.compute, run_timestamp)
        tables = load_tables(config, on_failure="report")
        for name in self._definition.tables:
            with self._collect_errors(("tables", name)):
                self._result.row_counts[name] = tables.ingestions[name].row_count
                failures = tables.list_failures(name)
                self._result.errors += [failure.message for failure in failures]
                self._result.notes += [
                    rule.message
                    for rule in tables.validate_table(name).results
                    if not rule.passed and rule not in failures
                ]
                if not failures:
                    self._result.notes += format_history_warnings(tables.resolve_table(name).findings)
        return tables.create_dataset()

    def check_features(self, dataset: Dataset) -> None:
        """Build the rows and labels and, if they have no error, compute every feature."""
        task, graph, result = self._definition.question, self._definition.graph, self._result
        result.notes += self._file.format_issues(self._state.plan.find_missing_task_options())
        sample, training_set = None, None
        with self._collect_errors(("question",)):
            if task.rows:
                result.row_counts["prediction rows"] = len(dataset.scope)
                sample = dataset.scope.take_rows(sample_rows(len(dataset.scope), SAMPLE_ROW_COUNT))
            if task.rows and task.label:
                training_set = TrainingSet.from_dataset(dataset, self._state.plan.unit)
                result.row_counts["settled labels"] = len(training_set)
                result.notes += self._file.format_issues(_find_data_shortages(training_set))
        for name in graph.get_upstream_features(graph.features) if not result.errors else ():
            with self._collect_errors(("features", name)):
                self._check_feature(name, sample, training_set)

    def _check_feature(self, name: str, sample: Scope | None, training_set: TrainingSet | None) -> None:
        graph, fitted_state = self._definition.graph, {}
        if graph.is_fitted(name):
            if not training_set:
                return
            training_set.compute_matrix([name])
            fitted_state = training_set.scope.fit.states.get(name, {})
        elif sample:
            sample.compute_feature(name)
        notes = graph.features[name].notes(graph, fitted_state)
        if sample and not graph.is_fitted(name):
            notes = [*notes, *graph.features[name].get_row_notes(sample)]
        self._result.notes += self._file.format_issues(
            ValidationIssue(("features", name), note) for note in notes
        )

    def _iter_valid_uses(self) -> Iterator[ColumnUse]:
        """Yield the column reads of the project file's entries, skipping those with an error."""
        definition = self._definition
        for name in definition.features:
            with suppress(FeatureproofError):
                yield from definition.expand_edges(definition.graph.get_edges(name), ("features", name))
        for uses in (definition.iter_task_uses(), iter_experiment_uses(self._file.config, definition)):
            with suppress(FeatureproofError):
                yield from uses

    @contextmanager
    def _collect_errors(self, config_path: ConfigPath) -> Iterator[None]:
        """Add an error of the block to the result, at `config_path` unless it has its own location."""
        try:
            yield
        except ConfigError as error:
            self._result.errors += error.lines
        except FeatureError as error:
            issue = ValidationIssue(("features", error.feature), error.problem)
            self._result.errors += self._file.format_issues([issue])
        except FeatureproofError as error:
            self._result.errors += self._file.format_issues([ValidationIssue(config_path, str(error))])


def _find_data_shortages(training_set: TrainingSet) -> Iterator[ValidationIssue]:
    """Yield what prevents training or a verdict now, although more data may resolve it."""
    if not len(training_set):
        yield ValidationIssue(("question", "label"), "none has settled yet. Add history, or shorten its wait")
    elif np.ptp(training_set.label) == 0:
        message = (
            f"every settled label is {training_set.label[0]:g}, so there is nothing to learn. Check its join"
        )
        yield ValidationIssue(("question", "label"), message)
    elif (unit_count := len(np.unique(training_set.unit))) < MIN_UNITS:
        message = f"a verdict needs {MIN_UNITS} units, and the rows have {unit_count}. Choose a finer unit"
        yield ValidationIssue(("experiment", "unit"), message)
