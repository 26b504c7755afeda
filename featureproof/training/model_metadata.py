"""The statistics that are recorded when a model is trained."""

from dataclasses import dataclass
from typing import Any, Self, TypedDict

from featureproof.stats.drift import Bins
from featureproof.training.training_set import DroppedColumns


class CalibrationBin(TypedDict):
    """The mean score, mean label and row count of one score decile of the holdout rows."""

    score: float
    label: float
    rows: int


@dataclass(frozen=True)
class ModelMetadata:
    """A model's training statistics. In a loaded model, a NaN or infinite value is None."""

    row_count: int
    holdout_row_count: int
    newest_label_timestamp: int
    """When the newest training row became usable."""
    metrics: dict[str, float]
    """The task's metrics on the holdout rows."""
    feature_columns: dict[str, list[str]]
    """Each feature's output columns, before selection."""
    dropped_columns: list[DroppedColumns]
    """One entry per selection step."""
    importance: list[dict[str, Any]]
    """The rows of `measure_importance`. Their keys depend on `importance.methods`."""
    calibration: list[CalibrationBin]
    missing_values: list[dict[str, Any]]
    """The fields of one `MissingValueDiagnosis` per column that has nulls."""
    drift_reference: dict[str, Bins]

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**{field: data[key] for field, key in _STORED_KEYS.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their keys in a model file."""
        return {key: getattr(self, field) for field, key in _STORED_KEYS.items()}


_STORED_KEYS = {
    "row_count": "rows",
    "holdout_row_count": "held_out_rows",
    "newest_label_timestamp": "newest_label",
    "metrics": "metrics",
    "feature_columns": "columns",
    "dropped_columns": "dropped",
    "importance": "importance",
    "calibration": "calibration",
    "missing_values": "gaps",
    "drift_reference": "reference",
}
