"""An effect as every verdict reports it: positive is an improvement, in the metric's units and relative."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Effect:
    """An improvement of a metric. The bounds are in the metric's units, and None while they are undefined."""

    gain: float
    gain_low: float | None = None
    gain_high: float | None = None
    relative_gain: float | None = None
    """`gain` as a share of the metric's absolute value without the change. None if that is 0 or unknown."""

    @classmethod
    def from_lift(
        cls, lift: float, interval: tuple[float, float] | None, baseline: float | None, sign: int = 1
    ) -> Self:
        """Return the effect of `lift`, the metric with the change minus `baseline`, the metric without it.

        `sign` is 1 where a higher `lift` is better, and -1 where a lower one is.
        """
        gain = sign * lift + 0.0
        low, high = None, None
        if interval and all(bound is not None and math.isfinite(bound) for bound in interval):
            low, high = sorted(sign * bound + 0.0 for bound in interval)
        return cls(gain, low, high, gain / abs(baseline) if baseline else None)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the effect in `data`, which has this class's field names among its keys."""
        return cls(data["gain"], data.get("gain_low"), data.get("gain_high"), data.get("relative_gain"))


def format_effect(effect: Effect) -> str:
    """Return text such as `+0.0123 (+2.1%; interval +0.0081 to +0.0165)`, without the undefined parts."""
    interval = format_interval(effect)
    details = [format_relative_gain(effect.relative_gain), interval and f"interval {interval}"]
    return format_gain(effect.gain) + (f" ({'; '.join(filter(None, details))})" if any(details) else "")


def format_gain(gain: float) -> str:
    """Return `gain` with its sign and three significant digits or, from 1,000 on, as an integer."""
    return f"{gain:+,.0f}" if 999.5 <= abs(gain) < 1e12 else f"{gain + 0.0:+.3g}"


def format_relative_gain(share: float | None) -> str:
    """Return `share` as a signed percentage, with two decimals below 1%. None gives an empty string."""
    return "" if share is None else f"{share + 0.0:+,.{2 if abs(share) < 0.01 else 1}%}"


def format_interval(effect: Effect) -> str:
    """Return the bounds of `effect`, or an empty string if they are undefined."""
    if effect.gain_low is None or effect.gain_high is None:
        return ""
    return f"{format_gain(effect.gain_low)} to {format_gain(effect.gain_high)}"
