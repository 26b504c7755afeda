"""Deferral of cyclic garbage collection during large imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

DEFERRED_GC_THRESHOLD = 1_000_000


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Raise the collection threshold within the block. Imports allocate many objects and free almost none."""
    previous_thresholds = gc.get_threshold()
    gc.set_threshold(DEFERRED_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*previous_thresholds)
