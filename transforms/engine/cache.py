"""A cache of intermediate results, which lives as long as the object that owns it."""

from collections.abc import Callable, Hashable
from typing import cast


class ComputeCache:
    """Each result has the return type of the function that builds it, so a key belongs to one function."""

    __slots__ = ("_results",)

    def __init__(self) -> None:
        self._results: dict[Hashable, object] = {}

    def get_or_compute[T](self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the result stored under `key`, calling `build` if there is none."""
        if key not in self._results:
            self._results[key] = build()
        return cast(T, self._results[key])

    def clear(self) -> None:
        self._results.clear()
