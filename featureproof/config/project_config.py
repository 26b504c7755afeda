"""The project file's top level."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from featureproof.config.compute import ComputeOptions
from featureproof.config.document import ConfigPath
from featureproof.config.entries import Candidate, Feature, GroupCandidate, get_added_features
from featureproof.config.experiment import AblationOptions, ExperimentOptions
from featureproof.config.prediction_task import PredictionTask
from featureproof.config.schedule import Schedule
from featureproof.config.table import TableConfig
from featureproof.expectations.options import ColumnCheck
from featureproof.transforms.core.options import Options
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.importance.measure import ImportanceOptions
from featureproof.transforms.models.learners import Learner, LightGBM
from featureproof.transforms.selection import AnyStep
from featureproof.transforms.temporal.declaration import Timezone

EnvironmentVariable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ProjectConfig(Options):
    """The validated contents of `featureproof.yaml`."""

    version: Literal[1]
    """The version of this file's format."""
    name: Annotated[str, Field(min_length=1, max_length=100)]
    """The project's name, in Dagster and MLflow too."""
    timezone: Timezone = "UTC"
    """The time zone of timestamps written without one, of calendar days, and of the schedule."""
    schedule: Schedule = "0 2 * * *"
    """When a night runs, as a cron line with one minute and one hour."""
    tables: dict[str, TableConfig] = {}
    """The source tables, by name."""
    question: PredictionTask
    """What is predicted."""
    inputs: dict[str, Feature] = {}
    """Features that other features read, and the model does not."""
    features: dict[str, Feature] = {}
    """The first champion's features. Later changes go through `candidates`."""
    selection: list[AnyStep] = []
    """Steps that drop columns, fitted inside each fold."""
    candidates: dict[str, Candidate] = {}
    """Hypotheses: a feature, `{group: {...}}`, `{drop: NAME}`, `{model: {...}}` or `{tune: {...}}`."""
    checks: dict[str, ColumnCheck] = {}
    """Validation rules for the training matrix's columns."""
    model: Learner = LightGBM()
    """How the first champion is trained. Later changes to how it learns go through `candidates`."""
    importance: ImportanceOptions = ImportanceOptions()
    """How feature importance is measured."""
    ablation: AblationOptions = AblationOptions()
    """What a candidate must show offline."""
    experiment: ExperimentOptions = ExperimentOptions()
    """How a candidate that won offline is tested live."""
    compute: ComputeOptions = ComputeOptions()
    """Where features are computed, and in how much memory."""
    mlflow_env: EnvironmentVariable | None = None
    """The environment variable that holds an MLflow server's URI. By default MLflow's data is stored in the
    home."""
    webhook_env: EnvironmentVariable | None = None
    """The environment variable that holds an address to POST to after a verdict or a failed night."""

    @field_validator("experiment")
    @classmethod
    def _inherit_settles_after(cls, experiment: ExperimentOptions, info: ValidationInfo) -> ExperimentOptions:
        label = getattr(info.data.get("question"), "label", None)
        return (
            experiment.with_default_settles_after(label.settles_after)
            if label and label.settles_after
            else experiment
        )

    def list_feature_entries(self) -> list[tuple[ConfigPath, str, Kind]]:
        """Return `(config path, name, kind)` for every input, feature and candidate feature."""
        entries: list[tuple[ConfigPath, str, Kind]] = []
        for block in ("inputs", "features"):
            entries += [((block, name), name, kind) for name, kind in getattr(self, block).items()]
        for name, candidate in self.candidates.items():
            for member, kind in get_added_features(name, candidate).items():
                group_path = ("group", member) if isinstance(candidate, GroupCandidate) else ()
                entries.append((("candidates", name, *group_path), member, kind))
        return entries
