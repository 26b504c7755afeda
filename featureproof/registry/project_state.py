"""A snapshot of a project: its project file, its ledger revision and the models deployed at that revision."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from featureproof.config.definition import ModelDefinition
from featureproof.config.project_file import ProjectFile, read_project_file
from featureproof.ingestion.schemas import Schemas, get_source_columns
from featureproof.ingestion.table_reader import TableReader
from featureproof.registry.deployment import Deployment
from featureproof.registry.plan import RunPlan
from featureproof.storage.ledger import Ledger
from featureproof.storage.records import ChampionChange
from featureproof.storage.state_directory import StateDirectory
from featureproof.training.model import combine_schemas
from featureproof.transforms.core.schema import DataType


@dataclass(frozen=True, eq=False)
class ProjectState:
    file: ProjectFile
    home: StateDirectory
    ledger: Ledger
    champion_change: ChampionChange | None
    deployment: Deployment | None
    schemas: Schemas
    """The column types that the deployed models were trained on."""
    override: str | None = None
    """The reason given with `featureproof run --override`."""

    @classmethod
    def read(cls, path: str | Path, home: str | Path | None = None) -> ProjectState:
        """Parse the project file at `path`, and `load` its state directory, which `home` overrides."""
        file = read_project_file(path)
        return cls.load(file, StateDirectory.resolve(file.document.path, home))

    @classmethod
    def load(
        cls,
        file: ProjectFile,
        state_directory: StateDirectory,
        override: str | None = None,
        ledger: Ledger | None = None,
    ) -> ProjectState:
        """Load the models that are deployed in `ledger`, which defaults to the latest revision."""
        ledger = ledger or state_directory.open_ledger()
        deployment = Deployment.load(state_directory, ledger, file.directory)
        if deployment:
            deployment = deployment.retain_computable_monitors(ModelDefinition.from_config(file.config))
        models = [deployed.model for deployed in deployment.models] if deployment else []
        schemas = combine_schemas(models, state_directory) if models else {}
        return cls(file, state_directory, ledger, ledger.champion, deployment, schemas, override)

    @cached_property
    def plan(self) -> RunPlan:
        champion_definition = self.deployment.champion.model.definition if self.deployment else None
        return RunPlan(self.file, self.champion_change, champion_definition, self.override)

    def find_retyped_columns(self) -> dict[str, DataType]:
        """Return the trained type of each `table.column` that `types` now declares as text.

        Such a column needs a refit. For a model stored by release 0.2.0, this reads the table's history.
        """
        return {
            f"{name}.{column}": column_schema.type
            for name, table in self.file.config.tables.items()
            if "text" in table.types.values()
            for column, column_schema in get_source_columns(self.schemas, name, table).items()
            if table.types.get(column) == "text" and column_schema.type != "text"
        }

    def create_reader(self, frames: Mapping[str, pd.DataFrame] | None = None) -> TableReader:
        """Return a reader of every column that a pipeline run uses. `frames` replace sources by name."""
        plan, file = self.plan, self.file
        return TableReader(
            plan.merged_definition, plan.uses, file.directory, file, frames or {}, schemas=self.schemas
        )
