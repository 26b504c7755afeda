"""Forward selection among offline winners, so that candidates with the same information are tested once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from featureproof.config.definition import ModelDefinition
from featureproof.evaluation.ablation import AblationResult, HoldoutPredictions, run_ablation
from featureproof.promotion.verdict import get_noninferiority_margin
from featureproof.registry.plan import RunPlan
from featureproof.stats.analysis_plan import LabelCap
from featureproof.stats.paired import estimate_paired_gain
from featureproof.stats.screen import compute_capped_losses
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Floats

MIN_RETAINED_GAIN = 0.5
"""A candidate that keeps this share of its gain beside the better ones is not redundant."""
MIN_DUPLICATE_CORRELATION = 0.5
"""The correlation of per-row gains from which two candidates count as near copies."""


@dataclass(frozen=True)
class Redundancy:
    better_candidate: str
    explanation: str
    is_duplicate: bool = False
    """Whether the two are near copies, so that the finding holds for any champion."""


def find_redundant_candidates(
    plan: RunPlan,
    base: ModelDefinition,
    training_set: TrainingSet,
    ablation: AblationResult,
    accepted: Sequence[str],
    winners: Mapping[str, LabelCap | None],
) -> dict[str, Redundancy]:
    """Return each of `winners` that adds nothing to `base`, `accepted` and the `winners` before it.

    `accepted` are in a live test or waiting for one. `ablation` has each of `winners` applied alone.
    `winners` maps each name to the cap that its gain was measured with.
    """
    redundancies: dict[str, Redundancy] = {}
    nested: dict[str, ModelDefinition] = {}
    definition, order = base, [*accepted, *winners]
    for index, name in enumerate(order):
        earlier = [other for other in order[:index] if other not in redundancies]
        if name in winners and (conflict := _find_conflict(plan, name, earlier)):
            redundancies[name] = conflict
        elif "model" not in plan.get_feature_change(name) and not plan.get_rejection_reason(name, definition):
            nested[name] = definition = plan.build_variant_definition(name, definition)
    names = list(nested)
    if not set(names[1:]) & set(winners):
        return redundancies

    # A redundant candidate stays in the later models, where it changes little, so one ablation suffices.
    variants = {f"nested:{name}": nested[name] for name in names[1:]} | {
        f"alone:{name}": plan.build_variant_definition(name, base)
        for name in names
        if name not in ablation.variants
    }
    result = run_ablation(training_set, base, variants)
    assert result, "the folds are those of `ablation`"
    alone = {name: ablation.variants.get(name) or result.variants[f"alone:{name}"] for name in names}
    chain = [alone[names[0]], *(result.variants[f"nested:{name}"] for name in names[1:])]
    rows, config = ablation.rows, plan.file.config

    def compute_losses(predictions: HoldoutPredictions, cap: LabelCap | None) -> Floats:
        return compute_capped_losses(training_set.task, training_set.label[rows], predictions.scores, cap)

    for index, name in enumerate(names):
        if not index or name not in winners:
            continue
        cap = winners[name]
        base_loss = compute_losses(ablation.base, cap)
        gain, mean_loss = base_loss - compute_losses(alone[name], cap), float(base_loss.mean())
        added_gain = compute_losses(chain[index - 1], cap) - compute_losses(chain[index], cap)
        margin = get_noninferiority_margin(plan, name) * mean_loss
        estimate = estimate_paired_gain(added_gain + margin, training_set.unit[rows], training_set.day[rows])
        min_gain = config.ablation.min_gain * mean_loss if plan.get_feature_change(name)["adds"] else 0.0
        is_significant = estimate.p_value < config.experiment.alpha and estimate.mean >= min_gain
        if not is_significant and estimate.mean < MIN_RETAINED_GAIN * (gain.mean() + margin):
            better_gains = {
                other: base_loss - compute_losses(alone[other], cap)
                for other in names[:index]
                if other not in redundancies
            }
            redundancies[name] = _describe_redundancy(
                gain, better_gains, float(added_gain.mean()) / mean_loss
            )
    return redundancies


def _find_conflict(plan: RunPlan, name: str, earlier: Sequence[str]) -> Redundancy | None:
    """Return the first of `earlier` that cannot be promoted together with the candidate `name`."""
    change = plan.get_feature_change(name)
    for other in earlier:
        other_change = plan.get_feature_change(other)
        if "model" in change and "model" in other_change:
            return Redundancy(other, f"{other} also changes how the model learns, and is tested first.")
        if removed := [feature for feature in change["removes"] if feature in other_change["removes"]]:
            return Redundancy(other, f"{other} also removes {removed[0]}, and is tested first.")
    return None


def _describe_redundancy(gain: Floats, better_gains: dict[str, Floats], relative_gain: float) -> Redundancy:
    """Name the better candidate whose per-row gain is most correlated with `gain`."""
    correlations = {
        name: float(np.corrcoef(gain, other)[0, 1]) if np.ptp(gain) and np.ptp(other) else 0.0
        for name, other in better_gains.items()
    }
    name = max(correlations, key=correlations.__getitem__)
    explanation = f"It adds nothing beside {name}: its gain falls to {relative_gain:+.2%} of the loss."
    return Redundancy(name, explanation, correlations[name] >= MIN_DUPLICATE_CORRELATION)
