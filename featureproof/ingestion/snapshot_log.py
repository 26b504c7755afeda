"""The metadata of a table's history, which is the same in all of its partitions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from featureproof.transforms.core.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP


@dataclass(frozen=True)
class SnapshotLog:
    snapshots: list[int]
    """The timestamp of each snapshot, in ascending order."""
    incomplete: list[int] = field(default_factory=list)
    """The snapshots that were taken of an incomplete export."""
    has_retention: bool = False
    """Whether the source drops its oldest rows."""
    read_columns: list[str] | None = None
    """Every column that a run has read; `None` in a file that does not record them."""
    unread_columns: list[str] = field(default_factory=list)
    """The stored columns that the last snapshot lacked."""

    @classmethod
    def from_dict(cls, metadata: Mapping[str, Any]) -> SnapshotLog:
        return cls(
            **{option.name: metadata[option.name] for option in fields(cls) if option.name in metadata}
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def complete(self) -> list[int]:
        """The complete snapshots, after `MIN_TIMESTAMP`, which stands for the time before the first."""
        return [MIN_TIMESTAMP, *sorted(set(self.snapshots) - set(self.incomplete))]

    @property
    def complete_until(self) -> int:
        """The last complete snapshot if later ones are incomplete, and otherwise `MAX_TIMESTAMP`."""
        return self.complete[-1] if self.snapshots[-1] in self.incomplete else MAX_TIMESTAMP
