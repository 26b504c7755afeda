"""The ledger's measurements as `Effect`s, in which a positive number is an improvement."""

from collections.abc import Mapping
from typing import Any

from featureproof.stats.effect import Effect, format_effect
from featureproof.storage.evidence import CandidateEvidence
from featureproof.storage.records import LiveTest, RealizedGain

EFFECT_TITLES = {
    "offline": "Offline",
    "offline_uncapped": "Offline, uncapped",
    "live": "Live",
    "live_uncapped": "Live, uncapped",
    "realized": "Since promotion",
}


def collect_effects(evidence: CandidateEvidence, realized: RealizedGain | None = None) -> dict[str, Effect]:
    """Return the effects that have been measured, by their key in `EFFECT_TITLES`."""
    effects: dict[str, Effect | None] = {}
    if ablation := evidence.ablation:
        effects["offline"] = Effect.from_dict(vars(ablation))
        if ablation.uncapped_gain is not None:
            effects["offline_uncapped"] = Effect(
                ablation.uncapped_gain, relative_gain=ablation.uncapped_relative_gain
            )
    effects["live"] = get_live_effect(evidence.test_result)
    effects["live_uncapped"] = get_uncapped_effect(evidence.test_result)
    effects["realized"] = get_realized_effect(realized)
    return {stage: effect for stage, effect in effects.items() if effect}


def get_live_effect(result: Mapping[str, Any] | None) -> Effect | None:
    """Return the effect in a stored `ExperimentResult`, or None if it has no estimate yet."""
    if result and result.get("gain") is not None:
        return Effect.from_dict(result)
    if result and result["looks"] and result["lift"] is not None:  # release 0.2.0 stored only the lift
        return Effect.from_lift(result["lift"], result["interval"], result["control_mean"], _get_sign(result))
    return None


def get_uncapped_effect(result: Mapping[str, Any] | None) -> Effect | None:
    return Effect.from_dict(result["uncapped"]) if result and result.get("uncapped") else None


def get_realized_effect(realized: RealizedGain | None) -> Effect | None:
    return Effect.from_dict(vars(realized)) if realized and realized.gain is not None else None


def list_interim_gains(result: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Return each of the `looks` of a stored `ExperimentResult`, with its gain, interval and boundary."""
    if not (result and result["looks"]):
        return []
    sign, analyses = _get_sign(result), []
    for look in result["looks"]:
        effect = Effect.from_lift(look["lift"], (look["low"], look["high"]), None, sign)
        gains = {"gain": effect.gain, "gain_low": effect.gain_low, "gain_high": effect.gain_high}
        analyses.append(look | gains | {"gain_boundary": look["boundary"] and sign * look["boundary"]})
    return analyses


def get_guardrail_effect(guardrail: Mapping[str, Any], test: LiveTest) -> Effect | None:
    """Return the effect in a stored `GuardrailResult` of `test`, or None if it has no estimate yet."""
    if guardrail["lift"] is None:
        return None
    sign = -1 if test.options["guardrails"][guardrail["name"]]["better"] == "lower" else 1
    return Effect.from_lift(guardrail["lift"], guardrail["interval"], guardrail["control_mean"], sign)


def format_optional_effect(effect: Effect | None) -> str:
    return format_effect(effect) if effect else ""


def _get_sign(result: Mapping[str, Any]) -> int:
    """Return -1 if a lower lift is better, and otherwise 1. The boundary is on the winning side of zero."""
    return -1 if any((look["boundary"] or 0) < 0 for look in result["looks"]) else 1
