"""Retries, re-execution, waiting and killed runs: afterwards Dagster and the ledger agree."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.orchestration import build_definitions
from featureproof.orchestration.instance import open_instance
from featureproof.orchestration.runner import execute_live_run
from featureproof.pipeline import graph
from featureproof.storage.records import RunCompleted, RunFailed
from featureproof.transforms.core.errors import RunFailedError
from tests.orchestration.host import (
    RUN_DAY,
    build_reconstructable_job,
    build_run_config,
    create_tiny_shop,
    load_job,
)
from tests.orchestration.waiting import wait_until
from tests.shop import get_date

WORKSPACE_PATH = Path(__file__).parents[2] / "workspace.yaml"
RUN_DATE = str(get_date(RUN_DAY))


@pytest.fixture
def shop(tmp_path):
    return create_tiny_shop(tmp_path / "shop")


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


def list_outcomes(shop):
    records = shop.load_project().home.open_ledger().list_records_after(0)
    return [type(record) for _, record in records if isinstance(record, RunCompleted | RunFailed)]


def materialize(shop, *names, instance=None):
    selection = [dg.AssetKey(name.split("/")) for name in names] or None
    return load_job(shop.path).execute_in_process(
        build_run_config(), instance=instance, asset_selection=selection, raise_on_error=False
    )


@pytest.mark.parametrize(("failure_count", "outcome"), [(1, RunCompleted), (2, RunFailed)])
def test_only_the_last_attempt_of_a_retried_step_is_recorded(shop, monkeypatch, failure_count, outcome):
    errors, build_rows = [RunFailedError("The disk is busy.")] * failure_count, graph.build_rows

    def build_rows_unreliably(context):
        if errors:
            raise errors.pop()
        return build_rows(context)

    monkeypatch.setattr(graph, "build_rows", build_rows_unreliably)
    job = dg.define_asset_job("retried", op_retry_policy=dg.RetryPolicy(max_retries=1))
    definitions = dg.Definitions.merge(build_definitions(shop.path), dg.Definitions(jobs=[job]))

    result = definitions.resolve_job_def("retried").execute_in_process(
        build_run_config(), raise_on_error=False
    )

    assert [event.step_key for event in result.all_events if event.is_step_up_for_retry] == ["rows"]
    assert (result.success, list_outcomes(shop)) == (outcome is RunCompleted, [outcome])
    failure = shop.get_status()["failure"]
    assert (failure and failure["message"]) == (None if result.success else "The disk is busy.")


def test_reexecution_from_a_failed_table_reads_only_that_table_again(shop, instance):
    shop.config["tables"]["customers"]["checks"] = {"lucky_number": {"min": 0}}
    shop.customers.loc[3, "lucky_number"] = -5
    shop.write_files(RUN_DAY)
    job = build_reconstructable_job(shop)
    with dg.execute_job(job, instance, build_run_config()) as failed:
        assert not failed.success and "-5" in shop.get_status()["failure"]["message"]
    shop.customers.loc[3, "lucky_number"] = 1
    shop.write_files(RUN_DAY)
    (shop.directory / "orders.parquet").unlink()

    options = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
    with dg.execute_job(job, instance, build_run_config(), reexecution_options=options) as result:
        steps = {event.step_key for event in result.get_step_success_events()}

    assert result.success and {"tables__customers", "promotion"} <= steps and "rows" not in steps
    assert list_outcomes(shop) == [RunFailed, RunCompleted]
    assert (shop.get_status()["night"], shop.get_status()["failure"]) == (RUN_DATE, None)


def test_the_webserver_reexecutes_a_run_of_the_command_line(shop):
    """This depends on how Dagster stores a run's origin, so it fails if an upgrade changes that."""
    (shop.directory / "customers.parquet").unlink()
    with pytest.raises(FeatureproofError, match="customers"):
        execute_live_run(shop.path, None, None, lambda *arguments: None)
    state_directory = shop.load_project().home
    with open_instance(state_directory) as instance:
        (run,) = instance.get_runs()
    mutation = """mutation($id: String!) {
        launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: FROM_FAILURE}) {
            ... on LaunchRunSuccess { run { stepKeysToExecute } }
            ... on PythonError { message } } }"""
    command = [Path(sys.executable).with_name("dagster-graphql"), "-w", WORKSPACE_PATH, "-t", mutation]
    variables = {
        "DAGSTER_HOME": str(state_directory.dagster_directory),
        "FEATUREPROOF_PROJECT": str(shop.path),
    }
    command += ["-v", json.dumps({"id": run.run_id}), "--output", output_path := shop.directory / "out.json"]

    subprocess.run(command, env=os.environ | variables, cwd=shop.directory, check=True)

    result = json.loads(output_path.read_text())["data"]["launchRunReexecution"]
    assert "run" in result, result
    assert {"tables__customers", "promotion"} <= set(result["run"]["stepKeysToExecute"])


