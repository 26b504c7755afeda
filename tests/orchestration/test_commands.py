"""The CLI commands, end to end."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.storage.records import RunCompleted
from tests.shop import get_date


def test_a_replay_promotes_a_candidate_whose_model_then_scores(shop):
    shop.config["model"]["refit_every"] = "28d"
    shop.write_config()
    rows = pd.DataFrame({"as_of": str(get_date(90)), "customer_id": [5, 3, 5]})
    rows.to_csv(shop.directory / "rows.csv", index=False)

    replayed = shop.run_cli("replay", "--from", get_date(60), "--to", get_date(68), "--every", "4d")

    assert (replayed.returncode, replayed.stderr) == (0, "")
    status = json.loads(shop.run_cli("status", "--json").stdout)
    assert (status["mode"], status["champion"]["features"]) == ("replay", ["region", "habit"])
    assert shop.get_states() == {"habit": "promoted", "noise": "rejected_offline"}
    assert shop.run_cli("score", shop.path, "--rows", "rows.csv", "--out", "scores.csv").returncode == 0
    scores = pd.read_csv(shop.directory / "scores.csv")
    assert scores.customer_id.tolist() == [5, 3, 5] and scores.score[0] == scores.score[2] != scores.score[1]
    assert set(scores.model_version) == {status["champion"]["version"]}


def test_a_later_replay_continues_and_an_earlier_one_does_nothing(shop):
    shop.config |= {"candidates": {}, "model": shop.config["model"] | {"refit_every": "28d"}}
    shop.write_config()
    shop.replay_nights(60, 61)

    assert [result.context.run_date for result in shop.replay_nights(60, 62)] == [str(get_date(62))]
    assert shop.replay_nights(60, 62) == shop.replay_nights(50, 51) == []
    assert len(shop.load_project().home.open_ledger().list_records(RunCompleted)) == 3


def test_a_config_error_exits_with_2_and_a_failed_run_with_1(shop):
    shop.config["tables"]["orders"]["stale_after"] = "2d"
    shop.write_config()
    failed = shop.run_cli("run")
    assert failed.returncode == 1 and "orders is stale" in failed.stderr and "Traceback" not in failed.stderr

    shop.config["features"]["region"]["of"] = "customers.regoin"
    shop.config["candidates"]["habit"] = {"kind": "windwo", "of": "orders"}
    shop.write_config()
    checked = shop.run_cli("check")
    assert checked.returncode == 2
    assert 'Did you mean "region"?' in checked.stderr and 'Did you mean "window"?' in checked.stderr


def test_check_computes_each_feature_on_the_data_and_stores_nothing(shop):
    shop.config["features"] |= {
        "spend": {"kind": "window", "of": "orders.amount", "stats": "sum", "over": "7d"},
        "curved": {"kind": "power", "of": "spend_sum_7d", "method": "box_cox"},
        "scaled": {"kind": "scale", "of": "spend_sum_7d"},
        "words": {"kind": "window", "of": "customers.region", "stats": "sum", "over": "all"},
    }
    shop.write_config()

    checked = shop.run_cli("check")

    assert checked.returncode == 2
    assert "features.curved: Box-Cox" in checked.stderr and "features.words" in checked.stderr
    assert "features.scaled" in checked.stdout
    assert not (shop.directory / ".featureproof").exists()


def test_the_training_table_has_labels_and_stores_nothing(shop):
    assert shop.run_cli("features", "--out", "train.parquet").returncode == 0

    table = pd.read_parquet(shop.directory / "train.parquet")
    assert list(table) == ["customer_id", "as_of", "region", "habit_count_28d", "noise", "label"]
    assert set(table.label) == {0, 1}
    assert not (shop.directory / ".featureproof").exists()


def test_help_and_status_import_no_heavy_library(shop):
    program = (
        "import sys; from featureproof.orchestration.cli import app; app(['status'], standalone_mode=False); "
        "print(sorted({'pandas', 'numpy', 'dagster', 'mlflow'} & set(sys.modules)))"
    )

    process = subprocess.run(
        [sys.executable, "-c", program], cwd=shop.directory, capture_output=True, text=True
    )

    assert process.stdout.endswith("[]\n")


def test_a_missing_column_error_has_one_location(shop):
    shop.config["features"]["region"]["of"] = "customers.regoin"
    shop.write_config()

    with pytest.raises(FeatureproofError) as caught:
        shop.load_project().features()

    assert str(caught.value).count("featureproof.yaml:") == 1
