"""The text that explains a sequential test's decision."""

from collections.abc import Mapping, Sequence

from featureproof.stats.effect import format_effect
from featureproof.stats.interim_analysis import InterimAnalysis
from featureproof.stats.observations import DecisionRules
from featureproof.stats.split import MeanDifference

DIRECTION_DESCRIPTIONS = {
    1: "Treatment is better than control",
    0: "Treatment is not shown to be better or worse than control",
    -1: "Treatment is worse than control",
}


def describe_metric(analysis: InterimAnalysis, rules: DecisionRules) -> str:
    """Return a sentence on the result of the primary metric."""
    estimate, progress = analysis.estimate, _format_progress(analysis, rules)
    if estimate.insufficient_data_reason:
        return f"There is too little to judge{progress}: {estimate.insufficient_data_reason}."
    return (
        f"{DIRECTION_DESCRIPTIONS[analysis.significant_direction]}{progress}: {_format_gain(analysis)}, "
        f"from {estimate.rows:,} rows of {estimate.units:,} units."
    )


def describe_guardrail(name: str, analysis: InterimAnalysis, rules: DecisionRules) -> str:
    """Return a sentence on a guardrail that is harmed, or not shown to be within its tolerance."""
    state = "is harmed beyond" if analysis.significant_direction < 0 else "is not shown to be within"
    return (
        f'Guardrail "{name}" {state} its tolerance of {analysis.tolerate * 100:g}%'
        f"{_format_progress(analysis, rules)}: "
        f"{analysis.estimate.insufficient_data_reason or _format_gain(analysis)}."
    )


def describe_uncapped_loss(analysis: InterimAnalysis, rules: DecisionRules) -> str:
    """Return a sentence on a significant loss in the metric without its cap."""
    return f"{DIRECTION_DESCRIPTIONS[-1]} without the cap{_format_progress(analysis, rules)}."


def describe_undecided(
    latest: InterimAnalysis | None,
    guardrails: Mapping[str, InterimAnalysis],
    unsettled: Sequence[str],
    rules: DecisionRules,
    first_win_day: int,
) -> str:
    """Return why there is no win or loss. `unsettled` names the guardrails that lag behind the metric."""
    if latest is None:
        return "No day's outcomes have settled yet."
    sentences = [describe_metric(latest, rules)]
    if latest.significant_direction > 0:
        if latest.day < rules.min_days:
            sentences.append(f"A win needs at least {rules.min_days} days.")
        elif latest.day < first_win_day:
            sentences.append("A win needs rows from more than one `as_of` date.")
        sentences += [
            describe_guardrail(name, analysis, rules)
            for name, analysis in guardrails.items()
            if analysis.significant_direction < 1
        ]
    sentences += [f'Guardrail "{name}" is waiting for its outcomes to settle.' for name in unsettled]
    return " ".join(sentences)


def _format_progress(analysis: InterimAnalysis, rules: DecisionRules) -> str:
    return f" after {analysis.day} of {rules.max_days} days" if rules.max_days > 1 else ""


def _format_gain(analysis: InterimAnalysis) -> str:
    text = f"a gain of {format_effect(analysis.effect)}"
    if isinstance(analysis.estimate, MeanDifference):
        text += f" on a control mean of {analysis.estimate.control_mean:.4g}"
    return text
