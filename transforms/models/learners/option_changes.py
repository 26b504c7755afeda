"""Differences between two learners, and their application."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from featureproof.transforms.models.learners import Learner
from featureproof.transforms.models.learners.base import BaseLearner
from featureproof.transforms.models.learners.boosting_params import DEFAULT_PARAMS

OPERATIONAL_OPTIONS = ("folds", "refit_every")
"""The options of `model:` that do not affect what a fit learns from its rows."""

_PARAMS_PREFIX = "params."

FlatOptions = dict[str, Any]
"""Options by dotted name, such as `params.num_leaves`. None stands for an option's default."""


def flatten_options(block: Mapping[str, Any]) -> FlatOptions:
    """Return the options of a complete or partial `model:` block by dotted name."""
    params = {_PARAMS_PREFIX + name: value for name, value in (block.get("params") or {}).items()}
    return {name: value for name, value in block.items() if name != "params"} | params


def nest_options(options: FlatOptions) -> dict[str, Any]:
    """Invert `flatten_options`."""
    block: dict[str, Any] = {}
    for name, value in options.items():
        section = block.setdefault("params", {}) if name.startswith(_PARAMS_PREFIX) else block
        section[name.removeprefix(_PARAMS_PREFIX)] = value
    return block


def get_learning_options(learner: Learner) -> FlatOptions:
    """Return the effective value of every option that affects what `learner` learns."""
    block = learner.model_dump(mode="json", exclude=set(OPERATIONAL_OPTIONS), exclude_none=True)
    return flatten_options(
        block | ({"params": DEFAULT_PARAMS | block["params"]} if "params" in block else {})
    )


def diff_learners(old: Learner, new: Learner) -> FlatOptions:
    """Return the learning options that `apply_options` needs to turn `old` into `new`."""
    kind_change = {} if old.kind == new.kind else {"kind": new.kind}
    before, after = get_learning_options(apply_options(old, kind_change)), get_learning_options(new)
    return kind_change | {
        name: after.get(name) for name in after | before if before.get(name) != after.get(name)
    }


def apply_options(learner: Learner, options: FlatOptions) -> Learner:
    """Return `learner` with `options` set, or raise `ValidationError`.

    A change of `kind` retains only the options that all learners have.
    """
    current = flatten_options(learner.to_dict())
    if options.get("kind", learner.kind) != learner.kind:
        current = {name: value for name, value in current.items() if name in BaseLearner.model_fields}
    return parse_learner(nest_options({k: v for k, v in (current | options).items() if v is not None}))


def parse_learner(block: Mapping[str, Any]) -> Learner:
    """Return the learner of a `model:` block, or raise `ValidationError`."""
    return _get_type_adapter().validate_python(block)


@cache
def _get_type_adapter() -> TypeAdapter[Learner]:
    return TypeAdapter(Learner)
