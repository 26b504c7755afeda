"""The `importance:` options, and the table of importance values."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.importance.drop_column import compute_drop_column_importance
from featureproof.transforms.importance.grouping import group_correlated_columns
from featureproof.transforms.importance.permutation import compute_permutation_importance
from featureproof.transforms.models.learners import Predictor
from featureproof.transforms.models.learners.matrix_encoding import require_columns
from featureproof.transforms.selection import SelectionContext

ImportanceMethod = Literal["permutation", "drop_column", "shap"]
DEFAULT_METHODS: list[ImportanceMethod] = ["permutation", "shap"]


class ImportanceOptions(Options):
    """How the importance of each column is measured."""

    methods: OneOrMore[ImportanceMethod] = Field(default=DEFAULT_METHODS)
    """Any of `permutation`, `shap` and `drop_column`, which refits the model once per group."""
    repeats: int = Field(default=5, ge=1, le=100)
    """How many times each group is shuffled."""
    group_above: float | None = Field(default=0.8, gt=0, lt=1)
    """Columns whose rank correlation exceeds this are shuffled and dropped together. Null disables it."""
    max_rows: int = Field(default=20_000, ge=100)
    """Measure on a deterministic sample of at most this many holdout rows."""
    max_shap_rows: int = Field(default=1000, ge=100)
    """The maximum number of rows for SHAP, which costs far more per row."""
    max_refit_rows: int = Field(default=100_000, ge=100)
    """The maximum number of training rows for each refit of `drop_column`."""
    seed: int = Field(default=0, ge=0)
    """Seeds the shuffles."""


def measure_importance(
    options: ImportanceOptions, predictor: Predictor, matrix: pd.DataFrame, context: SelectionContext
) -> pd.DataFrame:
    """Return one row per column of `predictor`, measured on the holdout rows of `context`.

    The result has `column`, `group` (the group's first column), `gain` (a share), and `METHOD_mean` and
    `METHOD_spread` for each method. Permutation and drop-column means are loss increases for the whole group,
    in the metric's units. Their spreads are the standard deviation over repeats and the standard error. SHAP
    has the mean and standard deviation of the absolute contribution. `predictor` must not have been trained
    on the holdout rows.
    """
    require_columns(predictor.columns, matrix.columns)
    matrix = matrix[predictor.columns]
    holdout_mask = sample_rows(context.holdout_mask, options.max_rows)
    holdout_matrix = matrix[holdout_mask]
    rows = predictor.encoding.transform(holdout_matrix)
    groups = group_correlated_columns(holdout_matrix, context, options.group_above)
    group_index_by_column = {name: index for index, group in enumerate(groups) for name in group}
    group_indices = np.array([group_index_by_column[name] for name in predictor.columns], np.intp)

    gains = np.array(list(predictor.compute_gains().values()))
    table = pd.DataFrame(
        {"column": predictor.columns, "group": [groups[index][0] for index in group_indices]}
    )
    table["gain"] = gains / (gains.sum() or 1.0)
    for method in options.methods:
        if method == "permutation":
            generator = np.random.default_rng(options.seed)
            permutations = np.array([generator.permutation(rows.row_count) for _ in range(options.repeats)])
            loss_increases = compute_permutation_importance(
                predictor, rows, context.label[holdout_mask], context.task, groups, permutations
            )
            mean, spread = (
                loss_increases.mean(axis=1)[group_indices],
                loss_increases.std(axis=1)[group_indices],
            )
        elif method == "drop_column":
            refit_inputs = context.sample_rows(matrix, options.max_refit_rows)
            group_results = compute_drop_column_importance(
                *refit_inputs, groups, holdout_matrix, context.label[holdout_mask]
            )
            mean, spread = group_results[group_indices].T
        else:
            sample = rows.filter_rows(sample_rows(rows.row_count, options.max_shap_rows))
            magnitudes = np.abs(
                predictor.compute_shap_values(sample)[:, :-1]
            )  # the last column is the base value
            mean, spread = magnitudes.mean(axis=0), magnitudes.std(axis=0)
        table[f"{method}_mean"], table[f"{method}_spread"] = mean, spread
    return table
