"""Hiding the stack trace of an expected failure, which Dagster would show before its message."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suppress_tracebacks() -> Iterator[None]:
    """Set `sys.tracebacklimit` to 0 during the block. That affects the whole process, so keep it short."""
    previous_limit = getattr(sys, "tracebacklimit", None)
    sys.tracebacklimit = 0
    try:
        yield
    finally:
        if previous_limit is None:
            del sys.tracebacklimit
        else:
            sys.tracebacklimit = previous_limit
