"""Months of unattended nights against a faulty warehouse, with the invariants checked along the way."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.pipeline.run import run_pipeline
from featureproof.promotion.manual_actions import roll_back
from tests.shop import get_date, get_timestamp
from tests.simulation.reference import compute_labels
from tests.simulation.warehouse import (
    CONFIG_INCIDENTS,
    EXPORT_INCIDENTS,
    FAILURE_MESSAGES,
    FIRST_NIGHT,
    Warehouse,
)

USER_INCIDENTS = ["rerun", "rollback", "odd_requests"]
INCIDENTS = [*EXPORT_INCIDENTS, *CONFIG_INCIDENTS, *FAILURE_MESSAGES, *USER_INCIDENTS]
ODD_CUSTOMER_IDS = [
    pd.Series([1, 2]).astype("category"),
    pd.Series([2**60 + 1, None], dtype="Int64"),
    pd.Series(["3", "not an id"]),
    pd.Series([4.0, np.nan]),
]


def plan_incidents(random, night_count, incident_rate):
    """Return an incident or None per night. All incidents occur before any repeats; some last two nights."""
    incidents, schedule = cycle(random.permutation(INCIDENTS).tolist()), [None, None]
    while len(schedule) < night_count - 1:
        if random.random() < incident_rate:
            schedule += [next(incidents)] * random.choice([1, 1, 1, 2])
        if random.random() < 0.7:  # otherwise two incidents may follow one another
            schedule.append(None)
    return [*schedule[: night_count - 1], None]


def check_training_table(warehouse, night, is_healthy):
    table = warehouse.load_project(night, hour=2).features()
    table["as_of"] = table.as_of.dt.tz_localize(None)
    np.testing.assert_array_equal(table.label, compute_labels(table, warehouse.orders))
    sample = table[table.as_of.isin(warehouse.random.choice(table.as_of.unique(), 6))]
    sample = pd.concat(
        [sample, table[table.as_of > table.as_of.max() - pd.Timedelta(days=3)]], ignore_index=True
    )
    expected = warehouse.observed.compute_features(sample)
    columns = expected.columns.intersection(sample.columns)
    pd.testing.assert_frame_equal(sample[columns], expected[columns], check_dtype=False)
    if is_healthy:
        assert table.as_of.max() == pd.Timestamp(get_date(night - 2)), "labels have stopped settling"


def rerun_night(warehouse, night):
    status = warehouse.get_status()
    run_pipeline(warehouse.path, clock=lambda: get_timestamp(night, hour=14))
    assert warehouse.get_status() == status


def apply_user_incident(warehouse, night, incident):
    project = warehouse.load_project(night, hour=3)
    if incident == "odd_requests":
        for customer_ids in ODD_CUSTOMER_IDS:
            as_of = pd.Timestamp(get_timestamp(night, hour=3), unit="us", tz="Asia/Tokyo")
            scores = project.score(pd.DataFrame({"customer_id": customer_ids, "as_of": as_of}))
            assert scores.score.between(0, 1).all()
    if incident == "rollback":
        try:
            roll_back(project.home, "simulated")
        except FeatureproofError as error:
            assert "no earlier champion" in str(error)
    if incident in ("rerun", "rollback"):
        rerun_night(warehouse, night)


def measure_home_bytes(warehouse):
    return sum(
        path.stat().st_size for path in (warehouse.directory / ".featureproof").rglob("*") if path.is_file()
    )


@pytest.mark.parametrize(
    ("night_count", "incident_rate", "seed"),
    [(40, 1.0, 0), *(pytest.param(200, 0.4, seed, marks=pytest.mark.slow) for seed in (1, 2, 3))],
)
def test_invariants_hold_over_many_nights(tmp_path, night_count, incident_rate, seed):
    warehouse = Warehouse(tmp_path / "shop", night_count, seed)
    promoted, home_bytes = set(), []
    for night, incident in enumerate(
        plan_incidents(warehouse.random, night_count, incident_rate), FIRST_NIGHT
    ):
        print(f"night {night}: {incident}")
        warehouse.export_night(night, incident)
        if incident in FAILURE_MESSAGES:
            with pytest.raises(FeatureproofError, match=FAILURE_MESSAGES[incident]):
                warehouse.run_night(night, write=False)
        else:
            warehouse.run_night(night, write=False)
            check_training_table(warehouse, night, is_healthy=incident not in ("repeated", "truncated"))
            promoted |= {name for name, state in warehouse.get_states().items() if state == "promoted"}
            apply_user_incident(warehouse, night, incident)
        home_bytes.append(measure_home_bytes(warehouse))

    states = warehouse.get_states()
    assert promoted & {"habit", "items"}, "no informative candidate was promoted"
    assert "rating" not in promoted and states["rating"] != "testing"
    assert {name for name, state in states.items() if state == "suspected_leak"} <= {"rating"}
    assert sum(name.startswith("noise") for name in promoted) <= 0.05 * warehouse.noise_count
    assert home_bytes[-1] <= 2.1 * home_bytes[night_count // 2]
