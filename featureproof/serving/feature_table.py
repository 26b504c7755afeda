"""Features for a caller's rows, and the training table. Nothing is stored."""

from collections.abc import Mapping
from functools import cached_property

import pandas as pd

from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.datasets.request_rows import Rows, read_request_rows, restore_input_values
from featureproof.ingestion.schemas import get_source_schema
from featureproof.ingestion.table_reader import TableReader
from featureproof.registry.project_state import ProjectState
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.core.columns import is_internal
from featureproof.transforms.engine.scope import FeatureError, FittedStates, Scope


class FeatureTable:
    """The features and candidates of the project file, plus any that only the champion has."""

    def __init__(self, state: ProjectState, frames: Mapping[str, pd.DataFrame], now: int) -> None:
        self._state = state
        file, plan = state.file, state.plan
        self._definition = (
            plan.file_definition.merge_with(plan.champion_definition)
            if plan.champion_definition
            else plan.file_definition
        )
        declared_names = [
            name for config_path, name, _ in file.config.list_feature_entries() if config_path[0] != "inputs"
        ]
        self.names = list(
            dict.fromkeys(
                [*declared_names, *(plan.champion_definition.modelled if plan.champion_definition else ())]
            )
        )
        # The file may have redefined a derived column, so only source columns keep their stored types.
        tables, uses = self._definition.tables, list(self._definition.iter_uses())
        schemas = LazyMapping(tables, lambda name: get_source_schema(state.schemas, name, tables[name]))
        reader = TableReader(self._definition, uses, file.directory, file, frames, schemas=schemas)
        config = LoadConfig(reader, state.home, now, file.config.compute)
        self.dataset = load_tables(config, on_failure="ignore").create_dataset()

    def compute_features(self, rows: Rows) -> pd.DataFrame:
        """Return `rows` with their feature values, as they would be served."""
        scope = self.build_scope(rows)
        return _append_features(
            restore_input_values(scope.rows, rows, self.dataset), scope.compute_matrix(self.names)
        )

    def build_scope(self, rows: Rows) -> Scope:
        return Scope(self.dataset.inputs, read_request_rows(rows, self.dataset), self._fitted_states)

    def compute_training_table(self) -> pd.DataFrame:
        """Return every row with a settled label, with the feature values that training would use."""
        training_set = TrainingSet.from_dataset(self.dataset, self._definition.question.entity)
        rows = training_set.scope.rows[[name for name in training_set.scope.rows if not is_internal(name)]]
        return _append_features(rows, training_set.compute_matrix(self.names)).assign(
            label=training_set.label
        )

    @cached_property
    def _fitted_states(self) -> FittedStates:
        """The deployed models' states for unchanged features. The rest are fitted on the training rows."""
        graph, deployment = self._definition.graph, self._state.deployment
        fitted = [name for name in graph.get_upstream_features(self.names) if graph.features[name].is_fitted]
        fit = FittedStates()
        for deployed in reversed(deployment.models) if deployment else ():
            unchanged = [
                name for name in fitted if self._definition.has_same_feature(deployed.model.definition, name)
            ]
            fit.states.update({name: deployed.model.states[name] for name in unchanged})
        if not (unfitted := [name for name in fitted if name not in fit.states]):
            return fit
        if not (self._definition.question.rows and self._definition.question.label):
            raise FeatureError(
                unfitted[0],
                "is fitted on the training rows, so `question` needs `rows` and `label`. Add them.",
            )
        training_set = TrainingSet.from_dataset(self.dataset, self._definition.question.entity)
        training_set.compute_matrix(unfitted)
        return FittedStates(training_set.scope.fit.states | fit.states)


def _append_features(rows: pd.DataFrame, matrix: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` followed by `matrix`, whose columns replace any of the same name."""
    replaced = [name for name in rows if name in matrix]
    return pd.concat([rows.drop(columns=replaced) if replaced else rows, matrix], axis=1)
