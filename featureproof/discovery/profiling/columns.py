"""Column profiles: the inferred role and the value counts of each column."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import pandas as pd
import pyarrow as pa

from featureproof.ingestion.identifiers import to_snake_case
from featureproof.transforms.core.columns import is_internal, is_number, is_time
from featureproof.transforms.core.errors import FeatureproofError

MAX_CATEGORY_CARDINALITY = 30
"""The maximum number of distinct values of a category that is used without an encoding."""

TIME_PARTS = ("year", "month", "day", "hour", "minute")

_IDENTIFIER_PATTERN = re.compile(r"(^|_)(id|key|code|no|nr|number|uuid|sku|zip)$")

ColumnRole = Literal["time", "number", "flag", "category"]


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    role: ColumnRole
    """Text is a category, and so is a number whose column is named like an identifier."""
    distinct_count: int
    non_null_count: int
    row_count: int

    @property
    def has_variation(self) -> bool:
        """Whether it has more than one value, counting null as a value."""
        return self.distinct_count + (self.non_null_count < self.row_count) > 1

    @property
    def is_unique(self) -> bool:
        return self.distinct_count == self.row_count

    @property
    def is_quantity(self) -> bool:
        return self.role in ("number", "flag") and self.has_variation

    @property
    def is_recurring_category(self) -> bool:
        """Whether it is a non-constant category with at least two rows per value on average."""
        return self.role == "category" and 1 < self.distinct_count <= self.non_null_count / 2


def is_identifier(name: str) -> bool:
    return name.endswith("#") or bool(_IDENTIFIER_PATTERN.search(to_snake_case(name)))


def profile_columns(frame: pd.DataFrame, identifiers: Collection[str] = ()) -> dict[str, ColumnProfile]:
    """Profile each scalar column of `frame`, by name. Columns in `identifiers` are always categories."""
    return {
        name: ColumnProfile(
            name, _infer_role(name, values, identifiers), values.nunique(), values.count(), len(values)
        )
        for name, values in frame.items()
        if not is_internal(name) and _is_scalar_column(values)
    }


def find_unusable_columns(frame: pd.DataFrame, read_columns: Callable[[list[str]], object]) -> dict[str, str]:
    """Return the error message of each text column that `read_columns` cannot read by name.

    A numeric column with an unparseable value is read as text while it is unreferenced, and fails once a
    project references it.
    """

    def bisect_errors(names: list[str]) -> dict[str, str]:
        try:
            read_columns(names)
        except FeatureproofError as error:
            midpoint = len(names) // 2
            return (
                bisect_errors(names[:midpoint]) | bisect_errors(names[midpoint:])
                if midpoint
                else {names[0]: str(error)}
            )
        return {}

    text_columns = [name for name, values in frame.items() if values.dtype == "str"]
    return bisect_errors(text_columns) if text_columns else {}


def _is_scalar_column(values: pd.Series) -> bool:
    arrow_type = getattr(values.dtype, "pyarrow_dtype", None)
    return arrow_type is None or pa.types.is_date(arrow_type)


def _infer_role(name: str, values: pd.Series, identifiers: Collection[str]) -> ColumnRole:
    if is_time(values):
        return "time"
    if name in identifiers or not is_number(values) or is_identifier(name):
        return "category"
    return "flag" if values.dtype.kind == "b" else "number"
