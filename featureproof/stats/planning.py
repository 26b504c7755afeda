"""The duration of a live test, or what it lacks if no duration gives it enough power."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial

from featureproof.stats.estimate import MIN_UNITS
from featureproof.stats.observations import DecisionRules
from featureproof.stats.power import PowerForecast, PowerModel

MIN_POWER = 0.5
TARGET_POWER = 0.8
LONGER_DURATIONS = (42, 56, 84, 126, 182)
"""The durations in days that are tried if the configured one has less than `MIN_POWER`."""
UNIT_FACTORS = (2, 4, 8, 16, 32, 100, 1000)


@dataclass(frozen=True)
class LiveDesign:
    """The configuration of a live test. `is_paired` means `shadow`."""

    rules: DecisionRules
    is_paired: bool = True
    can_extend: bool = True
    """Whether `rules.max_days` is a default that planning may raise."""
    measures_loss: bool = True
    """False for a business metric, whose power the offline gain does not predict."""
    claims_long_run: bool = True
    """Whether the test allows for the variation of the gain over time."""

    @property
    def name(self) -> str:
        return "shadow" if self.is_paired else "split"

    @property
    def min_unit_count(self) -> int:
        share = self.rules.share
        return MIN_UNITS if self.is_paired else math.ceil(round(MIN_UNITS / min(share, 1 - share), 6))


@dataclass(frozen=True)
class DurationPlan:
    """A test's maximum duration, its forecast under both designs, and that forecast as text."""

    max_days: int
    shadow: PowerForecast
    split: PowerForecast
    advice: str
    is_underpowered: bool = False
    required_unit_count: int = 0
    """Above 0 if there are too few units for any verdict."""


def plan_duration(model: PowerModel, design: LiveDesign) -> DurationPlan:
    """Return the configured duration if it has `MIN_POWER`, and otherwise a longer one if that is allowed."""
    max_days = design.rules.max_days
    is_underpowered = _compute_power(model, design, max_days) < MIN_POWER
    sufficient_days = _find_longer_duration(model, design) if is_underpowered else None
    if sufficient_days and design.can_extend:
        max_days, is_underpowered = sufficient_days, False
    rules = replace(design.rules, max_days=max_days)
    shadow, split = (model.forecast_power(rules, is_paired=is_paired) for is_paired in (True, False))
    forecast = shadow if design.is_paired else split
    sentences = [
        f"If the offline gain holds, a {design.name} test has {forecast.format_summary()}."
        if design.measures_loss
        else "The test measures a business outcome, so the offline gain gives no forecast of its power."
    ]
    if max_days > design.rules.max_days:
        sentences.append(f"It may enrol for {max_days} days, since {design.rules.max_days} are too few.")
    required_unit_count = 0
    if is_underpowered and sufficient_days:
        sentences.append(
            f"It needs {sufficient_days} days: raise `experiment.max_duration`, or leave it out."
        )
    elif is_underpowered:
        sentence, required_unit_count = _describe_missing_data(model, design)
        sentences.append(sentence)
    if design.measures_loss and forecast.power < TARGET_POWER <= shadow.power:
        sentences.append(f"`design: shadow` is the better choice, with {shadow.format_summary()}.")
    return DurationPlan(max_days, shadow, split, " ".join(sentences), is_underpowered, required_unit_count)


def _compute_power(model: PowerModel, design: LiveDesign, max_days: int, unit_factor: float = 1.0) -> float:
    """Return the forecast power or, for a business metric, the probability that a verdict is possible."""
    rules = replace(design.rules, max_days=max_days)
    if not design.measures_loss:
        return model.traffic.compute_enrolment_probability(rules, is_paired=design.is_paired)
    return model.forecast_power(rules, is_paired=design.is_paired, unit_factor=unit_factor).power


def _find_longer_duration(model: PowerModel, design: LiveDesign) -> int | None:
    """Return the shortest duration with `TARGET_POWER`, or else the longest if it has `MIN_POWER`."""
    durations = [days for days in LONGER_DURATIONS if days > design.rules.max_days]
    if not durations or _compute_power(model, design, durations[-1]) < MIN_POWER:
        return None
    return next(
        (days for days in durations[:-1] if _compute_power(model, design, days) >= TARGET_POWER),
        durations[-1],
    )


def _describe_missing_data(model: PowerModel, design: LiveDesign) -> tuple[str, int]:
    """Return a sentence on what a test of any duration lacks, and the unit count for a verdict, if short."""
    max_days = design.rules.max_days
    longest_rules = replace(design.rules, max_days=max(max_days, LONGER_DURATIONS[-1]))
    unit_count = model.traffic.estimate_unit_count(max_days)
    if model.traffic.compute_enrolment_probability(longest_rules, is_paired=design.is_paired) < MIN_POWER:
        if unit_count >= 2 * design.min_unit_count:
            interval = model.traffic.day_interval
            return (
                f"Rows come every {interval:.0f} days: raise `experiment.max_duration` to span four dates.",
                0,
            )
        arms = "" if design.is_paired else f", {MIN_UNITS} in each arm"
        sentence = (
            f"A verdict needs at least {design.min_unit_count:,} units{arms}, and there are {unit_count:,}."
        )
        return sentence, max(design.min_unit_count, math.ceil(1.1 * unit_count))
    index = bisect_left(UNIT_FACTORS, MIN_POWER, key=partial(_compute_power, model, design, max_days))
    if index < len(UNIT_FACTORS):
        factor = UNIT_FACTORS[index]
        return f"It needs about {factor * unit_count:,} units, {factor} times as many as there are.", 0
    sentence = (
        f"The gain varies too much over time for {longest_rules.max_days} days to show that it lasts: "
        "it needs a longer `experiment.max_duration`, or `experiment.claim: test_period`."
    )
    return sentence, 0
