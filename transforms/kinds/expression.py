"""The `expression` kind: a row-wise SQL expression."""

from typing import Any, ClassVar, Literal

import pandas as pd

from featureproof.transforms.core.sql import Sql, evaluate_expression, get_referenced_columns
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State


class Expression(Kind):
    """A row-wise SQL expression, such as a ratio of two windows. Division by zero gives null."""

    example: ClassVar[dict[str, Any]] = {"of": "row.price / customers.income"}

    kind: Literal["expression"] = "expression"
    of: Sql
    """The expression. It may name other features' outputs, `row.column`, `table.column` and `as_of`."""

    @property
    def references(self) -> list[str]:
        return list(get_referenced_columns(self.of))

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        columns = {reference: scope.column(reference) for reference in self.references}
        frame = pd.DataFrame(columns, index=scope.rows.index, copy=False)
        return evaluate_expression(self.of, frame, scope.graph.timezone, "of").to_frame(name)
