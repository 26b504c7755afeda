"""The asset graph, and its execution by Dagster."""

import dagster as dg
import pandas as pd

from featureproof.orchestration import build_definitions
from tests.shop import HABIT, get_date


def load_definitions(shop):
    shop.write_config()
    return build_definitions(shop.path)


def materialize(shop, *names, day=60):
    job = load_definitions(shop).resolve_job_def("nightly")
    config = {"resources": {"night": {"config": {"date": str(get_date(day))}}}}
    selection = [dg.AssetKey.from_user_string(name) for name in names] or None
    return job.execute_in_process(config, asset_selection=selection, raise_on_error=False)


def test_each_assets_edges_are_its_true_inputs(shop):
    shop.config["inputs"] = {"spend": {"kind": "window", "of": "orders.amount", "stats": "sum", "over": "7d"}}
    shop.config["features"] |= {
        "scaled": {"kind": "scale", "of": "spend_sum_7d"},
        "rate": {"kind": "target_encode", "of": "row.customer_id"},
    }
    shop.config |= {"candidates": {"habit": HABIT}, "selection": [{"kind": "correlation"}]}

    graph = load_definitions(shop).resolve_asset_graph()

    edges = {
        node.key.to_user_string(): sorted(parent.to_user_string() for parent in node.parent_keys)
        for node in graph.asset_nodes
    }
    modelled = ["features/rate", "features/region", "features/scaled"]
    tables = ["tables/customers", "tables/orders"]
    edges.pop("report", None)
    assert edges == {
        "tables/orders": [],
        "tables/customers": [],
        "rows": ["tables/orders"],
        "labels": ["rows", "tables/orders"],
        "features/spend": ["rows", "tables/orders"],
        "features/region": ["rows", "tables/customers"],
        "features/scaled": ["features/spend", "labels", "rows"],
        "features/rate": ["labels", "rows"],
        "features/habit": ["rows", "tables/orders"],
        "training_matrix": [*modelled, "labels", *tables],
        "selection/1_correlation": ["training_matrix"],
        "scores": [*modelled, "rows", *tables],
        "experiment": ["labels", "scores"],
        "ablations": ["experiment", "features/habit", "selection/1_correlation"],
        "model": ["ablations", "selection/1_correlation"],
        "promotion": ["experiment", "model"],
    }
    groups = {
        name: graph.get(dg.AssetKey(["features", name])).group_name for name in ("spend", "rate", "habit")
    }
    assert groups == {"spend": "inputs", "rate": "features", "habit": "candidates"}


def test_the_schedule_is_running_in_the_project_timezone(shop):
    shop.config |= {"timezone": "Asia/Tokyo", "schedule": "30 3 * * *"}

    (schedule,) = load_definitions(shop).schedules

    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 3 * * *", "Asia/Tokyo")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert len(schedule.evaluate_tick(dg.build_schedule_context()).run_requests) == 1


def test_one_asset_is_materialized_from_stored_outputs_and_commits_nothing(shop):
    assert materialize(shop, "tables/orders", "rows").success

    result = materialize(shop, "features/habit")

    (event,) = result.get_asset_materialization_events()
    metadata = event.materialization.metadata
    stored = pd.read_parquet(metadata["path"].value)
    assert metadata["dagster/row_count"].value == len(stored) > 10_000
    assert [column.name for column in metadata["dagster/column_schema"].value.columns] == ["habit_count_28d"]
    sources = metadata["dagster/column_lineage"].value.deps_by_column["habit_count_28d"]
    assert dg.TableColumnDep(dg.AssetKey(["tables", "orders"]), "customer_id") in sources
    assert shop.get_status()["night"] is None


def test_an_asset_without_its_upstream_output_fails_and_names_it(shop):
    result = materialize(shop, "promotion")

    (event,) = result.get_step_failure_events()
    assert '"model" is missing' in event.step_failure_data.user_failure_data.description
    assert not shop.load_project().home.get_history_path("orders").exists()
    assert shop.get_status()["failure"] is None


def test_no_selection_of_assets_bypasses_a_failed_check(shop):
    shop.config["tables"]["orders"]["checks"] = {"amount": {"min": 0}}
    shop.run_night(60)
    shop.orders.loc[3, "amount"] = -5
    shop.write_files(61)

    for selection in [(), ("promotion",), ("model",), ("rows",), ("tables/orders", "features/habit")]:
        assert not materialize(shop, *selection, day=61).success

    status = shop.get_status()
    assert (status["night"], status["champion"]["version"]) == (str(get_date(60)), 1)
    assert all(word in status["failure"]["message"] for word in ("orders", "amount", "-5"))


def test_names_with_special_characters_work_end_to_end(shop):
    names = ['a "b", c/d', "<script>=cmd", "売上 %", "Habit"]
    shop.config["name"] = "shop/№1 <b>"
    shop.config["tables"]["заказы / 1"] = shop.config["tables"]["orders"]
    shop.config["features"] = {
        name: HABIT | {"of": "заказы / 1", "over": f"{index + 1}d"} for index, name in enumerate(names)
    }
    shop.config["candidates"] = {"habit's [best]": HABIT}
    shop.write_config()

    shop.replay_nights(60, 61)

    assert shop.get_status()["champion"]["features"] == names
    assert shop.get_states() == {"habit's [best]": "testing"}
