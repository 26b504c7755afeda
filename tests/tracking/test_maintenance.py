"""The deployed models stay loadable after MLflow's garbage collection, upgrades and errors."""

import os
import shutil
import sqlite3
import threading
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mlflow.cli
import mlflow.pyfunc
import pytest
from alembic import command
from alembic.config import Config
from click.testing import CliRunner

from featureproof.tracking.embedded_store import prepare_embedded_store
from featureproof.transforms.core.errors import RunFailedError
from tests.tracking.mlflow_queries import (
    create_client,
    get_aliases,
    get_deployed_versions,
    get_target,
    list_runs,
    publish_shop,
    read_store_contents,
)


def get_model_directory(shop, alias="champion"):
    return Path.from_uri(create_client(shop).get_model_version_by_alias("shop", alias).source)


def run_garbage_collection(shop):
    uri = prepare_embedded_store(get_target(shop).home)
    result = CliRunner().invoke(mlflow.cli.gc, ["--backend-store-uri", uri, "--tracking-uri", uri])
    assert result.exit_code == 0, result.exception


@pytest.fixture(autouse=True)
def isolate_mlflow_globals(tmp_path, monkeypatch):
    """`mlflow gc` sets the process's tracking URI, and a client's default artifact root is relative."""
    monkeypatch.chdir(tmp_path)
    yield
    mlflow.set_tracking_uri(None)


def test_deleting_every_run_and_collecting_garbage_keeps_the_champion(copied_shop):
    mlflow_client, expected_aliases = create_client(copied_shop), get_aliases(copied_shop)
    for run in list_runs(copied_shop):
        mlflow_client.delete_run(run.info.run_id)
    run_garbage_collection(copied_shop)

    assert mlflow.pyfunc.load_model(str(get_model_directory(copied_shop))).metadata.signature
    publish_shop(copied_shop)
    assert get_aliases(copied_shop) == expected_aliases


def test_a_home_without_the_default_experiment_publishes_and_moves(copied_shop):
    create_client(copied_shop).delete_experiment("0")
    run_garbage_collection(copied_shop)
    moved_directory = copied_shop.directory.rename(copied_shop.directory.with_name("moved"))
    copied_shop.directory, copied_shop.path = moved_directory, moved_directory / copied_shop.path.name

    publish_shop(copied_shop)

    assert get_model_directory(copied_shop).is_relative_to(moved_directory) and get_aliases(
        copied_shop
    ) == get_deployed_versions(copied_shop)


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda path: (path / "model.json").write_text("{")])
def test_the_next_publication_restores_the_champions_files(copied_shop, damage):
    directory = get_model_directory(copied_shop)
    expected_model = (directory / "model.json").read_bytes()
    damage(directory)

    publish_shop(copied_shop)

    assert (directory / "model.json").read_bytes() == expected_model
    modified_at = (directory / "MLmodel").stat().st_mtime_ns
    publish_shop(copied_shop)
    assert (directory / "MLmodel").stat().st_mtime_ns == modified_at


def test_models_registered_by_the_first_release_get_a_wheel(shop):
    archive = Path(__file__).parents[1] / "stored_homes" / "format_1_promoted.tar.xz"
    shutil.unpack_archive(archive, shop.directory, filter="data")
    expected_aliases = get_aliases(shop)

    publish_shop(shop)

    assert get_aliases(shop) == expected_aliases | {"challenger_habit": expected_aliases["challenger"]}
    for alias in ("champion", "challenger"):
        directory = get_model_directory(shop, alias)
        requirements = (directory / "requirements.txt").read_text().splitlines()
        assert (directory / requirements[0]).is_file() and "featureproof==0.2.0" not in requirements
        assert mlflow.pyfunc.load_model(str(directory)).metadata.signature


def test_an_older_schema_is_migrated_and_a_newer_one_is_refused(copied_shop, published_shop):
    database_path = get_target(copied_shop).home.mlflow_directory / "mlflow.db"
    config = Config()
    config.set_main_option("script_location", "mlflow:store/db_migrations")
    config.set_main_option(
        "sqlalchemy.url", prepare_embedded_store(get_target(copied_shop).home).replace("%", "%%")
    )
    command.downgrade(config, "-1")

    publish_shop(copied_shop)

    assert read_store_contents(copied_shop) == read_store_contents(published_shop)
    with closing(sqlite3.connect(database_path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'ffff'")
    with pytest.raises(
        RunFailedError, match=r"schema revision ffff, which is newer than MLflow .* Upgrade MLflow"
    ):
        publish_shop(copied_shop)


def test_an_unusable_artifact_store_is_reported_with_its_location(unpublished_shop, tmp_path):
    (tmp_path / "file").touch()
    create_client(unpublished_shop).create_experiment("shop", (tmp_path / "file" / "artifacts").as_uri())

    with pytest.raises(
        RunFailedError, match=r"artifact store cannot be used at .*/file/.*Not a directory.*catches"
    ):
        publish_shop(unpublished_shop)

    (tmp_path / "file").unlink()
    publish_shop(unpublished_shop)
    assert get_aliases(unpublished_shop) == get_deployed_versions(unpublished_shop)


def test_the_password_reaches_the_server_without_passing_through_the_environment(
    unpublished_shop, monkeypatch
):
    requests = []

    class ForbiddenHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.headers["Authorization"], dict(os.environ)))
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), ForbiddenHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("SHOP_MLFLOW", f"http://ann:p%C3%A4ss%40word@127.0.0.1:{server.server_port}")
        unpublished_shop.config["mlflow_env"] = "SHOP_MLFLOW"
        unpublished_shop.write_config()
        with pytest.raises(RunFailedError, match="403"):
            publish_shop(unpublished_shop)
        server.shutdown()

    authorization, environment = requests[-1]
    assert authorization == "Basic " + b64encode("ann:päss@word".encode()).decode()
    assert not [name for name, value in environment.items() if "päss@word" in value]


def test_a_home_whose_path_contains_url_escapes_works_for_dagster_and_mlflow(shop, tmp_path, monkeypatch):
    home_path = tmp_path / "my%20home?x=1"
    shop.config["candidates"] = {}
    shop.write_config()

    shop.replay_nights(30, 30, home=home_path)

    monkeypatch.setenv("FEATUREPROOF_HOME", str(home_path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shop.load_project().mlflow_uri())
    assert mlflow.pyfunc.load_model("models:/shop@champion").metadata.signature
    assert (home_path / "dagster" / "history" / "runs.db").is_file()
    assert [path.name for path in tmp_path.glob("my*")] == [home_path.name]
