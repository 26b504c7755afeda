"""Durations in the project file's notation: `90s`, `15m`, `12h`, `30d`, `4w`."""

import re
from typing import Any, Self

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
MICROSECONDS_PER_UNIT = {"s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY, "w": 7 * DAY}
MAX_DURATION = 36_500 * DAY
DURATION_PATTERN = r"([0-9]{1,12})([smhdw])"


class Duration(str):
    """A length of time. `d` and `w` are calendar days and weeks; `h`, `m` and `s` are exact."""

    microseconds: int
    """The length in microseconds, counting a calendar day as 24 hours."""

    def __new__(cls, text: object) -> Self:
        match = re.fullmatch(DURATION_PATTERN, text) if isinstance(text, str) else None
        if not match:
            raise ValueError(f'"{text}" is not a span. Write a whole number and s, m, h, d or w, such as 30d')
        duration = super().__new__(cls, text)
        duration.microseconds = int(match[1]) * MICROSECONDS_PER_UNIT[match[2]]
        if duration.microseconds > MAX_DURATION:
            raise ValueError(f'"{text}" is longer than 100 years. Write a shorter span')
        return duration

    @property
    def is_calendar(self) -> bool:
        """Whether the duration is added in local time, so that its length varies across a DST transition."""
        return self[-1] in "dw"

    @property
    def days(self) -> float:
        return self.microseconds / DAY

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            cls,
            json_schema_input_schema=core_schema.str_schema(pattern=f"^{DURATION_PATTERN}$"),
            serialization=core_schema.plain_serializer_function_ser_schema(str),
        )
