"""Truncated, late, stalled and expiring exports, compared with a source that holds every row."""

import numpy as np
import pandas as pd
import pytest

import featureproof
from featureproof.ingestion.archiving import archive_history
from featureproof.pipeline.run import open_run, run_steps
from featureproof.pipeline.steps.training_matrix import load_training_matrix
from tests.shop import HABIT, get_date, get_timestamp

SPEND = {"kind": "window", "of": "orders.amount", "stats": "sum", "over": "28d"}


class Exporter:
    """Exports the shop's orders, and runs the table steps of a night."""

    def __init__(self, shop):
        self.shop = shop

    def export(self, day, change=None):
        orders = self.shop.orders[self.shop.orders.ordered_at < pd.Timestamp(get_timestamp(day), unit="us")]
        (change(orders) if change else orders).to_parquet(self.shop.directory / "orders.parquet", index=False)
        self.shop.write_config()

    def ingest(self, day, change=None):
        self.export(day, change)
        with open_run(self.shop.path, clock=lambda: get_timestamp(day)) as session:
            return run_steps(session.context, "tables")["tables/orders"]

    def read_features(self, day, state_directory=None):
        return featureproof.Project(
            self.shop.path, home=state_directory, clock=lambda: get_timestamp(day, 3)
        ).features()

    def read_expected(self, day, change=None):
        """The features and labels of a source without history."""
        self.export(day, change)
        return self.read_features(day, self.shop.directory / "empty")


@pytest.fixture(params=[{}, {"partitions": 2}], ids=["in memory", "partitioned"])
def exporter(shop, request):
    shop.orders = shop.orders[shop.orders.customer_id < 250]
    shop.config |= {"features": {"habit": HABIT, "spend": SPEND}, "candidates": {}, "compute": request.param}
    shop.config["question"]["rows"]["since"] = str(get_date(28))
    return Exporter(shop)


def assert_subset(actual, expected):
    assert len(actual.merge(expected)) == len(actual) > 0


def select_days(orders, first, last):
    return orders.ordered_at.between(pd.Timestamp(get_date(first)), pd.Timestamp(get_date(last + 1)))


TRUNCATIONS = {
    "newest rows": lambda orders: orders.head(int(0.85 * len(orders))),
    "oldest rows": lambda orders: orders.tail(int(0.85 * len(orders))),
    "one day": lambda orders: orders[~select_days(orders, 39, 39)],
    "one hash partition": lambda orders: orders[orders.customer_id % 16 != 0],
}


@pytest.mark.parametrize("truncate", TRUNCATIONS.values(), ids=TRUNCATIONS)
def test_a_truncated_export_does_not_affect_later_features(exporter, truncate):
    exporter.ingest(40)
    for day in (41, 44):
        exporter.ingest(day, truncate)
    assert_subset(exporter.read_features(44), exporter.read_expected(44))

    tables = exporter.ingest(45)

    assert tables.findings == tables.warnings == []
    pd.testing.assert_frame_equal(exporter.read_features(45), exporter.read_expected(45))


def test_rows_that_return_after_the_grace_period_are_restored(exporter):
    truncate = TRUNCATIONS["one hash partition"]
    exporter.ingest(40)
    assert "export looks incomplete" in exporter.ingest(41, truncate).warnings[0]
    assert exporter.ingest(48, truncate).warnings == []
    newest = exporter.read_features(48).query("as_of == as_of.max()")
    assert newest.as_of.dt.date.iloc[0] == get_date(46)
    assert not (newest.customer_id % 16 == 0).any()

    assert exporter.ingest(49).findings == []
    pd.testing.assert_frame_equal(exporter.read_features(49), exporter.read_expected(49))


def test_a_deleted_row_stops_counting_while_expired_rows_keep_counting(exporter):
    orders = exporter.shop.orders
    deleted = orders[select_days(orders, 35, 35)].iloc[0]
    for day in (19, 30, 40, 41, 45):
        start = pd.Timestamp(get_timestamp(day - 20), unit="us")
        excluded_id = deleted.order_id if day > 40 else -1
        exporter.ingest(day, lambda rows: rows[(rows.ordered_at > start) & (rows.order_id != excluded_id)])  # noqa: B023
    actual, expected = exporter.read_features(45), exporter.read_expected(45)

    saw_deletion = (expected.customer_id == deleted.customer_id) & (expected.as_of.dt.date > get_date(41))
    expected.loc[saw_deletion, "habit_count_28d"] -= 1
    expected.loc[saw_deletion, "spend_sum_28d"] -= deleted.amount
    assert saw_deletion.any()
    pd.testing.assert_frame_equal(actual, expected)


