"""Tombstones: salted hashes of erased ids, by which their rows are recognized without storing the ids."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from featureproof.storage.files import write_state_file
from featureproof.storage.unit_keys import format_unit_keys
from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.errors import RunFailedError

FILE_NAME = "erased.json"


@dataclass(frozen=True)
class Tombstone:
    """One erased entity."""

    columns: list[str]
    id_hash: int
    row_key: list[str] = field(default_factory=list)
    """The key of the table whose rows are the prediction rows, if it has one."""
    row_hashes: list[int] = field(default_factory=list)
    """That key in each of the entity's rows, since scores and joined tables may lack `columns`."""


@dataclass(frozen=True)
class Tombstones:
    salt: str
    entries: list[Tombstone]

    @classmethod
    def read(cls, history_directory: Path) -> Tombstones:
        path = history_directory / FILE_NAME
        try:
            data = json.loads(path.read_bytes())
            return cls(data["salt"], [Tombstone(**entry) for entry in data["entries"]])
        except FileNotFoundError:
            return cls(secrets.token_hex(8), [])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise RunFailedError(f"{path} cannot be read ({error}). Restore it from a copy.") from None

    def write(self, history_directory: Path) -> None:
        with write_state_file(history_directory / FILE_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    def find_entry(self, tombstone: Tombstone) -> Tombstone | None:
        """Return the entry for the same entity as `tombstone`, if there is one."""
        identity = (tombstone.columns, tombstone.id_hash)
        return next((entry for entry in self.entries if (entry.columns, entry.id_hash) == identity), None)

    def remove_entry(self, tombstone: Tombstone) -> Tombstones:
        """Return these tombstones without the entry for the same entity as `tombstone`."""
        removed = self.find_entry(tombstone)
        return replace(self, entries=[entry for entry in self.entries if entry is not removed])

    def group_hashes(self) -> dict[tuple[tuple[str, ...], bool], list[int]]:
        """Return the hashes by their columns, and by whether they are row keys as opposed to entity ids."""
        groups: dict[tuple[tuple[str, ...], bool], list[int]] = {}
        for entry in self.entries:
            groups.setdefault((tuple(entry.columns), False), []).append(entry.id_hash)
            if entry.row_hashes:
                groups.setdefault((tuple(entry.row_key), True), []).extend(entry.row_hashes)
        return groups


def hash_ids(rows: pd.DataFrame, columns: Sequence[str], salt: str) -> np.ndarray:
    """Return a 64-bit SipHash of `columns` in each row, equal for equal keys. It is 0 where any is null."""
    codes, distinct = pd.factorize(format_unit_keys(rows, list(columns)))
    hashes = pd.util.hash_array(distinct.to_numpy(object), hash_key=salt, categorize=False)
    return np.append(hashes, np.uint64(0))[codes]


def match_hashes(rows: pd.DataFrame, columns: Sequence[str], salt: str, hashes: Sequence[int]) -> Mask:
    """Return whether the hash of `columns` in each row is among `hashes`."""
    return np.isin(hash_ids(rows, columns, salt), np.array(hashes, np.uint64))
