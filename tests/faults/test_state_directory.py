"""The state directory under concurrent runs, a full disk, a move, and a newer format."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest

from featureproof import FeatureproofError
from featureproof.storage.files import FORMAT_VERSION
from tests.faults.processes import get_champion_alias, run_command
from tests.shop import get_date

NEXT_RUN = ("replay", "--from", get_date(68), "--to", get_date(68))
ROWS = pd.DataFrame({"customer_id": range(100), "as_of": str(get_date(70))})


def test_a_second_run_is_refused_while_one_holds_the_lock(replayed_shop):
    with replayed_shop.load_project().home.acquire_lock():
        code, output, _ = run_command(replayed_shop, *NEXT_RUN)

    assert code == 1 and "Another run is using" in output
    assert replayed_shop.get_status()["night"] == str(get_date(64))


def test_scores_during_a_promotion_come_entirely_from_the_old_or_the_new_champion(replayed_shop):
    project = replayed_shop.load_project()
    before, during = project.score(ROWS), []

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_command, replayed_shop, *NEXT_RUN)
        while not future.done():
            during.append(project.score(ROWS))

    after = project.score(ROWS)
    assert future.result()[0] == 0 and not before.score.equals(after.score)
    assert during and all(scores.equals(before) or scores.equals(after) for scores in during)


@pytest.mark.parametrize("max_file_bytes", [2_000, 150_000, pytest.param(600_000, marks=pytest.mark.slow)])
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(replayed_shop, max_file_bytes):
    state_directory = replayed_shop.load_project().home

    code, output, _ = run_command(replayed_shop, *NEXT_RUN, max_file_bytes=max_file_bytes)

    assert code == 1 and "Traceback" not in output and "disk" in output, output
    assert replayed_shop.load_project().score(ROWS).score.notna().all()
    assert run_command(replayed_shop, *NEXT_RUN)[0] == 0
    assert (
        replayed_shop.get_states()["habit"] == "promoted"
        and get_champion_alias(state_directory) == state_directory.open_ledger().champion.version
    )


def test_a_moved_project_continues_and_writes_nothing_to_the_old_path(replayed_shop):
    assert run_command(replayed_shop, *NEXT_RUN)[0] == 0
    before, old_directory = replayed_shop.load_project().score(ROWS), replayed_shop.directory
    replayed_shop.directory = shutil.move(old_directory, old_directory.with_name("moved here"))
    replayed_shop.path = replayed_shop.directory / replayed_shop.path.name

    pd.testing.assert_frame_equal(replayed_shop.load_project().score(ROWS), before)
    assert run_command(replayed_shop, "replay", "--from", get_date(75), "--to", get_date(75))[0] == 0

    assert not old_directory.exists()


def test_a_newer_format_is_refused_untouched(replayed_shop):
    ledger = replayed_shop.load_project().home.path / "ledger.db"
    with closing(sqlite3.connect(ledger)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = ledger.read_bytes()

    with pytest.raises(FeatureproofError, match="Upgrade featureproof"):
        replayed_shop.replay_nights(68, 68)

    assert ledger.read_bytes() == before


@pytest.mark.slow
def test_the_demo_opens_no_network_connection(shop):
    trace = shop.directory / "trace.txt"
    strace = [
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "--trace=connect,sendto,sendmsg",
        f"--output={trace}",
    ]

    process = subprocess.run(
        [*strace, *shop.build_command("demo", shop.directory / "demo")], capture_output=True, text=True
    )

    assert process.returncode == 0, process.stderr
    assert all(state in process.stdout for state in ("promoted", "rejected_offline", "suspected_leak"))
    assert [line for line in trace.read_text().splitlines() if "AF_INET" in line] == []
