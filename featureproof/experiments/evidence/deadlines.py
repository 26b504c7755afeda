"""Deadlines and warnings for a live test whose evidence is missing, has stopped or does not settle."""

from dataclasses import dataclass

import numpy as np

from featureproof.config.experiment import ExperimentOptions
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.request_rows import get_row_key
from featureproof.experiments.evidence.selection import RowCounts
from featureproof.storage.records import LiveTest
from featureproof.transforms.core.durations import DAY, HOUR, SECOND, Duration
from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, Timestamps, to_datetime

WARNING_DELAY = 3 * DAY
"""How long evidence or an outcome may be overdue before a pipeline run warns."""
SETTLEMENT_TIMEOUT = 28 * DAY
"""How long a test waits for outcomes after its last one was expected."""
MAX_UNMATCHED_SHARE = 0.01
RETRY_ADVICE = "Then use `featureproof retry`."


@dataclass(frozen=True)
class Problem:
    message: str
    """What is wrong and what to change."""
    deadline: int = MAX_TIMESTAMP
    """When the test ends as inconclusive if the problem remains."""


@dataclass(frozen=True, eq=False)
class EvidenceMonitor:
    test: LiveTest
    options: ExperimentOptions
    dataset: Dataset
    counts: RowCounts

    def check_missing_evidence(self) -> Problem | None:
        """Return the problem of a test without any evidence, or None while no row is expected yet."""
        first_expected = self.test.started_at + self._get_row_interval()
        deadline = first_expected + self.options.max_duration.microseconds
        rows_were_excluded = self.counts.late or self.counts.not_enrolled
        if not rows_were_excluded and self.dataset.timestamp < min(deadline, first_expected + WARNING_DELAY):
            return None
        start = self._format_date(self.test.started_at)
        return Problem(f"No served row has counted as evidence since {start}. {self._get_advice()}", deadline)

    def check_evidence(self, as_of: Timestamps, settled_days: int) -> list[Problem]:
        """Return the problems of a test with evidence at `as_of`, whose first `settled_days` have settled."""
        now, first, last = self.dataset.timestamp, int(as_of.min()), int(as_of.max())
        enrolment_end = first + self.options.max_duration.microseconds
        problems = []
        if self.counts.unmatched > MAX_UNMATCHED_SHARE * len(as_of):
            problems.append(Problem(self._describe_unmatched()))
        gap = min(now, enrolment_end) - last - self._get_row_interval()
        # An assignments table dates a unit's first exposure only, and may hold every unit from the start.
        if gap >= WARNING_DELAY and not self.options.assignments:
            message = f"No served row has counted as evidence since {self._format_date(last)}."
            problems.append(Problem(f"{message} {self._get_advice()}"))
        elif self.counts.late > len(as_of):
            problems.append(Problem(self._get_advice()))
        wait, first_unsettled = get_settlement_wait(self.options, self.dataset), first + settled_days * DAY
        if first_unsettled < enrolment_end and now >= first_unsettled + DAY + wait + WARNING_DELAY:
            message = (
                f"The outcomes of the rows from {self._format_date(first_unsettled)} are overdue. "
                f"Check that these tables still receive rows: {', '.join(self._get_outcome_tables())}."
            )
            problems.append(Problem(message, enrolment_end + wait + SETTLEMENT_TIMEOUT))
        return problems

    def format_warning(self, problem: Problem) -> str:
        if problem.deadline == MAX_TIMESTAMP:
            return problem.message
        return f"{problem.message} Otherwise the test ends on {self._format_date(problem.deadline)}."

    def _get_advice(self) -> str:
        counts = self.counts
        if counts.late and counts.late >= counts.not_enrolled:
            return (
                f"{counts.late:,} of {counts.logged:,} rows were scored more than "
                f"{_format_duration(self.test.score_within)} from their `as_of`. Score rows as they occur, "
                "with `featureproof serve` or `score`, or raise `experiment.score_within`."
            )
        if counts.not_enrolled:
            cause = "`experiment.assignments` has no arm for" if self.options.assignments else "null is"
            return (
                f"In {counts.not_enrolled:,} of {counts.logged:,} rows, {cause} the unit. "
                "Send the columns of `experiment.unit`, and assign units before they are scored."
            )
        table = self.dataset.definition.question.required_rows.table
        return f"Check that {table} still receives rows, and that callers score with this home."

    def _describe_unmatched(self) -> str:
        definition = self.dataset.definition
        rows, key = definition.question.required_rows, get_row_key(definition)
        fix = f"Send {', '.join(key)}" if key else f"Declare a `key` for {rows.table} and send it"
        return (
            f"{self.counts.unmatched:,} requests match no row of {rows.table}, so they have no label. "
            f"{fix} with each request, or send the row's exact {rows.as_of} as `as_of`."
        )

    def _get_row_interval(self) -> int:
        """Return how long the next prediction row may normally take to appear."""
        definition = self.dataset.definition
        rows = definition.question.required_rows
        return _sum_durations(definition.tables[rows.table].delay if rows.as_of else rows.every)

    def _get_outcome_tables(self) -> list[str]:
        question = self.dataset.definition.question
        events = question.label.events if question.label else None
        sources = [events.of if events else question.required_rows.table]
        sources += [outcome.of for outcome in self.options.outcomes.values()]
        return list(dict.fromkeys(source.partition(".")[0] for source in sources))

    def _format_date(self, timestamp: int) -> str:
        return f"{to_datetime(timestamp, self.dataset.definition.timezone):%Y-%m-%d}"


def get_settlement_wait(options: ExperimentOptions, dataset: Dataset) -> int:
    """Return the normal time from `as_of` until the label and every business outcome have settled."""
    tables, due = dataset.definition.tables, dataset.labels.due
    observed = (due - dataset.scope.as_of)[due != MAX_TIMESTAMP]
    waits = [int(np.median(observed)) if len(observed) else 0]
    for outcome in options.outcomes.values():
        delay = tables[outcome.of.partition(".")[0]].delay
        waits.append(_sum_durations(outcome.within, outcome.settles_after, delay))
    return max(waits)


def _sum_durations(*durations: Duration | None) -> int:
    return sum(duration.microseconds for duration in durations if duration)


def _format_duration(microseconds: int) -> str:
    for unit, size in (("d", DAY), ("h", HOUR)):
        if microseconds % size == 0:
            return f"{microseconds // size}{unit}"
    return f"{microseconds // SECOND}s"
