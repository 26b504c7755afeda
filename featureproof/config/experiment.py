"""The `experiment:` and `ablation:` blocks."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from featureproof.config.prediction_task import OutcomeWindow, PositiveDuration
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.core.sql import Sql
from featureproof.transforms.kinds.window import Window

DEFAULT_MIN_DAYS = 7


def _validate_whole_days(duration: Duration) -> Duration:
    if not duration.days.is_integer() or not 1 <= duration.days <= 3660:
        raise ValueError(
            f"{duration} is invalid, since interim analyses are daily. Give whole days, from 1d to 3660d"
        )
    return duration


Days = Annotated[Duration, AfterValidator(_validate_whole_days)]


class Outcome(OutcomeWindow):
    """A business outcome, counted once per unit from its first exposure."""

    of: str
    """A table, or `table.column`."""
    stat: Literal["count", "sum", "mean", "any"]
    """`any` is a conversion: whether the unit had an event. `mean` is the ratio of sum to count."""
    within: PositiveDuration
    """How long after a unit's first exposure its events count."""
    settles_after: Duration | None = None
    """How long to wait for late rows and corrections. By default the label's `settles_after`."""
    better: Literal["higher", "lower"]
    """The direction of improvement."""
    per: str | None = None
    """Makes it a ratio: divides by the count of this table's rows, or the sum of this `table.column`."""
    cap: float | Annotated[str, Field(pattern=r"^p\d\d?(\.\d+)?$")] | None = None
    """An upper limit on each unit's value: a number, or a percentile such as `p99`. For a ratio, a capped
    unit's denominator shrinks in proportion."""

    @model_validator(mode="after")
    def _validate_stat(self) -> Self:
        if self.stat in ("sum", "mean") and "." not in self.of:
            raise ValueError(f"`{self.stat}` needs a column. Write `of: {self.of}.COLUMN`")
        if self.stat == "mean" and self.per:
            raise ValueError("`mean` is a ratio already. Use `stat: sum` with `per`")
        return self

    def build_windows(self, unit: list[str]) -> list[Window]:
        """Return the numerator's window and, for a ratio, the denominator's, joined on `unit` by default."""
        windows = [self.to_window(self.of, "sum" if self.stat in ("sum", "mean") else "count")]
        if self.stat == "mean":
            windows.append(self.to_window(self.of, "count"))
        if self.per:
            denominator = self.to_window(self.per, "sum" if "." in self.per else "count")
            windows.append(denominator.model_copy(update={"where": None}))
        by = {name: name for name in unit} if self.by is None else self.by
        return [window.model_copy(update={"by": by}) for window in windows]


class Guardrail(Outcome):
    """An outcome that the candidate must not harm."""

    tolerate: float = Field(ge=0, allow_inf_nan=False)
    """How much worse it may get, as a share of its value in the champion's arm."""


class Assignments(Options):
    """A table of arm assignments from an external experiment platform."""

    table: str
    """The table, which must have the unit's columns. Its `happened_at`, if any, is the exposure time."""
    arm: str
    """The column that holds the two arms."""
    control: str | int | bool
    """The value that marks the champion's arm."""
    candidate: str | None = None
    """A column that names the candidate, where the table holds several tests."""
    where: Sql | None = None
    """Only the rows for which this condition holds."""


class ExperimentOptions(Options):
    """How a candidate that won offline is tested live."""

    design: Literal["auto", "split", "shadow"] = "auto"
    """`split` serves each unit by its own arm. `shadow` scores each row with both and serves the champion.
    `auto` is `split` if there is a `metric`, a guardrail or `assignments`, and otherwise `shadow`."""
    unit: OneOrMore[str] | None = None
    """The rows' columns that are randomised and clustered on; the entity by default."""
    share: float = Field(default=0.5, gt=0, lt=1)
    """One challenger's share of the units in a `split` test. Concurrent arms may each get less."""
    min_duration: Days | None = None
    """The minimum enrolment period before a win. By default 7d, or `max_duration` if that is less."""
    max_duration: Days = Duration("28d")
    """The maximum enrolment period. If it is not set, a test that would lack power is planned for longer."""
    alpha: float = Field(default=0.05, ge=1e-9, lt=0.5)
    """The one-sided false-positive rate, over all interim analyses. The ablation uses it too."""
    claim: Literal["long_run", "test_period"] = "long_run"
    """What a win must show. `long_run` allows for the variation of the offline gain over time. `test_period`
    shows a gain on the days of the test: it decides sooner, and can promote a gain that does not last."""
    metric: Outcome | None = None
    """The primary metric of a `split` test; by default the model's loss on the rows that it served."""
    guardrails: dict[str, Guardrail] = {}
    """Outcomes that must be shown to be non-inferior before a candidate can win."""
    score_within: PositiveDuration | None = None
    """A score is evidence only if logged within this span of its `as_of`. By default 1d, or less for labels
    that settle sooner."""
    assignments: Assignments | None = None
    """Reads the arms from your own table, instead of assigning them by hash."""

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        for name in ("metric", "guardrails", "assignments"):
            if self.design == "shadow" and getattr(self, name):
                raise ValueError(f"`shadow` never serves the challenger, so `{name}` needs `design: split`")
        if self.min_days > self.max_duration.days:
            raise ValueError(f"min_duration ({self.min_duration}) is over max_duration. Shorten it")
        return self

    def with_default_settles_after(self, duration: Duration) -> Self:
        """Return a copy with `duration` as the `settles_after` of each outcome that has none."""

        def apply_default(outcome: Outcome) -> Outcome:
            return outcome.model_copy(update={"settles_after": outcome.settles_after or duration})

        guardrails = {name: apply_default(outcome) for name, outcome in self.guardrails.items()}
        return self.model_copy(
            update={"metric": self.metric and apply_default(self.metric), "guardrails": guardrails}
        )

    @property
    def resolved_design(self) -> Literal["split", "shadow"]:
        if self.design != "auto":
            return self.design
        return "split" if self.metric or self.guardrails or self.assignments else "shadow"

    @property
    def has_fixed_duration(self) -> bool:
        """Whether `max_duration` was set, so that no longer test may be planned."""
        return "max_duration" in self.model_fields_set

    @property
    def min_days(self) -> int:
        return int(
            self.min_duration.days if self.min_duration else min(DEFAULT_MIN_DAYS, self.max_duration.days)
        )

    @property
    def outcomes(self) -> dict[tuple[str, ...], Outcome]:
        """The metric and the guardrails, by config path within the `experiment:` block."""
        outcomes: dict[tuple[str, ...], Outcome] = {("metric",): self.metric} if self.metric else {}
        return outcomes | {("guardrails", name): outcome for name, outcome in self.guardrails.items()}


class AblationOptions(Options):
    """What a candidate must show offline."""

    min_gain: float = Field(default=0.002, ge=0, lt=1)
    """The minimum loss reduction that qualifies for a live test, as a share of the champion's loss."""
