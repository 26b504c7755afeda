"""Ablation: the model with and without each candidate, on the same rows, folds and seeds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from featureproof.config.definition import ModelDefinition
from featureproof.config.entries import TuneCandidate
from featureproof.registry.plan import RunPlan
from featureproof.training.folds import compute_test_matrix, iter_forward_folds
from featureproof.training.training_set import DroppedColumns, TrainingSet
from featureproof.training.tuning import tune_learner
from featureproof.transforms.core.columns import Floats, Indices, Mask
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.models.learners.option_changes import nest_options


@dataclass(frozen=True)
class HoldoutPredictions:
    """One model's scores and losses on the test rows of every fold."""

    scores: Floats
    loss: Floats
    dropped: DroppedColumns
    """The columns that selection dropped in every fold."""


@dataclass(frozen=True)
class AblationResult:
    rows: Indices
    """The indices of the test rows in the training set."""
    fold: Indices
    base: HoldoutPredictions
    variants: dict[str, HoldoutPredictions]


def run_ablation(
    training_set: TrainingSet, base: ModelDefinition, variants: Mapping[str, ModelDefinition]
) -> AblationResult | None:
    """Return the held-out losses of `base` and each variant, or None if the history allows no fold.

    Features and selection are fitted inside each fold. Each definition is fitted with its own learner.
    """
    definitions = [base, *variants.values()]
    rows, folds = [], []
    for train, all_test in iter_forward_folds(training_set, base.model.folds, None):
        test = sample_rows(all_test, base.model.max_rows)
        results = _evaluate_fold(training_set, definitions, train, test)
        rows.append(np.flatnonzero(test))
        folds.append(results)
    if not folds:
        return None
    baseline, *variant_predictions = (
        _concatenate_folds(predictions) for predictions in zip(*folds, strict=True)
    )
    fold = np.repeat(np.arange(len(rows)), [len(indices) for indices in rows])
    return AblationResult(
        np.concatenate(rows), fold, baseline, dict(zip(variants, variant_predictions, strict=True))
    )


def tune_candidates(
    plan: RunPlan, names: Iterable[str], base: ModelDefinition, training_set: TrainingSet
) -> RunPlan:
    """Return `plan` with `tuned_params` for the `tune` candidates among `names`.

    The search reads only the first fold's training rows, which precede the test rows of every fold. So
    `run_ablation` measures the parameters that will be served, on rows that did not select them.
    """
    searches = {
        name: candidate.tune
        for name in names
        if isinstance(candidate := plan.file.config.candidates[name], TuneCandidate)
    }
    folds = iter_forward_folds(training_set, base.model.folds, base.model.max_rows)
    if not searches or not (first_fold := next(folds, None)):
        return plan
    training = training_set.take_rows(first_fold[0])
    results = {
        name: nest_options(tune_learner(training, base, search.trials, search.seed))
        for name, search in searches.items()
    }
    return replace(plan, tuned_params={**plan.tuned_params, **results})


def _evaluate_fold(
    training_set: TrainingSet, definitions: list[ModelDefinition], train: Mask, test: Mask
) -> list[HoldoutPredictions]:
    """Return each definition's predictions. Those with equal learners share one encoding of the matrix."""
    task, results = training_set.task, {}
    for max_rows in dict.fromkeys(definition.model.max_rows for definition in definitions):
        pending = [definition for definition in definitions if definition.model.max_rows == max_rows]
        features = list(dict.fromkeys(name for definition in pending for name in definition.modelled))
        training = training_set.take_rows(sample_rows(train, max_rows))
        matrix = training.compute_matrix(features)
        test_matrix = compute_test_matrix(training_set, training, test, features)
        while pending:
            learner = pending[0].model
            batch = [definition for definition in pending if definition.model == learner]
            pending = [definition for definition in pending if definition.model != learner]
            columns = [list(training.compute_selected_matrix(definition)) for definition in batch]
            predictors = learner.fit_column_subsets(
                matrix, training.label, task, columns, holdout=training.holdout_mask
            )
            for definition, predictor in zip(batch, predictors, strict=True):
                scores, steps = predictor.predict(test_matrix), training.get_dropped_columns(definition)
                results[definition] = HoldoutPredictions(
                    scores,
                    task.compute_row_losses(training_set.label[test], scores),
                    {name: reason for step in steps for name, reason in step.items()},
                )
    return [results[definition] for definition in definitions]


def _concatenate_folds(folds: tuple[HoldoutPredictions, ...]) -> HoldoutPredictions:
    always_dropped = {
        name: reason
        for name, reason in folds[-1].dropped.items()
        if all(name in fold.dropped for fold in folds)
    }
    return HoldoutPredictions(
        np.concatenate([fold.scores for fold in folds]),
        np.concatenate([fold.loss for fold in folds]),
        always_dropped,
    )
