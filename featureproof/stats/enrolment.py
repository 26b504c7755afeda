"""Assignment checks: each unit is in one arm, and there is no sample ratio mismatch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betainc

from featureproof.stats.observations import DecisionRules

SAMPLE_RATIO_LEVEL = 0.001


@dataclass(frozen=True)
class Enrolment:
    """The number of units observed in each arm, and in both."""

    control: int
    treatment: int
    both: int

    def find_assignment_error(self, rules: DecisionRules, *, is_final: bool) -> str | None:
        """Return the reason that the assignment is invalid, or None.

        The analysis that ends a test (`is_final`) tests the sample ratio at 0.001. The others share another
        0.001 (Bonferroni), so that daily checks do not invalidate correct experiments.
        """
        unit_count = self.control + self.treatment - self.both
        if self.both:
            return (
                f"{self.both:,} of {unit_count:,} units appeared in both arms, so the arms cannot be "
                "compared. Each unit must keep one arm for the whole test."
            )
        p_value = self._compute_ratio_p_value(rules.share)
        if p_value >= (SAMPLE_RATIO_LEVEL if is_final else SAMPLE_RATIO_LEVEL / rules.max_days):
            return None
        empty_arm_note = "" if self.control and self.treatment else "One arm is empty. "
        return (
            f"{empty_arm_note}The sample ratio is off: {self.treatment:,} of {unit_count:,} "
            f"units ({self.treatment / unit_count:.1%}) are in treatment, "
            f"where {rules.share * 100:g}% were planned (p = {p_value:.1g}). "
            "Check the share, and how units are assigned and logged."
        )

    def _compute_ratio_p_value(self, share: float) -> float:
        """Return the p-value of the exact binomial test, as twice the smaller tail."""
        upper_tail = betainc(self.treatment, self.control + 1, share) if self.treatment else 1.0
        lower_tail = betainc(self.control, self.treatment + 1, 1 - share) if self.control else 1.0
        return float(min(1.0, 2 * upper_tail, 2 * lower_tail))


def count_enrolment_by_day(
    unit: np.ndarray, treated: np.ndarray, day: np.ndarray, day_count: int
) -> list[Enrolment]:
    """Return the cumulative enrolment after each of the first `day_count` days."""
    codes, distinct_units = pd.factorize(np.asarray(unit))
    first_day = np.full(2 * len(distinct_units), day_count, dtype=np.int16)
    np.minimum.at(first_day, 2 * codes + np.asarray(treated, dtype=bool), day.astype(np.int16))
    control, treatment = first_day[0::2], first_day[1::2]
    counts = [
        np.bincount(first_days, minlength=day_count)[:day_count].cumsum().tolist()
        for first_days in (control, treatment, np.maximum(control, treatment))
    ]
    return [Enrolment(*day_counts) for day_counts in zip(*counts, strict=True)]
