"""The `target_encode` kind: the smoothed mean label of a category."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.encoding.folds import get_entity_edges, get_row_folds
from featureproof.transforms.encoding.out_of_fold import compute_node_rates, encode_out_of_fold
from featureproof.transforms.encoding.settled_labels import SettledLabels
from featureproof.transforms.encoding.shrinkage import Smoothing
from featureproof.transforms.encoding.taxonomy import Taxonomy, get_level_names, get_paths
from featureproof.transforms.engine.graph import LABEL, Edge, FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.provenance import Provenance, trace_labels
from featureproof.transforms.engine.scope import LabelledRows, Scope, State

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TargetEncode(Kind):
    """The mean label of rows with this value, shrunk toward a prior: `(sum + m * prior) / (n + m)`.

    The prior is the mean of all labels, or in a hierarchy the encoding of the level above, so an unseen value
    gets exactly its parent's encoding. Null is a separate category. The result is null while there are no
    labels.
    """

    example: ClassVar[dict[str, Any]] = {"of": ["row.department", "row.category", "row.product"]}

    kind: Literal["target_encode"] = "target_encode"
    of: OneOrMore[str]
    """A column, or a hierarchy from the top down. The last level is `<name>`, others `<name>_<column>`."""
    smoothing: OneOrMore[Weight | Literal["auto"]] = Field([10.0])
    """`m`, the prior's weight as a number of labels: one for all levels, or one each. `auto` is
    scikit-learn's empirical Bayes rule, which does not shrink a value whose labels all agree."""
    method: Literal["settled", "out_of_fold"] = "settled"
    """`settled` reads, for each row, only labels that settled before its `as_of`. `out_of_fold` encodes a
    training row from the other folds, whatever their dates, and a served row from all training rows."""
    folds: int = Field(5, ge=2, le=20)
    """For `out_of_fold`: the number of folds."""
    by_entity: bool = False
    """For `out_of_fold`: keeps each entity's rows in one fold. Set it where an entity has several rows."""
    seed: int = Field(0, ge=0, lt=2**32)
    """For `out_of_fold`: the random seed of the fold assignment."""

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if len(self.smoothing) not in (1, len(self.of)):
            raise ValueError(
                f"has {len(self.smoothing)} values of `smoothing` for {len(self.of)} in `of`. "
                "Give one for all levels, or one for each"
            )
        for option in ("folds", "by_entity", "seed"):
            if not self.is_fitted and getattr(self, option) != TargetEncode.model_fields[option].default:
                raise ValueError(f"has `{option}` but no folds. Remove it, or add `method: out_of_fold`")
        return self

    @property
    def is_fitted(self) -> bool:
        return self.method == "out_of_fold"

    def get_edges(self, graph: FeatureGraph) -> list[Edge]:
        return [
            *super().get_edges(graph),
            *(get_entity_edges(graph, self.of) if self.by_entity else []),
            LABEL,
        ]

    def outputs(self, name: str) -> list[str]:
        return [*get_level_names(name, self.of)[:-1], name]

    def fit(self, scope: Scope, label: Floats) -> State:
        if not self.is_fitted:
            return {}
        paths = get_paths(scope, self.of)
        prior, rates = compute_node_rates(paths, label, self._smoothings)
        # JSON has no NaN, which every rate is where there are no labels.
        if np.isnan(prior):
            return {}
        return {
            "prior": prior,
            "taxonomy": paths.taxonomy.to_dict(),
            "rates": [level.tolist() for level in rates],
        }

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        if self.is_fitted:
            return self._build_frame(name, self._encode_from_state(name, scope, state))

        def index_labels(past: Scope, labelled: LabelledRows) -> SettledLabels:
            return SettledLabels(get_paths(past, self.of), labelled.label, labelled.settled)

        labels = scope.build_from_labels(name, index_labels)
        return self._build_frame(
            name, labels.encode(get_paths(scope, self.of), scope.as_of, self._smoothings)
        )

    def compute_for_training(self, name: str, scope: Scope, state: State, label: Floats) -> pd.DataFrame:
        if not self.is_fitted:
            return self.compute(name, scope, state)
        folds = get_row_folds(scope, self.folds, self.seed, self.by_entity)
        return self._build_frame(
            name, encode_out_of_fold(get_paths(scope, self.of), label, self._smoothings, folds)
        )

    def trace_provenance(self, scope: Scope) -> list[Provenance]:
        """Add the labels that share the row's value at each level, unless only fitted rates are stored."""
        provenance = super().trace_provenance(scope)
        if self.is_fitted or scope.world.labelled is None:
            return provenance
        past = scope.world.labelled()
        paths = get_paths(Scope(scope.world, past.rows, scope.fit), self.of)
        levels = zip(self.of, paths.nodes, paths.taxonomy.find_nodes(get_paths(scope, self.of)), strict=True)
        return provenance + [
            trace_labels(scope, past, f"labels with this {of}", nodes == row_node)
            for of, nodes, row_node in levels
        ]

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        if not self.is_fitted:
            return []
        labels_read = "later labels" if self.by_entity else "later labels, its own entity's among them"
        return [
            f"Out of fold, a training row reads {labels_read}, which no served row can. "
            "Where rows are spread over time, remove `method` to read settled labels only."
        ]

    @property
    def _smoothings(self) -> list[Smoothing]:
        return self.smoothing * (len(self.of) // len(self.smoothing))

    def _encode_from_state(self, name: str, scope: Scope, state: State) -> list[Floats]:
        if not state:
            return [np.full(len(scope), np.nan) for _ in self.of]
        taxonomy, rates = scope.prepared(
            name,
            lambda: (
                Taxonomy.from_dict(state["taxonomy"]),
                [np.array(level_rates) for level_rates in state["rates"]],
            ),
        )
        encoded = [state["prior"]]
        for nodes, level in zip(taxonomy.find_nodes(get_paths(scope, self.of)), rates, strict=True):
            encoded.append(np.where(nodes < 0, encoded[-1], level[nodes]))
        return encoded[1:]

    def _build_frame(self, name: str, levels: list[Floats]) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(self.outputs(name), levels, strict=True)), copy=False)
