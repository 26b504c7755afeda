"""What is fixed from offline data before a live test starts, and the data that a verdict still needs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `status` reads these records, and must start without NumPy
    import numpy as np


@dataclass(frozen=True)
class LabelCap:
    """A soft cap on the squared error, for heavy-tailed labels.

    The capped loss is the Bregman divergence whose curvature is `2 / (1 + |x - center| / scale) ** 2`. It is
    the squared error near `center`, and grows only linearly with an extreme label. Like the squared error,
    it is minimised by the conditional mean, whereas clipping labels would reward scores that are too low.
    """

    center: float
    scale: float

    def compute_losses(self, label: np.ndarray, scores: np.ndarray) -> np.ndarray:
        import numpy as np

        label, scores = (
            (np.asarray(values, np.float64) - self.center) / self.scale for values in (label, scores)
        )
        label_potential, score_potential = (np.abs(x) - np.log1p(np.abs(x)) for x in (label, scores))
        slope = scores / (1 + np.abs(scores))
        return 2 * self.scale**2 * (label_potential - score_potential - slope * (label - scores))

    def format_description(self) -> str:
        return f"a soft cap on values over {self.scale:.3g} from the median label"


@dataclass(frozen=True)
class TemporalVariation:
    """A component of the gain that all rows of a date share, as a first-order autoregression."""

    variance: float = 0.0
    correlation_days: float = 1.0
    """The lag at which the autocorrelation has fallen to 1/e."""

    def compute_mean_variances(self, daily_weights: np.ndarray) -> np.ndarray:
        """Return the component's variance in the weighted mean of the first 1, 2, ... days."""
        import numpy as np

        decay, variances = np.exp(-1 / self.correlation_days), np.zeros(len(daily_weights))
        earlier_weight = total_weight = quadratic_form = 0.0
        for day, weight in enumerate(daily_weights.tolist()):
            quadratic_form += weight * (weight + 2 * earlier_weight)
            earlier_weight, total_weight = decay * (earlier_weight + weight), total_weight + weight
            variances[day] = quadratic_form / total_weight**2 if total_weight else 0.0
        return self.variance * variances


@dataclass(frozen=True)
class AnalysisPlan:
    """The parameters of a live test's analysis. They do not change while the test runs."""

    max_days: int
    """The maximum enrolment period, which replaces `experiment.max_duration`."""
    cap: LabelCap | None = None
    variation: TemporalVariation | None = None
    """The allowance for variation over time. None for a business metric or `claim: test_period`."""


@dataclass(frozen=True)
class DataRequirement:
    """The size of the training set at which an underpowered candidate is evaluated again."""

    row_count: int = 0
    unit_count: int = 0

    def is_met(self, row_count: int, unit_count: int) -> bool:
        return row_count >= self.row_count and unit_count >= self.unit_count
