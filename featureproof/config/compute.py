"""The `compute:` block."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from featureproof.transforms.core.options import Options

_MEMORY_SIZE_PATTERN = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,3})?) ?([KMGT])B", re.IGNORECASE)


def _parse_memory_size(size: str) -> int:
    match = _MEMORY_SIZE_PATTERN.fullmatch(size)
    if not (match and float(match[1])):
        raise ValueError(f'"{size}" is not an amount of memory. Write a number and MB or GB, such as 8GB')
    return int(float(match[1]) * 1000 ** (1 + "KMGT".index(match[2].upper())))


def _validate_memory_size(size: str) -> str:
    _parse_memory_size(size)
    return size


def _validate_scheduler_address(address: str) -> str:
    if address != "local" and not re.fullmatch(
        r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", address
    ):
        raise ValueError("is not a Dask scheduler's address. Write one such as tcp://10.0.0.5:8786, or local")
    return address


class ComputeOptions(Options):
    """Where features are computed, and in how much memory. None of this changes a feature's values."""

    memory: Annotated[str, BeforeValidator(str), AfterValidator(_validate_memory_size)] = "4GB"
    """The memory budget of one process. A table that needs more is partitioned by key, on disk."""
    partitions: int | None = Field(default=None, ge=1, le=4096)
    """Splits every table into this many partitions, whatever its size."""
    dask: Annotated[str, AfterValidator(_validate_scheduler_address)] | None = None
    """A Dask scheduler's address, or `local` to start workers on this machine."""
    scratch: Annotated[str, Field(min_length=1)] | None = None
    """The directory for partitions, which Dask's workers must share. By default the system's temporary
    directory."""

    @property
    def memory_bytes(self) -> int:
        return _parse_memory_size(self.memory)
