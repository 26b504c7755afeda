"""Steps communicate only through stored outputs, and the commit accepts only current, validated ones."""

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import pytest

from featureproof.pipeline.cache import release_cache
from featureproof.pipeline.graph import execute_step, get_steps
from featureproof.pipeline.outputs import UpstreamOutputError
from featureproof.pipeline.result import load_result
from featureproof.pipeline.run import open_run, run_steps
from featureproof.storage.ledger import RevisionConflictError
from featureproof.storage.records import RunCompleted, RunFailed
from featureproof.transforms.core.errors import RunFailedError
from tests.shop import HABIT, RATING, Shop, get_timestamp


def open_shop_run(shop, day):
    shop.write_files(day)
    return open_run(shop.path, clock=lambda: get_timestamp(day))


def run_without_cache(shop, day):
    """Execute each step with an empty cache, and delete the sources once the table steps are done."""
    with open_shop_run(shop, day) as session:
        context = session.context
        for name in list(get_steps(context))[:-1]:
            release_cache(context.run_id)
            if name == "rows":
                for path in shop.directory.glob("*.parquet"):
                    path.unlink()
            execute_step(context, name)
        release_cache(context.run_id)
        return load_result(context)


@pytest.mark.parametrize("compute", [{}, {"partitions": 2}], ids=["in_memory", "partitioned"])
def test_steps_without_a_shared_cache_give_the_same_records_and_scores(shop, tmp_path, compute):
    shop.config["features"] |= {"rating": RATING, "rate": {"kind": "target_encode", "of": "customers.region"}}
    shop.config |= {
        "candidates": {"habit": HABIT},
        "selection": [{"kind": "correlation"}],
        "compute": compute,
    }
    shop.run_night(40)
    isolated_shop = Shop(tmp_path / "isolated")
    isolated_shop.config = shop.config
    shutil.copytree(shop.directory, isolated_shop.directory, dirs_exist_ok=True)

    for day in (41, 45):
        expected, actual = shop.run_night(day), run_without_cache(isolated_shop, day)

        assert len(expected.scores) > 0 and expected.verdicts
        pd.testing.assert_frame_equal(actual.scores, expected.scores)
        assert actual.records[:-1] == expected.records[:-1]  # the last record has timings
        assert actual.records[-1].metadata.tables == expected.records[-1].metadata.tables
        assert (actual.drift, actual.skew) == (expected.drift, expected.skew)
        assert actual.warnings == expected.warnings


def test_another_process_continues_from_the_context_alone(shop):
    shop.config["candidates"] = {}
    spawn = multiprocessing.get_context("spawn")
    with open_shop_run(shop, 30) as session, ProcessPoolExecutor(1, spawn) as pool:
        run_steps(session.context, until="model")

        output = pool.submit(execute_step, session.context, "promotion").result()

    assert output.champion.version == shop.get_status()["champion"]["version"] == 1


def test_a_missing_or_stale_upstream_output_is_named(shop):
    with open_shop_run(shop, 30) as session:
        with pytest.raises(UpstreamOutputError, match='"tables/orders" is missing'):
            execute_step(session.context, "rows")
        run_steps(session.context, until="labels")
        shop.write_files(31)
        release_cache(session.context.run_id)
        execute_step(session.context, "tables/orders")
        with pytest.raises(UpstreamOutputError, match='"rows" is stale: "tables/orders" has changed'):
            execute_step(session.context, "features/region")

    with (
        open_shop_run(shop, 32) as session,
        pytest.raises(UpstreamOutputError, match='"tables/orders" is stale: it belongs to another run'),
    ):
        execute_step(session.context, "rows")


def test_the_commit_rejects_a_table_that_failed_validation_after_training(shop):
    shop.config["candidates"] = {}
    shop.config["tables"]["orders"]["checks"] = {"amount": {"min": 0}}
    with open_shop_run(shop, 30) as session:
        run_steps(session.context, until="model")
        shop.orders.loc[3, "amount"] = -5
        shop.write_files(30)
        release_cache(session.context.run_id)
        assert execute_step(session.context, "tables/orders").failure

        with pytest.raises(RunFailedError, match="-5"):
            execute_step(session.context, "promotion")

    assert shop.load_project().home.open_ledger().revision == 0


def test_the_commit_fails_if_the_ledger_has_changed_since_the_run_started(shop):
    shop.config["candidates"] = {}
    state_directory = shop.load_project().home
    with open_shop_run(shop, 30) as session:
        run_steps(session.context, until="model")
        state_directory.open_ledger().append_records([RunFailed("2024-01-30", "another writer")])

        with pytest.raises(RevisionConflictError):
            execute_step(session.context, "promotion")

    assert state_directory.open_ledger().list_records(RunCompleted) == []


def test_a_step_rejects_a_project_file_that_was_edited_during_the_run(shop):
    with open_shop_run(shop, 30) as session:
        shop.config["candidates"] = {}
        shop.write_config()
        release_cache(session.context.run_id)

        with pytest.raises(RunFailedError, match="was edited during the run"):
            execute_step(session.context, "tables/orders")
