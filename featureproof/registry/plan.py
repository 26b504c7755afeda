"""The project file merged with the deployed champion, whose definitions take precedence."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from featureproof.config.definition import ColumnUse, ModelDefinition
from featureproof.config.document import ConfigPath, ValidationIssue
from featureproof.config.entries import (
    Candidate,
    ModelCandidate,
    TuneCandidate,
    get_added_features,
    get_removed_features,
)
from featureproof.config.learner_edits import find_learner_edits, override_learner
from featureproof.config.project_file import ProjectFile
from featureproof.config.validation import iter_experiment_uses
from featureproof.config.yaml_formatting import format_flow_value
from featureproof.storage.records import CandidateDecision, ChampionChange
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.models.learners.option_changes import (
    OPERATIONAL_OPTIONS,
    apply_options,
    diff_learners,
    flatten_options,
    nest_options,
)

OVERRIDE_HINT = 'To force it in untested, use `featureproof run --override "REASON"`'


@dataclass(frozen=True, eq=False)
class RunPlan:
    file: ProjectFile
    champion_change: ChampionChange | None = None
    champion_definition: ModelDefinition | None = None
    override: str | None = None
    """The user's reason for letting the file replace the champion's definition."""
    tuned_params: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """By `tune` candidate, the search's result as a partial `model:` block."""

    def with_tuned_params(self, decisions: Iterable[CandidateDecision]) -> RunPlan:
        """Return a plan that has the tuned parameters stored in `decisions`. Later decisions prevail."""
        stored = {
            decision.candidate: dict(decision.evidence.tuned_params)
            for decision in decisions
            if decision.evidence.tuned_params is not None
        }
        return replace(self, tuned_params={**self.tuned_params, **stored}) if stored else self

    @cached_property
    def file_definition(self) -> ModelDefinition:
        return ModelDefinition.from_config(self.file.config)

    @cached_property
    def merged_definition(self) -> ModelDefinition:
        """Every table and feature in the graph. Its `modelled` features are those of this run's champion."""
        if self.champion_definition is None:
            return self.file_definition
        if self.override:
            digests = {digest for change in self.promoted.values() for digest in change.get("model", ())}
            definition = override_learner(self.file_definition, self.champion_definition, digests)
            return replace(definition, modelled=self._requested_features)
        merged = self.champion_definition.with_table_locations(self.file_definition.tables).merge_with(
            self.file_definition
        )
        operational = {name: getattr(self.file_definition.model, name) for name in OPERATIONAL_OPTIONS}
        return replace(merged, model=merged.model.model_copy(update=operational))

    @cached_property
    def baseline_definition(self) -> ModelDefinition:
        return self.merged_definition.select_features(self.merged_definition.modelled)

    @property
    def replaces_champion(self) -> bool:
        """Whether this run's champion comes from the project file, without a test."""
        return (
            self.champion_definition is None
            or self.champion_definition.fingerprint != self.baseline_definition.fingerprint
        )

    @cached_property
    def promoted(self) -> dict[str, dict[str, list[str]]]:
        """The promoted candidates in the champion, with the features that each added and removed."""
        if not self.champion_change or not self.champion_definition:
            return {}
        if not self.override:
            return self.champion_change.promoted
        if self.champion_definition.question != self.file_definition.question:
            return {}
        declared_names = self.file.config.candidates.keys() | self.file.config.features.keys()
        return {
            name: change for name, change in self.champion_change.promoted.items() if name in declared_names
        }

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        """The candidates that are not in the champion yet."""
        return {
            name: candidate
            for name, candidate in self.file.config.candidates.items()
            if self.promoted.get(name) != self.get_feature_change(name)
        }

    @property
    def candidate_features(self) -> list[str]:
        """The features that `candidates` add."""
        return [feature for name in self.candidates for feature in self.get_feature_change(name)["adds"]]

    def get_feature_change(self, name: str) -> dict[str, list[str]]:
        """Return the features that candidate `name` `adds` and `removes`, and any `model` change's digest."""
        candidate = self.file.config.candidates[name]
        change = {
            "adds": list(get_added_features(name, candidate)),
            "removes": get_removed_features(candidate),
        }
        if isinstance(candidate, ModelCandidate | TuneCandidate):
            change["model"] = [compute_digest(sorted(flatten_options(candidate.to_dict()).items()))]
        return change

    def build_variant_definition(self, name: str, base: ModelDefinition) -> ModelDefinition:
        """Return the definition that results from applying the candidate `name` to `base`.

        A `tune` candidate that is not in `tuned_params` has its final fingerprint, but the learner of `base`.
        """
        candidate, change = self.file.config.candidates[name], self.get_feature_change(name)
        retained = [feature for feature in base.modelled if feature not in change["removes"]]
        variant = replace(
            self.merged_definition.select_features(dict.fromkeys([*retained, *change["adds"]])),
            model=base.model,
            learner_changes=base.learner_changes,
        )
        if "model" not in change:
            return variant
        block = candidate.model if isinstance(candidate, ModelCandidate) else self.tuned_params.get(name, {})
        try:
            return variant.change_learner(change["model"][0], flatten_options(block))
        except ValidationError:
            # `get_rejection_reason` reports it. A running test needs a fingerprint, to find that it changed.
            return variant.change_learner(change["model"][0], {})

    def get_rejection_reason(self, name: str, base: ModelDefinition) -> str | None:
        """Return why the candidate `name` cannot be applied to `base`, or None if it can."""
        change = self.get_feature_change(name)
        for feature in change["removes"]:
            if feature not in base.modelled:
                return (
                    f'the champion has no feature "{feature}". {suggest_correction(feature, base.modelled)}'
                )
        for feature in change["adds"]:
            if feature in base.modelled:
                return (
                    f'the champion has a feature "{feature}" already. Rename it, with `replaces: {feature}`.'
                )
        candidate = self.file.config.candidates[name]
        if isinstance(candidate, ModelCandidate):
            return _check_model_candidate(candidate, replace(self.merged_definition, model=base.model))
        return None

    @cached_property
    def uses(self) -> list[ColumnUse]:
        return [
            *self.merged_definition.iter_uses(),
            *iter_experiment_uses(self.file.config, self.merged_definition),
        ]

    @property
    def unit(self) -> list[str]:
        return self.file.config.experiment.unit or self.merged_definition.question.entity

    def find_missing_task_options(self) -> Iterator[ValidationIssue]:
        """Yield an issue for each `question` option that is missing and required for training."""
        for section in ("rows", "label"):
            if getattr(self.merged_definition.question, section) is None:
                yield ValidationIssue(
                    ("question",), f"has no `{section}`, and a night cannot train without it. Add it"
                )

    def find_held_back_edits(self) -> Iterator[ValidationIssue]:
        """Yield an issue, with its fix, for each project file edit that does not affect the champion."""
        if self.champion_definition is None or self.override:
            return
        champion, requested = self.champion_definition, self._requested_features
        for name in requested:
            if name not in champion.modelled:
                yield _build_held_back_issue(
                    ("features", name), "is not in the champion", "Move it to `candidates:`"
                )
        promoted_features = {name for change in self.promoted.values() for name in change["adds"]}
        for name in champion.modelled:
            if name not in requested and name not in promoted_features:
                hint = f"Put it back, and add `{{drop: {name}}}` to `candidates:`"
                yield _build_held_back_issue(
                    ("features",), f'no longer has "{name}", which the champion does', hint
                )
        if edits := find_learner_edits(self.file_definition.model, champion):
            entry = format_flow_value({"model": nest_options(edits)})
            hint = f"Undo the edit, and add `{entry}` to `candidates:`"
            yield _build_held_back_issue(("model",), "differs from how the champion learns", hint)
        declared = self.file_definition.get_semantics()
        del declared["model", "kind"]
        for config_path, section in champion.get_semantics().items():
            if (
                config_path in declared
                and _drop_added_columns(config_path, declared[config_path], section) != section
            ):
                yield _build_held_back_issue(
                    config_path, "differs from what the champion was built on", _get_edit_hint(config_path)
                )

    @cached_property
    def _requested_features(self) -> list[str]:
        """The project file's `features`, with the promoted candidates' changes applied."""
        requested = list(self.file.config.features)
        for change in self.promoted.values():
            requested = [name for name in requested if name not in change["removes"]]
            requested += [name for name in change["adds"] if name in self.file_definition.features]
        return list(dict.fromkeys(requested))


