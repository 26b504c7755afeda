"""Revisions, concurrent live tests and forward compatibility of the ledger."""

from dataclasses import replace

import pytest

from featureproof.storage.ledger import Ledger, RevisionConflictError
from featureproof.storage.records import LiveTest, RunFailed
from featureproof.storage.serialization import from_stored_dict

FAILURE = RunFailed("2024-01-01", "The disk is full.")


def build_live_test(number):
    return LiveTest(number, f"candidate_{number}", "fingerprint", {}, "salt", 0, "2024-01-01", 1, 1)


def test_running_tests_are_the_latest_records_at_the_revision(tmp_path):
    path, (first, second, third) = tmp_path / "ledger.db", map(build_live_test, (1, 2, 3))
    Ledger(path).append_records([first, second, third])
    updated = replace(first, challenger_version=2)

    Ledger(path).append_records([replace(third, is_running=False), updated])

    assert Ledger(path).running_tests == [updated, second]
    assert Ledger(path, revision=3).running_tests == [first, second, third]


def test_an_append_at_a_stale_revision_changes_nothing(tmp_path):
    path = tmp_path / "ledger.db"
    first, second = Ledger(path), Ledger(path)
    first.append_records([FAILURE], expected_revision=0)

    with pytest.raises(RevisionConflictError, match="at revision 1, but this run read revision 0"):
        second.append_records([build_live_test(1)], expected_revision=0)

    assert Ledger(path).list_records_after(0) == [(1, FAILURE)]


def test_a_key_added_by_a_later_release_is_ignored():
    body = {"night": "2024-01-01", "message": "The disk is full.", "step": "tables"}

    assert from_stored_dict(RunFailed, body) == FAILURE
