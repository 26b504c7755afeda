"""Validation of the columns of an experiment log, and their conversion to arrays."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import is_number, to_floats
from featureproof.transforms.core.errors import MAX_CHOICES_SHOWN, FeatureproofError, suggest_correction
from featureproof.transforms.core.keys import compute_group_codes, factorize_categories, to_key_text
from featureproof.transforms.core.timestamps import NULL_TIMESTAMP, parse_timestamps, to_day_numbers

# Larger numbers are times: 20250131, or seconds since 1970.
MAX_DAY_NUMBER = 1_000_000


def read_unit_codes(log: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return an integer code for each row, equal for the rows of one unit."""
    codes = compute_group_codes(log[list(names)])
    _raise_if_null(codes < 0, " and ".join(names), "Leave out the rows that have no unit.")
    return codes


def read_treatment_mask(log: pd.DataFrame, name: str, control: object) -> np.ndarray:
    """Return whether each row is in the arm that is not `control`."""
    _raise_if_null(log[name].isna().to_numpy(), name, "Leave out the rows that were in neither arm.")
    codes, categories = factorize_categories(log[name])
    arms = [str(arm) for arm in categories]
    if len(arms) > 2:
        listed_arms = ", ".join(sorted(arms)[:MAX_CHOICES_SHOWN]) + (
            ", ..." if len(arms) > MAX_CHOICES_SHOWN else ""
        )
        raise FeatureproofError(
            f"log.{name}: holds {len(arms):,} arms ({listed_arms}), and a test compares two. Keep the "
            "control's rows and one treatment's, and divide alpha by the number of treatments compared."
        )
    control_key = str(to_key_text(pd.Series([control])).iloc[0])
    if control_key in arms:
        return codes != arms.index(control_key)
    if len(arms) == 2:
        raise FeatureproofError(
            f'log.{name}: no row has the control "{control}". {suggest_correction(control_key, arms)}'
        )
    return np.ones(len(log), dtype=bool)


def read_day_numbers(log: pd.DataFrame, name: str, timezone: str) -> np.ndarray:
    """Return each row's calendar day in `timezone`, counted from the first. Small numbers are days."""
    try:
        ZoneInfo(timezone)
    except ZoneInfoNotFoundError, ValueError, TypeError, OSError:
        raise FeatureproofError(
            f'timezone is "{timezone}". Give a name such as Europe/London or UTC.'
        ) from None
    times, hint = log[name], "Leave out the rows that have no time."
    _raise_if_null(times.isna().to_numpy(), name, hint)
    is_numeric = is_number(times) and not pd.api.types.is_bool_dtype(times.dtype)
    if is_numeric and -MAX_DAY_NUMBER <= times.min() <= times.max() <= MAX_DAY_NUMBER:
        days = np.floor(to_floats(times, f"log.{name}")).astype(np.int64)
    else:
        timestamps = parse_timestamps(times, timezone, f"log.{name}").start
        _raise_if_null(timestamps == NULL_TIMESTAMP, name, hint)
        days = to_day_numbers(timestamps, timezone)
    return days - days.min()


def read_outcomes(log: pd.DataFrame, name: str) -> np.ndarray:
    """Return a finite number for each row. A null is an error, because it may or may not mean zero."""
    values = _read_nullable_numbers(log, name)
    _raise_if_null(np.isnan(values), name, "Write 0 where nothing happened, or leave those rows out.")
    return values


def read_covariate(log: pd.DataFrame, name: str, unit: np.ndarray) -> np.ndarray:
    """Return each row's pre-experiment value, which must be constant within a unit. NaN if it has none."""
    values = _read_nullable_numbers(log, name)
    unit_values = np.empty(unit.max() + 1)
    unit_values[unit] = values
    if not np.array_equal(unit_values[unit], values, equal_nan=True):
        raise FeatureproofError(
            f"log.{name}: changes within a unit, so treatment may have moved it. `before` needs a column "
            "that was fixed for each unit before the test began."
        )
    return values


def _read_nullable_numbers(log: pd.DataFrame, name: str) -> np.ndarray:
    if log[name].dtype.kind in "mM":
        raise FeatureproofError(
            f"log.{name}: holds times where numbers are needed. Name a column of numbers."
        )
    values = to_floats(log[name], f"log.{name}")
    if (infinite := np.isinf(values)).any():
        raise FeatureproofError(f"log.{name}: is infinite {_describe_rows(infinite)}. Correct those rows.")
    return values


def _raise_if_null(is_null: np.ndarray, name: str, hint: str) -> None:
    if is_null.any():
        raise FeatureproofError(f"log.{name}: is null {_describe_rows(is_null)}. {hint}")


def _describe_rows(rows: np.ndarray) -> str:
    return f"in {rows.sum():,} of {len(rows):,} rows, first in row {rows.argmax() + 1:,}"
