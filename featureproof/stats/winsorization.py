"""Winsorization of a metric's upper tail, which reduces its variance."""

import math
import re

import numpy as np

from featureproof.transforms.core.errors import FeatureproofError


def apply_cap(
    values: np.ndarray, denominators: np.ndarray | None, cap: float | str | None, location: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `values` lowered to `cap`, a number or a percentile such as "p99", and their `denominators`.

    A capped row's denominator shrinks in proportion, so the row keeps its ratio and loses only weight.
    Pass both arms at once. `location` names the metric in errors.
    """
    if cap is None or not len(values):
        return values, denominators
    limit = _resolve_cap(values, cap, location)
    if denominators is not None and limit <= 0:
        if not str(cap).startswith("p"):
            raise FeatureproofError(f"{location}: cap is {cap}. The cap of a ratio must be above zero.")
        if values.max() <= 0:
            return values, denominators
        limit = _resolve_cap(values[values > 0], cap, location)
    if limit <= values.min() < values.max():
        raise FeatureproofError(
            f"{location}: a cap of {cap} makes every value {limit:g}, which leaves nothing to compare. "
            "Raise the cap or leave it out."
        )
    if denominators is not None:
        denominators = denominators * (limit / np.maximum(values, limit))
    return np.minimum(values, limit), denominators


def _resolve_cap(values: np.ndarray, cap: float | str, location: str) -> float:
    if percentile := re.fullmatch(r"p(\d\d?(?:\.\d+)?)", str(cap)):
        limit = float(np.percentile(values, float(percentile[1])))
        # For a rare outcome, p99 is the minimum and would remove all variation. Use the rows above it.
        if limit == values.min() < values.max():
            return float(np.percentile(values[values > limit], float(percentile[1])))
        return limit
    try:
        if math.isfinite(limit := float(cap)):
            return limit
    except TypeError, ValueError:
        pass
    raise FeatureproofError(f'{location}: cap is "{cap}". Give a number, or a percentile such as p99.')
