"""The `text_embedding` kind: vectors from a pretrained sentence model."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.encoding.vectors import get_vector_column_names, to_vector_frame
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.text.embeddings import EmbeddingCache
from featureproof.transforms.text.factorization import factorize_texts
from featureproof.transforms.text.projection import MAX_DIMENSIONS, compute_principal_components


class TextEmbedding(Kind):
    """A pretrained sentence model's vector for a text, as `<name>_1` onwards. Similar texts are close.

    It needs the `embeddings` extra. The model runs on this machine, once for each distinct text, and
    reads only as much of a long text as its tokenizer allows. A null or blank text gives nulls.
    """

    learns: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {"of": "row.note", "dimensions": 16}

    kind: Literal["text_embedding"] = "text_embedding"
    of: str
    """A column of text."""
    model: str = Field(default="Xenova/all-MiniLM-L6-v2", min_length=1)
    """A model's name on the Hugging Face Hub, or a directory, with `tokenizer.json` and `onnx/model.onnx`
    or `model.onnx`. Token vectors are averaged, unless the model has a `sentence_embedding` output. The
    default is for English, and reads 128 tokens."""
    revision: str | None = None
    """The model's commit, tag or branch; by default the one already downloaded, or else the newest. Training
    saves the exact commit, or a directory's checksum, and serving uses no other."""
    dimensions: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)] | Literal["all"] = 32
    """The number of columns kept by an SVD of the training rows' vectors; `all` keeps every dimension."""

    def outputs(self, name: str) -> list[str] | None:
        return None if self.dimensions == "all" else get_vector_column_names(name, self.dimensions)

    def fit(self, scope: Scope, label: Floats) -> State:
        embeddings = self._get_embedding_cache(scope, self.revision)
        codes, texts = factorize_texts(scope, self.of)
        row_counts, gram = np.bincount(codes), np.zeros((embeddings.width, embeddings.width))
        for indices, vectors in embeddings.iter_batches(texts):
            gram += vectors.T @ (vectors * row_counts[indices, None])
        state: State = {"revision": embeddings.model.revision}
        if seconds := getattr(embeddings.model, "seconds_per_text", None):
            state["seconds_per_text"] = seconds
        if self.dimensions != "all":
            directions, state["share_kept"] = compute_principal_components(gram, self.dimensions)
            state["directions"] = directions.tolist()
        return state

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        embeddings = self._get_embedding_cache(scope, state["revision"])
        codes, texts = factorize_texts(scope, self.of)
        if self.dimensions == "all":
            matrix = np.full((len(texts), embeddings.width), np.nan, np.float32)
            for indices, vectors in embeddings.iter_batches(texts):
                matrix[indices] = vectors
        else:
            directions = scope.prepared(name, lambda: np.array(state["directions"]))
            matrix = np.full((len(texts), self.dimensions), np.nan)
            for indices, vectors in embeddings.iter_batches(texts):
                matrix[indices] = vectors @ directions
        return to_vector_frame(name, matrix if len(texts) == len(codes) else matrix[codes])

    def notes(self, graph: FeatureGraph, state: State) -> list[str]:
        seconds = state.get("seconds_per_text")
        cost = f"took {1000 * seconds:.1f} ms of one core in training" if seconds else "takes milliseconds"
        notes = [f"Embedding a text {cost}. Each new text adds that latency to its score."]
        if state.get("share_kept"):
            notes.append(f"{self.dimensions} dimensions keep {state['share_kept']:.0%} of the squared norms.")
        return notes

    def _get_embedding_cache(self, scope: Scope, revision: str | None) -> EmbeddingCache:
        """Return the model's cache, shared by all revision names that resolve to the same commit."""
        cache, load_model = scope.world.cache, scope.world.text_model
        if load_model is None:
            raise FeatureproofError("needs a sentence model. Pass a `text_model` loader to FeatureInputs.")

        def resolve_revision() -> EmbeddingCache:
            model = load_model(self.model, revision)
            return cache.get_or_compute(
                (EmbeddingCache, self.model, model.revision), lambda: EmbeddingCache(model)
            )

        return cache.get_or_compute((EmbeddingCache, self.model, revision), resolve_revision)
