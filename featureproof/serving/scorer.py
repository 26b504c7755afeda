"""Scoring a caller's rows between pipeline runs, from the current contents of the tables."""

import logging
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.config.validation import iter_assignment_uses
from featureproof.datasets.dataset import Dataset
from featureproof.datasets.loader import LoadConfig, load_tables
from featureproof.datasets.request_rows import Rows, read_request_rows
from featureproof.ingestion.schemas import Schemas
from featureproof.ingestion.table_reader import TableReader
from featureproof.registry.deployment import Variant
from featureproof.registry.project_state import ProjectState
from featureproof.serving.batch import ScoredBatch, score_batch
from featureproof.serving.batch_logging import log_batch
from featureproof.storage.prediction_log import PredictionLog
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.timestamps import to_datetime
from featureproof.transforms.engine.scope import Scope

_logger = logging.getLogger("featureproof")


def load_scoring_dataset(
    state: ProjectState,
    served_definition: ModelDefinition,
    now: int,
    frames: Mapping[str, pd.DataFrame] | None = None,
    variants: Iterable[Variant] = (),
    warn: Callable[[str], None] = _logger.warning,
    in_memory: bool = False,
    schemas: Schemas | None = None,
) -> Dataset:
    """Return the tables that `served_definition` and the assignments of `variants` read, as of `now`.

    The project file supplies only the tables' locations. With `in_memory`, no table is partitioned, as a
    server requires. `schemas` defaults to those of the deployed models.
    """
    file = state.file
    definition = served_definition.with_table_locations(file.config.tables).merge_with(
        state.plan.file_definition
    )
    uses = list(served_definition.iter_uses())
    for variant in variants:
        uses += iter_assignment_uses(variant.options, definition)
    # A pipeline run reads a column as a key if any feature joins on it, so scoring must do the same.
    read_edges = {use.edge for use in uses}
    uses += [use for use in state.plan.uses if use.edge.is_join_key and use.edge in read_edges]
    schemas = state.schemas if schemas is None else schemas
    reader = TableReader(definition, uses, file.directory, file, frames or {}, schemas=schemas)
    config = LoadConfig(reader, state.home, now, None if in_memory else file.config.compute)
    return load_tables(config, on_failure="use_last_valid", warn=warn).create_dataset()


class Scorer:
    """The deployed models and the tables that they read. `warn` reports a table that fails its checks."""

    def __init__(
        self,
        state: ProjectState,
        frames: Mapping[str, pd.DataFrame],
        now: int,
        warn: Callable[[str], None] = _logger.warning,
        in_memory: bool = False,
    ) -> None:
        if (deployment := state.deployment) is None:
            raise FeatureproofError(
                f"There is no champion in {state.home.path} yet. Train one with `featureproof run`."
            )
        self.deployment, self._prediction_log = deployment, PredictionLog(state.home.prediction_log_path)
        for column, data_type in state.find_retyped_columns().items():
            warn(
                f"{column} is declared as text, but was {data_type} in training, so the model may not "
                "recognize its values. Run `featureproof run` to refit it."
            )
        self.dataset = load_scoring_dataset(
            state, deployment.definition, now, frames, deployment.variants, warn, in_memory
        )

    def build_scope(self, rows: Rows) -> Scope:
        return Scope(self.dataset.inputs, read_request_rows(rows, self.dataset))

    def score_rows(self, rows: Rows) -> ScoredBatch:
        """Score `rows` without logging them."""
        return score_batch(self.deployment, self.build_scope(rows))

    def score_and_log(self, rows: Rows, now: int) -> ScoredBatch:
        """Score `rows` and, unless the state directory is a replay, log them as served at `now`."""
        batch = self.score_rows(rows)
        if len(batch.scope) and not self.deployment.replay:
            log_batch(self._prediction_log, batch, self.dataset.reader.row_columns, now)
        return batch

    def warm_up(self) -> None:
        """Load and index every table that any model needs, by scoring the last row of the rows' table."""
        dataset, question = self.dataset, self.deployment.definition.question
        table = dataset.inputs.tables[question.required_rows.table].frame
        row = table[list(dict.fromkeys([*question.entity, *dataset.reader.row_columns]))].tail(1)
        scope = self.build_scope(
            row.assign(as_of=to_datetime(dataset.timestamp, dataset.definition.timezone))
        )
        score_batch(self.deployment, scope)
        for deployed in self.deployment.models:
            deployed.model.predict(scope, np.ones(len(scope), bool))
