"""A trained model with all state that scoring needs, stored as one JSON file without pickles."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.ingestion.schemas import Schemas, read_history_schema
from featureproof.storage.files import FORMAT_VERSION, require_known_format, write_state_file
from featureproof.storage.serialization import to_standard_json
from featureproof.storage.state_directory import StateDirectory
from featureproof.training.model_metadata import ModelMetadata
from featureproof.transforms.core.caching import LazyMapping
from featureproof.transforms.core.columns import Floats, Mask
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import RunFailedError
from featureproof.transforms.core.schema import ColumnSchema, TableSchema
from featureproof.transforms.engine.scope import FittedStates, Scope, State
from featureproof.transforms.models.learners import Predictor, load_predictor
from featureproof.transforms.models.task import Task, create_task


@dataclass(frozen=True, eq=False)
class Model:
    definition: ModelDefinition
    states: dict[str, State]
    predictor: Predictor
    task: Task
    metadata: ModelMetadata
    schemas: Schemas | None = None
    """The training type of each column that the model reads. None in a model stored by release 0.2.0."""

    def resolve_schemas(self, state_directory: StateDirectory) -> Schemas:
        """Return `schemas` or, if none were stored, those of the table histories in `state_directory`."""
        if self.schemas is not None:
            return self.schemas
        definition = self.definition
        return LazyMapping(
            definition.tables,
            lambda name: read_history_schema(definition, name, state_directory.get_history_path(name)),
        )

    def bind_scope(self, scope: Scope, rows: Mask) -> Scope:
        """Return the `rows` of `scope`, bound to this model's fitted states."""
        return scope.take_rows(
            rows, scope.world.cache.get_or_compute(self, lambda: FittedStates(self.states))
        )

    def compute_matrix(self, scope: Scope, rows: Mask) -> pd.DataFrame:
        """Return the model's input features for the `rows` of `scope`."""
        return self.bind_scope(scope, rows).compute_matrix(self.definition.modelled)

    def predict(self, scope: Scope, rows: Mask) -> Floats:
        return self.predictor.predict(self.compute_matrix(scope, rows))

    def save(self, directory: Path) -> str:
        """Write the model to `directory`, and return its file name, which is a digest of the content."""
        data = {
            "format": FORMAT_VERSION,
            "definition": self.definition.to_dict(),
            "metric": self.task.metric,
            "facts": json.loads(to_standard_json(self.metadata.to_dict())),
            "states": self.states,
            "predictor": self.predictor.to_dict(),
        }
        if self.schemas is not None:
            data["schemas"] = {
                table: {name: column.to_dict() for name, column in schema.items()}
                for table, schema in self.schemas.items()
            }
        text = json.dumps(data)
        name = f"{compute_digest(text)}.json"
        with write_state_file(directory / name) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
        return name

    @classmethod
    def load(cls, path: Path, project_directory: Path | None = None) -> Model:
        data = read_model_file(path)
        definition = ModelDefinition.from_dict(data["definition"], project_directory)
        schemas = {
            table: {name: ColumnSchema.from_dict(column) for name, column in schema.items()}
            for table, schema in data.get("schemas", {}).items()
        }
        predictor = load_predictor(data["predictor"])
        task, metadata = create_task(data["metric"]), ModelMetadata.from_dict(data["facts"])
        return cls(definition, data["states"], predictor, task, metadata, schemas or None)


def combine_schemas(models: Sequence[Model], state_directory: StateDirectory) -> Schemas:
    """Return the schemas of all tables that `models` read. The first model to read a column decides."""
    all_schemas = [model.resolve_schemas(state_directory) for model in reversed(models)]

    def combine_table(table: str) -> TableSchema:
        return {name: column for schemas in all_schemas for name, column in schemas.get(table, {}).items()}

    return LazyMapping((table for schemas in all_schemas for table in schemas), combine_table)


def read_model_file(path: Path) -> dict[str, Any]:
    """Return the JSON of the stored model at `path`, without executing any custom kind in it."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RunFailedError(f"The model {path} cannot be read ({error}). Restore it from a copy.") from None
    require_known_format(data["format"], path)
    return data
