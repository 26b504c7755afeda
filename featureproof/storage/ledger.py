"""The ledger: an append-only SQLite log of every run, model version and decision."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from featureproof.storage.files import apply_migrations, open_transaction
from featureproof.storage.migration import migrate_ledger, upgrade_record
from featureproof.storage.records import (
    RECORD_TAGS,
    CandidateDecision,
    ChampionChange,
    LiveTest,
    ModelVersion,
    RealizedGain,
    Record,
)
from featureproof.storage.serialization import from_stored_dict, to_standard_json, to_stored_dict
from featureproof.transforms.core.errors import RunFailedError

_RECORD_TYPES = {tag: record_type for record_type, tag in RECORD_TAGS.items()}
_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS records_by_kind ON records (kind, id);
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)
"""
_REVISION_QUERY = "SELECT coalesce(max(id), 0) FROM records"


class RevisionConflictError(RunFailedError):
    """Another writer appended to the ledger after the caller read it."""


class Ledger:
    """A snapshot of the ledger at `revision`, by default the id of its last record when it is opened.

    A ledger in an older format is read as it is, and is migrated by the first `append_records`.
    """

    def __init__(self, path: Path, revision: int | None = None) -> None:
        self._path = path
        if revision is None:
            revision = self._fetch_rows(_REVISION_QUERY)[0][0] if path.exists() else 0
        self.revision: int = revision

    def list_records[R: Record](self, record_type: type[R]) -> list[R]:
        """Return the records of `record_type`, oldest first."""
        return self._select_records(record_type, "ORDER BY id")

    def get_latest[R: Record](self, record_type: type[R]) -> R | None:
        return next(iter(self._select_records(record_type, "ORDER BY id DESC LIMIT 1")), None)

    def list_records_after(self, revision: int) -> list[tuple[int, Record]]:
        """Return each record with an id above `revision`, together with that id."""
        query = "SELECT id, kind, body FROM records WHERE id > ? AND id <= ? ORDER BY id"
        rows = self._fetch_rows(query, revision, self.revision)
        return [(record_id, _parse_record(_RECORD_TYPES[tag], body)) for record_id, tag, body in rows]

    def get_records_since(self, run_date: str) -> list[Record]:
        """Return the records from the first `RunCompleted` of `run_date` on; none if there is no such run."""
        query = "SELECT min(id) FROM records WHERE kind = 'Finished' AND json_extract(body, '$.night') = ?"
        first_id = self._fetch_rows(query, run_date)[0][0]
        return [record for _, record in self.list_records_after(first_id - 1)] if first_id else []

    def is_later(self, record_type: type[Record], than: type[Record]) -> bool:
        """Whether the latest record of either type is a `record_type`."""
        query = "SELECT kind FROM records WHERE kind IN (?, ?) AND id <= ? ORDER BY id DESC LIMIT 1"
        tag = RECORD_TAGS[record_type]
        return self._fetch_rows(query, tag, RECORD_TAGS[than], self.revision) == [(tag,)]

    def get_model_version(self, version: int) -> ModelVersion:
        return self._select_records(ModelVersion, "AND json_extract(body, '$.version') = ?", version)[0]

    @property
    def champion(self) -> ChampionChange | None:
        return self.get_latest(ChampionChange)

    @property
    def running_tests(self) -> list[LiveTest]:
        """The latest record of each live test that has not ended, in order of `number`."""
        return self._select_latest_by_number(LiveTest, "AND json_extract(body, '$.running')")

    def get_realized_gains(self) -> list[RealizedGain]:
        """Return the latest record of each promotion's realized gain, in order of `number`."""
        return self._select_latest_by_number(RealizedGain)

    def get_latest_decisions(self) -> dict[str, CandidateDecision]:
        """Return each candidate's latest decision, by candidate name."""
        return {decision.candidate: decision for decision in self.list_records(CandidateDecision)}

    def append_records(self, records: Iterable[Record], *, expected_revision: int | None = None) -> None:
        """Append `records` in one transaction, which also migrates an older ledger.

        Raise `RevisionConflictError`, and change nothing, if the stored revision is not `expected_revision`.
        """
        with open_transaction(self._path, _SCHEMA) as connection:
            connection.execute("BEGIN IMMEDIATE")
            revision = connection.execute(_REVISION_QUERY).fetchone()[0]
            if expected_revision not in (None, revision):
                raise RevisionConflictError(
                    f"{self._path} is at revision {revision}, but this run read revision "
                    f"{expected_revision}: another command has written to it since. Nothing was changed; "
                    "run the command again."
                )
            apply_migrations(connection, [migrate_ledger])
            rows = ((RECORD_TAGS[type(item)], to_standard_json(to_stored_dict(item))) for item in records)
            connection.executemany("INSERT INTO records (kind, body) VALUES (?, ?)", rows)
            revision = connection.execute(_REVISION_QUERY).fetchone()[0]
        self.revision = revision

    def get_setting(self, name: str) -> Any:
        """Return the current value of a setting, or None. Settings are mutable and have no revision."""
        rows = self._fetch_rows("SELECT value FROM settings WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set_setting(self, name: str, value: Any) -> None:
        with open_transaction(self._path, _SCHEMA) as connection:
            connection.execute(
                "INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, to_standard_json(value))
            )

    def _select_latest_by_number[R: Record](self, record_type: type[R], condition: str = "") -> list[R]:
        clause = f"""AND id IN (
            SELECT max(id) FROM records WHERE kind = ? AND id <= ? GROUP BY json_extract(body, '$.number')
        ) {condition} ORDER BY json_extract(body, '$.number')"""
        return self._select_records(record_type, clause, RECORD_TAGS[record_type], self.revision)

    def _select_records[R: Record](self, record_type: type[R], clause: str, *parameters: object) -> list[R]:
        query = f"SELECT body FROM records WHERE kind = ? AND id <= ? {clause}"
        rows = self._fetch_rows(query, RECORD_TAGS[record_type], self.revision, *parameters)
        return [_parse_record(record_type, body) for (body,) in rows]

    def _fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        if not self._path.exists():
            return []
        with open_transaction(self._path, _SCHEMA) as connection:
            return connection.execute(query, parameters).fetchall()


def _parse_record[R: Record](record_type: type[R], body: str) -> R:
    return from_stored_dict(record_type, upgrade_record(RECORD_TAGS[record_type], json.loads(body)))
