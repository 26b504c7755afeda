"""Decisions, live tests and realized gains as table rows, for Dagster's metadata."""

from collections.abc import Iterable, Mapping

from featureproof.reporting.effects import (
    EFFECT_TITLES,
    collect_effects,
    format_optional_effect,
    get_live_effect,
    get_realized_effect,
)
from featureproof.storage.records import CandidateDecision, LiveTest, RealizedGain


def tabulate_decisions(decisions: Iterable[CandidateDecision]) -> list[dict[str, object]]:
    """Return rows with a column for each type of effect that any of `decisions` has."""
    rows = [(decision, collect_effects(decision.evidence)) for decision in decisions]
    stages = [stage for stage in EFFECT_TITLES if any(stage in effects for _, effects in rows)]
    return [
        {
            "candidate": decision.candidate,
            "state": decision.state,
            **{f"{stage}_gain": format_optional_effect(effects.get(stage)) for stage in stages},
            "reason": decision.reason,
        }
        for decision, effects in rows
    ]


def tabulate_tests(
    tests: Iterable[LiveTest], decisions: Mapping[str, CandidateDecision]
) -> list[dict[str, object]]:
    return [
        {
            "candidate": test.candidate,
            "design": test.design,
            "state": decisions[test.candidate].state,
            "expected_end": test.expected_end_date if test.is_running else None,
            "gain": format_optional_effect(get_live_effect(test.result)),
            "reason": decisions[test.candidate].reason,
        }
        for test in tests
    ]


def tabulate_realized_gains(realized_gains: Iterable[RealizedGain]) -> list[dict[str, object]]:
    return [
        {
            "candidates": ", ".join(realized.candidates),
            "gain": format_optional_effect(get_realized_effect(realized)),
            "rows": realized.row_count,
            "reversed": "yes" if realized.is_reversed else "no",
        }
        for realized in realized_gains
    ]
