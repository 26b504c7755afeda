"""The registered model."""

import os
import subprocess
import sys

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import featureproof
from featureproof import FeatureproofError
from featureproof.tracking.embedded_store import prepare_embedded_store
from tests.tracking.mlflow_queries import create_client, get_target

_SCORE_SCRIPT = """
import sys, mlflow, pandas as pd
values = pd.read_parquet("values.parquet")
model = mlflow.pyfunc.load_model("models:/shop@champion")
values.assign(score=model.predict(values)).to_parquet("scores.parquet")
"""


def load_champion(shop, **config):
    source = create_client(shop).get_model_version_by_alias("shop", "champion").source
    return mlflow.pyfunc.load_model(source, model_config=config or None)


def test_model_loaded_by_alias_in_a_new_process_reproduces_the_pipeline_scores(copied_shop, tmp_path):
    home = get_target(copied_shop).home
    version = copied_shop.get_status()["champion"]["version"]
    copied_shop.run_night(73)
    nightly = pd.read_parquet(home.get_scores_path("2024-03-14"))
    assert len(nightly) > 300 and (nightly.model_version == version).all()
    values = copied_shop.load_project(73).features(nightly[["customer_id", "as_of"]])
    values.to_parquet(tmp_path / "values.parquet")
    for path in [*copied_shop.directory.glob("*.*"), *home.models_directory.iterdir()]:
        if path.is_file():
            path.unlink()
    variables = {**os.environ, "MLFLOW_TRACKING_URI": prepare_embedded_store(home)}
    subprocess.run([sys.executable, "-c", _SCORE_SCRIPT], cwd=tmp_path, env=variables, check=True)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet").score, nightly.score)
    assert not [
        path for path in home.mlflow_directory.rglob("*") if path.suffix in (".pkl", ".pickle", ".skops")
    ]


def test_model_loads_by_alias_after_the_state_directory_moves(copied_shop, monkeypatch):
    copied_shop.load_project().mlflow_uri()
    moved = copied_shop.directory.rename(copied_shop.directory.with_name("moved #2?"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", featureproof.load(moved).mlflow_uri())

    model = mlflow.pyfunc.load_model("models:/shop@champion", model_config={"project": str(moved)})

    assert 0 < model.predict(pd.DataFrame({"customer_id": [3], "as_of": "2024-03-10"}))[0] < 1
    assert not copied_shop.directory.exists()


def test_model_accepts_raw_rows_and_feature_values_of_any_dtype(published_shop):
    as_of = pd.Timestamp("2024-03-10 09:00", tz="Asia/Tokyo")
    rows = pd.DataFrame(
        {"customer_id": pd.array([3, None, 9999, 7], "Int64"), "as_of": as_of}, index=[9, 9, 2, 1]
    )
    project, model = published_shop.load_project(72), load_champion(published_shop)
    values = project.features(rows)
    assert values.region.isna().sum() == 2
    scores = model.predict(values)
    np.testing.assert_array_equal(
        load_champion(published_shop, project=str(published_shop.path)).predict(rows), scores
    )
    for retyped in (values.convert_dtypes(), values.astype(object), values.astype({"region": "category"})):
        np.testing.assert_array_equal(model.predict(retyped), scores)
    np.testing.assert_array_equal(model.predict(values[1:2]), scores[1:2])
    assert len(model.predict(values[:0])) == 0
    with pytest.raises(FeatureproofError, match=r'no column "region".*model_config'):
        model.predict(rows)
