"""Term counts and TF-IDF weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.kernels.factorization import StringIndex
from featureproof.transforms.core.keys import Codes
from featureproof.transforms.text.characters import normalize_case, split_words


@dataclass(frozen=True, eq=False)
class TermCounts:
    """The count of each term in each text."""

    terms: pa.Array
    counts: Any
    """A CSR matrix with a row for each text and a column for each term."""

    @classmethod
    def from_texts(cls, texts: pa.Array, stop_words: Sequence[str], pairs: bool) -> Self:
        """Count the words that are not in `stop_words` and, if `pairs`, their bigrams."""
        from scipy.sparse import csr_array

        text_indices, occurrences = _extract_terms(texts, stop_words, pairs)
        terms = StringIndex(occurrences)
        entries = (
            np.ones(len(text_indices), np.int32),
            (text_indices.astype(np.int32), terms.codes.astype(np.int32)),
        )
        return cls(terms.distinct, csr_array(entries, shape=(len(texts), terms.size)))

    def compute_frequencies(self, row_counts: Codes) -> pa.Table:
        """Return each term's total and document frequency; text `i` occurs in `row_counts[i]` rows."""
        term_counts, rows = row_counts @ self.counts, row_counts @ self.counts.sign()
        return pa.table({"term": self.terms, "uses": term_counts, "rows": rows})

    def compute_tfidf(self, vocabulary: pa.Array, idf: Floats) -> Any:
        """Return a CSR matrix with an L2-normalized row per text and a column per term of `vocabulary`."""
        from scipy.sparse import csr_array

        columns = pc.index_in(self.terms, vocabulary).fill_null(-1).to_numpy()[self.counts.indices]
        known_entries = np.flatnonzero(columns >= 0)
        columns, starts = (
            columns[known_entries],
            np.searchsorted(known_entries, self.counts.indptr).astype(np.int32),
        )
        shape = len(starts) - 1, len(idf)
        weights = csr_array((self.counts.data[known_entries] * idf[columns], columns, starts), shape=shape)
        weights.sort_indices()  # or a text's sums would round by the order of its batch's terms
        rows = np.repeat(np.arange(shape[0]), np.diff(starts))
        weights.data /= np.sqrt(np.bincount(rows, weights.data**2))[rows]
        return weights


def merge_frequencies(frequencies: Sequence[pa.Table]) -> pa.Table:
    """Sum several results of `TermCounts.compute_frequencies` by term."""
    stacked = pa.concat_tables(frequencies)
    terms = StringIndex(stacked["term"])
    sums = {name: np.bincount(terms.codes, stacked[name].to_numpy()) for name in ("uses", "rows")}
    return pa.table({"term": terms.distinct, **sums})


def _extract_terms(texts: pa.Array, stop_words: Sequence[str], pairs: bool) -> tuple[Codes, pa.Array]:
    """Return the text index of each term occurrence, and the terms."""
    text_indices, terms = split_words(normalize_case(texts))
    if stop_words:
        is_kept = pc.invert(pc.is_in(terms, normalize_case(pa.array(stop_words, pa.large_string()))))
        text_indices, terms = text_indices[is_kept.to_numpy(zero_copy_only=False)], terms.filter(is_kept)
    if not pairs:
        return text_indices, terms
    bigram_starts = np.flatnonzero(text_indices[1:] == text_indices[:-1])
    bigrams = pc.binary_join_element_wise(
        terms.take(bigram_starts), terms.take(bigram_starts + 1), pa.scalar(" ", terms.type)
    )
    return np.concatenate([text_indices, text_indices[bigram_starts]]), pa.concat_arrays([terms, bigrams])