def test_late_rows_correct_labels_and_are_serious_only_while_habitual(exporter):
    def delay_rows(day):
        return lambda orders: orders[(orders.customer_id % 2 == 0) | ~select_days(orders, day - 1, day)]

    exporter.ingest(40)
    exporter.ingest(
        41,
        lambda orders: orders[
            (orders.customer_id % 2 == 0) | (orders.ordered_at < pd.Timestamp(get_timestamp(40), unit="us"))
        ],
    )
    (finding,) = exporter.ingest(42).findings
    assert not finding.serious
    actual, expected = exporter.read_features(42), exporter.read_expected(42)
    assert actual.label.equals(expected.label)

    serious = [exporter.ingest(day, delay_rows(day)).findings[-1].serious for day in (44, 45, 46)]
    assert serious == [False, False, True]
    assert not [exporter.ingest(day) for day in range(47, 51)][-1].findings[-1].serious


@pytest.mark.parametrize(
    "days", [[7000], [50, 55, 55, 69], range(40, 70)], ids=["2043", "a few", "a trickle"]
)
def test_stray_rows_do_not_settle_the_labels_of_a_stalled_export(exporter, days):
    exporter.shop.config["tables"]["orders"] |= {"delay": None, "known_at": "loaded_at"}
    exporter.shop.config["question"]["label"]["settles_after"] = "1d"
    orders = exporter.shop.orders.assign(loaded_at=lambda rows: rows.ordered_at)
    exporter.shop.orders = orders = orders[select_days(orders, 0, 39)]
    expected = exporter.read_expected(70)
    timestamps = pd.to_datetime([get_date(number) for number in days]) + pd.Timedelta(hours=12)
    stray = orders.head(len(timestamps)).assign(
        ordered_at=timestamps, order_id=-1 - np.arange(len(timestamps))
    )

    actual = exporter.read_expected(70, lambda rows: pd.concat([rows, stray]))

    pd.testing.assert_frame_equal(actual, expected)


def test_a_column_keeps_its_past_while_nothing_reads_it(exporter):
    def ingest(day, **features):
        exporter.shop.config["features"] = {"habit": HABIT, **features}
        return exporter.ingest(day, lambda orders: orders[select_days(orders, day - 30, day)])

    ingest(30, spend=SPEND)
    ingest(30)
    ingest(40)

    assert ingest(45, spend=SPEND).findings == []
    pd.testing.assert_frame_equal(exporter.read_features(45), exporter.read_expected(45))


@pytest.mark.parametrize("declaration", ["static", "overwritten"])
def test_only_an_overwritten_table_stores_unread_columns_and_no_archive_does(shop, declaration):
    shop.config["tables"]["customers"] = {
        "path": "customers.parquet",
        "key": "customer_id",
        declaration: True,
    }
    shop.config["candidates"] = {}
    Exporter(shop).ingest(40)
    path = shop.load_project().home.get_history_path("customers")
    assert ("lucky_number" in pd.read_parquet(path)) == (declaration == "overwritten")

    archived = pd.read_parquet(archive_history(path, path.with_name("archived.parquet")))

    assert "lucky_number" not in archived and not path.exists()
    assert sorted(archived.region) == sorted(shop.customers.region)


@pytest.mark.parametrize(("value", "checks"), [(np.inf, {}), (1e9, {"spend_max_7d": {"max": 1e6}})])
def test_a_corrected_value_stops_failing_the_training_matrix(shop, value, checks):
    spend = {"kind": "window", "of": "orders.amount", "stats": "max", "over": "7d"}
    shop.config |= {"features": {"spend": spend}, "candidates": {}, "checks": checks}
    orders = shop.orders
    bad_id = orders[select_days(orders, 25, 25)].order_id.iloc[0]
    shop.orders = orders.assign(amount=orders.amount.mask(orders.order_id == bad_id, value))
    with pytest.raises(featureproof.FeatureproofError, match="training matrix"):
        shop.run_night(30)

    shop.orders = orders
    result = shop.run_night(31)

    assert load_training_matrix(result.context).frame.spend_max_7d.max() < 1e6
    assert any(
        warning.startswith("4 training rows are left out") for warning in shop.get_status()["warnings"]
    )


def test_a_column_that_one_bad_value_made_text_is_numeric_once_corrected(exporter):
    exporter.ingest(
        40,
        lambda orders: orders.assign(
            amount=orders.amount.astype(str).mask(np.arange(len(orders)) == 0, "oops")
        ),
    )

    (finding,) = exporter.ingest(41).findings

    assert (finding.column, finding.rows, finding.serious) == ("amount", 1, False)
    actual, expected = exporter.read_features(41), exporter.read_expected(41)
    pd.testing.assert_frame_equal(
        actual[actual.as_of.dt.date > get_date(29)], expected[expected.as_of.dt.date > get_date(29)]
    )