def _check_model_candidate(candidate: ModelCandidate, base: ModelDefinition) -> str | None:
    try:
        learner = apply_options(base.model, flatten_options(candidate.model))
    except ValidationError as error:
        details = error.errors()[0]
        problem = details["msg"].removeprefix("Value error, ")
        return f"for the champion's {base.model.kind} model, {details['loc'][-1]}: {problem}"
    if not diff_learners(base.model, learner):
        return "the champion has these model options already. Change a value, or remove the candidate."
    try:
        list(replace(base, model=learner).iter_uses())  # a feature may not support the learner's kind
    except FeatureproofError as error:
        return str(error)
    return None


def _drop_added_columns(config_path: ConfigPath, declared: dict, stored: dict) -> dict:
    """Return `declared` without the derived table columns that `stored` lacks, which a table may gain."""
    if config_path[0] != "tables":
        return declared
    columns = {
        name: sql for name, sql in declared.get("columns", {}).items() if name in stored.get("columns", ())
    }
    return {key: value for key, value in (declared | {"columns": columns}).items() if value != {}}


def _get_edit_hint(config_path: ConfigPath) -> str:
    if config_path[0] == "features":
        return (
            f"Undo the edit, and add it to `candidates:` under a new name, with `replaces: {config_path[1]}`"
        )
    if config_path[0] == "tables":
        return "Undo the edit, and declare it as a second table for a candidate to read"
    return "Undo the edit, since no candidate can test it"


def _build_held_back_issue(config_path: ConfigPath, difference: str, hint: str) -> ValidationIssue:
    return ValidationIssue(
        config_path, f"{difference}, so it does not reach the served model. {hint}. {OVERRIDE_HINT}"
    )
