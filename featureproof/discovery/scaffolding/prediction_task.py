"""Rendering the `question:` block of a generated project file, and choosing its replay dates."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from math import ceil
from typing import Any

from featureproof.config.experiment import ExperimentOptions
from featureproof.config.yaml_formatting import format_comment, format_mapping_entry
from featureproof.discovery.scaffolding.answers import Answers, arrives_late, parse_period
from featureproof.discovery.scaffolding.labels import LabelDraft
from featureproof.discovery.scaffolding.prompts import InitOptions, parse_flag
from featureproof.discovery.scaffolding.table_structure import TableStructure
from featureproof.stats.estimate import MIN_UNITS
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.timestamps import is_finite_timestamp, parse_timestamps, to_datetime

ACTIVE_HORIZONS = 6
"""An entity gets prediction rows for this many label windows after its last event."""
DAYS_PER_WEEK = 7
MIN_RANDOMIZATION_UNITS = 5 * MIN_UNITS


@dataclass(frozen=True, eq=False)
class TaskScaffold:
    answers: Answers
    init_options: InitOptions

    @cached_property
    def rows_table(self) -> str | None:
        """The source of prediction rows: the table with the most entities, then with the most rows.

        A table of rare events, such as failures, would give rows only for entities with a recent event.
        """
        answers, label = self.answers, self.answers.label
        if label and (label.column or "no_event_in" in label.entry or self.init_options.after_each):
            return label.table
        timed_tables = [
            structure
            for name, structure in answers.structures.items()
            if structure.has_columns(answers.entity)
            and (answers.get_event_time_column(name) or "known_at" in answers.availability[name])
        ]
        return max(timed_tables, key=self._count_entities_and_rows).name if timed_tables else None

    def _count_entities_and_rows(self, structure: TableStructure) -> tuple[int, int]:
        entities = structure.source.frame[self.answers.entity]
        return len(entities.drop_duplicates()), len(entities)

    @property
    def randomization_unit(self) -> str | None:
        """The first column of a composite entity, if it has enough distinct values for an A/B test."""
        entity = self.answers.entity
        if len(entity) == 1 or not self.rows_table:
            return None
        profile = self.answers.structures[self.rows_table].source.columns[entity[0]]
        return profile.name if profile.distinct_count >= MIN_RANDOMIZATION_UNITS else None

    @property
    def horizon(self) -> Duration:
        label = self.answers.label
        return Duration(label.entry.get("within", "30d") if label else "30d")

    @cached_property
    def rows_entry(self) -> dict[str, Any] | None:
        """The options of `question.rows`, or `None` if no table can supply rows."""
        answers, init_options = self.answers, self.init_options
        label_column = answers.label and answers.label.column
        if init_options.every and init_options.after_each:
            raise FeatureproofError("--every and --after-each are mutually exclusive. Remove one.")
        if label_column and (init_options.every or init_options.after_each or init_options.within):
            raise FeatureproofError(
                "With a label column, the table's rows are the prediction rows, so --every, "
                "--after-each and --within do not apply. Remove them."
            )
        if not self.rows_table:
            return None
        if label_column:
            return {"table": self.rows_table, "as_of": answers.get_event_time_column(self.rows_table)}
        if init_options.after_each:
            return {
                "table": self.rows_table,
                "after_each": parse_flag("--after-each", init_options.after_each, parse_period),
            }
        default_interval = "7d" if self.horizon.days >= DAYS_PER_WEEK else "1d"
        rows = {
            "table": self.rows_table,
            "every": parse_flag("--every", init_options.every or default_interval, parse_period),
        }
        if answers.get_event_time_column(self.rows_table) and not answers.structures[
            self.rows_table
        ].is_dimension_table(answers.entity):
            rows["active_within"] = f"{max(ceil(ACTIVE_HORIZONS * self.horizon.days), 4 * DAYS_PER_WEEK)}d"
        return rows

    def render_block(self) -> Iterator[str]:
        entity, label = self.answers.entity, self.answers.label
        yield "question:"
        yield format_mapping_entry(
            "entity", entity if len(entity) > 1 else entity[0], 1, "what a prediction is for"
        )
        if self.rows_entry:
            yield format_mapping_entry("rows", self.rows_entry, 1, "the prediction times")
        if not label:
            yield from format_comment(
                "TO ANSWER (--label WHAT): what is predicted? Fill in `label`, as in:", 1
            )
            example = {"no_event_in": self.rows_table or "TABLE", "within": "30d"}
            yield f"  # {format_mapping_entry('label', example)}"
        elif missing_option := self._describe_missing_option(label):
            yield from format_comment(f"TO ANSWER {missing_option}", 1)
        yield format_mapping_entry("label", label.entry if label else {}, 1)

    def choose_replay_dates(self) -> tuple[date, date] | None:
        """Return the first and last date of a weekly replay that ends with the data.

        The range is long enough for a live test to finish, but at most half of the data's time range.
        """
        label = self.answers.label
        if not label or not (column := self.answers.get_event_time_column(label.table)):
            return None
        timestamps = parse_timestamps(
            self.answers.structures[label.table].get_values(column), self.init_options.timezone, column
        ).start
        timestamps = timestamps[is_finite_timestamp(timestamps)]
        if not len(timestamps):
            return None
        first_date, last_date = (
            to_datetime(int(bound), self.init_options.timezone).date()
            for bound in (timestamps.min(), timestamps.max())
        )
        delays = [label.entry.get(name) for name in ("within", "delay", "settles_after")]
        delays.append(self.answers.availability[label.table].get("delay"))
        test_days = ExperimentOptions().max_duration.days + sum(
            Duration(delay).days for delay in delays if delay
        )
        week_count = min(
            ceil(test_days / DAYS_PER_WEEK) + 1, (last_date - first_date).days // 2 // DAYS_PER_WEEK
        )
        return last_date - timedelta(weeks=week_count), last_date

    def _describe_missing_option(self, label: LabelDraft) -> str | None:
        if label.column:
            if not label.entry.keys() & {"known_at", "delay"}:
                return "(--settles WHEN): add the label's `known_at: COLUMN` or `delay`."
        elif "within" not in label.entry:
            return "(--within SPAN): add the outcome window, such as `within: 30d`."
        elif arrives_late(self.answers.availability[label.table]) and "settles_after" not in label.entry:
            return "(--settles SPAN): add the wait for late rows, as `settles_after`."
        return None
