"""A row-by-row reference implementation of the time rule, and generators of random table histories."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pandas as pd

TICK = timedelta(microseconds=1)
FIRST_DAYS = {
    "UTC": date(2024, 2, 20),
    "America/New_York": date(2024, 3, 1),
    "Europe/Berlin": date(2024, 10, 18),
    "Australia/Lord_Howe": date(2024, 3, 29),
}
"""Three weeks from each of these hold a leap day or a clock change."""


@dataclass(frozen=True)
class Calendar:
    zone: str

    def start(self, source_time):
        wall = source_time if isinstance(source_time, datetime) else datetime.combine(source_time, time())
        return wall.replace(tzinfo=ZoneInfo(self.zone)).astimezone(UTC)

    def end(self, source_time):
        bare = not isinstance(source_time, datetime)
        return self.start(source_time + timedelta(days=1)) - TICK if bare else self.start(source_time)

    def shift(self, timestamp, span, sign=1):
        if span.endswith("h"):
            return timestamp + sign * timedelta(hours=int(span[:-1]))
        wall = timestamp.astimezone(ZoneInfo(self.zone)).replace(tzinfo=None)
        return self.start(wall + sign * timedelta(days=int(span[:-1])))

    def sample_time(self, random, bare):
        """A time in the three weeks, on so coarse a grid that many coincide."""
        day = FIRST_DAYS[self.zone] + timedelta(days=random.randrange(21))
        return day if bare else datetime.combine(day, time(random.choice([0, 6, 12, 18])))


def shift_source_time(random, source_time, days):
    steps = random.choice([0, 0, 1, random.randrange(4 * days)])
    return source_time + (
        timedelta(hours=6 * steps) if isinstance(source_time, datetime) else timedelta(steps // 4)
    )


def generate_orders(random, calendar, delay):
    """Versions of orders. Without a `delay` they arrive late, and are corrected, moved and withdrawn."""
    bare, versions = random.random() < 0.3, []
    for key in range(random.choice([8, 60])):
        placed_at = calendar.sample_time(random, bare)
        loaded = shift_source_time(random, placed_at, 6)
        for _ in range(1 if delay else random.choice([1, 1, 2, 3])):
            first = not versions or versions[-1]["key"] != key
            if first or random.random() < 0.2:
                entity_id = random.choice([1, 2, 3, 4, 5, 6, None])
            placed_at = placed_at if first or random.random() < 0.8 else calendar.sample_time(random, bare)
            amount, paid = random.choice([None, *range(1, 9)]), random.random() < 0.7
            void = not first and random.random() < 0.3
            known = calendar.shift(calendar.end(placed_at), delay) if delay else calendar.end(loaded)
            source_time = {"key": key, "who": entity_id, "placed": placed_at, "loaded": loaded}
            versions.append(source_time | {"amount": amount, "paid": paid, "void": void})
            versions[-1] |= {"happened": calendar.start(placed_at), "known": known}
            loaded = shift_source_time(random, loaded, 5) + timedelta(days=1)
    return versions


def select_visible_versions(versions, as_of):
    """The latest version of each key known before `as_of`, unless it is a deletion."""
    latest = {
        version["key"]: version
        for version in sorted(versions, key=lambda v: v["known"])
        if version["known"] < as_of
    }
    return [version for version in latest.values() if not version.get("void")]


def to_shuffled_frame(random, versions):
    """The versions as a source would hold them: shuffled, with some exact repeats."""
    rows = [*versions, *random.sample(versions, 3)]
    random.shuffle(rows)
    return pd.DataFrame(rows).drop(columns=["happened", "known", "settles"], errors="ignore")
