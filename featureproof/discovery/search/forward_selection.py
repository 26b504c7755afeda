"""Greedy forward selection of candidates, each evaluated with the project's model as it will be printed."""

from copy import deepcopy
from dataclasses import dataclass

import pandas as pd

from featureproof.config.project_config import ProjectConfig
from featureproof.discovery.profiling.names import NameAllocator
from featureproof.discovery.search.bundles import CandidateBundle, build_bundle
from featureproof.discovery.search.dataset import SearchDataset, build_scope, screen_for_leakage
from featureproof.discovery.search.model_fit import SearchFit
from featureproof.discovery.search.proposal import collect_kinds
from featureproof.discovery.search.pruning import ProposedColumn
from featureproof.evaluation.leakage import is_undated
from featureproof.evaluation.leakage_screen import DATED_LIMIT
from featureproof.stats.paired import estimate_paired_gain

ALPHA_MULTIPLIER = 2
"""Scales `experiment.alpha`. The ablation decides later, on more than three times as many days."""
PRESCREEN_MIN_ROWS = 20_000
"""From this many training rows, a cheap estimate of the gain is stable enough to precede a full fit."""
PRESCREEN_GAIN_SHARE = 0.25
"""The share of `ablation.min_gain` that the estimate must exceed, since it understates the gain."""


@dataclass(frozen=True)
class Suggestion:
    bundle: CandidateBundle
    before: dict[str, float]
    after: dict[str, float]
    """The validation metrics without (`before`) and with (`after`) the candidate."""
    row_columns: list[str]
    """The prediction row's columns that it reads, which are not guaranteed to be known at `as_of`."""
    leak_reason: str | None


class ForwardSelector:
    """Starts from the champion's features, and adds each candidate that improves the model."""

    def __init__(self, dataset: SearchDataset, config: ProjectConfig, name_allocator: NameAllocator) -> None:
        self._dataset, self._config, self._name_allocator = dataset, config, name_allocator
        self._label = dataset.examples.label[dataset.is_validation]
        self._best_fit = self._champion_fit = SearchFit(dataset, dataset.champion_matrix)

    def add_if_better(self, theme: str, columns: list[ProposedColumn]) -> Suggestion | None:
        """Return a suggestion if `columns` give a significant gain, and keep them unless they may leak."""
        name_allocator = deepcopy(self._name_allocator)
        bundle = build_bundle(theme, columns, name_allocator)
        fit = self._extend_fit(self._best_fit, bundle)
        if not (self._passes_prescreen(fit) and self._is_significant_gain(fit)):
            return None
        leak_reason = self._find_leak_reason(bundle, fit)
        suggestion = self._build_suggestion(bundle, self._best_fit, fit, leak_reason)
        self._name_allocator = name_allocator
        if not leak_reason:
            self._best_fit = fit
        return suggestion

    def evaluate_suspected_leak(self, column: ProposedColumn, leak_reason: str) -> Suggestion:
        """Measure a `column` that the leakage screen flagged, added to the champion alone."""
        bundle = build_bundle(
            "suspected_ratio" if column.ratio else "suspected", [column], self._name_allocator
        )
        return self._build_suggestion(
            bundle, self._champion_fit, self._extend_fit(self._champion_fit, bundle), leak_reason
        )

    def _passes_prescreen(self, fit: SearchFit) -> bool:
        if len(self._dataset.training_examples) < PRESCREEN_MIN_ROWS:
            return True
        return (
            self._best_fit.estimate_residual_gain(fit.matrix)
            > PRESCREEN_GAIN_SHARE * self._config.ablation.min_gain
        )

    def _is_significant_gain(self, fit: SearchFit) -> bool:
        examples, is_validation = self._dataset.examples, self._dataset.is_validation
        losses_before = examples.task.compute_row_losses(self._label, self._best_fit.scores)
        losses_after = examples.task.compute_row_losses(self._label, fit.scores)
        gain = estimate_paired_gain(
            losses_before - losses_after, examples.unit[is_validation], examples.day[is_validation]
        )
        min_gain = self._config.ablation.min_gain * losses_before.mean()
        return gain.p_value <= ALPHA_MULTIPLIER * self._config.experiment.alpha and gain.mean >= min_gain

    def _find_leak_reason(self, bundle: CandidateBundle, fit: SearchFit) -> str | None:
        """Screen every output of `bundle`, as the gate will, including those that were not shortlisted."""
        definition = self._dataset.with_features(collect_kinds(bundle.proposals))
        undated_by_proposal = {
            proposal: is_undated(definition, proposal.name) for proposal in bundle.proposals
        }
        for proposal in bundle.proposals:
            for column in proposal.columns:
                if leak_reason := screen_for_leakage(
                    fit.matrix[column], self._dataset.examples, undated_by_proposal[proposal]
                ):
                    return f"{column}: {leak_reason}"
        auc_before, auc_after = (
            self._compute_metrics(compared_fit).get("auc", 0) for compared_fit in (self._best_fit, fit)
        )
        if any(undated_by_proposal.values()) and auc_before < DATED_LIMIT <= auc_after:
            return f"together these undated columns bring the AUC to {auc_after:.3f}"
        return None

    def _extend_fit(self, fit: SearchFit, bundle: CandidateBundle) -> SearchFit:
        kinds = collect_kinds(bundle.proposals)
        scope = build_scope(self._dataset.with_features(kinds), self._dataset.examples)
        return SearchFit(self._dataset, pd.concat([fit.matrix, scope.compute_matrix(kinds)], axis=1))

    def _compute_metrics(self, fit: SearchFit) -> dict[str, float]:
        return self._dataset.examples.task.summarize_metrics(self._label, fit.scores)

    def _build_suggestion(
        self, bundle: CandidateBundle, before: SearchFit, after: SearchFit, leak_reason: str | None
    ) -> Suggestion:
        kinds = collect_kinds(bundle.proposals)
        definition = self._dataset.with_features(kinds)
        identifying_columns = ("as_of", *definition.question.entity)
        edges = definition.graph.get_source_edges(kinds)
        row_columns = [
            str(edge) for edge in edges if edge.source == "row" and edge.column not in identifying_columns
        ]
        return Suggestion(
            bundle,
            self._compute_metrics(before),
            self._compute_metrics(after),
            list(dict.fromkeys(row_columns)),
            leak_reason,
        )
