"""Entries under `inputs:`, `features:` and `candidates:`."""

from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, field_validator

from featureproof.config.custom_kinds import get_kind_source, load_custom_kind
from featureproof.transforms.core.errors import suggest_correction
from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.kinds.registry import get_kind_class, list_kind_names
from featureproof.transforms.models.learners import LightGBM, Linear
from featureproof.transforms.models.learners.option_changes import (
    OPERATIONAL_OPTIONS,
    flatten_options,
    nest_options,
    parse_learner,
)


def _parse_feature(entry: Any, info: ValidationInfo) -> Kind:
    if isinstance(entry, Kind):
        return entry
    if not isinstance(entry, dict) or not isinstance(entry.get("kind"), str):
        raise ValueError("needs a `kind` and an `of`, such as {kind: lookup, of: customers.city}")
    name = entry["kind"]
    if ":" not in name:
        if name not in list_kind_names():
            raise ValueError(f'there is no kind "{name}". {suggest_correction(name, list_kind_names())}')
        return get_kind_class(name).model_validate(entry)
    options = {key: value for key, value in entry.items() if key not in ("kind", "__code")}
    kind_class = load_custom_kind(name, (info.context or {}).get("directory"), entry.get("__code"))
    required_options = {"kind": name} if kind_class.model_fields["kind"].is_required() else {}
    return kind_class.model_validate(required_options | options).model_copy(update={"kind": name})


def serialize_feature(kind: Kind) -> dict[str, Any]:
    """Return the feature's options as JSON data, with a custom kind's source code under `__code`."""
    code = get_kind_source(kind)
    return kind.to_dict() | ({"__code": code} if code else {})


def get_feature_semantics(kind: Kind) -> dict[str, Any]:
    """Return the options that determine a feature's values."""
    return {
        key: value for key, value in serialize_feature(kind).items() if key not in ("reviewed", "replaces")
    }


Feature = Annotated[Kind, PlainValidator(_parse_feature), PlainSerializer(serialize_feature)]


class GroupCandidate(Options):
    """A candidate of several features, which pass or fail together."""

    group: Annotated[dict[str, Feature], Field(min_length=1)]
    """The features, by name."""
    replaces: OneOrMore[str] | None = None
    """The champion's features that the group replaces."""
    reviewed: str | None = None
    """Why the features are not leaks, although they predict implausibly well."""


class DropCandidate(Options):
    """A candidate that removes features from the champion. It wins if it is non-inferior."""

    drop: OneOrMore[str]
    """The champion's features to remove."""
    tolerate: float = Field(default=0.005, ge=0, lt=1)
    """How much worse the metric may get without them, as a share of its value."""


class ModelCandidate(Options):
    """A candidate that changes how the model learns."""

    model: Annotated[dict[str, Any], Field(min_length=1)]
    """Options of the `model:` block, set on top of the champion's. `null` restores an option's default."""

    @field_validator("model")
    @classmethod
    def _validate_options(cls, block: dict[str, Any]) -> dict[str, Any]:
        """Validate each option. Their combination with the champion's options is validated in a run."""
        for name in OPERATIONAL_OPTIONS:
            if name in block:
                raise ValueError(f"{name} does not change what is learned. Set it under `model:` instead")
        linear_options = Linear.model_fields.keys() - LightGBM.model_fields.keys()
        learner_block = {"kind": "linear" if block.keys() & linear_options else "lightgbm"} | block
        learner_class = Linear if learner_block["kind"] == "linear" else LightGBM
        if isinstance(params := block.get("params"), dict):
            values = {name: value for name, value in params.items() if value is not None}
            learner_block["params"] = {"bagging_freq": 1} | values  # the champion may set it
        optional_names = learner_class.model_fields.keys() - {"kind", "params"}
        learner = parse_learner(
            {
                name: value
                for name, value in learner_block.items()
                if value is not None or name not in optional_names
            }
        )
        parsed = flatten_options(learner.model_dump(mode="json"))
        return nest_options(
            {name: None if value is None else parsed[name] for name, value in flatten_options(block).items()}
        )


class TuningOptions(Options):
    """The options of a hyperparameter search."""

    trials: int = Field(default=40, ge=1, le=10_000)
    """The number of parameter sets to try."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds the search."""


class TuneCandidate(Options):
    """A candidate whose model parameters are found by a search inside the training folds."""

    tune: TuningOptions
    """The search's options."""


CANDIDATE_CLASSES: dict[str, type[GroupCandidate | DropCandidate | ModelCandidate | TuneCandidate]] = {
    "group": GroupCandidate,
    "drop": DropCandidate,
    "model": ModelCandidate,
    "tune": TuneCandidate,
}
"""The candidates that are not a single feature, by the key that identifies them."""


def _parse_candidate(entry: Any, info: ValidationInfo) -> Options:
    if isinstance(entry, dict) and "kind" not in entry:
        for key, candidate_class in CANDIDATE_CLASSES.items():
            if key in entry and not (key == "model" and "of" in entry):  # `text_embedding` has a `model`
                return candidate_class.model_validate(entry, context=info.context)
    return _parse_feature(entry, info)


Candidate = Annotated[
    Kind | GroupCandidate | DropCandidate | ModelCandidate | TuneCandidate, PlainValidator(_parse_candidate)
]


def get_added_features(name: str, candidate: Candidate) -> dict[str, Kind]:
    """Return the features that the candidate called `name` adds, by feature name."""
    if isinstance(candidate, GroupCandidate):
        reviewed = {"reviewed": candidate.reviewed} if candidate.reviewed else {}
        return {member: kind.model_copy(update=reviewed) for member, kind in candidate.group.items()}
    return {name: candidate} if isinstance(candidate, Kind) else {}


def get_removed_features(candidate: Candidate) -> list[str]:
    """Return the names of the champion's features that `candidate` removes."""
    if isinstance(candidate, DropCandidate):
        return candidate.drop
    if isinstance(candidate, GroupCandidate):
        members = [name for kind in candidate.group.values() for name in get_removed_features(kind)]
        return list(dict.fromkeys([*(candidate.replaces or []), *members]))
    return [candidate.replaces] if isinstance(candidate, Kind) and candidate.replaces else []
