"""Projects inside a host's Dagster deployment."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from threading import Thread

import dagster as dg
import pytest

from featureproof import FeatureproofError
from featureproof.orchestration import build_definitions
from tests.orchestration.host import RUN_DAY, build_run_config, create_tiny_shop
from tests.shop import HABIT, get_date


@pytest.fixture
def shop(tmp_path):
    return create_tiny_shop(tmp_path / "churn")


def get_materializations(result):
    return {
        event.asset_key.to_user_string(): event.materialization
        for event in result.get_asset_materialization_events()
    }


def test_two_projects_run_beside_the_assets_of_a_host(shop, tmp_path):
    other_shop = create_tiny_shop(tmp_path / "spend")

    @dg.asset(key=["dbt", "orders"])
    def host_orders():
        raise AssertionError("A project's job must not select the host's assets.")

    definitions = dg.Definitions.merge(
        dg.Definitions([host_orders], executor=dg.multiprocess_executor, resources={"night": object()}),
        build_definitions(shop.path, key_prefix="churn", table_assets={"orders": host_orders.key}),
        build_definitions(other_shop.directory, key_prefix="spend", home=tmp_path / "state"),
    )

    dg.Definitions.validate_loadable(definitions)
    assert {schedule.name for schedule in definitions.schedules} == {"churn_every_night", "spend_every_night"}
    orders = definitions.resolve_asset_graph().get(dg.AssetKey(["churn", "tables", "orders"]))
    assert (orders.parent_keys, orders.group_name) == ({host_orders.key}, "churn_tables")
    for prefix in ("churn", "spend"):
        job = definitions.resolve_job_def(f"{prefix}_nightly")
        assert job.executor_def.name == "in_process"
        materializations = get_materializations(job.execute_in_process(build_run_config(f"{prefix}_night")))
        assert {key.partition("/")[0] for key in materializations} == {prefix}
        lineage = materializations[f"{prefix}/rows"].metadata["dagster/column_lineage"].value
        assert lineage.deps_by_column["customer_id"][0].asset_key.path == [prefix, "tables", "orders"]
    assert shop.get_status()["night"] == str(get_date(RUN_DAY))
    assert (tmp_path / "state" / "ledger.db").exists() and other_shop.get_status()["night"] is None


def test_the_component_loads_from_yaml(tmp_path, monkeypatch):
    shop = create_tiny_shop(tmp_path / "host_defs" / "churn")
    attributes = {"key_prefix": "churn", "table_assets": {"orders": "dbt/orders"}, "executor": "multiprocess"}
    component = {"type": "featureproof.orchestration.FeatureproofComponent", "attributes": attributes}
    (shop.directory / "defs.yaml").write_text(json.dumps(component))
    (tmp_path / "host_defs" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)

    definitions = dg.ComponentTree.from_module(import_module("host_defs"), tmp_path).build_defs()

    orders = definitions.resolve_asset_graph().get(dg.AssetKey(["churn", "tables", "orders"]))
    assert orders.parent_keys == {dg.AssetKey(["dbt", "orders"])} and definitions.executor is None
    assert definitions.resolve_job_def("churn_nightly").executor_def.name == "multiprocess"


def test_invalid_arguments_are_named(shop, tmp_path):
    with pytest.raises(FeatureproofError, match=r'no table "order"\. Did you mean "orders"'):
        build_definitions(shop.path, table_assets={"order": "dbt/orders"})
    with pytest.raises(FeatureproofError, match="key_prefix='my project'"):
        build_definitions(shop.path, key_prefix="my project")
    build_definitions(shop.path, key_prefix="churn", home=tmp_path / "state")
    with pytest.raises(FeatureproofError, match="both use the home"):
        build_definitions(
            create_tiny_shop(tmp_path / "spend").path, key_prefix="spend", home=tmp_path / "state"
        )


def test_the_command_line_does_not_import_dagster():
    code = "import sys, featureproof.orchestration.cli; sys.exit('dagster' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_data_version_changes_exactly_when_downstream_outputs_become_stale(shop):
    job = build_definitions(shop.path).resolve_job_def("nightly")

    def materialize(*names):
        selection = [dg.AssetKey(name.split("/")) for name in names]
        return job.execute_in_process(build_run_config(), asset_selection=selection, raise_on_error=False)

    def get_data_version(name):
        return get_materializations(materialize(name))[name].tags["dagster/data_version"]

    first_version = get_data_version("tables/orders")
    assert materialize("rows").success
    assert get_data_version("tables/orders") == first_version and materialize("labels").success

    shop.write_files(RUN_DAY - 1)

    assert get_data_version("tables/orders") != first_version
    (event,) = materialize("labels").get_step_failure_events()
    assert '"rows" is stale' in event.step_failure_data.user_failure_data.description


def test_the_graph_follows_a_new_champion(shop):
    requests = []

    class Webserver(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    shop.run_night(RUN_DAY - 2)
    shop.config["features"]["habit"] = HABIT
    shop.write_config()
    with HTTPServer(("127.0.0.1", 0), Webserver) as server, dg.DagsterInstance.ephemeral() as instance:
        Thread(target=server.serve_forever, daemon=True).start()
        loaded = build_definitions(shop.path, webserver_url=f"http://127.0.0.1:{server.server_port}")
        (sensor,), context = loaded.sensors, dg.build_sensor_context(instance)
        assert sensor(context).skip_message == "The graph is current."

        shop.run_night(RUN_DAY - 1, override="a new feature")
        shop.write_files(RUN_DAY)

        tags = {"dagster/code_location": "host"}
        job = loaded.resolve_job_def("nightly")
        assert job.execute_in_process(build_run_config(), instance=instance, tags=tags).success
        sensor(context)
        server.shutdown()

    assert [request["variables"] for request in requests] == [{"name": "host"}]
    feature, matrix = dg.AssetKey(["features", "habit"]), dg.AssetKey("training_matrix")
    assert feature not in loaded.resolve_asset_graph().get(matrix).parent_keys
    assert feature in build_definitions(shop.path).resolve_asset_graph().get(matrix).parent_keys
