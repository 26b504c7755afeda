"""User-facing exceptions and spelling suggestions."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_CHOICES_SHOWN = 12


class FeatureproofError(Exception):
    """An invalid project file or input. The message gives the location, the value and the fix."""


class ConfigError(FeatureproofError):
    """Validation errors in the project file, one per entry of `lines`."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__(lines)
        self.lines = lines

    def __str__(self) -> str:
        return "\n".join(self.lines)


class RunFailedError(FeatureproofError):
    """A run that failed although the project file is valid, for example on a failed data check."""


class InvalidValueError(Exception):
    """An invalid value at index `row` of a column. The caller adds the value and its location."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row

    def format_message(self, value: object, column: str) -> str:
        """Return the message prefixed by `value`, with the placeholder COLUMN replaced by `column`."""
        return f'"{str(value)[:80]}" {str(self).replace("COLUMN", column)}'


def suggest_correction(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `word`, or lists `choices` if none is close."""
    names = [str(choice) for choice in choices]
    names_by_casefold = {name.casefold(): name for name in names}
    if nearest := get_close_matches(word.casefold(), names_by_casefold, n=1):
        return f'Did you mean "{names_by_casefold[nearest[0]]}"?'
    if not names:
        return "There are none to choose from."
    suffix = ", ..." if len(names) > MAX_CHOICES_SHOWN else "."
    return f"Choose from: {', '.join(names[:MAX_CHOICES_SHOWN])}{suffix}"
