"""The `question:` block, which defines the prediction task: entity, prediction rows, label and metric."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.core.sql import Sql
from featureproof.transforms.engine.joins import By
from featureproof.transforms.kinds.window import Statistic, Window
from featureproof.transforms.models.metrics import MetricName
from featureproof.transforms.models.task import create_task


def require_positive_duration(duration: Duration) -> Duration:
    if not duration.microseconds:
        raise ValueError(f"{duration} is a zero duration. Write a span above zero, such as 7d")
    return duration


def _validate_datetime(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f'"{text}" is not a date. Write it like 2025-01-06 or 2025-01-06 09:00') from None
    return text


PositiveDuration = Annotated[Duration, AfterValidator(require_positive_duration)]


def _require_exactly_one(options: Options, *names: str) -> str:
    """Return which of the options `names` is set. Raises unless exactly one is."""
    given = [name for name in names if getattr(options, name) is not None]
    if len(given) != 1:
        choices = ", ".join(f"`{name}`" for name in names)
        raise ValueError(f"needs exactly one of {choices}, and has {' and '.join(given) or 'none'}")
    return given[0]


def _reject_options(options: Options, required_option: str, *names: str) -> None:
    """Raise if any of the options `names` is set, since they are valid only with `required_option`."""
    for name in names:
        if getattr(options, name) is not None:
            raise ValueError(f"`{name}` goes only with {required_option}. Remove it")


class RowOptions(Options):
    """The prediction rows: which entities are scored, and at which times."""

    table: str
    """The table that the entities come from."""
    every: PositiveDuration | None = None
    """A grid: at each such step, a row for every entity known by then."""
    as_of: str | None = None
    """Instead of `every`: the table's own rows, each with this column as its prediction time."""
    after_each: PositiveDuration | None = None
    """Instead of `every`: a row at the end of each such period, for each entity with an event in it."""
    since: Annotated[str, AfterValidator(_validate_datetime)] | None = None
    """The first `as_of`, and the origin of a grid. By default a grid is aligned to a Monday."""
    active_within: PositiveDuration | None = None
    """With `every`: only entities with an event this recently."""
    where: Sql | None = None
    """Only the table's rows for which this condition holds."""

    @model_validator(mode="after")
    def _validate_row_source(self) -> Self:
        if _require_exactly_one(self, "every", "as_of", "after_each") != "every":
            _reject_options(self, "`every`", "active_within")
        return self


class OutcomeWindow(Options):
    """A forward-looking window over a table's events, shared by labels and business outcomes."""

    within: PositiveDuration | None = None
    """The length of the window `[as_of, as_of + within)`."""
    where: Sql | None = None
    """Counts only the events for which this condition holds."""
    by: By | None = None
    """The join columns, where they are not the entity's (for an outcome, the unit's)."""
    settles_after: Duration | None = None
    """How long to wait for late rows and corrections. Required where the table has `known_at`."""

    def to_window(self, of: str, stat: str) -> Window:
        """Return the backward-looking `Window` with the same length, filter and join."""
        return Window.model_construct(
            of=of, stats=[stat], over=[str(self.within)], where=self.where, by=self.by
        )


class LabelOptions(OutcomeWindow):
    """The target that the model learns to predict."""

    event_in: str | None = None
    """A table: the label is 1 where it has an event `within` the span."""
    no_event_in: str | None = None
    """A table: the label is 1 where it has none."""
    of: str | None = None
    """`table.column`: the label is a `stat` of its values `within` the span."""
    stat: Statistic | None = None
    """With `of`: a window statistic, such as `sum`. A row where it is null is left out."""
    column: str | None = None
    """A column of the rows' own table, which holds the label."""
    known_at: str | None = None
    """With `column`: the column that says when the label became known."""
    delay: Duration | None = None
    """With `column`, in place of `known_at`: the label is known this long after `as_of`."""

    @model_validator(mode="after")
    def _validate_label_source(self) -> Self:
        kind = _require_exactly_one(self, "event_in", "no_event_in", "of", "column")
        if kind != "of":
            _reject_options(self, "`of`", "stat")
        if kind == "column":
            _reject_options(self, "a label over a span", "within", "where", "by", "settles_after")
            _require_exactly_one(self, "known_at", "delay")
            return self
        _reject_options(self, "`column`", "known_at", "delay")
        if not self.within:
            raise ValueError("needs `within`, such as `within: 30d`")
        if self.of and not self.stat:
            raise ValueError("needs `stat`, such as `stat: sum`")
        if self.stat and self.stat.startswith(("since", "decayed")):
            raise ValueError(f"`{self.stat}` counts back from `as_of`, and a label looks ahead. Use another")
        if self.of and self.stat != "count" and "." not in self.of:
            raise ValueError(f"`{self.stat}` needs a column. Write `of: {self.of}.COLUMN`")
        return self

    @property
    def events(self) -> Window | None:
        """The window over the label's events; `None` for a label column."""
        of = self.event_in or self.no_event_in or self.of
        return self.to_window(of, self.stat or "count") if of else None


class PredictionTask(Options):
    """What is predicted. `entity` alone is enough to compute features that read no label."""

    entity: OneOrMore[str]
    """The column, or columns, that identify the subject of a prediction."""
    rows: RowOptions | None = None
    """The prediction rows: which entities are scored, and when."""
    label: LabelOptions | None = None
    """The target to predict."""
    metric: MetricName | None = None
    """`log_loss` or `auc` for a binary label; `rmse` or `mae` for a numeric one. By default the first of
    each."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        label = self.label
        if label and label.column and self.rows and not self.rows.as_of:
            raise ValueError("a label `column` needs rows of the same table. Give `rows` an `as_of` column")
        if (
            label
            and (label.event_in or label.no_event_in)
            and self.metric
            and not create_task(self.metric).classes
        ):
            raise ValueError(
                f"{self.metric} is for numbers, and this label is yes or no. Use log_loss or auc"
            )
        if len(set(self.entity)) < len(self.entity) or "as_of" in self.entity:
            raise ValueError("`entity` must name different columns, and none of them `as_of`")
        return self

    @property
    def required_rows(self) -> RowOptions:
        """`rows`. Raises `FeatureproofError` if the project file has none."""
        if self.rows is None:
            raise FeatureproofError("question: has no `rows`, which define the prediction times. Add them.")
        return self.rows

    def resolve_metric(self, labels: Any) -> MetricName:
        """Return `metric`, or its default: `log_loss` if the label is binary, else `rmse`.

        A label column is binary if `labels` holds only 0 and 1. Raises if `metric` is for classification and
        `labels` has another value.
        """
        non_binary = labels[create_task("log_loss").find_invalid_labels(labels)]
        if self.metric and create_task(self.metric).classes and len(non_binary):
            raise FeatureproofError(
                f"metric is {self.metric}, which needs labels of 0 or 1, but {len(non_binary):,} of "
                f"{len(labels):,} have another value, such as {non_binary[0]:g}. For a number, use rmse or "
                "mae. For more than two classes, define a label that is 1 for one class and 0 for the rest."
            )
        if self.metric:
            return self.metric
        numeric = self.label and (self.label.of or len(non_binary))
        return "rmse" if numeric else "log_loss"
