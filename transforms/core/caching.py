"""Lazy evaluation and memoization."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any


class LazyMapping[T](Mapping[str, T]):
    """A mapping over `names` that calls `load` at most once per key. `loaded` holds the cached values."""

    def __init__(self, names: Iterable[str], load: Callable[[str], T]) -> None:
        self._names = dict.fromkeys(names)
        self._load = load
        self.loaded: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self.loaded:
            if name not in self._names:
                raise KeyError(name)
            self.loaded[name] = self._load(name)
        return self.loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def get_or_compute[T](cache: dict[Hashable, Any], key: Hashable, compute: Callable[[], T]) -> T:
    """Return `cache[key]`, storing the result of `compute` first if the key is absent."""
    if key not in cache:
        cache[key] = compute()
    return cache[key]
