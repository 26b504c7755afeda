"""The memory limit of the current process."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def get_memory_limit() -> float:
    """Return the minimum of physical memory and the container and process limits, in bytes."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or one without a limit
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)
