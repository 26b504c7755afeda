"""The MLflow runs and model versions that represent the ledger."""

import json
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pandas as pd
import pytest

from featureproof.assets.links import get_definition_links
from featureproof.pipeline.step_names import ABLATIONS
from featureproof.promotion.manual_actions import retry_candidate, roll_back
from featureproof.registry.project_state import ProjectState
from featureproof.stats.effect import Effect, format_effect
from featureproof.storage.records import CandidateDecision, LiveTest, ModelVersion, RunCompleted, RunFailed
from featureproof.storage.serialization import to_stored_dict
from featureproof.tracking.publish import log_report, prepare_ui_link
from tests.shop import HABIT, NOISE, get_timestamp
from tests.tracking.mlflow_queries import (
    create_client,
    get_aliases,
    get_deployed_versions,
    get_target,
    list_runs,
    publish_shop,
)


def get_artifact_directory(run):
    return Path(unquote(urlsplit(run.info.artifact_uri).path))


def test_each_pipeline_run_has_one_mlflow_run_with_fingerprints_and_metrics(published_shop):
    completed_runs = get_target(published_shop).home.open_ledger().list_records(RunCompleted)
    mlflow_runs = list_runs(published_shop, "night")
    assert [run.info.run_name for run in mlflow_runs] == [record.run_date for record in completed_runs]
    first, last = mlflow_runs[0], mlflow_runs[-1]
    assert (first.info.start_time, first.data.tags["mode"]) == (get_timestamp(60) // 1000, "live")
    assert (
        last.data.params["fingerprint.tables.orders"]
        == completed_runs[-1].metadata.tables["orders"].fingerprint
    )
    assert last.data.metrics["auc"] == published_shop.get_status()["champion"]["metrics"]["auc"]
    assert first.data.params["model.num_leaves"] == "7"


def test_training_run_logs_importance_and_selection_artifacts(published_shop):
    directory = get_artifact_directory(list_runs(published_shop, "night")[0]) / "version_1"
    assert set(pd.read_csv(directory / "importance.csv").column) == {"region", "today_weekday"}
    selection = pd.read_csv(directory / "selection.csv").dropna()
    assert list(zip(selection.column, selection.dropped_by, strict=True)) == [("today_year", "constant")]
    for plot, expected_text in (("importance", "region"), ("selection", "2 (1 dropped)")):
        assert expected_text in ElementTree.parse(directory / f"{plot}.svg").getroot().itertext()


def test_ablations_are_child_runs_with_their_verdict_and_gain(published_shop):
    first = list_runs(published_shop, "night")[0].info.run_id
    ablations = list_runs(published_shop, "ablation")
    children = {run.info.run_name: run for run in ablations if run.data.tags["mlflow.parentRunId"] == first}
    assert {name: run.data.params["helped"] for name, run in children.items()} == {
        "habit": "yes",
        "noise": "no",
    }
    assert [run.info.run_name for run in ablations].count("habit") == 1
    ablation, metrics = (
        published_shop.get_status()["candidates"]["habit"]["ablation"],
        children["habit"].data.metrics,
    )
    assert [metrics[name] for name in ("gain_low", "gain", "gain_high")] == [
        ablation[name] for name in ("low", "gain", "high")
    ]
    assert metrics["without.log_loss"] - metrics["with.log_loss"] == pytest.approx(metrics["gain"])
    assert (get_artifact_directory(children["habit"]) / "gain.svg").exists()


def test_the_ablations_view_lists_each_candidate_once_in_its_current_state(copied_shop):
    def read_view():
        mlflow = create_client(copied_shop)
        experiment = mlflow.get_experiment_by_name("shop")
        view = json.loads(json.loads(experiment.tags["mlflow.sharedViewState.ablations"])["state"])
        runs = mlflow.search_runs([experiment.experiment_id], view["searchFilter"])
        states = sorted((run.data.tags["candidate"], run.data.tags["state"]) for run in runs)
        assert states == sorted(copied_shop.get_states().items())
        return {run.data.tags["candidate"]: run.data.tags for run in runs}

    days = pd.to_timedelta(copied_shop.customers.customer_id % 100, "D")
    copied_shop.customers["left_at"] = pd.Timestamp("2024-01-01") + days
    copied_shop.config["candidates"]["left"] = {"kind": "elapsed", "of": "customers.left_at"}
    copied_shop.run_night(74)
    publish_shop(copied_shop)
    tags = read_view()
    assert (tags["habit"]["state"], tags["left"]["state"]) == ("promoted", "suspected_leak")
    (test_run,) = list_runs(copied_shop, "live_test")
    assert f"/runs/{test_run.info.run_id}?" in tags["habit"]["mlflow.note.content"]
    live_effect = Effect(**copied_shop.get_status()["candidates"]["habit"]["effects"]["live"])
    assert live_effect.gain > 0 and tags["habit"]["live_gain"] == format_effect(live_effect)

    roll_back(get_target(copied_shop).home, "complaints")
    retry_candidate(get_target(copied_shop).home, "left", "it was repaired")
    publish_shop(copied_shop)
    tags = read_view()
    assert (tags["habit"]["state"], tags["left"]["state"]) == ("rejected_online", "queued")


def test_links_open_the_runs_on_the_latest_port_even_before_the_first_run(shop):
    target = get_target(shop)
    link = prepare_ui_link(target, 5123)
    experiment_id = create_client(shop).get_experiment_by_name("shop").experiment_id
    page = f"/#/experiments/{experiment_id}/runs?viewStateShareKey=ablations&workflowType=machine_learning"
    assert link == f"http://127.0.0.1:5123{page}"
    prepare_ui_link(target, 5124)
    assert get_definition_links(target)[ABLATIONS]["open_in_mlflow"].url == f"http://127.0.0.1:5124{page}"


def test_live_test_is_one_run_with_a_step_per_interim_analysis(published_shop):
    (run,) = list_runs(published_shop, "live_test")
    looks = get_target(published_shop).home.open_ledger().get_latest(LiveTest).result["looks"]
    for name in ("lift", "boundary"):
        history = create_client(published_shop).get_metric_history(run.info.run_id, name)
        assert sorted(point.step for point in history) == [look["day"] for look in looks]
        assert run.data.metrics[name] == looks[-1][name]
    assert (run.info.status, run.data.tags["state"]) == ("FINISHED", "promoted")


def test_every_decision_is_logged_with_its_evidence(published_shop):
    logged_records = [
        record
        for run in list_runs(published_shop, "night")
        for record in json.loads((get_artifact_directory(run) / "ledger.json").read_text())
    ]
    decisions = get_target(published_shop).home.open_ledger().list_records(CandidateDecision)
    assert [record["evidence"] for record in logged_records if record["record"] == "Decision"] == [
        to_stored_dict(decision.evidence) for decision in decisions
    ]
    (promotion,) = (
        run for run in list_runs(published_shop, "decision") if run.data.tags["state"] == "promoted"
    )
    assert (
        json.loads((get_artifact_directory(promotion) / "evidence.json").read_text())["evidence"]["test"][
            "decision"
        ]
        == "win"
    )


def test_version_numbers_and_aliases_match_the_ledger(published_shop):
    versions = create_client(published_shop).search_model_versions("name = 'shop'")
    ledger_versions = [
        record.version for record in get_target(published_shop).home.open_ledger().list_records(ModelVersion)
    ]
    assert sorted(
        (int(version.version), int(version.tags["featureproof.version"])) for version in versions
    ) == [(number, number) for number in ledger_versions]
    assert get_aliases(published_shop) == get_deployed_versions(published_shop)


def test_each_running_test_has_an_open_run_and_an_alias_until_it_ends(shop):
    shop.config["candidates"] = {"habit": HABIT, "習慣": {"drop": "region", "tolerate": 0.2}}
    shop.run_night(60)
    publish_shop(shop)
    end_dates = {test["candidate"]: test["expected_end_date"] for test in shop.get_status()["tests"]}
    assert len(end_dates) == 2 and all(end_dates.values())
    runs = list_runs(shop, "live_test")
    assert {run.data.tags["candidate"]: run.data.tags["expected_end"] for run in runs} == end_dates
    assert {run.info.status for run in runs} == {"RUNNING"}
    assert get_aliases(shop) == get_deployed_versions(shop) and len(get_aliases(shop)) == 4

    del shop.config["candidates"]["habit"]
    shop.run_night(61)
    publish_shop(shop)
    assert get_aliases(shop) == get_deployed_versions(shop) and len(get_aliases(shop)) == 3


def test_manual_actions_and_failures_have_separate_runs(copied_shop):
    home = get_target(copied_shop).home
    roll_back(home, "complaints ![](http://x/y) <b>")
    retry_candidate(home, "habit", "they were about something else")
    home.open_ledger().append_records([RunFailed("2024-03-14", "orders is empty")])
    copied_shop.run_night(74)
    copied_shop.config["features"]["lucky"] = NOISE
    copied_shop.run_night(74, override="the board wants it")
    publish_shop(copied_shop)
    for kind, expected_text in {
        "rollback": r"complaints !\[\](http://x/y) &lt;b&gt;",
        "retry": "about something else",
        "failure": "orders is empty",
        "override": "the board wants it",
    }.items():
        (run,) = list_runs(copied_shop, kind)
        assert expected_text in run.data.tags["mlflow.note.content"]
    assert {run.info.run_name for run in list_runs(copied_shop, "night")[-2:]} == {
        "2024-03-15",
        "2024-03-15 (run 2)",
    }
    assert get_aliases(copied_shop) == get_deployed_versions(copied_shop)


def test_report_is_uploaded_to_its_pipeline_run(copied_shop, tmp_path):
    (report := tmp_path / "report.html").write_text("<p>Tonight")
    log_report(ProjectState.read(copied_shop.path), copied_shop.get_status()["night"], report)
    assert (
        get_artifact_directory(list_runs(copied_shop, "night")[-1]) / "report.html"
    ).read_text() == "<p>Tonight"
