"""Forecast of a live test's power and duration from an offline gain."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtri, stdtrit

from featureproof.stats.analysis_plan import TemporalVariation
from featureproof.stats.autocorrelation import estimate_autocorrelation_time
from featureproof.stats.boundary import AlphaSpendingBoundary
from featureproof.stats.clusters import compute_correlation
from featureproof.stats.estimate import MIN_DATES, MIN_DAYS, MIN_UNITS
from featureproof.stats.observations import DecisionRules, require_finite
from featureproof.stats.paired import compute_cell_codes

TRIAL_COUNT = 1000
MAX_SIMULATED_ANALYSES = 28
"""A longer test is simulated with evenly spaced analyses, which changes its power little."""
MAX_MEASURED_DAYS = 56
"""A trial estimates its variance and autocorrelation from at most this many days, to bound the run time."""


@dataclass(frozen=True)
class PowerForecast:
    """A test's probability of a win and mean enrolment duration in days, if the offline gain holds."""

    power: float
    days: float

    def format_summary(self) -> str:
        power = self.power
        chance = "over 99%" if power > 0.99 else "under 1%" if power < 0.01 else f"about {power:.0%}"
        return f"a chance of {chance} to win, in about {self.days:.0f} days"


@dataclass(frozen=True)
class Traffic:
    """The expected live rows, from held-out rows that are a sample of 1 in `sampling_factor`."""

    day_interval: float
    """The mean interval between days that have rows: 1 if daily, 7 if weekly, 1.4 for weekdays."""
    date_count: int
    unit_count: float
    single_date_unit_count: float
    sampling_factor: float = 1.0

    @classmethod
    def from_rows(cls, unit: np.ndarray, day: np.ndarray, sampling_factor: float = 1.0) -> Traffic:
        day_codes, days = pd.factorize(day, sort=True)
        dates_per_unit = np.bincount(pd.unique(compute_cell_codes(unit, day_codes)) // len(days))
        # Long intervals are assumed to lie between folds, and are ignored.
        intervals = np.diff(days)
        interval = float(intervals[intervals <= 3 * np.median(intervals)].mean()) if len(intervals) else 1.0
        return cls(interval, len(days), len(dates_per_unit), (dates_per_unit == 1).sum(), sampling_factor)

    def count_dates(self, day_count: int) -> np.ndarray:
        """Return the number of dates with rows in the first 1, 2, ..., `day_count` days."""
        return np.ceil(np.arange(1, day_count + 1) / self.day_interval).astype(int)

    def estimate_unit_count(self, day_count: int) -> int:
        """Return the units of a test of `day_count` days. New units arrive at the Good-Turing rate."""
        growth = self.sampling_factor * self.count_dates(day_count)[-1] / self.date_count
        return int(self.unit_count + self.single_date_unit_count * max(growth - 1, 0))

    def compute_enrolment_probability(self, rules: DecisionRules, *, is_paired: bool) -> float:
        """Return the probability that a test has enough units and dates for a verdict."""
        unit_count = self.estimate_unit_count(rules.max_days)
        min_dates = MIN_DAYS if is_paired else min(MIN_DATES, rules.min_days)
        if self.count_dates(rules.max_days)[-1] < min_dates or unit_count < MIN_UNITS:
            return 0.0
        if is_paired:
            return 1.0
        return max(1 - float(bdtr(MIN_UNITS - 1, unit_count, [rules.share, 1 - rules.share]).sum()), 0.0)


@dataclass(frozen=True)
class _VarianceComponents:
    """The variance of one day's mean, by source. Only `per_unit` does not average out across days."""

    independent: float
    per_unit: float
    per_day: float = 0.0


@dataclass(frozen=True, eq=False)
class PowerModel:
    """Simulates live tests on traffic like the held-out rows.

    `loss` is the baseline's loss per row, and `gain` is that minus the candidate's. There must be a row.
    """

    loss: np.ndarray
    gain: np.ndarray
    unit: np.ndarray
    day: np.ndarray
    traffic: Traffic
    variation: TemporalVariation = field(default_factory=TemporalVariation)

    def forecast_power(
        self, rules: DecisionRules, *, is_paired: bool, unit_factor: float = 1.0
    ) -> PowerForecast:
        """Return the forecast of `shadow` (`is_paired`) or `split`, with `unit_factor` times the units."""
        traffic = replace(self.traffic, unit_count=self.traffic.unit_count * unit_factor)
        if not (enrolment_probability := traffic.compute_enrolment_probability(rules, is_paired=is_paired)):
            return PowerForecast(0.0, float(rules.max_days))
        components = self._estimate_components(rules, is_paired=is_paired)
        components = _VarianceComponents(
            components.independent / unit_factor,
            components.per_unit / unit_factor,
            max(components.per_day - self.variation.variance, 0.0),
        )
        power, days = self._simulate_tests(components, rules, is_paired=is_paired)
        return PowerForecast(power * enrolment_probability, days)

    def _estimate_components(self, rules: DecisionRules, *, is_paired: bool) -> _VarianceComponents:
        columns = [self.gain] if is_paired else [self.loss, self.loss - self.gain]
        for column in columns:
            require_finite(column, "the loss")
        components = _estimate_variance_components(
            columns, self.unit, self.day, rules.max_days, self.traffic.sampling_factor
        )
        if is_paired:
            return components[0]
        # Both arms share the same days, so the per-day component cancels.
        control, treatment = components
        return _VarianceComponents(
            independent=control.independent / (1 - rules.share) + treatment.independent / rules.share,
            per_unit=control.per_unit / (1 - rules.share) + treatment.per_unit / rules.share,
        )

    def _simulate_tests(
        self, components: _VarianceComponents, rules: DecisionRules, *, is_paired: bool
    ) -> tuple[float, float]:
        """Return the win rate and the mean duration of seeded simulations of the test on daily means."""
        generator, date_counts = np.random.default_rng(0), self.traffic.count_dates(rules.max_days)
        offset = self.gain.mean() + np.sqrt(components.per_unit) * generator.standard_normal(TRIAL_COUNT)
        daily_variance = components.independent + components.per_day
        shocks = np.sqrt(daily_variance) * generator.standard_normal((TRIAL_COUNT, date_counts[-1]))
        shocks += self._draw_persistent_shocks(generator, date_counts[-1])
        totals = shocks.cumsum(axis=1)
        allowances = self.variation.compute_mean_variances(np.diff(date_counts, prepend=0))
        durations, has_won = np.full(TRIAL_COUNT, rules.max_days), np.zeros(TRIAL_COUNT, dtype=bool)
        is_running = np.ones(TRIAL_COUNT, dtype=bool)
        boundary, previous_date_count, previous_variance = AlphaSpendingBoundary(rules), 0, 0.0
        for day in range(rules.max_days, 0, -math.ceil(rules.max_days / MAX_SIMULATED_ANALYSES))[::-1]:
            date_count = int(date_counts[day - 1])
            variance = components.per_unit + daily_variance / date_count
            correlation = compute_correlation(variance, variance, previous_variance)
            if is_paired:
                correlation = min(correlation, (previous_date_count / date_count) ** 0.5)
            level = boundary.compute_level(day, correlation)
            previous_date_count, previous_variance = date_count, variance
            if not is_paired:
                margin = -ndtri(level) * np.sqrt(variance + allowances[day - 1])
            elif date_count >= MIN_DAYS:
                measured_shocks = shocks[:, : min(date_count, MAX_MEASURED_DAYS)]
                margin = _compute_paired_margin(
                    measured_shocks, date_count, components, allowances[day - 1], level
                )
            else:
                continue
            lift = offset + totals[:, date_count - 1] / date_count
            can_win = day >= rules.min_days and date_count >= min(MIN_DATES, rules.min_days)
            wins = is_running & (lift > margin) & can_win
            stops = wins | (is_running & (lift < -margin))
            has_won |= wins
            durations[stops] = day
            is_running &= ~stops
            if not is_running.any():
                break
        return float(has_won.mean()), float(durations.mean())

    def _draw_persistent_shocks(self, generator: np.random.Generator, date_count: int) -> np.ndarray:
        decay = np.exp(-self.traffic.day_interval / self.variation.correlation_days)
        shocks = np.sqrt(self.variation.variance) * generator.standard_normal((date_count, TRIAL_COUNT))
        for index in range(1, date_count):
            shocks[index] = decay * shocks[index - 1] + np.sqrt(1 - decay**2) * shocks[index]
        return shocks.T


def _estimate_variance_components(
    columns: list[np.ndarray], unit: np.ndarray, day: np.ndarray, max_days: int, sampling_factor: float
) -> list[_VarianceComponents]:
    """Return each column's components, from residual products over row pairs that share a unit or a day."""
    day_codes, days = pd.factorize(day - day.min(), sort=True)
    # Rows more than `max_days` apart are never in the same test.
    period_of_day = days // max_days
    cells = pd.factorize(compute_cell_codes(unit, day_codes))[0]
    unit_periods = pd.factorize(compute_cell_codes(unit, period_of_day[day_codes]))[0]
    days_per_period = np.bincount(period_of_day)
    day_pair_count = max(int(days_per_period @ (days_per_period - 1)), 1)

    def decompose_variance(values: np.ndarray) -> _VarianceComponents:
        residuals = (values - values.mean()) * len(days) / len(values)
        by_row = float(residuals @ residuals)
        by_cell, by_unit_period, by_day = (
            float(np.square(np.bincount(codes, residuals)).sum())
            for codes in (cells, unit_periods, day_codes)
        )
        per_unit = max(by_unit_period - by_cell, 0.0) / day_pair_count
        # Sampling scales the products of row pairs like the squared total, but not the squares of rows.
        within_units = (by_row / sampling_factor + by_cell - by_row) / len(days)
        per_day = (by_day / (len(days) - 1) - by_cell / len(days) + per_unit) if len(days) > 1 else 0.0
        return _VarianceComponents(max(within_units - per_unit, 0.0), per_unit, max(per_day, 0.0))

    return [decompose_variance(values) for values in columns]


def _compute_paired_margin(
    shocks: np.ndarray, date_count: int, components: _VarianceComponents, allowance: float, level: float
) -> np.ndarray:
    """Return the critical lift of each trial after `date_count` dates, as a paired test estimates it."""
    degrees_of_freedom = date_count / estimate_autocorrelation_time(shocks) - 1
    between_days = np.maximum(shocks.var(axis=1, ddof=1), components.independent)
    variance = components.per_unit + np.maximum(
        between_days * (date_count - 1) / date_count / degrees_of_freedom,
        components.independent / date_count + allowance,
    )
    grid = np.geomspace(MIN_DAYS - 1, date_count, 20)  # a quantile per trial would take most of the time
    return np.interp(degrees_of_freedom, grid, -stdtrit(grid, level)) * np.sqrt(variance)
