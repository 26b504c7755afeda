"""The clauses of the kind contract. Each check raises `ContractViolationError`.

Each check assumes that those before it in `CONTRACT_CHECKS` have passed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from featureproof.testing.harness import (
    FEATURE_NAME,
    TRAINING_ROWS,
    ContractViolationError,
    KindHarness,
    describe_difference,
    to_value_lists,
)
from featureproof.testing.sample import CONTENTS, ENTITY, TABLE_DECLARATIONS, VALUE_COLUMNS
from featureproof.transforms.core.columns import is_number, is_time
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.engine.scope import FittedStates, Scope
from featureproof.transforms.models.learners.matrix_encoding import is_category


def check_declared_outputs(harness: KindHarness) -> None:
    try:
        trained = harness.trained
    except FeatureproofError as error:
        raise ContractViolationError(
            f"it does not run on the sample, which holds {CONTENTS}. {error}"
        ) from error
    _require_valid_output(harness, trained.frame, TRAINING_ROWS, trained.frame)
    _require_valid_output(
        harness, harness.serving_scope.compute_feature(FEATURE_NAME), len(harness.sample.rows), trained.frame
    )
    for state in ({}, trained.states.get(FEATURE_NAME, {})):
        with _add_error_context(
            "asked for its `notes`" + ("" if state else " with an empty state, as `check` does")
        ):
            harness.kind.notes(harness.feature_inputs.graph, state)


def check_declared_inputs(harness: KindHarness) -> None:
    source_edges = harness.feature_inputs.graph.get_source_edges([FEATURE_NAME])

    def drop_undeclared_columns(table: str, frame: pd.DataFrame) -> pd.DataFrame:
        declared_columns = {edge.column for edge in source_edges if (edge.name or edge.source) == table}
        return frame.drop(
            columns=[column for column in VALUE_COLUMNS[table] if column not in declared_columns]
        )

    tables = {name: drop_undeclared_columns(name, harness.sample.tables[name]) for name in TABLE_DECLARATIONS}
    data = replace(harness.sample, tables=tables, rows=drop_undeclared_columns("row", harness.sample.rows))
    with _add_error_context("given only the columns that its `references` list"):
        retrained = harness.fit_kind(data)
    _require_equal_values(
        harness.trained.frame,
        retrained.frame,
        "on training again with the same rows, and only the columns that its `references` list,",
        "Seed anything random, and list all that it reads.",
    )


def check_batch_independence(harness: KindHarness) -> None:
    batch, rows = harness.serving_scope.compute_feature(FEATURE_NAME), harness.sample.rows
    null_rows = sorted({int(rows[column].isna().argmax()) for column in VALUE_COLUMNS["row"]})
    single_rows = [[row] for row in [*null_rows, *range(37, len(rows), 90)]]
    for indices in [*single_rows, [*range(len(rows) - 1, 0, -7), 5, 5]]:
        scope = Scope(
            harness.feature_inputs, rows.iloc[indices].reset_index(drop=True), harness.serving_scope.fit
        )
        _require_equal_values(
            batch.iloc[indices],
            scope.compute_feature(FEATURE_NAME),
            "when a row is scored without the rest of its batch,",
            "Learn from other rows in `fit`, and never in `compute`.",
        )


def check_point_in_time(harness: KindHarness) -> None:
    scope, hint = harness.serving_scope, "Read tables through `scope.column`, which keeps to the time rule."
    for timestamp in scope.as_of[10::45]:
        context = "when all that became known from a row's `as_of` on is removed,"
        batch = scope.compute_feature(FEATURE_NAME).iloc[np.flatnonzero(scope.as_of <= timestamp)]
        _require_equal_values(
            batch, scope.truncate_at(timestamp).compute_feature(FEATURE_NAME), context, hint
        )
    truncated = harness.fit_kind(harness.sample, scope.truncate_at(scope.as_of[TRAINING_ROWS - 1]).world)
    context = "when it is trained without what became known after the last training row,"
    _require_equal_values(harness.trained.frame, truncated.frame, context, hint)


def check_label_isolation(harness: KindHarness) -> None:
    for row in (20, TRAINING_ROWS // 2, TRAINING_ROWS - 1):
        label = harness.sample.label.copy()
        label[row] = 1 - label[row]
        _require_equal_values(
            harness.trained.frame.iloc[[row]],
            harness.fit_kind(replace(harness.sample, label=label)).frame.iloc[[row]],
            "when a training row's own label is flipped,",
            "Override `compute_for_training` to give each row a value learned from other rows.",
        )


def check_state_round_trip(harness: KindHarness) -> None:
    restored_values = harness.serve_in_new_process(harness.features, harness.trained.states)
    if difference := describe_difference(
        to_value_lists(harness.serving_scope.compute_feature(FEATURE_NAME)), restored_values
    ):
        raise ContractViolationError(
            f"in the new process, {difference}. Keep all that `fit` learns in the state it returns, "
            "with text for keys, "
            "and avoid Python's `hash`, which differs in each process."
        )


def check_edge_cases(harness: KindHarness) -> None:
    data, baseline = harness.sample, harness.trained
    nulls = data.with_values(lambda column: column.mask(np.ones(len(column), bool)))
    unknown_entities = data.rows.assign(**{ENTITY: data.rows[ENTITY] + 10**6})
    serving_cases = {
        "only nulls": nulls,
        "values that training never saw": data.with_values(_make_unseen_values),
        "entities that no table knows": replace(data, rows=unknown_entities),
        "zero rows": replace(data, rows=data.rows.head(0), label=data.label[:0]),
    }
    for description, edge_case in serving_cases.items():
        with _add_error_context(f"served {description}"):
            _require_valid_output(
                harness,
                harness.compute_serving_values(edge_case, baseline.states),
                len(edge_case.rows),
                baseline.frame,
            )

    constant = data.with_values(lambda column: column.dropna().iloc[[0] * len(column)].reset_index(drop=True))
    training_cases = {
        "a constant column": (constant, TRAINING_ROWS),
        "only nulls": (nulls, TRAINING_ROWS),
        "zero rows": (data, 0),
    }
    for description, (edge_case, rows) in training_cases.items():
        # Without any training values, a `FeatureproofError` is acceptable.
        allowed_errors = () if edge_case is constant else (FeatureproofError,)
        with _add_error_context(f"trained on {description}"), suppress(*allowed_errors):
            trained = harness.fit_kind(edge_case, rows=rows)
            _require_valid_output(harness, trained.frame, rows, trained.frame)
            later = Scope(harness.feature_inputs, data.rows, FittedStates(trained.states)).compute_feature(
                FEATURE_NAME
            )
            _require_valid_output(harness, later, len(data.rows), trained.frame)


CONTRACT_CHECKS: dict[str, Callable[[KindHarness], None]] = {
    "outputs are as declared": check_declared_outputs,
    "the same declared inputs give the same values": check_declared_inputs,
    "a row scored alone equals that row in a batch": check_batch_independence,
    "data known later changes no earlier row": check_point_in_time,
    "a row's own label cannot move its own value": check_label_isolation,
    "saved state reproduces the values in a new process": check_state_round_trip,
    "nulls, unseen values, a constant column and zero rows all work": check_edge_cases,
}


def _make_unseen_values(column: pd.Series) -> pd.Series:
    if is_time(column):
        return column + pd.Timedelta(days=9_000)
    return column * np.resize([1e6, -1e6, 0], len(column)) if is_number(column) else "Ünseen " + column


@contextmanager
def _add_error_context(context: str) -> Iterator[None]:
    try:
        yield
    except ContractViolationError as violation:
        raise ContractViolationError(f"when {context}, {violation}") from None
    except Exception as error:
        raise ContractViolationError(f"when {context}, it raised {type(error).__name__}: {error}") from error


def _require_equal_values(before: pd.DataFrame, after: pd.DataFrame, context: str, hint: str) -> None:
    if difference := describe_difference(to_value_lists(before), to_value_lists(after)):
        raise ContractViolationError(f"{context} {difference}. {hint}")


def _require_valid_output(
    harness: KindHarness, frame: pd.DataFrame, row_count: int, training_frame: pd.DataFrame
) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise ContractViolationError(f"`compute` returned a {type(frame).__name__}. Return a DataFrame.")
    if not frame.index.equals(pd.RangeIndex(row_count)):
        raise ContractViolationError(
            f"its {len(frame)} rows are not the scope's {row_count}, in order. "
            "Keep the index of `scope.rows`."
        )
    columns, declared = list(frame.columns), harness.kind.outputs(FEATURE_NAME)
    if declared is not None and columns != declared:
        raise ContractViolationError(
            f"its columns are {columns[:8]}, but `outputs` says {declared[:8]}. Make them agree."
        )
    if columns != list(training_frame.columns) or not frame.columns.is_unique:
        raise ContractViolationError(
            "its columns repeat, or are not those of training. Take them from the state."
        )
    for name, column in frame.items():
        if name != FEATURE_NAME and not str(name).startswith(f"{FEATURE_NAME}_"):
            raise ContractViolationError(
                f'it has a column "{name}". Start each with the feature\'s `name` and an underscore.'
            )
        if not (is_number(column) or is_category(column.dtype) or is_time(column)):
            raise ContractViolationError(f"{name} holds {column.dtype} values. Return numbers or text.")
        if is_number(column) and np.isinf(column.to_numpy(np.float64, na_value=np.nan)).any():
            raise ContractViolationError(f"{name} holds an infinity. Give NaN for an undefined value.")
