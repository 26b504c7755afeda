"""The status of the champion and each candidate. It reads no table and imports nothing slow."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from featureproof.config.document import YamlDocument, read_document, resolve_project_path
from featureproof.reporting.effects import collect_effects, get_live_effect, get_uncapped_effect
from featureproof.storage.records import CandidateDecision, LiveTest, RealizedGain, RunCompleted, RunFailed
from featureproof.storage.serialization import to_stored_dict
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.core.errors import FeatureproofError


def digest_candidate_entries(document: YamlDocument) -> dict[str, str]:
    """Return the digest of each candidate's entry in the project file."""
    return {name: compute_digest(entry) for name, entry in _get_candidate_entries(document).items()}


def _get_candidate_entries(document: YamlDocument) -> dict[str, Any]:
    candidates = document.data.get("candidates")
    return candidates if isinstance(candidates, dict) else {}


def get_status(path: str | Path, home: str | Path | None = None) -> dict[str, Any]:
    """Return the data of `featureproof status --json` for the project file at `path`.

    A file that cannot be parsed raises, unless a run has failed since the last completed one.
    """
    project_path = resolve_project_path(path)
    state_directory = StateDirectory.resolve(project_path, home)
    ledger = state_directory.open_ledger()
    failure = ledger.get_latest(RunFailed) if ledger.is_later(RunFailed, RunCompleted) else None
    run, champion, tests = ledger.get_latest(RunCompleted), ledger.champion, ledger.running_tests
    try:
        document = read_document(project_path)
        entry_digests = digest_candidate_entries(document)
    except FeatureproofError:
        if not failure:
            raise
        document = YamlDocument(project_path, {"name": project_path.parent.name})
        entry_digests = run.candidate_digests if run else {}
    decisions, entries = ledger.get_latest_decisions(), _get_candidate_entries(document)
    realized_gains = {name: gain for gain in ledger.get_realized_gains() for name in gain.candidates}
    names = dict.fromkeys(
        [*entry_digests, *(champion.promoted if champion else ()), *(test.candidate for test in tests)]
    )
    edited = {
        name for name in entry_digests if not run or run.candidate_digests.get(name) != entry_digests[name]
    }
    version = ledger.get_model_version(champion.version) if champion else None
    return {
        "name": document.data.get("name"),
        "mode": state_directory.mode,
        "home": str(state_directory.path),
        "night": run and run.run_date,
        "edited": run is not None and run.metadata.config_digest != compute_digest(document.data),
        "failure": to_stored_dict(failure) if failure else None,
        "warnings": run.metadata.warnings if run else [],
        "champion": {
            "version": version and version.version,
            "features": version.features if version else [],
            "trained": version and version.run_date,
            "metrics": version.metrics if version else {},
            "reason": champion.reason if champion else "No night has run yet.",
        },
        "test": describe_test(tests[0]) if tests else None,
        "tests": [describe_test(test) for test in tests],
        "candidates": {
            name: _describe_candidate(decisions.get(name), realized_gains.get(name), name in edited)
            | _describe_model_change(entries.get(name), decisions.get(name))
            for name in names
        },
    }


def _describe_candidate(
    decision: CandidateDecision | None, realized_gain: RealizedGain | None, edited: bool
) -> dict[str, Any]:
    if decision is None or (edited and decision.state not in ("testing", "promoted")):
        reason = "Edited since it was judged." if decision else "New."
        attempt = decision.attempt if decision else 1
        return {
            "state": "queued",
            "reason": f"{reason} The next night will judge it.",
            "attempt": attempt,
            "effects": {},
        }
    summary = {"state": decision.state, "reason": decision.reason, "attempt": decision.attempt}
    summary |= {"night": decision.run_date, **to_stored_dict(decision.evidence)}
    realized_gain = realized_gain if decision.state == "promoted" else None
    if realized_gain:
        summary["realized_gain"] = to_stored_dict(realized_gain)
    effects = collect_effects(decision.evidence, realized_gain)
    return summary | {"effects": {stage: asdict(effect) for stage, effect in effects.items()}}


def _describe_model_change(entry: object, decision: CandidateDecision | None) -> dict[str, Any]:
    """Return the `model:` options that a model candidate sets, or that a tuning candidate has found."""
    if isinstance(entry, dict) and entry.keys() == {"model"}:
        return {"model": entry["model"]}
    return {"model": decision.evidence.tuned_params} if decision and decision.evidence.tuned_params else {}


def describe_test(test: LiveTest) -> dict[str, Any]:
    """Return the entry of `test` in the status's `tests`."""
    effects = {"live": get_live_effect(test.result), "live_uncapped": get_uncapped_effect(test.result)}
    return {
        "candidate": test.candidate,
        "number": test.number,
        "design": test.design,
        "challenger": test.challenger_version,
        "days": test.result["days"] if test.result else 0,
        "max_days": test.plan.max_days if test.plan else None,
        "expected_end_date": test.expected_end_date,
        "effects": {stage: asdict(effect) for stage, effect in effects.items() if effect},
        "result": test.result,
    }
