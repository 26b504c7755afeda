"""A cache of sentence embeddings, shared across folds, features and requests."""

from collections import OrderedDict
from collections.abc import Iterator
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.columns import Floats, Indices
from featureproof.transforms.engine.scope import TextModel

BATCH_SIZE = 4_096
MIN_CAPACITY = 100_000


class EmbeddingCache:
    """Embeddings by text, in float16: a million vectors of 384 dimensions take 0.8 GB.

    The oldest entries are evicted above the capacity, which is the larger of `MIN_CAPACITY` and twice the
    largest request so far.
    """

    def __init__(self, model: TextModel) -> None:
        self.model = model
        self.width: int = model.embed([]).shape[1]
        self._vectors: OrderedDict[str, bytes] = OrderedDict()
        self._capacity = MIN_CAPACITY
        self._lock = Lock()

    def iter_batches(self, texts: pa.Array) -> Iterator[tuple[Indices, Floats]]:
        """Yield batches of indices into the distinct `texts`, with their vectors. Skips blank texts."""
        self._capacity = max(self._capacity, 2 * len(texts))
        nonblank = np.flatnonzero(pc.binary_length(pc.utf8_trim_whitespace(texts)).to_numpy())
        for start in range(0, len(nonblank), BATCH_SIZE):
            indices = nonblank[start : start + BATCH_SIZE]
            yield indices, self._embed_texts(texts.take(indices).to_pylist())

    def _embed_texts(self, texts: list[str]) -> Floats:
        with self._lock:
            if uncached := [text for text in texts if text not in self._vectors]:
                vectors = self.model.embed(uncached).astype(np.float16)
                self._vectors.update(zip(uncached, (vector.tobytes() for vector in vectors), strict=True))
            joined = b"".join(self._vectors[text] for text in texts)
            while len(self._vectors) > self._capacity:
                self._vectors.popitem(last=False)
        return np.frombuffer(joined, np.float16).reshape(len(texts), self.width).astype(np.float64)
