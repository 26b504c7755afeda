"""Pruning hundreds of proposed columns to a shortlist, by their importance in a small LightGBM model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from featureproof.discovery.search.dataset import LogFunction, SearchDataset, build_scope, screen_for_leakage
from featureproof.discovery.search.proposal import FeatureProposal, collect_kinds
from featureproof.discovery.search.ranking import ColumnImportance, measure_column_importance
from featureproof.evaluation.leakage import find_future_static_dates, is_undated
from featureproof.transforms.core.columns import is_number, to_floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.engine.graph import Edge

COLUMNS_PER_BATCH = 600
"""About this many columns are ranked at a time, which bounds memory use on wide tables."""
SHORTLIST_SIZE = 40
MAX_RATIO_OPERANDS, MAX_RATIOS = 12, 2
"""The number of new, and of champion, columns paired into ratios; the number of ratios shortlisted."""
MAX_RANKING_ROWS = 30_000
MIN_GAIN_SHARE = 0.002
"""A column is shortlisted only if it exceeds this share of the new columns' total gain."""


@dataclass(frozen=True, eq=False)
class ProposedColumn:
    name: str
    values: pd.Series
    proposal: FeatureProposal | None = None
    """`None` for a ratio, and for a column of the champion."""
    ratio: tuple[ProposedColumn, ProposedColumn] | None = None


@dataclass(frozen=True)
class Shortlist:
    importances: dict[ProposedColumn, ColumnImportance]
    """The shortlisted columns, in descending order of gain."""
    ratios: list[ProposedColumn]
    suspects: dict[ProposedColumn, str]
    """The columns that the leakage screen flags, with its reason. They are excluded from the ranking."""
    tried_column_count: int


