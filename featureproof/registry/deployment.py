"""The models that are serving: the champion, and one variant for each running live test."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

from featureproof.config.definition import ModelDefinition
from featureproof.config.experiment import ExperimentOptions
from featureproof.storage.ledger import Ledger
from featureproof.storage.records import LiveTest, ModelVersion, RealizedGain
from featureproof.storage.state_directory import StateDirectory
from featureproof.training.model import Model
from featureproof.transforms.core.durations import Duration


def resolve_test_options(test: LiveTest, *, replay: bool = False) -> ExperimentOptions:
    """Return the options that `test` started with, and its own design, share and duration.

    A replay has no business outcomes or assignments.
    """
    options = ExperimentOptions.model_validate(test.options | {"design": test.design})
    updates: dict[str, object] = {"share": test.arm_share or options.share}
    if test.plan:
        updates["max_duration"] = Duration(f"{test.plan.max_days}d")
    if replay:
        updates |= {"metric": None, "guardrails": {}, "assignments": None}
    return options.model_copy(update=updates)


@dataclass(frozen=True, eq=False)
class DeployedModel:
    """A stored model and its ledger record."""

    record: ModelVersion
    model: Model

    @classmethod
    def load(
        cls, state_directory: StateDirectory, record: ModelVersion, project_directory: Path
    ) -> DeployedModel:
        return cls(record, Model.load(state_directory.models_directory / record.file, project_directory))


@dataclass(frozen=True, eq=False)
class Variant:
    """A running live test, and the model that it compares with the champion."""

    test: LiveTest
    challenger: DeployedModel
    options: ExperimentOptions

    @classmethod
    def from_test(cls, test: LiveTest, challenger: DeployedModel, *, replay: bool = False) -> Variant:
        return cls(test, challenger, resolve_test_options(test, replay=replay))

    @classmethod
    def from_realized_gain(cls, record: RealizedGain, previous_champion: DeployedModel) -> Variant:
        """Return the shadow comparison behind `record`. Its id is negative, so that no test has it."""
        test = LiveTest(
            number=-record.number,
            candidate=", ".join(record.candidates),
            fingerprint=previous_champion.record.fingerprint,
            options=record.options,
            salt="",
            started_at=record.started_at,
            run_date=record.run_date,
            challenger_version=record.previous_version,
            score_within=record.score_within,
            plan=record.plan,
        )
        return cls.from_test(test, previous_champion)

    @property
    def id(self) -> int:
        """The variant id in the prediction log: the test's number, which starts at 1."""
        return self.test.number

    @property
    def unit(self) -> list[str]:
        """The columns of the randomization unit."""
        return self.options.unit or self.challenger.model.definition.question.entity


@dataclass(frozen=True, eq=False)
class Deployment:
    champion: DeployedModel
    variants: tuple[Variant, ...] = ()
    """In ascending order of id."""
    replay: bool = False
    monitors: tuple[Variant, ...] = ()
    """The champions from before recent promotions, which score in shadow to measure the realized gain."""

    @classmethod
    def load(
        cls, state_directory: StateDirectory, ledger: Ledger, project_directory: Path
    ) -> Deployment | None:
        """Load the champion and every running test's model. Return None before the first completed run."""
        if not (champion := ledger.champion):
            return None

        def load_model(version: int) -> DeployedModel:
            return DeployedModel.load(state_directory, ledger.get_model_version(version), project_directory)

        replay = ledger.get_setting("mode") == "replay"
        variants = (
            Variant.from_test(test, load_model(test.challenger_version), replay=replay)
            for test in ledger.running_tests
        )
        monitors = (
            Variant.from_realized_gain(record, load_model(record.previous_version))
            for record in ledger.get_realized_gains()
            if record.is_running
        )
        return cls(load_model(champion.version), tuple(variants), replay, tuple(monitors))

    def retain_computable_monitors(self, declared: ModelDefinition) -> Deployment:
        """Return a copy without the monitors with a feature that neither the champion nor `declared` has."""
        if not self.monitors:
            return self
        available = self.champion.model.definition.merge_with(declared)
        monitors = (
            monitor
            for monitor in self.monitors
            if all(
                available.has_same_feature(monitor.challenger.model.definition, name)
                for name in monitor.challenger.record.features
            )
        )
        return replace(self, monitors=tuple(monitors))

    @property
    def scored_variants(self) -> tuple[Variant, ...]:
        return *self.variants, *self.monitors

    @property
    def models(self) -> list[DeployedModel]:
        """The champion, followed by the model of each of `scored_variants`."""
        return [self.champion, *(variant.challenger for variant in self.scored_variants)]

    @cached_property
    def definition(self) -> ModelDefinition:
        """The union of the tables and features of all `models`."""
        return reduce(ModelDefinition.merge_with, (deployed.model.definition for deployed in self.models))

    def get_variant(self, variant_id: int) -> Variant:
        return {variant.id: variant for variant in self.scored_variants}[variant_id]

    def find_monitor(self, record: RealizedGain) -> Variant | None:
        return next((monitor for monitor in self.monitors if monitor.id == -record.number), None)
