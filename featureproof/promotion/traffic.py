"""Allocation of live traffic: which offline winners can start a test, and the units of each `split` arm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from featureproof.config.experiment import ExperimentOptions
from featureproof.promotion.verdict import Verdict
from featureproof.registry.deployment import resolve_test_options
from featureproof.stats.estimate import MIN_UNITS
from featureproof.storage.records import CandidateDecision

MIN_ARM_POWER = 0.5
MIN_ARM_UNITS = 2 * MIN_UNITS
"""The expected number of units that an arm needs, so that chance does not leave it below `MIN_UNITS`."""
MIN_INFORMATION_RATIO = 0.5
"""A business outcome has no power forecast, so each arm keeps this share of a single test's information."""

_WAITING_PREFIX = "Waiting for a running split test to release its traffic. "


@dataclass(frozen=True)
class Arm:
    """The hash range of a new test. The defaults describe a `shadow` test, or the only `split` test."""

    start: float = 0.0
    share: float | None = None
    control_start: float | None = None


def allocate_arms(
    options: ExperimentOptions, running: Sequence[Verdict], winners: Sequence[CandidateDecision]
) -> dict[str, Arm]:
    """Return the arm of each of `winners` that can start beside `running`. Earlier winners have priority.

    A `shadow` test needs no traffic of its own. New `split` arms divide the current control, whose units no
    challenger has served, equally with it. The arms of an assignments table belong to one test at a time.
    """
    if options.resolved_design == "shadow" or not winners:
        return {winner.candidate: Arm() for winner in winners}
    split_tests = [verdict for verdict in running if verdict.test.design == "split"]
    shares = [resolve_test_options(verdict.test).share for verdict in split_tests]
    arms = {} if split_tests else {winners[0].candidate: Arm()}
    if options.assignments:
        return arms
    start = (split_tests[0].test.control_start or shares[0]) if split_tests else 0.0
    running_arms = [(verdict.decision, share) for verdict, share in zip(split_tests, shares, strict=True)]
    for count in range(len(arms) + 1, len(winners) + 1):
        share = min(options.share, (1 - start) / (count + 1))
        bounds = [start]
        for _ in range(count):  # `assign_by_hash` computes each upper bound as this same sum
            bounds.append(bounds[-1] + share)
        all_arms = [*running_arms, *((winner, share) for winner in winners[:count])]
        if not all(_has_power(options, *arm, control_share=1 - bounds[-1]) for arm in all_arms):
            break
        arms = {
            winner.candidate: Arm(bound, share, bounds[-1])
            for winner, bound in zip(winners[:count], bounds, strict=False)
        }
    return arms


def mark_waiting(winner: CandidateDecision) -> CandidateDecision:
    return replace(winner, reason_code="waiting_for_traffic", reason=_WAITING_PREFIX + winner.reason)


def list_offline_winners(decisions: Sequence[CandidateDecision]) -> list[CandidateDecision]:
    """Return the queued candidates that passed the offline stage, in descending order of gain."""
    gains = [
        (decision.evidence.ablation.gain, decision)
        for decision in decisions
        if decision.reason_code in ("passed_offline", "waiting_for_traffic") and decision.evidence.ablation
    ]
    return [
        replace(decision, reason_code="passed_offline", reason=decision.reason.removeprefix(_WAITING_PREFIX))
        for _, decision in sorted(gains, key=lambda pair: -pair[0])
    ]


def _has_power(
    options: ExperimentOptions, decision: CandidateDecision, share: float, *, control_share: float
) -> bool:
    """Whether the candidate's test can still be decided with these shares of the units."""
    ablation, forecast = decision.evidence.ablation, decision.evidence.forecast
    if ablation and min(share, control_share) * ablation.unit_count < MIN_ARM_UNITS:
        return False
    information_ratio = 1 / (1 / share + 1 / control_share) / (options.share * (1 - options.share))
    if (options.outcomes or not forecast) and information_ratio < MIN_INFORMATION_RATIO - 1e-9:
        return False
    if options.metric or not forecast:
        return True
    critical_value = -ndtri(options.alpha)
    expected_z = ndtri(np.clip(forecast.split_power, 1e-4, 1 - 1e-4)) + critical_value
    return bool(ndtr(expected_z * math.sqrt(information_ratio) - critical_value) >= MIN_ARM_POWER)
