"""Resolving the answers of `init` from flags or from terminal prompts."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from featureproof.transforms.core.errors import FeatureproofError, suggest_correction

PromptFunction = Callable[[str, str | None], str]
"""Shows a prompt with an optional default, and returns the user's input."""


@dataclass(frozen=True)
class InitOptions:
    """The command-line flags of `init`. List items have the form `TABLE=ANSWER`."""

    name: str | None = None
    timezone: str = "UTC"
    entity: str | None = None
    label: str | None = None
    within: str | None = None
    settles: str | None = None
    every: str | None = None
    after_each: str | None = None
    known: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    read: list[str] = field(default_factory=list)


@dataclass
class Prompter:
    prompt: PromptFunction | None = None
    unanswered: list[str] = field(default_factory=list)
    """The flag for each question that got no answer."""

    def resolve_answer[T](
        self,
        flag: str,
        flag_value: str | None,
        prompt_text: str,
        parse_answer: Callable[[str], T],
        default: str | None = None,
    ) -> T | None:
        """Parse `flag_value`, else the user's input, else `default`. Return `None` if there is no answer.

        If `parse_answer` raises `ValueError` for the user's input, the prompt is repeated with that message.
        """
        if flag_value is None and self.prompt:
            while response := self.prompt(prompt_text, default).strip():
                try:
                    return parse_answer(response)
                except ValueError as error:
                    prompt_text = _format_sentence(error)
        elif flag_value is not None or default is not None:
            return parse_flag(
                flag.split()[0], flag_value if flag_value is not None else str(default), parse_answer
            )
        self.unanswered.append(flag)
        return None


def parse_flag[T](flag: str, flag_value: str, parse_answer: Callable[[str], T]) -> T:
    try:
        return parse_answer(flag_value.strip())
    except ValueError as error:
        raise FeatureproofError(f"{flag}: {_format_sentence(error)}") from None


def parse_table_flags(flag: str, answers: Iterable[str], tables: Collection[str]) -> dict[str, str]:
    """Parse `TABLE=ANSWER` values into answers by table. `TABLE=` is optional if there is one table."""

    def split_answer(text: str) -> tuple[str, str]:
        table, equals, answer = text.partition("=")
        if equals:
            return parse_choice(table.strip(), tables, "there is no table"), answer
        if len(tables) > 1:
            raise ValueError(f'"{text}" names no table. Write it like {next(iter(tables))}={text}')
        return next(iter(tables)), text

    answer_by_table: dict[str, str] = {}
    for table, answer in (parse_flag(flag, text, split_answer) for text in answers):
        if answer_by_table.setdefault(table, answer) != answer:
            raise FeatureproofError(f"{flag}: {table} is given twice. Remove one.")
    return answer_by_table


def parse_choice(word: str, choices: Collection[str], error_prefix: str) -> str:
    """Return the choice that equals `word`, ignoring case, or raise `ValueError` with a suggestion."""
    matches = (
        [word] if word in choices else [choice for choice in choices if choice.casefold() == word.casefold()]
    )
    if not matches:
        raise ValueError(f'{error_prefix} "{word}". {suggest_correction(word, choices)}')
    return matches[0]


def parse_choices(text: str, choices: Collection[str], error_prefix: str) -> list[str]:
    """Return the distinct choices in the comma-separated `text`."""
    words = [text] if text in choices else [word.strip() for word in text.split(",")]
    return list(dict.fromkeys(parse_choice(word, choices, error_prefix) for word in words))


def _format_sentence(error: ValueError) -> str:
    return str(error) + ("" if str(error).endswith((".", "?")) else ".")
