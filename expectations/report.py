"""Validation results, which `dataclasses.asdict` makes JSON-serializable."""

from dataclasses import dataclass, field
from typing import Self

MAX_REPORTED_RESULTS = 20


@dataclass(frozen=True)
class FailureDetails:
    """The parts of a failure's message, for display as tables."""

    problem: str
    hint: str
    samples: list[dict[str, str]] = field(default_factory=list)
    """Rows that violate the rule, as formatted values by column name."""


@dataclass(frozen=True)
class RuleResult:
    """The result of one rule."""

    subject: str
    """The name of the table or feature, or "training matrix"."""
    column: str | None
    """None for a rule about the whole table. The columns of a key are joined by commas."""
    rule: str
    passed: bool
    warn: bool
    """Whether a failure is only a warning."""
    unexpected: int
    """The number of rows that violate the rule. With `mostly`, a rule that passed may have some."""
    message: str
    details: FailureDetails | None = None

    @classmethod
    def create_passed(cls, subject: str, rule: str, *, warn: bool = False) -> Self:
        """Return the result of a `rule` that holds for every column of `subject`."""
        return cls(subject, None, rule, True, warn, 0, f"{subject} passed {rule}.")


@dataclass(frozen=True)
class ValidationReport:
    """The results of one suite, in the order of its rules."""

    results: tuple[RuleResult, ...]

    @property
    def passed(self) -> bool:
        """Whether there are no failures. Warnings are not failures."""
        return not self.failures

    @property
    def failures(self) -> tuple[RuleResult, ...]:
        return tuple(result for result in self.results if not result.passed and not result.warn)

    @property
    def warnings(self) -> tuple[RuleResult, ...]:
        return tuple(result for result in self.results if not result.passed and result.warn)

    @property
    def message(self) -> str:
        """The failures and then the warnings, with sample rows and hints; a summary if there are none."""
        lines = [result.message for result in self.failures]
        lines += [f"Warning: {result.message}" for result in self.warnings]
        if len(lines) > MAX_REPORTED_RESULTS:
            lines[MAX_REPORTED_RESULTS:] = [f"And {len(lines) - MAX_REPORTED_RESULTS:,} more."]
        return "\n".join(lines) or f"All {len(self.results)} checks passed."
