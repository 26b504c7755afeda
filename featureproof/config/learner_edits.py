"""Edits to the project file's `model:` block, relative to a champion that candidates may have changed."""

from collections.abc import Collection
from dataclasses import replace

from featureproof.config.definition import LearnerChange, ModelDefinition
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.models.learners import Learner
from featureproof.transforms.models.learners.option_changes import (
    OPERATIONAL_OPTIONS,
    FlatOptions,
    apply_options,
    diff_learners,
    get_learning_options,
)


def find_learner_edits(declared: Learner, champion: ModelDefinition) -> FlatOptions:
    """Return the options that give the champion's learner the edits in `declared`, the file's learner.

    An option that still has its value from before a promotion is not an edit.
    """
    if declared.kind == champion.model.kind:
        return {
            name: value
            for name, value in diff_learners(champion.model, declared).items()
            if not any(_is_superseded(name, value, change) for change in champion.learner_changes)
        }
    options = get_learning_options(declared)
    is_unedited = any(change.options and change.previous == options for change in champion.learner_changes)
    return {} if is_unedited else diff_learners(champion.model, declared)


def override_learner(
    declared: ModelDefinition, champion: ModelDefinition, retained_digests: Collection[str]
) -> ModelDefinition:
    """Return `declared` with the champion's changes `retained_digests`, except where the file is edited."""
    retained = tuple(change for change in champion.learner_changes if change.digest in retained_digests)
    learner = declared.model
    if retained:
        options = find_learner_edits(learner, replace(champion, learner_changes=retained))
        operational = {name: getattr(learner, name) for name in OPERATIONAL_OPTIONS}
        learner = apply_options(champion.model, options).model_copy(update=operational)
    if not diff_learners(champion.model, learner):
        return replace(declared, model=learner, learner_changes=champion.learner_changes)
    # A new fingerprint, since the verdicts of the previous learner no longer apply.
    override = LearnerChange(compute_digest(sorted(get_learning_options(learner).items())), {}, {})
    return replace(declared, model=learner, learner_changes=(*retained, override))


def _is_superseded(name: str, value: object, change: LearnerChange) -> bool:
    return name in change.options and change.previous.get(name) == value
