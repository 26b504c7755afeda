"""The `column` kind: passes a value through unchanged."""

from typing import Any, ClassVar, Literal

import pandas as pd

from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State


class Column(Kind):
    """A column of the prediction row, or one output of another feature, unchanged."""

    example: ClassVar[dict[str, Any]] = {"of": "row.price"}

    kind: Literal["column"] = "column"
    of: str
    """`row.column`, or another feature's output."""

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        return scope.column(self.of).to_frame(name)
