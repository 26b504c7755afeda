"""The `tfidf` kind: term frequencies weighted by inverse document frequency."""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.sparse import to_sparse_frame
from featureproof.transforms.core.threads import map_parallel, split_into_chunks
from featureproof.transforms.encoding.vectors import get_vector_column_names, to_vector_frame
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.text.factorization import factorize_texts
from featureproof.transforms.text.projection import MAX_DIMENSIONS, compute_principal_components
from featureproof.transforms.text.terms import TermCounts, merge_frequencies

MAX_TERMS_SHOWN = 10


class Tfidf(Kind):
    """A sparse column for each term of the training rows, `<name>__<term>`, most frequent first.

    A term's count is weighted by `1 + log((1 + rows) / (1 + rows with the term))`, and each row is scaled
    to length 1. Text is put in lower case. A word is a run of two or more letters or digits in any script,
    or one Chinese character or hiragana. Terms outside the vocabulary are ignored, and a null is an empty
    text. The saved state lists the terms and their weights.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "row.note", "max_terms": 200}

    kind: Literal["tfidf"] = "tfidf"
    of: str
    """A column of text."""
    max_terms: int = Field(default=500, ge=1, le=5_000)
    """Keeps this many of the most frequent terms. Ties are broken alphabetically."""
    min_rows: int = Field(default=2, ge=1)
    """Excludes a term that occurs in fewer training rows."""
    ngrams: Literal[1, 2] = 1
    """With 2, each pair of neighbouring words is a term too."""
    stop_words: list[str] = Field(default_factory=list)
    """Words to exclude, as they are tokenized: for "don't", list `don`."""
    dimensions: int | None = Field(default=None, ge=1, le=MAX_DIMENSIONS)
    """Reduces the terms by SVD to this many dense columns, `<name>_1` onwards."""

    def outputs(self, name: str) -> list[str] | None:
        return get_vector_column_names(name, self.dimensions) if self.dimensions else None

    def fit(self, scope: Scope, label: Floats) -> State:
        codes, texts = factorize_texts(scope, self.of)
        row_counts = np.bincount(codes, minlength=len(texts))
        chunks = zip(self._count_terms(scope), split_into_chunks(len(texts)), strict=True)
        parts = [counts.compute_frequencies(row_counts[chunk]) for counts, chunk in chunks]
        frequencies = merge_frequencies(parts)
        frequencies = frequencies.filter(pc.field("rows") >= self.min_rows)
        vocabulary = frequencies.sort_by([("uses", "descending"), ("term", "ascending")])[: self.max_terms]
        idf = 1 + np.log((1 + len(scope)) / (1 + vocabulary["rows"].to_numpy()))
        state: State = {"terms": vocabulary["term"].to_pylist(), "idf": idf.tolist()}
        if self.dimensions:
            weights = self._compute_weights(scope, vocabulary["term"].combine_chunks(), idf)
            gram = (weights.T @ weights.multiply(row_counts[:, None]).tocsr()).toarray()
            directions, state["share_kept"] = compute_principal_components(gram, self.dimensions)
            state["directions"] = directions.tolist()
        return state

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        terms, idf, directions, names = scope.prepared(name, lambda: self._load_state(name, state))
        codes, _ = factorize_texts(scope, self.of)
        weights = self._compute_weights(scope, terms, idf)
        if self.dimensions:
            return to_vector_frame(name, (weights @ directions).take(codes, axis=0))
        return to_sparse_frame(weights[codes], names)

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        if not state:
            return []
        if not state["terms"]:
            return [
                f"No word of {self.of} is in {self.min_rows} or more training rows, "
                "so the vocabulary is empty."
            ]
        notes = [
            f"{len(state['terms']):,} terms, most frequent: {', '.join(state['terms'][:MAX_TERMS_SHOWN])}."
        ]
        if self.dimensions:
            notes.append(
                f"{self.dimensions} dimensions keep {state['share_kept']:.0%} of the squared weights."
            )
        return notes

    def _load_state(self, name: str, state: State) -> tuple[pa.Array, Floats, Floats, pd.Index]:
        directions = np.array(state.get("directions", [])).reshape(-1, self.dimensions or 1)
        # Two underscores, so that no word in the data can take the name of another feature's column.
        names = pd.Index([f"{name}__{term}" for term in state["terms"]], dtype="str")
        return pa.array(state["terms"], pa.large_string()), np.array(state["idf"]), directions, names

    def _count_terms(self, scope: Scope) -> list[TermCounts]:
        """Return the term counts of each chunk of distinct texts, cached for both `fit` and `compute`."""
        _, texts = factorize_texts(scope, self.of)

        def count_chunk(chunk: slice) -> TermCounts:
            return TermCounts.from_texts(texts[chunk], self.stop_words, pairs=self.ngrams == 2)

        key = "terms", self.of, self.ngrams, *self.stop_words
        return scope.get_or_compute(key, lambda: map_parallel(count_chunk, split_into_chunks(len(texts))))

    def _compute_weights(self, scope: Scope, vocabulary: pa.Array, idf: Floats) -> Any:
        """Return a CSR matrix with a row per distinct text and a column per term of `vocabulary`."""
        from scipy.sparse import vstack

        parts = map_parallel(lambda counts: counts.compute_tfidf(vocabulary, idf), self._count_terms(scope))
        return parts[0] if len(parts) == 1 else vstack(parts, format="csr")
