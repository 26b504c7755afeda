"""The realized gain of a promotion: the served champion against the previous one, on rows served since."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from featureproof.datasets.dataset import Dataset
from featureproof.experiments.evidence.deadlines import SETTLEMENT_TIMEOUT, get_settlement_wait
from featureproof.experiments.evidence.selection import select_evidence
from featureproof.experiments.live_analysis import LiveAnalysis
from featureproof.promotion.verdict import Verdict, get_noninferiority_margin
from featureproof.registry.deployment import Deployment, Variant, resolve_test_options
from featureproof.registry.plan import RunPlan
from featureproof.stats.effect import Effect, format_effect
from featureproof.stats.paired import estimate_paired_gain
from featureproof.storage.records import CandidateDecision, RealizedGain


def start_monitoring(
    plan: RunPlan, winners: Sequence[Verdict], previous_version: int, run_timestamp: int, replay: bool
) -> RealizedGain:
    """Return the record that keeps `previous_version` scoring, for as many days as a test may enrol."""
    test, names = winners[0].test, [winner.test.candidate for winner in winners]
    options = resolve_test_options(test, replay=replay)
    return RealizedGain(
        number=test.number,
        candidates=names,
        previous_version=previous_version,
        started_at=run_timestamp,
        run_date=test.run_date,
        options={
            "design": "shadow",
            "unit": options.unit,
            "alpha": options.alpha,
            "max_duration": str(options.max_duration),
        },
        score_within=test.score_within,
        plan=test.plan,
        margin=None if options.metric else sum(get_noninferiority_margin(plan, name) for name in names),
    )


def measure_realized_gain(
    record: RealizedGain, deployment: Deployment, monitor: Variant, dataset: Dataset, log: pd.DataFrame
) -> RealizedGain:
    """Return `record` updated from the rows of `log` whose labels have settled."""
    options, day_count = monitor.options, int(monitor.options.max_duration.days)
    wait = options.max_duration.microseconds + get_settlement_wait(options, dataset) + SETTLEMENT_TIMEOUT
    record = replace(record, is_running=dataset.timestamp < record.started_at + wait)
    if select_evidence(log, monitor.test, dataset).rows.empty:
        return record
    observations, settled_days = LiveAnalysis(deployment, monitor.test, dataset, log, None).observe_losses()
    rows = observations.take_first_days(day_count)
    record = replace(record, is_running=record.is_running and settled_days < day_count)
    if not len(rows.day):
        return record
    estimate = estimate_paired_gain(-rows.value, rows.unit, rows.day)  # the previous champion is the variant
    if estimate.insufficient_data_reason:
        return record
    baseline_loss = float((rows.baseline - rows.value).mean()) if rows.baseline is not None else 0.0
    effect = Effect.from_lift(estimate.mean, estimate.compute_interval(options.alpha), baseline_loss)
    # The bound is examined after each day, so its error rate is divided by their number (Bonferroni).
    _, upper_bound = estimate.compute_interval(options.alpha / day_count)
    is_worse = record.margin is not None and upper_bound < -record.margin * baseline_loss
    return replace(
        record,
        gain=effect.gain,
        gain_low=effect.gain_low,
        gain_high=effect.gain_high,
        relative_gain=effect.relative_gain,
        row_count=estimate.rows,
        day_count=estimate.days,
        is_reversed=record.is_reversed or bool(is_worse),
    )


def format_reversal(record: RealizedGain) -> str:
    effect = format_effect(Effect.from_dict(vars(record)))
    return (
        f"The gain of {', '.join(record.candidates)} has reversed. Against the previous champion, version "
        f"{record.previous_version}, it is {effect} on {record.row_count:,} rows since the promotion. "
        "Check its tables, and use `featureproof rollback` or a `drop` candidate to remove it."
    )


def mark_gain_reversed(decision: CandidateDecision, record: RealizedGain) -> CandidateDecision:
    """Return the decision that asks the user to review a promoted candidate, which remains in service."""
    if decision.reason_code == "gain_reversed":
        return decision
    return replace(
        decision, run_date=record.run_date, reason_code="gain_reversed", reason=format_reversal(record)
    )
