"""The rows and tables available to the search, which exclude every row that the ablation tests on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from featureproof.config.definition import ColumnUse, ModelDefinition
from featureproof.config.validation import reveals_label
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.datasets.prediction_rows import KNOWN
from featureproof.discovery.profiling.columns import find_unusable_columns
from featureproof.evaluation.leakage_screen import screen_column
from featureproof.io.read import read_table
from featureproof.registry.project_state import ProjectState
from featureproof.stats.estimate import MIN_DAYS, MIN_UNITS
from featureproof.training.folds import MIN_TRAINING_ROWS, iter_forward_folds
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.durations import DAY, HOUR, SECOND
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.engine.graph import Edge
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import FittedStates, Scope

VALIDATION_SHARE = 0.3

LogFunction = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class SearchDataset:
    """A sample of the older labelled rows, with the tables truncated at its last `as_of`."""

    definition: ModelDefinition
    baseline: ModelDefinition
    """The champion's definition, or that of `features:` before there is a champion."""
    examples: TrainingSet
    is_validation: Mask
    """Marks the newest rows. They are used to measure gains, never to fit or rank."""

    @classmethod
    def from_state(
        cls, state: ProjectState, run_timestamp: int, max_rows: int, log: LogFunction
    ) -> SearchDataset:
        plan = state.plan
        if not (plan.merged_definition.question.rows and plan.merged_definition.question.label):
            raise FeatureproofError("question: a search needs `rows` and `label` to learn from. Add them.")
        all_examples = TrainingSet.from_dataset(_load_all_columns(state, run_timestamp, log), plan.unit)
        is_searchable, _ = next(
            iter_forward_folds(all_examples, 1, None), (np.zeros(len(all_examples), bool), None)
        )
        is_training, is_validation = _split_by_time(all_examples, is_searchable)
        max_validation_rows = int(max_rows * VALIDATION_SHARE)
        is_validation = sample_rows(is_validation, max_validation_rows)
        is_sampled = sample_rows(is_training, max_rows - int(is_validation.sum())) | is_validation
        examples = all_examples.take_rows(is_sampled)
        examples = replace(examples, scope=examples.scope.truncate_at(int(examples.scope.as_of.max())))
        return cls(plan.merged_definition, plan.baseline_definition, examples, is_validation[is_sampled])

    @cached_property
    def training_examples(self) -> TrainingSet:
        return self.examples.take_rows(~self.is_validation)

    @cached_property
    def champion_matrix(self) -> pd.DataFrame:
        """The champion's feature matrix for all rows, fitted on the training rows."""
        training_matrix = self.training_examples.compute_selected_matrix(self.baseline)
        validation_scope = self.examples.scope.take_rows(
            self.is_validation, FittedStates(self.training_examples.scope.fit.states)
        )
        return pd.concat(
            [training_matrix, validation_scope.compute_matrix(self.baseline.modelled)[list(training_matrix)]],
            ignore_index=True,
        )

    @property
    def rows_arrive_late(self) -> bool:
        """Whether most prediction rows come from table rows known an hour or more after `as_of`."""
        scope = self.examples.scope
        if KNOWN not in scope.rows:
            return False
        known_at = scope.rows[KNOWN].to_numpy()
        is_date_only = (known_at + 1) % SECOND == 0  # known at the last instant of its day
        return bool(np.mean(known_at >= scope.as_of + np.where(is_date_only, DAY, 0) + HOUR) > 0.5)

    def with_features(self, features: Mapping[str, Kind]) -> ModelDefinition:
        return replace(self.definition, features=self.definition.features | dict(features))


def build_scope(definition: ModelDefinition, examples: TrainingSet) -> Scope:
    """Return a scope that computes the features of `definition` for the rows of `examples`."""
    scope = examples.scope
    return Scope(replace(scope.world, graph=definition.graph), scope.rows)


def screen_for_leakage(values: pd.Series, examples: TrainingSet, is_undated: bool) -> str | None:
    """Return the leakage screen's reason for flagging `values`, or `None` if they pass."""
    return screen_column(values, examples.label, task=examples.task, undated=is_undated, unit=examples.unit)


def _split_by_time(examples: TrainingSet, is_searchable: Mask) -> tuple[Mask, Mask]:
    """Split the `is_searchable` rows into masks of training rows and later validation rows."""
    days = np.unique(examples.day[is_searchable])
    is_validation = is_searchable & np.isin(
        examples.day, days[-max(MIN_DAYS, int(len(days) * VALIDATION_SHARE)) :]
    )
    is_earlier = is_searchable & ~is_validation
    if is_earlier.sum() < MIN_TRAINING_ROWS or np.ptp(examples.label[is_earlier]) == 0:
        raise FeatureproofError(
            f"Too few rows to search. Of {len(examples):,} rows with a settled label, the newer half is "
            f"reserved for the ablation, which leaves {is_searchable.sum():,} on {len(days)} days. A search "
            f"needs {MIN_TRAINING_ROWS} rows with differing labels, and {MIN_DAYS} days after them. "
            "Add history, "
            "or give a later --night."
        )
    if (unit_count := len(np.unique(examples.unit[is_validation]))) < MIN_UNITS:
        raise FeatureproofError(
            f"The significance test needs {MIN_UNITS} units, but the validation rows have {unit_count}. "
            "Choose a finer `experiment.unit`, or add data."
        )
    # With overlapping label windows a model can score by memorizing entities, so leave a gap if possible.
    is_settled = is_earlier & examples.labels.is_usable_at(int(examples.scope.as_of[is_validation].min()) - 1)
    can_leave_gap = (
        is_settled.sum() >= max(MIN_TRAINING_ROWS, is_earlier.sum() / 3)
        and np.ptp(examples.label[is_settled]) > 0
    )
    return is_settled if can_leave_gap else is_earlier, is_validation


def _load_all_columns(state: ProjectState, run_timestamp: int, log: LogFunction) -> Dataset:
    reader = state.create_reader()
    definition, rows = reader.definition, reader.definition.question.required_rows

    def iter_column_uses(name: str) -> Iterator[ColumnUse]:
        table, frame = definition.tables[name], reader.read_table(name, all_columns=True)
        used_columns = {use.edge.column for use in reader.get_required_columns(name)}
        read_columns = partial(read_table, table, reader.directory, table=name, only_named=True)
        unusable_columns = find_unusable_columns(
            frame.drop(columns=used_columns, errors="ignore"), lambda names: read_columns(names=names)
        )
        for reason in unusable_columns.values():
            log(f"Leaving out {reason}")
        for column in [*(column for column in frame if column not in unusable_columns), *table.columns]:
            yield ColumnUse(Edge("table", name, column), ())
            if rows.as_of and name == rows.table and not reveals_label(definition, name, column):
                yield ColumnUse(Edge("row", column=column), ())

    full_reader = replace(
        reader, uses=[*reader.uses, *(use for name in definition.tables for use in iter_column_uses(name))]
    )
    return load_tables(
        LoadConfig(full_reader, state.home, run_timestamp), on_failure="ignore"
    ).create_dataset()
