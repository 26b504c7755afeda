"""The wall clock. Callers receive it as a `Clock` argument, so that a replay can substitute its own."""

import time
from collections.abc import Callable

Clock = Callable[[], int]


def get_current_timestamp() -> int:
    """Return the current time in microseconds since the Unix epoch."""
    return time.time_ns() // 1000
