"""The decision of a sequential test with one interim analysis per day."""

from collections.abc import Iterator, Sequence

import numpy as np

from featureproof.stats import reasons
from featureproof.stats.enrolment import Enrolment, count_enrolment_by_day
from featureproof.stats.estimate import MIN_DATES
from featureproof.stats.interim_analysis import InterimAnalysis, run_daily_analyses
from featureproof.stats.observations import DecisionRules, Guardrail, Observations
from featureproof.stats.result import Decision, ExperimentResult, build_result

Verdict = tuple[Decision, str]


def run_sequential_test(
    observations: Observations,
    rules: DecisionRules,
    settled_days: int,
    guardrails: Sequence[Guardrail] = (),
    enrolled: tuple[np.ndarray, np.ndarray] | None = None,
    *,
    uncapped: Observations | None = None,
    served_days: np.ndarray | None = None,
) -> ExperimentResult:
    """Return the first decision among the analyses of `settled_days` days, or "continue".

    An analysis depends only on the rows of earlier days, so daily calls agree with one call at the end.
    `enrolled` has the unit and the arm of every served row, settled or not, so that an assignment error is
    detected before any outcome is known. `uncapped` is the metric without its cap: it is reported, and a
    significant loss in it ends the test. `served_days` has the day of each served row; with it, a win needs
    more than one date.
    """
    day_count = _count_due_analyses(settled_days, rules)
    rows = observations.take_first_days(day_count)
    metric_series = run_daily_analyses(rows, rules, day_count)
    uncapped_series = (
        run_daily_analyses(uncapped.take_first_days(day_count), rules, day_count) if uncapped else iter(())
    )
    first_win_day = _find_first_win_day(rules, served_days)
    guardrail_series = {guardrail.name: _analyze_guardrail(guardrail, rules) for guardrail in guardrails}
    settled_enrolments = (
        [] if rows.treated is None else count_enrolment_by_day(rows.unit, rows.treated, rows.day, day_count)
    )
    served_enrolments = (
        []
        if enrolled is None
        else count_enrolment_by_day(*enrolled, day=np.zeros(len(enrolled[0])), day_count=1)
    )

    analyses: list[InterimAnalysis] = []
    latest_uncapped: InterimAnalysis | None = None
    latest_guardrail_analyses: dict[str, InterimAnalysis] = {}
    for day in range(1, rules.max_days + 1):
        analysis_today = next(metric_series, None)
        guardrail_analyses = {
            name: analysis for name, series in guardrail_series.items() if (analysis := next(series, None))
        }
        if analysis_today:
            analyses.append(analysis_today)
        latest_guardrail_analyses |= guardrail_analyses
        latest_uncapped = next(uncapped_series, latest_uncapped)
        verdict = _decide_outcome(
            analysis_today,
            guardrail_analyses,
            len(guardrail_analyses) == len(guardrail_series),
            rules,
            first_win_day,
        )
        if latest_uncapped and latest_uncapped.significant_direction < 0:
            verdict = "loss", reasons.describe_uncapped_loss(latest_uncapped, rules)
        verdict = (
            _check_assignment(
                served_enrolments + settled_enrolments[day - 1 : day], rules, is_final=bool(verdict)
            )
            or verdict
        )
        if verdict:
            return build_result(*verdict, analyses, latest_guardrail_analyses, latest_uncapped)
        if not analysis_today and not guardrail_analyses:
            break
    unsettled = [guardrail.name for guardrail in guardrails if guardrail.settled_days < day_count]
    reason = reasons.describe_undecided(
        analyses[-1] if analyses else None, latest_guardrail_analyses, unsettled, rules, first_win_day
    )
    return build_result("continue", reason, analyses, latest_guardrail_analyses, latest_uncapped)


def _find_first_win_day(rules: DecisionRules, served_days: np.ndarray | None) -> int:
    """Return the first day count that spans `min_days` and `MIN_DATES`; over `max_days` if none does yet."""
    if served_days is None or rules.min_days < MIN_DATES:
        return rules.min_days
    dates = np.unique(served_days)
    return (
        max(rules.min_days, int(dates[MIN_DATES - 1]) + 1) if len(dates) >= MIN_DATES else rules.max_days + 1
    )


def _count_due_analyses(settled_days: int, rules: DecisionRules) -> int:
    return int(max(0, min(settled_days, rules.max_days)))


def _analyze_guardrail(guardrail: Guardrail, rules: DecisionRules) -> Iterator[InterimAnalysis]:
    day_count = _count_due_analyses(guardrail.settled_days, rules)
    return run_daily_analyses(
        guardrail.observations.take_first_days(day_count), rules, day_count, guardrail.tolerate
    )


def _decide_outcome(
    metric: InterimAnalysis | None,
    guardrail_analyses: dict[str, InterimAnalysis],
    are_guardrails_settled: bool,
    rules: DecisionRules,
    first_win_day: int,
) -> Verdict | None:
    """Return one day's decision, or None. A loss needs only the harmed metric; other decisions need all."""
    if metric and metric.significant_direction < 0:
        return "loss", reasons.describe_metric(metric, rules)
    for name, guardrail_analysis in guardrail_analyses.items():
        if guardrail_analysis.significant_direction < 0:
            return "loss", reasons.describe_guardrail(name, guardrail_analysis, rules)
    if not metric or not are_guardrails_settled:
        return None
    if metric.day >= first_win_day and all(
        analysis.significant_direction > 0 for analysis in (metric, *guardrail_analyses.values())
    ):
        return "win", reasons.describe_metric(metric, rules) + (
            " Every guardrail holds." if guardrail_analyses else ""
        )
    if metric.day == rules.max_days:
        return "inconclusive", reasons.describe_undecided(
            metric, guardrail_analyses, [], rules, first_win_day
        )
    return None


def _check_assignment(enrolments: list[Enrolment], rules: DecisionRules, *, is_final: bool) -> Verdict | None:
    for enrolment in enrolments:
        if error := enrolment.find_assignment_error(rules, is_final=is_final):
            return "invalid", error
    return None
