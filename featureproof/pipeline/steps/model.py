"""The model step: train the champion and its challengers together, on the same rows, or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from featureproof.config.definition import ModelDefinition
from featureproof.evaluation.refit_guard import get_refit_rejection_reason, select_recent_holdout
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, get_completed_run, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.outputs import StepOutput, read_output
from featureproof.pipeline.step_names import ABLATIONS, MODEL
from featureproof.pipeline.steps.ablations import AblationsOutput
from featureproof.pipeline.steps.live_analysis import get_champion_definition, read_live_analysis
from featureproof.pipeline.steps.selection import load_selected_training_set
from featureproof.pipeline.steps.tables import load_stored_tables
from featureproof.promotion.rerun import OVERRIDE_PREFIX
from featureproof.promotion.start import start_tests
from featureproof.promotion.verdict import Verdict, build_promotion, defer_promotion, rebase_test
from featureproof.registry.deployment import DeployedModel
from featureproof.registry.plan import RunPlan
from featureproof.storage.records import ChampionChange, ChampionChangeCause, ModelVersion
from featureproof.training.distributed import get_distributed_learner
from featureproof.training.trainer import HoldoutFit

IMPORTANCE_MODEL_COUNT = 2
"""Feature importance is slow to measure, so only the champion and the oldest challenger have it."""


@dataclass(frozen=True)
class ModelOutput(StepOutput):
    """What serves once the run is committed, and the records that deploy it."""

    champion: ModelVersion
    champion_changes: list[ChampionChange]
    verdicts: list[Verdict]
    """The tests that were running, and those that start."""
    versions: list[ModelVersion] = field(default_factory=list)
    """The new model versions. Their files are stored already."""
    warnings: list[str] = field(default_factory=list)


def train_models(context: RunContext) -> ModelOutput:
    """Apply the promotions, and refit if that is due or a test starts, unless the refit is clearly worse.

    Each challenger is the champion with one candidate applied. So a promotion refits the other challengers
    on the new champion, and their tests continue.
    """
    state, verdicts = load_state(context), read_live_analysis(context).verdicts
    ablations, definition = read_output(context, ABLATIONS, AblationsOutput), get_champion_definition(context)
    decisions = [*(verdict.decision for verdict in verdicts), *ablations.decisions.values()]
    plan = state.plan.with_tuned_params(decisions)
    winners = [verdict for verdict in verdicts if verdict.is_win]
    running = [verdict for verdict in verdicts if verdict.test.is_running]
    champion = state.deployment.champion if state.deployment else None
    incumbent = _get_challenger(context, winners[0]) if winners else champion
    # A single winner's challenger can serve as it is, unless other challengers must be rebased on it.
    needs_new_champion = bool(winners) and len(winners) + len(running) > 1
    changes = []
    if incumbent and winners and not needs_new_champion:
        changes.append(build_promotion(plan, winners, incumbent.record.version))
    is_forced = plan.replaces_champion or bool(plan.override)
    is_required = is_forced or needs_new_champion or bool(ablations.arms)
    if incumbent and not (is_required or _is_refit_due(context, definition, incumbent, bool(winners))):
        return ModelOutput(incumbent.record, changes, verdicts)

    names = [*(verdict.test.candidate for verdict in running), *ablations.arms]
    definitions = [definition, *(plan.build_variant_definition(name, definition) for name in names)]
    predecessors = [incumbent, *(_get_challenger(context, verdict) for verdict in running)]
    predecessors += [None] * len(ablations.arms)
    fits, warning = _fit_holdout_models(context, definitions), None
    if not is_forced:
        fits, warning = _check_refits(predecessors, fits)
    if warning and champion and needs_new_champion:
        return ModelOutput(champion.record, [], list(map(defer_promotion, verdicts)), warnings=[warning])
    if warning and incumbent:
        return ModelOutput(incumbent.record, changes, verdicts, warnings=[warning])

    (record, *challengers), versions = _store_final_models(context, fits, predecessors)
    if needs_new_champion:
        changes.append(build_promotion(plan, winners, record.version))
    elif record in versions:
        cause, reason = _get_change_cause(plan, fits[0])
        promoted = changes[-1].promoted if changes else plan.promoted
        user_reason = plan.override if cause == "override" else None
        changes.append(ChampionChange(record.version, context.run_date, cause, reason, promoted, user_reason))
    continuing = [
        rebase_test(plan, verdict, definition, record, challenger)
        for verdict, challenger in zip(running, challengers, strict=False)
    ]
    entrants = [
        (ablations.decisions[name], arm, challenger)
        for (name, arm), challenger in zip(ablations.arms.items(), challengers[len(running) :], strict=True)
    ]
    if entrants:
        dataset = load_dataset(context)
        continuing = start_tests(state, continuing, entrants, fits[0], record, dataset, context.run_date)
    ended = [verdict for verdict in verdicts if not verdict.test.is_running]
    return ModelOutput(record, changes, [*ended, *continuing], versions)


def load_champion(context: RunContext) -> DeployedModel:
    """Return the model that is the champion once this run is committed."""
    state, record = load_state(context), read_output(context, MODEL, ModelOutput).champion
    for deployed_model in state.deployment.models if state.deployment else ():
        if deployed_model.record.version == record.version:
            return deployed_model
    return get_cache(context.run_id).get_or_compute(
        (DeployedModel, record.version), lambda: DeployedModel.load(state.home, record, state.file.directory)
    )


def _get_challenger(context: RunContext, verdict: Verdict) -> DeployedModel | None:
    deployment = load_state(context).deployment
    return deployment.get_variant(verdict.test.number).challenger if deployment else None


def _is_refit_due(
    context: RunContext, definition: ModelDefinition, incumbent: DeployedModel, is_promoted: bool
) -> bool:
    age = date.fromisoformat(context.run_date) - date.fromisoformat(incumbent.record.run_date)
    is_stale = age.days >= definition.model.refit_every.days or bool(
        load_state(context).find_retyped_columns()
    )
    lacks_importance = is_promoted and not incumbent.model.metadata.importance
    return (is_stale or lacks_importance) and not get_completed_run(context)


def _fit_holdout_models(context: RunContext, definitions: Sequence[ModelDefinition]) -> list[HoldoutFit]:
    """Fit each of `definitions` on all but the newest rows."""
    features = dict.fromkeys(name for definition in definitions for name in definition.features)
    training_set, workers = load_selected_training_set(context, features), load_stored_tables(context).workers
    return [
        HoldoutFit.fit(definition, training_set, get_distributed_learner(workers, definition.model))
        for definition in definitions
    ]


def _check_refits(
    predecessors: Sequence[DeployedModel | None], fits: list[HoldoutFit]
) -> tuple[list[HoldoutFit], str | None]:
    """Return the fits to finalize, and a warning if they must not replace `predecessors`."""
    if not predecessors[0] or not (warning := _find_regression(predecessors, fits)):
        return fits, None
    # A holdout fit has not seen its held-out rows, but the serving model may have, as the refit would.
    if (holdout := select_recent_holdout(predecessors[0].model, fits[0].training_set)) is None:
        return fits, warning
    training_set = replace(fits[0].training_set, holdout=holdout)
    fits = [HoldoutFit.fit(fit.definition, training_set, fit.learner) for fit in fits]
    return fits, _find_regression(predecessors, fits)


def _find_regression(predecessors: Sequence[DeployedModel | None], fits: Sequence[HoldoutFit]) -> str | None:
    """Return a warning if a fit is clearly worse than the deployed model that it would replace."""
    for predecessor, fit in zip(predecessors, fits, strict=False):
        if predecessor and (regression := get_refit_rejection_reason(predecessor.model, fit)):
            return (
                f"Tonight's refit does not replace version {predecessor.record.version}: {regression}. "
                'Check the tables; to serve the refit anyway, use `featureproof run --override "REASON"`.'
            )
    return None


def _get_change_cause(plan: RunPlan, fit: HoldoutFit) -> tuple[ChampionChangeCause, str]:
    """Return the cause and the reason to record for a newly trained champion."""
    if plan.champion_change is None:
        return "first", "The first champion, from `features:`."
    if plan.override:
        return "override", OVERRIDE_PREFIX + plan.override
    row_count = len(fit.training_set)
    return "refit", f"Refitted on {min(row_count, fit.definition.model.max_rows or row_count):,} rows."


def _store_final_models(
    context: RunContext, fits: Sequence[HoldoutFit], predecessors: Sequence[DeployedModel | None]
) -> tuple[list[ModelVersion], list[ModelVersion]]:
    """Train on all rows and store the models. Return the version of each, and those of them that are new.

    A model that equals its predecessor keeps that version.
    """
    state, records = load_state(context), []
    latest = state.ledger.get_latest(ModelVersion)
    new_records: list[ModelVersion] = []
    for index, (fit, predecessor) in enumerate(zip(fits, predecessors, strict=True)):
        model = fit.fit_final_model(state.file.config.importance if index < IMPORTANCE_MODEL_COUNT else None)
        file_name = model.save(state.home.models_directory)
        if predecessor and predecessor.record.file == file_name:
            records.append(predecessor.record)
            continue
        record = ModelVersion(
            (latest.version if latest else 0) + len(new_records) + 1,
            file_name,
            context.run_date,
            context.run_timestamp,
            fit.definition.fingerprint,
            fit.definition.modelled,
            fit.metrics,
        )
        get_cache(context.run_id).set_value((DeployedModel, record.version), DeployedModel(record, model))
        records.append(record)
        new_records.append(record)
    return records, new_records
