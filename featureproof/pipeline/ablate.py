"""The offline stage of the gate on demand, without a run. Nothing is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from featureproof.config.document import read_document
from featureproof.config.parsing import parse_config
from featureproof.config.project_file import ProjectFile
from featureproof.config.schedule import get_latest_run_date, get_run_timestamp
from featureproof.config.validation import find_reference_issues
from featureproof.datasets.loader import LoadConfig, LoadedTables, load_tables
from featureproof.expectations.matrix import validate_matrix
from featureproof.expectations.report import ValidationReport
from featureproof.ingestion.findings import HistoryFinding
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.exclusions import find_exclusions
from featureproof.pipeline.run_dataset import RunDataset
from featureproof.pipeline.steps.training_matrix import list_matrix_features
from featureproof.promotion.offline import OfflineEvaluator
from featureproof.promotion.rerun import Rerun
from featureproof.promotion.verdict import find_invalidating_edit
from featureproof.registry.plan import RunPlan
from featureproof.registry.project_state import ProjectState
from featureproof.storage.records import CandidateDecision
from featureproof.storage.state_directory import StateDirectory
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.descriptive_statistics import is_constant
from featureproof.transforms.core.errors import (
    ConfigError,
    FeatureproofError,
    RunFailedError,
    suggest_correction,
)

type Candidates = str | Iterable[str] | Mapping[str, Any]
"""Names in the project file, or entries by name in its grammar."""


@dataclass(frozen=True)
class AblationReport:
    run_date: str
    champion_version: int | None
    """None if the baseline is the project file's `features`."""
    decisions: dict[str, CandidateDecision]
    warnings: list[str]


def ablate_candidates(
    path: str | Path, home: str | Path | None, now: int, candidates: Candidates | None, night: object
) -> AblationReport:
    """Return the offline decisions that the run of `night` would make, by default for all candidates.

    `night` defaults to the date that `featureproof run` would run at `now`.
    """
    file = _read_file(path, candidates if isinstance(candidates, Mapping) else {})
    state = ProjectState.load(file, StateDirectory.resolve(file.document.path, home))
    plan, stored = state.plan, state.ledger.get_latest_decisions()
    file.raise_if_invalid(plan.find_missing_task_options())
    names, context = _select_names(plan, candidates), _build_context(state, now, night)
    # A run does not evaluate the candidates that are promoted or in a live test.
    running = {
        test.candidate
        for test in state.ledger.running_tests
        if test.started_at <= context.run_timestamp and not find_invalidating_edit(plan, test)
    }
    pending = [name for name in names if name in plan.candidates and name not in running]
    with file.add_error_location():
        decisions = stored | (_evaluate_candidates(state, context, pending) if pending else {})
    return AblationReport(
        context.run_date,
        state.champion_change.version if state.champion_change else None,
        {name: decisions[name] for name in names},
        file.format_issues(plan.find_held_back_edits()),
    )


def _read_file(path: str | Path, entries: Mapping[str, Any]) -> ProjectFile:
    """Return the project file as if its `candidates` had `entries` too."""
    document = read_document(path)
    if entries and isinstance(listed := document.data.get("candidates") or {}, dict):
        for name in entries:
            if not isinstance(name, str):
                raise FeatureproofError(f"candidates: the name {name!r} is not a string. Use a string.")
        document.data["candidates"] = listed | dict(entries)
    parsed = parse_config(document)
    if parsed.config is None:
        raise ConfigError(document.format_issues(parsed.issues))
    document.raise_if_invalid([*parsed.issues, *find_reference_issues(parsed.config, parsed.invalid_names)])
    return ProjectFile(document, parsed.config)


def _select_names(plan: RunPlan, candidates: Candidates | None) -> list[str]:
    if candidates is None:
        return list(plan.candidates)
    declared = plan.file.config.candidates
    is_collection = isinstance(candidates, Iterable) and not isinstance(candidates, str)
    names: list[Any] = list(candidates) if is_collection else [candidates]
    for name in names:
        if not isinstance(name, str):
            raise FeatureproofError(
                f"candidates: {name!r:.80} is not a name. Pass a list of names, or entries by name."
            )
        if name not in declared:
            raise FeatureproofError(
                f'candidates: there is no candidate "{name}". {suggest_correction(name, declared)}'
            )
    return list(dict.fromkeys(names))


def _build_context(state: ProjectState, now: int, night: object) -> RunContext:
    """Return the context of a run at `night`. Unlike a real run, it may precede the last completed one."""
    context = RunContext.from_state(state, now, None, None)
    if night is None or str(run_date := _parse_date(night)) == context.run_date:
        return context
    schedule, timezone = state.file.config.schedule, state.file.config.timezone
    if run_date > (due_date := get_latest_run_date(now, schedule, timezone)):
        raise FeatureproofError(f"night: {run_date} is in the future. Use a date <= {due_date}.")
    timestamp = get_run_timestamp(run_date, schedule, timezone)
    observed_at = max(context.observed_at, timestamp)
    return replace(
        context, run_date=str(run_date), run_timestamp=timestamp, observed_at=observed_at, mode="replay"
    )


def _parse_date(night: object) -> date:
    try:
        return date.fromisoformat(str(night.date() if isinstance(night, datetime) else night))
    except ValueError:
        raise FeatureproofError(f"night: {night!r:.80} is not a date. Write it as YYYY-MM-DD.") from None


def _evaluate_candidates(
    state: ProjectState, context: RunContext, names: list[str]
) -> dict[str, CandidateDecision]:
    plan, compute = state.plan, state.file.config.compute
    config = LoadConfig(
        state.create_reader(), state.home, context.observed_at, compute, context.run_timestamp
    )
    tables = load_tables(config, on_failure="ignore")
    findings = _read_findings(tables)
    history = [
        decision
        for decision in state.ledger.list_records(CandidateDecision)
        if decision.run_date <= context.run_date
    ]
    evaluator = OfflineEvaluator(
        plan,
        plan.baseline_definition,
        context.run_date,
        history,
        findings,
        cache(lambda: _build_training_set(plan, RunDataset(tables.catalog, context))),
        Rerun(),
    )
    return evaluator.evaluate_candidates(plan.candidates.keys() - names)


def _read_findings(tables: LoadedTables) -> list[HistoryFinding]:
    """Return every table's history findings. Raises if a table's export is truncated or retyped.

    The tables' `checks` are left to `featureproof check`: they do not change a verdict, and Great
    Expectations takes seconds to import.
    """
    for ingestion in tables.ingestions.values():
        if not (report := ValidationReport(tuple(ingestion.validate_against_history()))).passed:
            raise RunFailedError(report.message)
    return [finding for name in tables.ingestions for finding in tables.resolve_table(name).findings]


def _build_training_set(plan: RunPlan, dataset: RunDataset) -> TrainingSet:
    """Return the rows that a run trains on. Raises, as a run does, if there is nothing to learn."""
    training_set, checks = TrainingSet.from_dataset(dataset, plan.unit), plan.file.config.checks
    if len(training_set):
        excluded = find_exclusions(dataset, training_set, list_matrix_features(plan), checks).rows
        training_set = training_set.take_rows(~excluded) if excluded.any() else training_set
    if not len(training_set) or is_constant(training_set.label):
        label = pd.Series(training_set.label, name="label")
        matrix = pd.DataFrame(index=label.index)
        raise RunFailedError(validate_matrix(matrix, label=label, task=training_set.task).message)
    return training_set
