"""Migration of ledgers that release 0.2.0 wrote."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from featureproof.reporting.events import read_events
from featureproof.reporting.page import write_report
from featureproof.reporting.status import get_status
from featureproof.storage.ledger import Ledger
from featureproof.storage.migration import FORMAT_2_KEYS, upgrade_record
from featureproof.storage.records import RunFailed
from featureproof.storage.serialization import to_stored_dict
from featureproof.transforms.core.digests import compute_digest

ARCHIVES = Path(__file__).parents[1] / "stored_homes"
GAIN = "Offline, log loss falls by 0.01 (1.0%; the gain lies between 0 and 0.02) on 900 held-out rows."
KILLED_APPEND = """
import os, signal, sys
from pathlib import Path
from featureproof.storage.ledger import Ledger

def iter_records():  # consumed after the migration, before the commit
    yield os.kill(os.getpid(), signal.SIGKILL)

Ledger(Path(sys.argv[1])).append_records(iter_records())
"""


@pytest.fixture(params=["format_1.tar.xz", "format_1_promoted.tar.xz"])
def ledger_path(request, tmp_path):
    with tarfile.open(ARCHIVES / request.param) as archive:
        archive.extract("./.featureproof/ledger.db", tmp_path, filter="data")
    return tmp_path / ".featureproof" / "ledger.db"


def read_database(path):
    """Return the format number, and the body of each record by id."""
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT id, body FROM records").fetchall()
        version = connection.execute("PRAGMA user_version").fetchone()[0]
    return version, {record_id: json.loads(body) for record_id, body in rows}


def test_the_first_append_migrates_and_keeps_every_value_and_event_key(ledger_path):
    version, old_bodies = read_database(ledger_path)
    old_records = Ledger(ledger_path).list_records_after(0)

    Ledger(ledger_path).append_records([RunFailed("2030-01-01", "failure")])

    new_version, new_bodies = read_database(ledger_path)
    assert (version, new_version) == (1, 2)
    assert Ledger(ledger_path).list_records_after(0)[:-1] == old_records
    for record_id, record in old_records:
        body = new_bodies[record_id]
        assert {key: body[key] for key in body if key not in FORMAT_2_KEYS} == old_bodies[record_id]
        assert body.items() <= to_stored_dict(record).items()
        assert ("reason_code" in body) == ("state" in body)
    *events, _ = read_events(Ledger(ledger_path))
    assert [event.key for event in events] == [
        compute_digest(event.revision, old_bodies[event.revision]) for event in events
    ]


def test_a_kill_during_the_migration_leaves_format_1(ledger_path):
    expected = read_database(ledger_path)

    process = subprocess.run([sys.executable, "-c", KILLED_APPEND, ledger_path])

    assert process.returncode == -signal.SIGKILL
    assert read_database(ledger_path) == expected
    Ledger(ledger_path).append_records([])
    assert read_database(ledger_path)[0] == 2


def test_status_and_report_do_not_migrate(tmp_path):
    shutil.unpack_archive(ARCHIVES / "format_1.tar.xz", tmp_path, filter="data")
    ledger_path, project_file = tmp_path / ".featureproof" / "ledger.db", tmp_path / "featureproof.yaml"
    expected = ledger_path.read_bytes()

    assert get_status(project_file)["test"]["candidate"] == "habit"
    assert "once more" in write_report(project_file).read_text()
    assert ledger_path.read_bytes() == expected


@pytest.mark.parametrize(
    ("state", "is_open", "reason", "expected"),
    [
        ("queued", True, "Waiting for more history: no fold has enough settled labels.", "no_folds"),
        ("queued", True, "Waiting for more history: a verdict needs 20 units.", "insufficient_data"),
        ("queued", True, "To be tried again at the next night, after being invalid: x", "retry_requested"),
        ("queued", False, f"{GAIN} If the offline gain holds, ...", "passed_offline"),
        ("rejected_offline", False, f"{GAIN} It does not help.", "no_gain"),
        ("rejected_offline", False, f"{GAIN} That could be chance (p = 0.2).", "not_significant"),
        ("rejected_offline", False, f"{GAIN} That is below `ablation.min_gain`.", "below_min_gain"),
        ("rejected_offline", False, f"{GAIN} The removal may cost more.", "removal_too_costly"),
        ("rejected_offline", False, f"{GAIN} Selection drops it in every fold: x.", "dropped_by_selection"),
        ("rejected_online", False, "Rolled back from version 2 to 1: x", "rolled_back"),
        ("rejected_online", False, "Live, on the loss in a split test: ...", "test_lost"),
        ("invalid", False, "It cannot be tried: the champion has no feature x.", "not_applicable"),
        ("invalid", False, "Live, on the loss in a split test: One arm is empty.", "test_invalid"),
        ("invalid", True, "The candidate was removed in mid-test.", "test_interrupted"),
    ],
)
def test_a_format_1_decision_gets_its_reason_code(state, is_open, reason, expected):
    body = upgrade_record("Decision", {"state": state, "open": is_open, "reason": reason})

    assert body["reason_code"] == expected


def test_a_format_1_rollback_keeps_the_whole_user_reason():
    body = {"cause": "rollback", "reason": "Rolled back from version 2 to 1: ticket: 7"}

    assert upgrade_record("Champion", body)["user_reason"] == "ticket: 7"
