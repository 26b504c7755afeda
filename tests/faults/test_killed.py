"""SIGKILL during a run: the champion still scores, and the same command finishes the work."""

import shutil
import signal

import numpy as np
import pandas as pd
import pytest

from featureproof.orchestration.instance import fail_killed_run, open_instance
from featureproof.storage.prediction_log import PredictionLog
from featureproof.storage.records import CandidateDecision, ChampionChange, LiveTest, ModelVersion, RunFailed
from tests.faults.processes import get_champion_alias, run_command
from tests.shop import get_date

ROWS = pd.DataFrame({"customer_id": range(100), "as_of": str(get_date(70))})


def read_outcome(shop, day):
    """Return the records, scores and logged predictions after the run of `day`, and the current scores."""
    project = shop.load_project()
    state_directory, ledger = project.home, project.home.open_ledger()
    assert get_champion_alias(state_directory) == ledger.champion.version
    scores = state_directory.get_scores_path(str(get_date(day)))
    return (
        [
            ledger.list_records(record_type)
            for record_type in (ModelVersion, ChampionChange, LiveTest, CandidateDecision)
        ],
        pd.read_parquet(scores).to_dict() if scores.exists() else None,
        PredictionLog(state_directory.prediction_log_path).read_scores(1).to_dict(),
        project.score(ROWS).to_dict(),
    )


def assert_recovers_from_kills(shop, day, select_points):
    command = ("replay", "--from", get_date(day), "--to", get_date(day))
    saved = shutil.copytree(shop.directory, shop.directory.with_name("saved"))
    had_champion = shop.get_status()["champion"]["version"]
    code, output, points = run_command(shop, *command)
    assert code == 0, output
    expected = read_outcome(shop, day)

    for point in select_points(points):
        shutil.rmtree(shop.directory)
        shutil.copytree(saved, shop.directory)
        assert run_command(shop, *command, kill_at=point)[0] == -signal.SIGKILL, points[point]
        if had_champion:
            assert shop.load_project().score(ROWS).score.between(0, 1).all(), points[point]
        code, output, _ = run_command(shop, *command)
        assert code == 0, f"after {points[point]}: {output}"
        assert read_outcome(shop, day) == expected, points[point]


def find_points(points, keyword):
    return [index for index, operation in enumerate(points) if keyword in operation]


def test_a_kill_between_the_ledger_and_the_alias(replayed_shop):
    assert_recovers_from_kills(
        replayed_shop,
        68,
        lambda points: [find_points(points, "mlflow.db")[len(find_points(points, "mlflow.db")) // 2]],
    )

    assert replayed_shop.get_states()["habit"] == "promoted"


def test_a_kill_while_the_scores_or_a_model_are_written(replayed_shop):
    assert_recovers_from_kills(
        replayed_shop, 68, lambda points: [find_points(points, name)[-1] for name in ("/scores/", "/models/")]
    )


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_is_marked_as_failed_in_dagster_and_in_the_ledger(replayed_shop, signal_number):
    shop, state_directory = replayed_shop, replayed_shop.load_project().home
    command = ("replay", "--from", get_date(68), "--to", get_date(68))
    assert run_command(shop, *command, kill_at="artifacts/features", signal_number=signal_number)[0] != 0

    fail_killed_run(shop.path, state_directory)

    with open_instance(state_directory) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["FAILURE", "SUCCESS", "SUCCESS"]
    assert [run.run_date for run in state_directory.open_ledger().list_records(RunFailed)] == [
        str(get_date(68))
    ]
    assert shop.get_status()["failure"]["night"] == str(get_date(68))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keyword", "kill_count"), [("", 15), (".draft", 10), ("served.db", 3), ("ledger.db", 10), ("mlflow", 12)]
)
def test_kills_throughout_a_promotion_run(replayed_shop, keyword, kill_count):
    random = np.random.default_rng(0)
    assert_recovers_from_kills(
        replayed_shop,
        68,
        lambda points: random.permutation(find_points(points[:-5], keyword))[:kill_count].tolist(),
    )


@pytest.mark.slow
def test_kills_while_a_partitioned_table_enters_its_history(replayed_shop):
    replayed_shop.config["compute"] = {"partitions": 2, "scratch": "scratch"}
    replayed_shop.write_config()
    assert_recovers_from_kills(replayed_shop, 68, lambda points: find_points(points, "history")[:4])

    assert (
        len(list((replayed_shop.directory / "scratch").iterdir())) <= 1
    )  # a forked process does not clean up


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["dagster", "mlflow"])
def test_kills_while_the_first_run_creates_the_stores(shop, keyword):
    random = np.random.default_rng(0)
    assert_recovers_from_kills(
        shop, 60, lambda points: random.permutation(find_points(points, keyword)[:40])[:6].tolist()
    )
