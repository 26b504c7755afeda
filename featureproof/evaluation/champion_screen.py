"""The leakage checks of candidates, applied to the features of a first or overriding champion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featureproof.config.definition import ModelDefinition
from featureproof.evaluation.leakage import SOURCE_HINT, find_data_leaks, find_history_leak, is_undated
from featureproof.evaluation.leakage_finding import LeakageFinding
from featureproof.evaluation.leakage_screen import screen_model
from featureproof.ingestion.findings import HistoryFinding
from featureproof.training.trainer import HoldoutFit
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.sampling import sample_rows

MAX_ROW_COUNT = 50_000
MIN_HELD_OUT_ROW_COUNT, MIN_CLASS_ROW_COUNT = 50, 10
"""Below these counts, a held-out AUC or correlation can reach the limit by chance."""


def find_untested_leaks(
    definition: ModelDefinition,
    previous: ModelDefinition | None,
    training_set: TrainingSet,
    findings: Sequence[HistoryFinding],
) -> list[LeakageFinding]:
    """Return the suspects among `definition.modelled`.

    The features that the `previous` champion lacks are treated as one candidate group added to the others.
    """
    added = [
        name
        for name in definition.modelled
        if not (previous and name in previous.modelled and definition.has_same_feature(previous, name))
    ]
    history_leaks = {
        name: leak for name in added if (leak := find_history_leak(definition, [name], findings))
    }
    if suspects := history_leaks | find_data_leaks(definition, definition.modelled, training_set):
        return list(suspects.values())
    undated = [
        name for name in added if not definition.features[name].reviewed and is_undated(definition, name)
    ]
    return _screen_jointly(definition, undated, training_set) if undated else []


def _screen_jointly(
    definition: ModelDefinition, undated: list[str], training_set: TrainingSet
) -> list[LeakageFinding]:
    """Compare the held-out scores of the model with and without the `undated` features."""
    if len(training_set) > MAX_ROW_COUNT:
        training_set = training_set.take_rows(sample_rows(len(training_set), MAX_ROW_COUNT))
    label, task = training_set.label[training_set.holdout_mask], training_set.task
    if len(label) < MIN_HELD_OUT_ROW_COUNT or np.ptp(training_set.label[~training_set.holdout_mask]) == 0:
        return []
    if not task.has_rows_per_class(label, MIN_CLASS_ROW_COUNT):
        return []
    holdout_fit = HoldoutFit.fit(replace(definition, selection=[]), training_set)
    if not screen_model(label, np.zeros(len(label)), holdout_fit.scores, task=task):
        return []
    other_features = [name for name in definition.modelled if name not in undated]
    baseline = HoldoutFit.fit(replace(definition, modelled=other_features, selection=[]), training_set)
    if not (evidence := screen_model(label, baseline.scores, holdout_fit.scores, task=task)):
        return []
    suspect = max(undated, key=lambda name: _compute_permuted_loss(holdout_fit, name))
    reason = (
        f"{suspect} predicts implausibly well: {evidence} without the features that read `row.` or a static "
        f"table. {SOURCE_HINT}"
    )
    return [LeakageFinding(suspect, "screen", reason)]


def _compute_permuted_loss(holdout_fit: HoldoutFit, feature: str) -> float:
    """Return the held-out loss with the rows of `feature` shuffled."""
    training_set = holdout_fit.training_set
    held_out = holdout_fit.matrix[training_set.holdout_mask].reset_index(drop=True)
    order = np.random.default_rng(0).permutation(len(held_out))
    for column in training_set.compute_matrix([feature]):
        held_out[column] = held_out[column].array.take(order)
    scores = holdout_fit.predictor.predict(held_out)
    return float(
        training_set.task.compute_row_losses(training_set.label[training_set.holdout_mask], scores).mean()
    )
