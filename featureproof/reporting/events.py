"""The ledger's records grouped into events: a completed run, a failed run, a rollback or a retry."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from featureproof.storage.ledger import Ledger
from featureproof.storage.migration import FORMAT_2_KEYS
from featureproof.storage.records import (
    CandidateDecision,
    ChampionChange,
    LiveTest,
    Record,
    RunCompleted,
    RunFailed,
)
from featureproof.storage.serialization import to_stored_dict
from featureproof.transforms.core.digests import compute_digest


@dataclass(frozen=True)
class LedgerEvent:
    revision: int
    records: list[Record]
    """The last record determines the type of the event."""
    previous_decisions: dict[str, CandidateDecision]
    """Each candidate's latest decision before the event."""
    previous_tests: dict[int, LiveTest]
    """The latest record of each live test before the event, by test number."""
    champion: ChampionChange | None
    """The champion after the event."""
    rerun_count: int
    """The number of earlier completed runs with the same run date."""

    @property
    def key(self) -> str:
        """An id that survives moving or migrating the ledger, and differs in a copy that has diverged."""
        body = to_stored_dict(self.records[-1])
        return compute_digest(self.revision, {key: body[key] for key in body if key not in FORMAT_2_KEYS})

    @property
    def run_date(self) -> str:
        return self.records[-1].run_date

    def get_records[R: Record](self, record_type: type[R]) -> list[R]:
        return [record for record in self.records if isinstance(record, record_type)]


def read_events(ledger: Ledger) -> Iterator[LedgerEvent]:
    records: list[Record] = []
    decisions: dict[str, CandidateDecision] = {}
    tests: dict[int, LiveTest] = {}
    completion_counts: Counter[str] = Counter()
    champion = None
    for revision, record in ledger.list_records_after(0):
        records.append(record)
        champion = record if isinstance(record, ChampionChange) else champion
        if not _is_end_of_event(record):
            continue
        event = LedgerEvent(revision, records, decisions, tests, champion, completion_counts[record.run_date])
        yield event
        records = []
        tests = tests | {test.number: test for test in event.get_records(LiveTest)}
        decisions = decisions | {item.candidate: item for item in event.get_records(CandidateDecision)}
        completion_counts.update(run.run_date for run in event.get_records(RunCompleted))


def _is_end_of_event(record: Record) -> bool:
    if isinstance(record, CandidateDecision):
        return record.reason_code == "retry_requested"
    if isinstance(record, ChampionChange):
        return record.cause == "rollback"
    return isinstance(record, RunCompleted | RunFailed)
