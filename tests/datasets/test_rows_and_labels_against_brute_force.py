"""Rows, labels and the default target encoding, from the project file down, on random histories."""

from datetime import timedelta
from random import Random

import numpy as np
import pytest

from tests.datasets.brute_force import (
    FIRST_DAYS,
    TICK,
    Calendar,
    generate_orders,
    select_visible_versions,
    to_shuffled_frame,
)

ROWS = {
    "grid": {"every": "2d"},
    "grid of hours": {"every": "30h"},
    "active": {"every": "1d", "active_within": "3d"},
    "after each": {"after_each": "2d"},
    "moments": {"as_of": "placed"},
}
LABELS = [{"event_in": "orders"}, {"no_event_in": "orders"}, {"of": "orders.amount", "stat": "sum"}]


def build_expected_rows(calendar, orders, rows, now):
    """Each row's entity, `as_of`, and the moment from which the row exists."""
    since = calendar.start(FIRST_DAYS[calendar.zone] + timedelta(days=1))
    if "as_of" in rows:
        first_versions = {order["key"]: order for order in reversed(orders)}.values()
        selected = [record for record in first_versions if record["paid"] or "where" not in rows]
        return [
            (record["who"], record["happened"], record["known"])
            for record in selected
            if record["happened"] >= since
        ]
    found, as_of = [], since
    while as_of <= now:
        selected = [
            record
            for record in select_visible_versions(orders, as_of)
            if record["paid"] or "where" not in rows
        ]
        if activity_window := rows.get("after_each") or rows.get("active_within"):
            selected = [
                record
                for record in selected
                if calendar.shift(as_of, activity_window, -1) <= record["happened"] < as_of
            ]
        found += [(entity_id, as_of, as_of) for entity_id in {record["who"] for record in selected} - {None}]
        as_of = calendar.shift(as_of, rows.get("every") or rows["after_each"])
    return found


def compute_expected_label(calendar, orders, label, wait, entity_id, as_of, rows_are_events, now):
    """The label and when it settles; `None` if the table never gets past the span."""
    end = calendar.shift(as_of, label["within"])
    beyond = [record["known"] for record in orders if record["happened"] >= end and not record["void"]]
    if not any(
        end <= record["happened"] <= now and record["known"] <= now and not record["void"]
        for record in orders
    ):
        return None
    whole_day = end
    if not hasattr(orders[0]["placed"], "hour"):
        days = (calendar.start(FIRST_DAYS[calendar.zone] + timedelta(days=n)) for n in range(99))
        whole_day = next(day for day in days if day >= end)
    waited = calendar.shift(whole_day, wait)
    events = [
        record
        for record in select_visible_versions(orders, max(waited, min(beyond) + TICK))
        if entity_id is not None and record["who"] == entity_id and (record["paid"] or "where" not in label)
        if as_of + TICK * rows_are_events <= record["happened"] < end
    ]
    value = sum(record["amount"] or 0 for record in events) if "of" in label else bool(events)
    return float(not value if "no_event_in" in label else value), max(waited, min(beyond))


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kind", ROWS)
def test_the_training_table_is_the_rule_applied_row_by_row(project, values, kind, seed):
    random = Random(f"{kind} {seed}")
    calendar = Calendar(list(FIRST_DAYS)[seed % 4])
    delay = random.choice([None, None, "0h", "12h", "1d"])
    orders, wait = generate_orders(random, calendar, delay), delay or random.choice(["0h", "18h", "2d"])
    first_day = FIRST_DAYS[calendar.zone]
    now = calendar.start(first_day + timedelta(days=random.choice([16, 50])))
    rows = ROWS[kind] | {"table": "orders", "since": str(first_day + timedelta(days=1))}
    label = LABELS[seed % 3] | {"within": random.choice(["3d", "36h"])}
    for options in (rows, label):
        options |= random.choice([{}, {"where": "paid"}])
    known = {"delay": delay} if delay else {"known_at": "loaded", "deleted": "void"}
    frame = to_shuffled_frame(random, orders)
    loaded = project(
        {"orders": {"key": "key", "happened_at": "placed"} | known},
        {"entity": "who", "rows": rows, "label": label | ({} if delay else {"settles_after": wait})},
        {"rate": {"kind": "target_encode", "of": "row.who", "smoothing": 3}},
        {"orders": frame.to_csv(index=False)},
        now,
        timezone=calendar.zone,
    )
    actual = loaded.features(tables={"orders": frame} if seed % 2 else None)

    labelled = []
    for entity_id, as_of, exists in build_expected_rows(calendar, orders, rows, now):
        if found := compute_expected_label(
            calendar, orders, label, wait, entity_id, as_of, "as_of" in rows, now
        ):
            labelled.append((entity_id, as_of, found[0], max(found[1], exists)))
    expected = []
    for entity_id, as_of, value, settled in labelled:
        past = [(whose, y) for whose, _, y, when in labelled if when < as_of]
        own = [y for whose, y in past if whose == entity_id]
        rate = (sum(own) + 3 * np.mean([y for _, y in past])) / (len(own) + 3) if past else np.nan
        expected += [(as_of, entity_id or 99, value, rate)] if settled <= now else []
    expected.sort(key=lambda row: row[:3])
    entity_id = [record or 99 for record in values(actual["who"])]
    assert sorted(zip(actual["as_of"], entity_id, actual["label"], strict=True)) == [
        row[:3] for row in expected
    ]
    np.testing.assert_allclose(actual["rate"], [row[3] for row in expected], rtol=1e-9)
