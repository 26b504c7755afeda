"""Progress reporting for long-running work."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_steps: ContextVar[list[str] | None] = ContextVar("steps", default=None)


@contextmanager
def track_progress() -> Iterator[list[str]]:
    """Yield a list that is kept updated with the current thread's active steps, outermost first."""
    steps: list[str] = []
    token = _steps.set(steps)
    try:
        yield steps
    finally:
        _steps.reset(token)


@contextmanager
def report_progress(step: str) -> Iterator[None]:
    """Mark a block or function as an active `step`, such as "reading orders"."""
    if (steps := _steps.get()) is None:
        steps = []
    steps.append(step)
    try:
        yield
    finally:
        steps.pop()