class Pruner:
    def __init__(self, dataset: SearchDataset, log: LogFunction) -> None:
        self._dataset, self._log = dataset, log
        is_sampled = sample_rows(~dataset.is_validation, MAX_RANKING_ROWS)
        self._examples = dataset.examples.take_rows(is_sampled)
        self._champion_matrix = dataset.champion_matrix[is_sampled].reset_index(drop=True)
        self._suspects: dict[ProposedColumn, str] = {}
        self._screened_columns: set[ProposedColumn] = set()
        self._blocked_edges: set[Edge] = set()
        self._seen_hashes = {_hash_values(values) for _, values in self._champion_matrix.items()}
        self._tried_column_count = 0

    def build_shortlist(self, proposals: Sequence[FeatureProposal]) -> Shortlist:
        best_columns: dict[ProposedColumn, ColumnImportance] = {}
        for batch in _split_into_batches(proposals):
            best_columns = self._select_best_columns([*best_columns, *self._compute_columns(batch)])
            self._log(f"Ranked {self._tried_column_count:,} columns")
        ratios = [column for column in self._propose_ratios(list(best_columns)) if self._is_new(column)]
        if ratios:
            self._log(f"Ranking {len(ratios)} ratios of the best")
            ratios = [
                column for column in self._select_best_columns([*best_columns, *ratios]) if column.ratio
            ][:MAX_RATIOS]
        return Shortlist(best_columns, ratios, self._suspects, self._tried_column_count)

    def _compute_columns(self, proposals: Sequence[FeatureProposal]) -> Iterator[ProposedColumn]:
        definition = self._dataset.with_features(collect_kinds(proposals))
        scope = build_scope(definition, self._examples)
        for proposal in proposals:
            try:
                if self._blocked_edges.intersection(definition.graph.get_source_edges([proposal.name])):
                    continue
                undated, frame = is_undated(definition, proposal.name), scope.compute_feature(proposal.name)
            except FeatureproofError as error:
                self._log(f"Leaving out {error}")
                continue
            for name, values in frame.items():
                column = ProposedColumn(name, values, proposal)
                if not self._is_new(column):
                    continue
                if leak_reason := find_future_static_dates(definition, proposal.name, values):
                    self._suspects[column] = leak_reason
                elif undated and self._is_suspect(column, undated=True):
                    self._block_row_column(proposal)
                else:
                    yield column

    def _block_row_column(self, proposal: FeatureProposal) -> None:
        """Exclude a flagged row column from later joins, for which the leakage screen is less strict."""
        source, _, column = str(proposal.entry["of"]).partition(".")
        if source == "row" and column not in self._dataset.definition.question.entity:
            self._blocked_edges.add(Edge("row", column=column))

    def _select_best_columns(self, columns: list[ProposedColumn]) -> dict[ProposedColumn, ColumnImportance]:
        """Return the most important `columns`, ranked together with the champion's.

        A leaking column suppresses all others, so the ranking is repeated without it.
        """
        while columns:
            values = dict(self._champion_matrix.items()) | {column.name: column.values for column in columns}
            importances = measure_column_importance(pd.DataFrame(values, copy=False), self._examples)
            gains = {
                column: importances[column.name].gain for column in columns if column.name in importances
            }
            min_gain = MIN_GAIN_SHARE * sum(gains.values())
            best_columns = [
                column
                for column in sorted(gains, key=lambda column: -gains[column])[:SHORTLIST_SIZE]
                if gains[column] > min_gain
            ]
            if not [column for column in best_columns if self._is_suspect(column, undated=False)]:
                return {column: importances[column.name] for column in best_columns}
            columns = [column for column in columns if not self._is_suspect(column, undated=False)]
        return {}

    def _propose_ratios(self, best_columns: list[ProposedColumn]) -> Iterator[ProposedColumn]:
        baseline = self._dataset.baseline
        graph = baseline.graph
        # A candidate may read the champion's columns, unless they depend on fitted state.
        champion_columns = [
            ProposedColumn(name, self._champion_matrix[name])
            for feature in baseline.modelled
            if not graph.is_fitted(feature)
            for name in graph.features[feature].outputs(feature) or []
            if name in self._champion_matrix
        ]
        new_columns = [
            column for column in best_columns if column.proposal and not column.proposal.dependency
        ]
        operands = [
            [column for column in side if _is_nonbinary_number(column.values)][:MAX_RATIO_OPERANDS]
            for side in (new_columns, champion_columns)
        ]
        for pair in combinations([*operands[0], *operands[1]], 2):
            # The denominator is the column with more positive values.
            numerator, denominator = sorted(pair, key=lambda column: (column.values > 0).sum())
            with np.errstate(all="ignore"):
                values = to_floats(numerator.values, numerator.name) / to_floats(
                    denominator.values, denominator.name
                )
            values = pd.Series(np.where(np.isfinite(values), values, np.nan))
            yield ProposedColumn(
                f"{numerator.name} / {denominator.name}", values, ratio=(numerator, denominator)
            )

    def _is_new(self, column: ProposedColumn) -> bool:
        """Return whether `column` is neither constant nor a duplicate, and if so record it as tried."""
        values_hash = _hash_values(column.values)
        if values_hash in self._seen_hashes or _is_constant(column.values):
            return False
        self._seen_hashes.add(values_hash)
        self._tried_column_count += 1
        return True

    def _is_suspect(self, column: ProposedColumn, undated: bool) -> bool:
        if column not in self._screened_columns:
            self._screened_columns.add(column)
            if leak_reason := screen_for_leakage(column.values, self._examples, undated):
                self._suspects[column] = leak_reason
        return column in self._suspects


def _split_into_batches(proposals: Sequence[FeatureProposal]) -> Iterator[list[FeatureProposal]]:
    batch_indices = np.cumsum([len(proposal.columns) for proposal in proposals]) // COLUMNS_PER_BATCH
    for batch_index in np.unique(batch_indices):
        yield [
            proposal for proposal, index in zip(proposals, batch_indices, strict=True) if index == batch_index
        ]


def _hash_values(values: pd.Series) -> int:
    array = to_floats(values, "") if is_number(values) else pd.factorize(values)[0]
    return hash(array.tobytes())


def _is_constant(values: pd.Series) -> bool:
    return all(part.nunique(dropna=False) < 2 for part in (values.iloc[::100], values))


def _is_nonbinary_number(values: pd.Series) -> bool:
    return is_number(values) and values.nunique() > 2