def test_a_finished_night_survives_a_second_commit_and_a_failed_preview(shop):
    shop.config["tables"]["orders"]["checks"] = {"amount": {"min": 0}}
    shop.write_config()
    assert materialize(shop).success
    assert materialize(shop, "promotion", "report").success
    shop.orders.loc[3, "amount"] = -5
    shop.write_files(RUN_DAY)

    assert not materialize(shop, "tables/orders").success
    assert not materialize(shop, "promotion").success

    assert list_outcomes(shop) == [RunCompleted] and shop.get_status()["failure"] is None


def test_the_report_alone_in_a_new_home_names_its_missing_upstream(shop):
    (event,) = materialize(shop, "report").get_step_failure_events()

    assert '"promotion" is missing' in event.step_failure_data.user_failure_data.description
    assert event.step_failure_data.error.stack == [] and not hasattr(sys, "tracebacklimit")
    assert list_outcomes(shop) == []


def test_a_run_waits_for_the_lock(shop, instance):
    def is_waiting():
        events = [event for run in instance.get_runs() for event in instance.all_logs(run.run_id)]
        return any("Waiting for the lock" in event.user_message for event in events)

    state_directory = shop.load_project().home
    with ThreadPoolExecutor(1) as pool:
        with state_directory.acquire_lock():
            future = pool.submit(materialize, shop, "tables/customers", instance=instance)
            wait_until(is_waiting, 60)
            time.sleep(0.6)
            assert not future.done() and not state_directory.get_history_path("customers").exists()

        assert future.result().success


@pytest.mark.parametrize("is_loaded", [True, False], ids=["at_the_first_step", "at_load"])
@pytest.mark.parametrize(("text", "expected"), [("tabels: {}", "tabels"), ("tables: [", "not valid YAML")])
def test_an_invalid_project_file_is_recorded_once(shop, is_loaded, text, expected):
    job, state_directory = load_job(shop.path), shop.load_project().home
    state_directory.path.mkdir(exist_ok=True)
    shop.path.write_text(text)

    if is_loaded:
        assert not job.execute_in_process(build_run_config(), raise_on_error=False).success
    else:
        with pytest.raises(FeatureproofError, match=expected):
            build_definitions(shop.path)

    (failure,) = state_directory.open_ledger().list_records(RunFailed)
    assert expected in failure.message
    assert expected in shop.get_status()["failure"]["message"]
    assert expected in state_directory.report_path.read_text()


def test_the_multiprocess_executor_gives_the_same_result(shop, tmp_path, instance):
    reference_shop = create_tiny_shop(tmp_path / "reference")
    assert materialize(reference_shop).success
    modules = ["featureproof.orchestration.jobs", "great_expectations", "lightgbm", "mlflow.pyfunc"]
    execution = {"max_concurrent": 2, "start_method": {"forkserver": {"preload_modules": modules}}}
    config = build_run_config() | {"execution": {"config": execution}}

    with dg.execute_job(build_reconstructable_job(shop, is_multiprocess=True), instance, config) as result:
        process_ids = [event.pid for event in result.get_step_success_events()]

    assert result.success and len(set(process_ids)) == len(process_ids) > 10
    assert list_outcomes(shop) == [RunCompleted]
    assert shop.get_status()["champion"] == reference_shop.get_status()["champion"]
    rows = pd.DataFrame({"customer_id": range(50), "as_of": RUN_DATE})
    pd.testing.assert_frame_equal(shop.load_project().score(rows), reference_shop.load_project().score(rows))
