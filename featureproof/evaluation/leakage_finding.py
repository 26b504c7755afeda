"""The result of a leakage check. This module imports nothing slow, so `rollback` and `retry` start fast."""

from dataclasses import dataclass

from featureproof.storage.evidence import LeakCause


@dataclass(frozen=True)
class LeakageFinding:
    """A suspected feature, the check that found it, and the explanation for users."""

    feature: str
    cause: LeakCause
    reason: str
