"""Significance levels for daily interim analyses, with an overall false-positive rate of at most alpha.

Alpha is spent by calendar time (Lan and DeMets 1983). A false positive requires an analysis that crosses its
boundary when the previous one did not, so the sum of those probabilities is an upper bound (Hunter 1976, "An
upper bound for the probability of a union"). The bound needs only the measured correlation of consecutive
analyses. Standard boundaries assume independent increments, which returning units violate.
"""

import math

from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, owens_t

from featureproof.stats.observations import DecisionRules

# The share of alpha for early stopping. The final analysis gets the rest, which keeps the power close to
# that of a fixed-horizon test.
EARLY_ALPHA_SHARE = 0.4


class AlphaSpendingBoundary:
    """The levels of one test. Call `compute_level` in order of day; a skipped day's alpha carries over."""

    def __init__(self, rules: DecisionRules) -> None:
        self._rules = rules
        self._spent_alpha = 0.0
        self._level = 0.0

    def compute_level(self, day: int, correlation: float) -> float:
        """Return the one-sided level after `day` days, given the `correlation` with the previous analysis."""
        elapsed_share = day / self._rules.max_days
        cumulative_alpha = self._rules.alpha * (
            1.0 if elapsed_share >= 1 else EARLY_ALPHA_SHARE * elapsed_share**2
        )
        alpha_increment, self._spent_alpha = cumulative_alpha - self._spent_alpha, cumulative_alpha
        self._level = (
            _solve_next_level(self._level, alpha_increment, correlation) if self._level else alpha_increment
        )
        return self._level


def _solve_next_level(previous_level: float, alpha_increment: float, correlation: float) -> float:
    previous_z = -ndtri(previous_level)
    correlation = min(max(correlation, -1 + 1e-12), 1 - 1e-12)
    conditional_std = math.sqrt(1 - correlation**2)

    def compute_excess_alpha(z: float) -> float:
        # P(current > z, previous <= previous_z), by Owen 1956, "Tables for computing bivariate normal
        # probabilities".
        crossing_probability = (
            (ndtr(-z) - previous_level) / 2
            + owens_t(z, (previous_z - correlation * z) / (z * conditional_std))
            + owens_t(previous_z, (z - correlation * previous_z) / (previous_z * conditional_std))
        )
        return float(crossing_probability - alpha_increment)

    # The root lies between those for identical analyses and for mutually exclusive crossings.
    min_z, max_z = -ndtri(previous_level + alpha_increment), -ndtri(alpha_increment)
    return float(ndtr(-brentq(compute_excess_alpha, 0.99 * min_z, 1.01 * max_z, xtol=1e-10)))
