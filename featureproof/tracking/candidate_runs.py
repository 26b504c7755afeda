"""The MLflow runs of a candidate: its ablations, its live test and each decision."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Literal

from featureproof.reporting.effects import (
    collect_effects,
    get_live_effect,
    get_uncapped_effect,
    list_interim_gains,
)
from featureproof.reporting.events import LedgerEvent
from featureproof.reporting.gain_charts import render_forest_plot, render_live_test_chart
from featureproof.stats.effect import Effect
from featureproof.storage.records import CandidateDecision, ChampionChange, LiveTest
from featureproof.storage.serialization import to_stored_dict
from featureproof.tracking.run_spec import (
    MlflowRunSpec,
    build_description_tag,
    create_csv_writers,
    create_json_writer,
    create_text_writer,
)
from featureproof.transforms.core.digests import compute_digest, slugify

RunKind = Literal["ablation", "decision", "retry"]

_ABLATION_METRICS = ("rows", "units", "days")
_HELPED = {"rejected_offline": "no", "redundant": "no", "underpowered": "unknown"}


def find_candidate_runs(event: LedgerEvent) -> Iterator[tuple[CandidateDecision, RunKind | None, str]]:
    """Yield each decision of `event` with the kind and key of its run. The kind is None if it has no run."""
    for decision in event.get_records(CandidateDecision):
        previous, key = event.previous_decisions.get(decision.candidate), _compute_ablation_key(decision)
        is_retry = decision.reason_code == "retry_requested"
        if key and not (previous and _has_same_ablation(previous, decision)):
            yield decision, "ablation", compute_digest(event.key, key)
        elif is_retry or (previous and _is_progress_update(previous, decision)):
            yield decision, "retry" if is_retry else None, event.key
        else:
            yield decision, "decision", compute_digest(event.key, _format_decision_name(decision))


def build_child_runs(event: LedgerEvent, parent: MlflowRunSpec) -> Iterator[MlflowRunSpec]:
    """Yield a run for each new ablation, each other state change and each override in `event`."""
    for decision, kind, key in find_candidate_runs(event):
        if kind == "ablation":
            yield _build_ablation_run(key, decision, parent)
        elif kind == "decision":
            yield _build_decision_run(key, decision, parent)
    for change in event.get_records(ChampionChange):
        if change.cause == "override":
            tags = _build_child_tags(parent, "override") | build_description_tag(change.reason)
            key, params = compute_digest(parent.key, "override"), {"champion": change.version}
            yield MlflowRunSpec(key, "override", parent.start, tags, params)


def build_live_test_runs(event: LedgerEvent, parent: MlflowRunSpec) -> Iterator[MlflowRunSpec]:
    """Yield what `event` adds to each live test's run, which stays open until the verdict."""
    decisions = {decision.candidate: decision for decision in event.get_records(CandidateDecision)}
    for test in event.get_records(LiveTest):
        previous = event.previous_tests.get(test.number)
        previous_looks = list_interim_gains(previous.result if previous else None)
        last_logged_day = max((look["day"] for look in previous_looks), default=0)
        result, looks = test.result or {}, list_interim_gains(test.result)
        metrics = {look["day"]: dict(look) for look in looks if look["day"] > last_logged_day}
        if metrics:
            effect = get_live_effect(result)
            metrics[looks[-1]["day"]] |= {
                "relative_gain": effect and effect.relative_gain,
                "p_value": result["p_value"],
                "level": result["level"],
                **_build_effect_metrics(get_uncapped_effect(result), "uncapped."),
            }
        files = create_csv_writers(looks=looks) | (
            {"result.json": create_json_writer(result)} if result else {}
        )
        if looks:
            files["lift.svg"] = create_text_writer(render_live_test_chart(looks))
        tags = {"kind": "live_test", "mode": parent.tags["mode"]}
        if test.expected_end_date:
            tags["expected_end"] = test.expected_end_date if test.is_running else "ended"
        if decision := decisions.get(test.candidate):
            tags |= _build_decision_tags(decision)
        params = {"candidate": test.candidate, "design": "split"} | {
            slugify(name): value for name, value in test.options.items()
        }
        key, name = compute_test_key(test, event), f"live test of {test.candidate}"
        run_spec = MlflowRunSpec(key, name, test.started_at // 1000, tags, params, metrics, files, "RUNNING")
        yield run_spec if test.is_running else replace(run_spec, status="FINISHED", end=parent.start)


def compute_test_key(test: LiveTest, event: LedgerEvent) -> str:
    """Return the key of the run of `test`, a record of `event`.

    Tests that start together share a salt. The first one's key omits its number, as in release 0.2.0.
    """
    is_first = not any(
        (other.salt, other.started_at) == (test.salt, test.started_at) and other.number < test.number
        for other in (*event.previous_tests.values(), *event.get_records(LiveTest))
    )
    return compute_digest("test", test.salt, test.started_at, *([] if is_first else [test.number]))


def _is_progress_update(previous: CandidateDecision, decision: CandidateDecision) -> bool:
    return decision.repeats(previous) and decision.reason_code == previous.reason_code


def _has_same_ablation(previous: CandidateDecision, decision: CandidateDecision) -> bool:
    """A test keeps its ablation when another candidate's promotion changes its fingerprint."""
    if previous.state == "testing":
        return previous.evidence.ablation == decision.evidence.ablation
    return _compute_ablation_key(previous) == _compute_ablation_key(decision)


def _build_effect_metrics(effect: Effect | None, prefix: str = "") -> dict[str, float | None]:
    return {prefix + name: value for name, value in asdict(effect).items()} if effect else {}


def _compute_ablation_key(decision: CandidateDecision) -> str | None:
    if not (ablation := decision.evidence.ablation):
        return None
    return compute_digest(
        decision.candidate, decision.fingerprint, decision.attempt, to_stored_dict(ablation)
    )


def _build_ablation_run(key: str, decision: CandidateDecision, parent: MlflowRunSpec) -> MlflowRunSpec:
    """Return the ablation's run. All have the same metric names, with the gain's first, for comparison."""
    ablation, effects = to_stored_dict(decision.evidence.ablation), collect_effects(decision.evidence)
    metrics = {name: ablation[name] for name in _ABLATION_METRICS} | {
        **_build_effect_metrics(effects["offline"]),
        **_build_effect_metrics(effects.get("offline_uncapped"), "uncapped."),
        # The UI truncates long numbers, and would show 3.06435587e-51 as 3.06435...
        **{name: float(f"{ablation[name]:.3g}") for name in ("p_value", "p_corrected")},
        **{f"{side}.{name}": value for side in ("with", "without") for name, value in ablation[side].items()},
    }
    params = {
        "candidate": decision.candidate,
        "helped": _HELPED.get(decision.state, "yes"),
        "adds": ", ".join(ablation["adds"]) or "nothing",
        "removes": ", ".join(ablation["removes"]) or "nothing",
        "loss": ablation["loss"],
        "attempt": decision.attempt,
        "fingerprint": decision.fingerprint,
    }
    if not (ablation["adds"] or ablation["removes"]):
        tuned_params = decision.evidence.tuned_params
        params["model"] = json.dumps(tuned_params) if tuned_params else "changed"
    plot = render_forest_plot({decision.candidate: effects["offline"]}, ablation["loss"])
    files = {
        "gain.svg": create_text_writer(plot),
        "evidence.json": create_json_writer(to_stored_dict(decision)),
    }
    tags = _build_child_tags(parent, "ablation") | _build_decision_tags(decision)
    return MlflowRunSpec(key, decision.candidate, parent.start, tags, params, {0: metrics}, files)


def _format_decision_name(decision: CandidateDecision) -> str:
    return f"{decision.candidate}: {decision.state}"


def _build_decision_run(key: str, decision: CandidateDecision, parent: MlflowRunSpec) -> MlflowRunSpec:
    params = {
        "candidate": decision.candidate,
        "attempt": decision.attempt,
        "fingerprint": decision.fingerprint,
    }
    files = {"evidence.json": create_json_writer(to_stored_dict(decision))}
    tags = _build_child_tags(parent, "decision") | _build_decision_tags(decision)
    return MlflowRunSpec(key, _format_decision_name(decision), parent.start, tags, params, files=files)


def _build_child_tags(parent: MlflowRunSpec, kind: str) -> dict[str, str]:
    return {"kind": kind, "mode": parent.tags["mode"], "night": parent.tags["night"]}


def _build_decision_tags(decision: CandidateDecision) -> dict[str, str]:
    return {"candidate": decision.candidate, "state": decision.state} | build_description_tag(decision.reason)
