"""Seeded events and prediction rows of many shapes, and a project that reads them."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import featureproof
from featureproof.project import Project
from featureproof.transforms.core.durations import DAY, SECOND

START, YEAR = 1_735_689_600 * SECOND, 365 * DAY


@dataclass(frozen=True)
class DataShape:
    """A year of events with skewed entities. Rows sample entities in proportion to their events."""

    events_per_row: int = 5
    keys: str = "dense"
    """`dense` integers, `sparse` ones, or `text`."""
    shuffled: bool = False
    largest_entity_share: float = 0.0
    """The share of all events that one entity has."""
    singletons: bool = False
    late_share: float = 0.0
    """The share of events that are up to 20 days late; half of those correct an earlier one."""
    timezone: str = "UTC"

    def generate_data(self, size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the events and `size` prediction rows."""
        random, count = np.random.default_rng(0), size * self.events_per_row
        if self.singletons:
            entity_ids = random.permutation(count)
        else:
            entity_ids = (max(size // 10, 1) * random.random(count) ** 2).astype(int)
            entity_ids[random.random(count) < self.largest_entity_share] = 0
        happened, as_of = _generate_timestamps(random, count), _generate_timestamps(random, size)
        request_ids = entity_ids[random.integers(0, count, size)]
        columns = {"id": entity_ids, "at": happened, "amount": random.lognormal(3, 1, count).round(2)}
        if self.late_share:
            columns = _add_late_revisions(random, columns, self.late_share)
        events, rows = self._build_frame(columns), self._build_frame({"id": request_ids, "as_of": as_of})
        if self.shuffled:
            events, rows = (
                frame.sample(frac=1, random_state=0, ignore_index=True) for frame in (events, rows)
            )
        return events, rows

    @contextmanager
    def create_project(self, features: dict[str, Any], **table: str) -> Iterator[Project]:
        """Yield a project with `features` over the table `events`, which the caller supplies."""
        known = {"key": "event", "known_at": "known"} if self.late_share else {"known_at": "at"}
        config = {
            "version": 1,
            "name": "benchmark",
            "timezone": self.timezone,
            "tables": {"events": {"path": "events.parquet", "happened_at": "at", **known, **table}},
            "question": {"entity": "id"},
            "features": features,
        }
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "featureproof.yaml")
            path.write_text(json.dumps(config))
            yield featureproof.load(path, Path(directory, "home"))

    def _build_frame(self, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        frame = pd.DataFrame(columns)
        for name in {"at", "known", "as_of"} & set(columns):
            frame[name] = pd.to_datetime(frame[name], unit="us", utc=True).dt.tz_convert(self.timezone)
        if self.keys == "text":
            return frame.assign(id="customer-" + frame["id"].astype("str"))
        return frame.assign(id=frame["id"] * 982_451_653) if self.keys == "sparse" else frame


def _generate_timestamps(random: np.random.Generator, count: int) -> np.ndarray:
    """Return `count` distinct ascending timestamps in a year, none from 01:00 to 03:00 in New York.

    Peers disagree on a window that starts in an hour that daylight saving skips or repeats.
    """
    offsets = np.sort(random.integers(0, YEAR * 20 // 24 - count, count)) + np.arange(count)
    days, time_of_day = np.divmod(offsets, DAY * 20 // 24)
    return START + days * DAY + DAY * 9 // 24 + time_of_day


def _add_late_revisions(random: np.random.Generator, columns: dict[str, np.ndarray], share: float) -> dict:
    """Return the columns ordered by `known`, with `event` as the key and `share` of the rows late."""
    count = len(columns["id"])
    event, draw = np.arange(count), random.random(count)
    corrections = np.flatnonzero(draw < share / 2)
    event[corrections] = np.maximum(corrections - 1, 0)
    known = columns["at"] + np.where(draw < share, random.integers(1, 20 * DAY, count), 0)
    columns |= {"id": columns["id"][event], "at": columns["at"][event], "event": event, "known": known}
    order = np.argsort(known, kind="stable")
    return {name: values[order] for name, values in columns.items()}
