"""Training of a servable model: early stopping on the newest rows, then a refit on all rows."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.ingestion.schemas import Schemas, select_used_columns
from featureproof.stats.drift import build_drift_reference
from featureproof.training.model import Model
from featureproof.training.model_metadata import CalibrationBin, ModelMetadata
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.sampling import sample_rows
from featureproof.transforms.importance.measure import ImportanceOptions, measure_importance
from featureproof.transforms.models.learners import Learner, Predictor
from featureproof.transforms.models.missingness import diagnose_missing_values

CALIBRATION_BINS = 10
MAX_DRIFT_REFERENCE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class HoldoutFit:
    """A model trained without the holdout rows, which estimates the final model's performance."""

    definition: ModelDefinition
    training_set: TrainingSet
    matrix: pd.DataFrame
    predictor: Predictor
    scores: Floats
    """The scores of the holdout rows."""
    learner: Learner

    @classmethod
    def fit(
        cls, definition: ModelDefinition, training_set: TrainingSet, learner: Learner | None = None
    ) -> HoldoutFit:
        """Fit `definition`. `learner` replaces `definition.model`, for example to train on a cluster."""
        matrix, learner = training_set.compute_selected_matrix(definition), learner or definition.model
        predictor = learner.fit(
            matrix, training_set.label, training_set.task, holdout=training_set.holdout_mask
        )
        scores = predictor.predict(matrix[training_set.holdout_mask])
        return cls(definition, training_set, matrix, predictor, scores, learner)

    @property
    def metrics(self) -> dict[str, float]:
        return self.training_set.task.summarize_metrics(
            self.training_set.label[self.training_set.holdout_mask], self.scores
        )

    def fit_final_model(self, importance: ImportanceOptions | None) -> Model:
        """Refit on all rows, for the number of rounds that early stopping selected.

        If `importance` is None, feature importance is not measured.
        """
        definition, examples = self.definition, self.training_set
        final_predictor = self.learner.fit(
            self.matrix, examples.label, examples.task, rounds=self.predictor.rounds
        )
        states = {
            name: state for name, state in examples.scope.fit.states.items() if name in definition.features
        }
        metadata = self._build_metadata(importance, final_predictor)
        return Model(definition, states, final_predictor, examples.task, metadata, self._collect_schemas())

    def _collect_schemas(self) -> Schemas:
        schemas = self.training_set.scope.world.schemas
        return {
            table: {
                name: schemas[table][name]
                for name in select_used_columns(self.definition, table, schemas[table])
            }
            for table in self.definition.tables
            if table in schemas
        }

    def _build_metadata(
        self, importance: ImportanceOptions | None, final_predictor: Predictor
    ) -> ModelMetadata:
        definition, examples = self.definition, self.training_set
        context = examples.build_selection_context(definition)
        # The oldest rows have empty windows and encodings, unlike served rows.
        newer_half = np.arange(len(examples)) >= len(examples) // 2
        sample = self.matrix[sample_rows(newer_half, MAX_DRIFT_REFERENCE_ROWS)]
        importance_table = (
            measure_importance(importance, self.predictor, self.matrix, context)
            if importance and final_predictor.columns
            else None
        )
        return ModelMetadata(
            row_count=len(examples),
            holdout_row_count=len(self.scores),
            newest_label_timestamp=int(examples.usable_from.max()),
            metrics=self.metrics,
            feature_columns=context.groups,
            dropped_columns=examples.get_dropped_columns(definition),
            importance=[] if importance_table is None else importance_table.to_dict("records"),
            calibration=_compute_calibration(examples.label[examples.holdout_mask], self.scores),
            missing_values=[
                asdict(diagnosis) for diagnosis in diagnose_missing_values(self.matrix, examples.label)
            ],
            drift_reference=build_drift_reference(sample, final_predictor.predict(sample)),
        )


def _compute_calibration(label: Floats, scores: Floats) -> list[CalibrationBin]:
    """Return the mean score and the mean label in each non-empty decile of `scores`."""
    deciles = np.array_split(np.argsort(scores, kind="stable"), CALIBRATION_BINS)
    return [
        {"score": scores[indices].mean(), "label": label[indices].mean(), "rows": len(indices)}
        for indices in deciles
        if len(indices)
    ]
