"""The `missing` kind: a missing-value indicator."""

from typing import Any, ClassVar, Literal

import pandas as pd

from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State


class Missing(Kind):
    """1 where the value is null and 0 elsewhere. Apply it to the value before any `impute`."""

    example: ClassVar[dict[str, Any]] = {"of": "customers.income"}

    kind: Literal["missing"] = "missing"
    of: str
    """The column that may be null."""

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        return pd.DataFrame({name: scope.column(self.of).isna().to_numpy(float)}, copy=False)
