"""Days that an export lacks do not settle labels as "no events"."""

import numpy as np
import pandas as pd
import pytest

from featureproof.datasets.gaps import find_gaps
from featureproof.datasets.stalls import DailyCounts
from featureproof.transforms.core.durations import DAY
from tests.datasets.test_exports import Exporter, select_days
from tests.shop import HABIT, get_date

DAYS = np.arange(400)


def list_gap_days(rates, seed=0):
    counts = pd.Series(np.random.default_rng(seed).poisson(rates))
    return [(gap.start // DAY, gap.end // DAY) for gap in find_gaps([DailyCounts(counts[counts > 0], 0)])]


@pytest.mark.parametrize(("start", "end"), [(15, 20), (100, 103), (100, 250), (390, 399)])
@pytest.mark.parametrize("remaining_rate", [0, 0.3])
def test_a_gap_is_found_at_any_length(start, end, remaining_rate):
    assert list_gap_days(np.where((start <= DAYS) & (end > DAYS), remaining_rate, 100)) == [(start, end)]


@pytest.mark.parametrize(
    "rates",
    [
        np.full(400, 0.3),
        np.full(400, 3),
        np.full(400, 12),
        np.where(DAYS % 7 < 5, 100, 0),
        np.where((DAYS % 7 < 5) & ~np.isin(DAYS, [74, 77]), 100, 0),
        np.where(DAYS % 7 == 0, 100, 0),
        np.where(DAYS % 30 == 0, 1000, 0),
        np.where(DAYS % 30 < 20, 100, 0),
        np.where(DAYS % 30 < 5, 1000, 20),
        np.where(DAYS < 100, 100, 5),
    ],
    ids=["rare", "few", "some", "weekdays", "Easter", "weekly", "monthly", "cycle", "peaks", "new rate"],
)
def test_a_calendar_or_chance_is_no_gap(rates):
    assert [list_gap_days(rates, seed) for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize("compute", [{}, {"partitions": 2}], ids=["in memory", "partitioned"])
def test_labels_that_span_a_gap_are_left_out_until_it_is_backfilled(shop, compute):
    shop.config |= {"features": {"habit": HABIT}, "candidates": {}, "compute": compute}
    exporter = Exporter(shop)

    (warning,) = exporter.ingest(50, lambda orders: orders[~select_days(orders, 30, 35)]).warnings
    with_gap = exporter.read_features(50)

    assert f"from {get_date(30)} to {get_date(35)}" in warning
    expected = exporter.read_expected(50)
    is_outside = ~expected.as_of.dt.date.between(get_date(28), get_date(36))
    columns = ["customer_id", "as_of", "label"]
    assert len(with_gap[columns].merge(expected[is_outside])) == len(with_gap)
    assert set(with_gap.as_of) == set(expected.as_of[is_outside])
    assert exporter.ingest(51).warnings == []
    assert exporter.read_features(51).as_of.nunique() == expected.as_of.nunique() + 1
