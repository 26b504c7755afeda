"""Loading a pretrained sentence model from the Hugging Face Hub or a directory, for ONNX Runtime."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.threads import map_parallel

TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILES = ("onnx/model.onnx", "model.onnx")
DEFAULT_MAX_TOKENS = 512
"""The truncation length for a tokenizer that sets none."""
MAX_CHARACTERS = 100_000
"""Bounds the tokenization time. It is far above any model's token limit."""


def load_text_model(name: str, revision: str | None = None, directory: Path = Path()) -> SentenceModel:
    """Load the model in the directory `name`, relative to `directory`, or else the Hub model `name`.

    `revision` pins a Hub commit or the checksum of local files. Cached Hub files are used without a request.
    """
    if missing_packages := [
        package for package in ("huggingface_hub", "onnxruntime", "tokenizers") if not find_spec(package)
    ]:
        raise FeatureproofError(
            f"Text embeddings need {missing_packages[0]}, which is not installed. "
            "Install the extra: pip install 'featureproof[embeddings]'"
        )
    path = directory / os.path.expanduser(name)  # noqa: PTH111 - pathlib's raises on an unknown user
    if path.is_dir() or name.startswith((".", "/", "~")):
        return _load_model(*_find_local_files(path, revision))
    return _load_model(*_download_model_files(name, revision))


class SentenceModel:
    """Embeds texts as unit-length vectors."""

    def __init__(self, tokenizer: Path, weights: Path, revision: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        self.revision = revision
        self._cpu_seconds, self._text_count = 0.0, 0

        settings = Tokenizer.from_file(tokenizer)
        settings.padding = None
        settings.truncation = settings.truncation or Truncation(max_length=DEFAULT_MAX_TOKENS)
        self._tokenizer = settings.compile()

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts are embedded in parallel instead
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._input_names = [node.name for node in self._session.get_inputs()]
        output_names = [node.name for node in self._session.get_outputs()]
        self._output_name = "sentence_embedding" if "sentence_embedding" in output_names else output_names[0]
        self._dimension_count = len(self._embed_text("a")[0])

    @property
    def seconds_per_text(self) -> float | None:
        """The mean CPU time per embedded text, or `None` before the first text."""
        return self._cpu_seconds / self._text_count if self._text_count else None

    def embed(self, texts: list[str]) -> np.ndarray:
        """Return a float32 matrix with one row per text."""
        # One text per inference: in a batch, a quantised model's vector for a text depends on its neighbours.
        results = map_parallel(self._embed_text, texts)
        self._cpu_seconds += sum(seconds for _, seconds in results)
        self._text_count += len(results)
        return np.array([vector for vector, _ in results], np.float32).reshape(
            len(texts), self._dimension_count
        )

    def _embed_text(self, text: str) -> tuple[np.ndarray, float]:
        start_seconds = time.thread_time()
        token_ids = np.array([self._tokenizer.encode(text[:MAX_CHARACTERS]).ids], np.int64)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        output = self._session.run([self._output_name], {name: inputs[name] for name in self._input_names})[
            0
        ][0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        return vector / (np.linalg.norm(vector) or 1), time.thread_time() - start_seconds


@lru_cache(maxsize=4)
def _load_model(tokenizer: Path, weights: Path, revision: str) -> SentenceModel:
    try:
        return SentenceModel(tokenizer, weights, revision)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise FeatureproofError(
            f"{tokenizer.parent} does not contain a usable sentence model ({_get_first_line(error)}). "
            "Use a model that was exported to ONNX for feature extraction."
        ) from error


def _find_local_files(path: Path, revision: str | None) -> tuple[Path, Path, str]:
    weights = next((path / filename for filename in WEIGHTS_FILES if (path / filename).is_file()), None)
    if weights is None or not (path / TOKENIZER_FILE).is_file():
        raise FeatureproofError(
            f"model: {path} must be a directory with {TOKENIZER_FILE} and {' or '.join(WEIGHTS_FILES)}. "
            "Add those files, or name a model on the Hugging Face Hub."
        )
    digest = hashlib.sha256()
    for file in (path / TOKENIZER_FILE, weights):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    checksum = digest.hexdigest()[:40]
    if revision not in (None, checksum):
        raise FeatureproofError(
            f"model: the files in {path} have the checksum {checksum}, not the revision {revision} that this "
            "feature is pinned to. Restore the earlier files, and put the new model in a new directory."
        )
    return path / TOKENIZER_FILE, weights, checksum


def _download_model_files(name: str, revision: str | None) -> tuple[Path, Path, str]:
    try:
        tokenizer = _download_hub_file(name, [TOKENIZER_FILE], revision)
        commit = tokenizer.parent.name  # the cache keeps each commit's files in a directory of that name
        return tokenizer, _download_hub_file(name, WEIGHTS_FILES, commit), commit
    except Exception as error:  # the client raises its own errors, the network's and the disk's
        revision_suffix = f" at revision {revision}" if revision else ""
        raise FeatureproofError(
            f'model: could not download "{name}"{revision_suffix} from the Hugging Face Hub '
            f"({_get_first_line(error)}). Check the name and the connection, and that the model has "
            f"{TOKENIZER_FILE} and {WEIGHTS_FILES[0]}; or set `model` to a directory with those files."
        ) from error


def _download_hub_file(name: str, filenames: Sequence[str], revision: str | None) -> Path:
    """Return the local path of the first of `filenames` that the model has, preferring a cached file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for filename in filenames:
        if isinstance(cached := try_to_load_from_cache(name, filename, revision=revision), str):
            return Path(cached)
    for filename in filenames[:-1]:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(name, filename, revision=revision))
    return Path(hf_hub_download(name, filenames[-1], revision=revision))


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
