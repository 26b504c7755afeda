"""`featureproof erase` deletes one entity from the state directory, and later runs pass without it."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from featureproof import FeatureproofError
from featureproof.orchestration.cli import app
from featureproof.promotion.manual_actions import archive_table_history
from featureproof.storage.prediction_log import PredictionLog
from tests.pipeline.findings import list_findings
from tests.shop import HABIT, get_date

ERASED_ID = "zz-erased-person"


def run_erase(shop, *arguments):
    return CliRunner().invoke(app, ["erase", str(shop.path), *arguments], catch_exceptions=False).output


def rename_customers(shop, customer_id):
    """Give the customers categorical text ids, of which `customer_id` becomes ERASED_ID."""
    for table in (shop.orders, shop.customers):
        names = ("c" + table.customer_id.astype(str)).mask(table.customer_id == customer_id, ERASED_ID)
        table["customer_id"] = names.astype("category")


def find_files_with_id(home):
    """Return the files that contain ERASED_ID as bytes or, in Parquet, as a value or a category."""
    paths = []
    for path in filter(lambda path: path.is_file(), home.path.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            for _, values in pd.read_parquet(path).items():
                content += str(list(values.astype("category").cat.categories)).encode()
        if ERASED_ID.encode() in content:
            paths.append(path.relative_to(home.path).as_posix())
    return paths


@pytest.mark.parametrize("compute", [{}, {"partitions": 2}], ids=["in_memory", "partitioned"])
def test_an_erased_entity_is_in_no_file_and_does_not_return(shop, compute):
    rename_customers(shop, shop.orders.customer_id.mode()[0])
    shop.config |= {"candidates": {"habit": HABIT}, "compute": compute}
    shop.config["model"]["refit_every"] = "365d"
    home = shop.load_project().home
    shop.run_night(60)
    archive_table_history(home, "customers")
    shop.run_night(61)
    log = PredictionLog(home.prediction_log_path)
    with log.hold_open():
        shop.load_project(61).score(pd.DataFrame({"customer_id": [ERASED_ID], "as_of": str(get_date(61))}))
        directories = {path.partition("/")[0] for path in find_files_with_id(home)}
        assert directories >= {"history", "scores", "baselines", "artifacts", "served.db-wal"}
        expected_log = log.read_scores(1).query("customer_id != @ERASED_ID").reset_index(drop=True)
        order_count = len(pd.read_parquet(home.get_history_path("orders")).query("customer_id == @ERASED_ID"))

        output = run_erase(shop, "--entity", f"customer_id={ERASED_ID}")

        assert find_files_with_id(home) == []
    assert f"history/orders.parquet: deleted {order_count} rows" in output and "MLflow" in output
    pd.testing.assert_frame_equal(log.read_scores(1), expected_log)
    assert list_findings(shop, 62) == []
    assert shop.get_status()["warnings"] == [] and shop.get_states() == {"habit": "testing"}
    assert find_files_with_id(home) == []


def test_joins_decide_which_columns_identify_the_entity(shop):
    shop.orders = shop.orders.rename(columns={"customer_id": "buyer"}).assign(
        product=lambda rows: rows.buyer % 9
    )
    pd.DataFrame({"id": range(9), "price": range(9)}).to_parquet(shop.directory / "products.parquet")
    shop.orders[["order_id", "amount"]].to_parquet(shop.directory / "invoices.parquet")
    shop.config["tables"]["orders"]["columns"] = {"id": "buyer + 0"}
    shop.config["tables"]["products"] = {"path": "products.parquet", "key": "id", "static": True}
    shop.config["tables"]["invoices"] = {"path": "invoices.parquet", "key": "order_id", "static": True}
    shop.config["question"] |= {"entity": "id", "rows": {"table": "orders", "as_of": "ordered_at"}}
    shop.config["candidates"] = {}
    shop.config["features"] = {
        "region": {"kind": "lookup", "of": "customers.region", "by": {"customer_id": "id"}},
        "price": {"kind": "lookup", "of": "products.price", "by": {"id": "product"}},
        "amount": {"kind": "lookup", "of": "invoices.amount"},
    }
    shop.run_night(60)
    home = shop.load_project().home
    before = {name: pd.read_parquet(home.get_history_path(name)) for name in shop.config["tables"]}
    order_ids = before["orders"].order_id[before["orders"].buyer == 7]

    run_erase(shop, "--entity", "id=7")

    after = {name: pd.read_parquet(home.get_history_path(name)) for name in before}
    assert len(order_ids) > 0 and len(after["products"]) == 9
    assert set(before["customers"].customer_id) - set(after["customers"].customer_id) == {7}
    for name in ("orders", "invoices"):
        assert set(before[name].order_id) - set(after[name].order_id) == set(order_ids)


def test_an_interrupted_erase_is_completed_by_repeating_it_and_readmit_ends_the_exclusion(shop, monkeypatch):
    rename_customers(shop, shop.orders.customer_id.mode()[0])
    shop.config["candidates"] = {}
    shop.run_night(30)
    shop.run_night(31)
    home, entity = shop.load_project().home, f"--entity=customer_id={ERASED_ID}"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(PredictionLog, "delete_rows", lambda *arguments: 1 / 0)
        run_erase(shop, entity)

    assert "served.db: deleted 1 row\n" in run_erase(shop, entity)
    assert "No stored row has this id" in run_erase(shop, entity)
    run_erase(shop, entity, "--readmit")
    shop.run_night(32)

    assert "history/orders.parquet" in find_files_with_id(home)
    for argument, message in [("region=north", "not an entity, key or join"), ("7", "not COLUMN=VALUE")]:
        with pytest.raises(FeatureproofError, match=message):
            run_erase(shop, "--entity", argument)


def test_dagster_runs_that_preview_the_entity_are_deleted(shop):
    rename_customers(shop, shop.customers.customer_id.max())
    shop.config["candidates"] = {}
    shop.write_files()
    shop.replay_nights(30, 30)
    home = shop.load_project().home
    assert any(path.startswith("dagster/") for path in find_files_with_id(home))

    output = run_erase(shop, "--entity", f"customer_id={ERASED_ID}")

    assert "dagster/: deleted 1 run " in output
    assert find_files_with_id(home) == []


def test_dagster_runs_whose_check_samples_show_the_entity_are_deleted(shop):
    shop.customers.loc[5, "region"] = "unknown"
    rename_customers(shop, 5)
    shop.config["candidates"] = {}
    shop.config["question"]["rows"]["where"] = f"customer_id <> '{ERASED_ID}'"
    shop.config["tables"]["customers"]["checks"] = {
        "region": {"one_of": ["north", "south", "west"], "warn": True}
    }
    shop.write_files()
    shop.replay_nights(30, 30)

    output = run_erase(shop, "--entity", f"customer_id={ERASED_ID}")

    assert "dagster/: deleted 1 run " in output
    assert not [path for path in find_files_with_id(shop.load_project().home) if path.startswith("dagster/")]
