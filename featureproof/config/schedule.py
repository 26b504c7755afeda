"""Validation of the cron `schedule`, and conversion between run dates and run timestamps."""

import re
from calendar import monthrange
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated

from pydantic import AfterValidator

from featureproof.transforms.core.timestamps import parse_timestamp, to_datetime

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_LEAP_YEAR = 2000


def _validate_schedule(schedule: str) -> str:
    match = re.fullmatch(r"([0-5]?[0-9]) +([01]?[0-9]|2[0-3]) +(\S+) +(\S+) +(\S+)", schedule.strip())
    if not match:
        raise ValueError(f'"{schedule}" is not a cron line with one minute and one hour, such as "0 2 * * *"')
    days = _parse_field(match[3], "day of the month", range(1, 32))
    months = _parse_field(match[4], "month", range(1, 13), _MONTHS)
    _parse_field(match[5], "day of the week", range(8), _WEEKDAYS)
    if min(days) > (last_day := max(monthrange(_LEAP_YEAR, month)[1] for month in months)):
        raise ValueError(f'month "{match[4]}" has no day "{match[3]}". Write a day from 1 to {last_day}')
    return " ".join(match.groups())


def _parse_field(text: str, field_name: str, allowed: range, names: Sequence[str] = ()) -> set[int]:
    """Return the values that a cron field selects. `names` are aliases for the first of `allowed`."""
    numbers = {spelling: value for value in allowed for spelling in (str(value), f"{value:02}")}
    numbers |= dict(zip(names, allowed, strict=False))
    values: set[int] = set()
    for item in text.lower().split(","):
        match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9][0-9]?))?", item)
        if not match or any(bound and bound not in numbers for bound in match.groups()[:2]):
            hint = f", or names from {names[0]} to {names[-1]}" if names else ""
            if any(name in item for name in (*_MONTHS, *_WEEKDAYS) if name not in names):
                hint += '. The fields are minute, hour, day, month and weekday, as in "0 2 * jan mon"'
            limits = f"{allowed[0]} to {allowed[-1]}"
            raise ValueError(f'"{text}" is not a {field_name}. Write *, or numbers from {limits}{hint}')
        first, last, step = match.groups()
        low = numbers[first] if first else allowed[0]
        high = numbers[last] if last else allowed[-1] if step or not first else None
        if high is None:
            values.add(low)
        elif low == high:  # Dagster reads such a range as the whole cycle
            values.update(allowed[:: int(step or 1)])
        else:
            cycle = [*range(low, allowed.stop), *range(allowed.start, low)]
            values.update(cycle[: cycle.index(high) + 1 : int(step or 1)])
    return values


Schedule = Annotated[str, AfterValidator(_validate_schedule)]


def get_run_timestamp(run_date: date, schedule: str, timezone: str) -> int:
    """Return the scheduled time on `run_date`, in microseconds since the epoch."""
    minute, hour = map(int, schedule.split()[:2])
    return parse_timestamp(f"{run_date} {hour:02}:{minute:02}:00", timezone, "the night")


def get_latest_run_date(now: int, schedule: str, timezone: str) -> date:
    """Return the latest date whose run timestamp is at or before `now` (epoch microseconds)."""
    today = to_datetime(now, timezone).date()
    return today if get_run_timestamp(today, schedule, timezone) <= now else today - timedelta(days=1)
