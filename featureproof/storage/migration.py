"""Migration of the ledger from format 1 to format 2.

Format 1 (release 0.2.0) gave the reason for a record only as a message. Format 2 adds `reason_code` to
decisions and `user_reason` to overrides and rollbacks. The phrases below are those of format 1's messages.
"""

import json
import re
import sqlite3

from featureproof.storage.records import ReasonCode
from featureproof.storage.serialization import JsonObject, to_standard_json

FORMAT_2_KEYS = ("reason_code", "user_reason")

_CODES_BY_STATE: dict[str, ReasonCode] = {
    "queued": "passed_offline",
    "suspected_leak": "suspected_leak",
    "rejected_offline": "no_gain",
    "testing": "test_running",
    "promoted": "test_won",
    "rejected_online": "test_lost",
    "inconclusive": "test_inconclusive",
    "invalid": "test_invalid",
}
_CODES_BY_PATTERN: list[tuple[str, str, ReasonCode]] = [
    ("queued", "To be tried again", "retry_requested"),
    ("queued", "Waiting for more history: no fold", "no_folds"),
    ("queued", "Waiting for more history", "insufficient_data"),
    ("invalid", "It cannot be tried", "not_applicable"),
    ("rejected_online", "Rolled back from", "rolled_back"),
    ("rejected_offline", "Offline, .*? rows. Selection drops it", "dropped_by_selection"),
    ("rejected_offline", "Offline, .*? rows. That could be chance", "not_significant"),
    ("rejected_offline", "Offline, .*? rows. That is below", "below_min_gain"),
    ("rejected_offline", "Offline, .*? rows. The removal may cost", "removal_too_costly"),
]


def upgrade_record(tag: str, body: JsonObject) -> JsonObject:
    """Return the stored `body` of a record in format 2. A body that is in format 2 is returned as it is."""
    if tag == "Decision" and "reason_code" not in body:
        return body | {"reason_code": _infer_reason_code(body)}
    if tag == "Champion" and body["cause"] in ("override", "rollback") and "user_reason" not in body:
        return body | {"user_reason": body["reason"].partition(": ")[2]}
    return body


def migrate_ledger(connection: sqlite3.Connection) -> None:
    """Rewrite the records of a format 1 ledger in the caller's write transaction."""
    for record_id, tag, text in connection.execute("SELECT id, kind, body FROM records").fetchall():
        body = json.loads(text)
        if (upgraded := upgrade_record(tag, body)) is not body:
            connection.execute(
                "UPDATE records SET body = ? WHERE id = ?", (to_standard_json(upgraded), record_id)
            )


def _infer_reason_code(decision: JsonObject) -> ReasonCode:
    if decision["state"] == "invalid" and decision["open"]:
        return "test_interrupted"
    for state, pattern, reason_code in _CODES_BY_PATTERN:
        if decision["state"] == state and re.match(pattern, decision["reason"]):
            return reason_code
    return _CODES_BY_STATE[decision["state"]]
