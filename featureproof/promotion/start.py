"""The start of live tests."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from featureproof.datasets.dataset import Dataset
from featureproof.experiments.evidence.deadlines import get_settlement_wait
from featureproof.promotion.traffic import Arm
from featureproof.promotion.verdict import Verdict, digest_candidate
from featureproof.registry.deployment import resolve_test_options
from featureproof.registry.project_state import ProjectState
from featureproof.storage.parquet import read_parquet, write_parquet
from featureproof.storage.records import CandidateDecision, LiveTest, ModelVersion
from featureproof.training.trainer import HoldoutFit
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.durations import DAY, SECOND

LABEL_DELAY_QUANTILE = 0.01
"""By default, `score_within` is this quantile of the time until a label is known."""


def start_tests(
    state: ProjectState,
    running: Sequence[Verdict],
    entrants: Sequence[tuple[CandidateDecision, Arm, ModelVersion]],
    champion: HoldoutFit,
    champion_version: ModelVersion,
    dataset: Dataset,
    run_date: str,
) -> list[Verdict]:
    """Return `running`, followed by a new test for each of `entrants`: an offline winner, arm and challenger.

    New `split` arms share the salt and the control of the running ones, and are taken from that control.
    """
    config, verdicts = state.file.config, list(running)
    options, design = config.experiment, config.experiment.resolved_design
    last_number = max((test.number for test in state.ledger.list_records(LiveTest)), default=0)
    salt = next((verdict.test.salt for verdict in running if verdict.test.design == "split"), None)
    for number, (winner, arm, challenger) in enumerate(entrants, last_number + 1):
        salt = salt or compute_digest(config.name, winner.fingerprint, number)
        test = LiveTest(
            number=number,
            candidate=winner.candidate,
            fingerprint=winner.fingerprint,
            options=options.to_dict() | {"design": design},
            salt=salt,
            started_at=dataset.timestamp,
            run_date=run_date,
            challenger_version=challenger.version,
            score_within=options.score_within.microseconds
            if options.score_within
            else _get_default_score_within(champion),
            arm_start=arm.start,
            control_start=arm.control_start,
            arm_share=arm.share,
            plan=winner.evidence.plan,
            baseline_version=champion_version.version,
        )
        test = replace(test, expected_end_date=_estimate_end_date(test, dataset, state.home.mode == "replay"))
        if design == "split":
            _copy_unit_losses(state, champion.definition.fingerprint, salt)
            verdicts = [_set_control_start(verdict, arm.control_start) for verdict in verdicts]
        decision = replace(
            winner,
            run_date=run_date,
            state="testing",
            reason_code="test_running",
            reason=f"Its {design} test began on {run_date}. {winner.reason}",
            evidence=replace(
                winner.evidence, candidate_digest=digest_candidate(state.plan, winner.candidate)
            ),
        )
        verdicts.append(Verdict(test, decision))
    return verdicts


def _set_control_start(verdict: Verdict, control_start: float | None) -> Verdict:
    if verdict.test.design != "split":
        return verdict
    return replace(verdict, test=replace(verdict.test, control_start=control_start))


def _copy_unit_losses(state: ProjectState, fingerprint: str, salt: str) -> None:
    """Store the champion's per-unit losses for variance reduction, unless an earlier arm has done so."""
    source, target = state.home.get_baseline_path(fingerprint), state.home.get_baseline_path(salt)
    if source.exists() and not target.exists():
        write_parquet(target, read_parquet(source), {})


def _estimate_end_date(test: LiveTest, dataset: Dataset, replay: bool) -> str:
    options = resolve_test_options(test, replay=replay)
    day_count = math.ceil(options.max_duration.days + get_settlement_wait(options, dataset) / DAY)
    return str(date.fromisoformat(test.run_date) + timedelta(day_count))


def _get_default_score_within(champion: HoldoutFit) -> int:
    """Return one day in microseconds, or less if a label can be known sooner."""
    label, training_set = champion.definition.question.label, champion.training_set
    if label and (label_window := label.within or label.delay):
        return min(DAY, label_window.microseconds)
    min_label_delay = np.quantile(
        training_set.labels.settled - training_set.scope.as_of, LABEL_DELAY_QUANTILE
    )
    return int(np.clip(min_label_delay, SECOND, DAY))
