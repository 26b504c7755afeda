"""The `frequency` kind: frequency encoding of categories."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.taxonomy import Taxonomy, get_paths
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State


class Frequency(Kind):
    """The share or count of training rows with this value; 0 if unseen. Null is a separate category.

    It reads no label. For a count that changes over time, use a `window` with `by`.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "row.product"}

    kind: Literal["frequency"] = "frequency"
    of: OneOrMore[str]
    """A column, or several whose combination is counted."""
    stat: Literal["share", "count"] = "share"
    """`share` keeps its scale as the training set grows; `count` does not."""

    def fit(self, scope: Scope, label: Floats) -> State:
        paths = get_paths(scope, self.of)
        return {"taxonomy": paths.taxonomy.to_dict(), "counts": paths.counts.tolist()}

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        def build_lookup() -> tuple[Taxonomy, Floats]:
            counts = np.array([*state["counts"], 0], np.float64)
            denominator = max(counts.sum(), 1) if self.stat == "share" else 1
            return Taxonomy.from_dict(state["taxonomy"]), counts / denominator

        taxonomy, values = scope.prepared(name, build_lookup)
        paths = get_paths(scope, self.of)
        return pd.DataFrame(
            {name: values[taxonomy.match_nodes(paths.taxonomy)[-1]][paths.leaves]}, copy=False
        )
