"""A stored model as an MLflow pyfunc: its JSON file, its environment and this module as its loader."""

import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.pyfunc import PythonModel, PythonModelContext, add_to_model
from mlflow.types.schema import AnyType, ColSpec, Schema

from featureproof.datasets.request_rows import read_request_rows
from featureproof.datasets.row_schema import get_request_column_names
from featureproof.ingestion.table_reader import TableReader
from featureproof.io.clock import get_current_timestamp
from featureproof.io.read import normalize_frame
from featureproof.registry.project_state import ProjectState
from featureproof.serving.scorer import load_scoring_dataset
from featureproof.tracking.environment import write_environment
from featureproof.training.model import Model, read_model_file
from featureproof.transforms.core.casting import cast_frame
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.schema import BOOLEAN_SPELLINGS, ColumnSchema
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.models.learners import load_predictor


class RegisteredModel(PythonModel):
    """Scores feature values or, if it was loaded with a `project`, rows of entity and `as_of`."""

    _skip_type_hint_validation = True

    def load_context(self, context: PythonModelContext) -> None:
        config = context.model_config or {}
        project = config.get("project")
        self._state = ProjectState.read(project, config.get("home")) if project else None
        path = Path(context.artifacts["model"])
        if self._state:
            self._model = Model.load(path, self._state.file.directory)
            self._schemas = self._model.resolve_schemas(self._state.home)
        else:  # feature values need no definition, so a custom kind's code and imports are not loaded
            self._predictor = load_predictor(read_model_file(path)["predictor"])

    def predict(self, context: Any, model_input: Any, params: Any = None) -> np.ndarray:
        if self._state:
            model = self._model
            dataset = load_scoring_dataset(
                self._state, model.definition, get_current_timestamp(), in_memory=True, schemas=self._schemas
            )
            scope = Scope(dataset.inputs, read_request_rows(model_input, dataset))
            return model.predict(scope, np.ones(len(scope), bool))
        if missing_columns := [name for name in self._predictor.columns if name not in model_input]:
            raise FeatureproofError(
                f'The rows have no column "{missing_columns[0]}". Pass the values that `project.features` '
                'returns or, to compute them, load it with model_config={"project": "featureproof.yaml"}.'
            )
        return self._predictor.predict(self._cast_features(model_input))

    def _cast_features(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of `features`: text for a category, and numbers otherwise."""
        encoding = self._predictor.encoding
        schema = dict.fromkeys(encoding.columns, ColumnSchema("number"))
        for name, vocabulary in encoding.vocabularies.items():
            schema[name] = ColumnSchema("text", tuple(sorted(set(vocabulary) & set(BOOLEAN_SPELLINGS))))
        return cast_frame(normalize_frame(features[encoding.columns], table="rows"), schema, "rows")


def _load_pyfunc(file: str, model_config: dict[str, Any]) -> Any:
    """Load the model. MLflow requires a function of this name in a loader module."""
    model = RegisteredModel()
    model.load_context(PythonModelContext({"model": file}, model_config))
    return SimpleNamespace(predict=partial(model.predict, None))


def save_pyfunc(model: Model, file: Path, directory: Path) -> None:
    """Write `model`, which is stored in `file`, to `directory` as an MLflow model.

    MLflow's `save_model` would read every installed package's metadata, and copy the user's `uv.lock`.
    """
    directory.mkdir()
    shutil.copyfile(file, directory / "model.json")
    write_environment(directory)
    add_to_model(
        MlflowModel(signature=_build_signature(model)),
        loader_module=__name__,
        data="model.json",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
        model_config={"project": None, "home": None},
    ).save(directory / "MLmodel")


def _build_signature(model: Model) -> ModelSignature:
    """Declare every input as `AnyType`: named types reject categories, zoned times and nullable integers."""
    definition = model.definition
    request_columns = get_request_column_names(
        definition, TableReader(definition, [*definition.iter_uses()], Path()).row_columns
    )
    names = dict.fromkeys([*sorted(request_columns), *model.predictor.columns])
    inputs = Schema([ColSpec(AnyType(), name, required=False) for name in names])
    return ModelSignature(inputs, Schema([ColSpec("double")]))
