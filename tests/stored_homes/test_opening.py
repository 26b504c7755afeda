"""A home stored by any release can be read completely, and its live test continues."""

import json
import shutil
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from featureproof.ingestion.history import TableHistory
from featureproof.reporting.page import write_report
from tests.stored_homes.make import ROWS


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("format_?.tar.xz")), ids=lambda path: path.name
)
def test_a_stored_home_gives_its_stored_scores_and_finishes_its_test(shop, archive):
    shutil.unpack_archive(archive, shop.directory, filter="data")
    shop.config = json.loads(shop.path.read_text())
    shop.customers = pd.read_parquet(shop.directory / "customers.parquet")
    project = shop.load_project(33)

    assert shop.get_states() == json.loads((shop.directory / "states.json").read_text())
    pd.testing.assert_frame_equal(
        project.score(ROWS), pd.read_parquet(shop.directory / "scores.parquet"), rtol=1e-9
    )
    assert len(TableHistory.read(project.home.get_history_path("crm")).rows) == len(shop.customers) + 3
    write_report(shop.path, project.home.path)
    assert "habit" in project.home.report_path.read_text()

    day = 33
    while shop.get_states()["habit"] == "testing":
        shop.run_night(day := day + 1)

    candidate = shop.get_status()["candidates"]["habit"]
    assert (candidate["state"], candidate["attempt"]) == ("promoted", 1)
    assert candidate["test"]["looks"][0]["rows"] > 300 and candidate["test"]["days"] == day - 32


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*_promoted.tar.xz")), ids=lambda p: p.name)
def promoted_shop(request, shop):
    """The shop with a stored promotion, running split test, custom kind and registered model."""
    shutil.unpack_archive(request.param, shop.directory, filter="data")
    shop.config = json.loads(shop.path.read_text())
    shop.expected = json.loads((shop.directory / "expected.json").read_text())
    return shop


def test_a_promoted_home_gives_its_stored_features_and_scores(promoted_shop):
    project = promoted_shop.load_project(promoted_shop.expected["night"])
    features, scores = (
        pd.read_parquet(promoted_shop.directory / f"{name}.parquet") for name in ("features", "scores")
    )
    rows = scores[["customer_id", "as_of"]]

    assert promoted_shop.get_states() == promoted_shop.expected["states"]
    pd.testing.assert_frame_equal(project.features(rows), features, rtol=1e-9)
    pd.testing.assert_frame_equal(project.score(rows), scores, rtol=1e-9)


def test_a_stored_registered_model_loads_by_alias(promoted_shop, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", promoted_shop.load_project().mlflow_uri())
    features, scores = (
        pd.read_parquet(promoted_shop.directory / f"{name}.parquet") for name in ("features", "scores")
    )

    for alias in ("champion", "challenger"):
        served = scores.arm == alias
        model = mlflow.pyfunc.load_model(f"models:/shop@{alias}")
        assert served.any()
        np.testing.assert_allclose(model.predict(features[served]), scores.score[served], rtol=1e-9)


def test_a_stored_split_test_continues_to_its_promotion(promoted_shop):
    day = promoted_shop.expected["night"]
    assert promoted_shop.get_status()["test"]["design"] == "split"

    while promoted_shop.get_states()["habit"] == "testing":
        promoted_shop.run_night(day := day + 1)

    assert promoted_shop.get_states() == {"recent": "promoted", "habit": "promoted"}
    assert promoted_shop.get_status()["candidates"]["habit"]["attempt"] == 1
    assert promoted_shop.get_status()["champion"]["features"] == ["region", "capped", "recent", "habit"]
