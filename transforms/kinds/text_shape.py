"""The `text_shape` kind: surface statistics of a text."""

from typing import Any, ClassVar, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.transforms.core.columns import Floats, Mask
from featureproof.transforms.core.options import OneOrMore
from featureproof.transforms.core.threads import map_parallel, split_into_chunks
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import Scope, State
from featureproof.transforms.text.characters import DIGIT, LOWER, SPACE, UPPER, WORDS, count_character_classes
from featureproof.transforms.text.factorization import factorize_texts

Part = Literal["length", "words", "capitals", "has_digit", "has_url", "has_phone", "is_empty"]

URL = (
    r"(?i)(https?://|\bwww\.)\S"
    r"|(^|[^\w@.-])([a-z0-9-]+\.)+((com|net|org|edu|gov|io|co\.[a-z]{2})($|[^\w@])|[a-z]{2,6}/\w)"
)
DATE = r"\b(\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./]\d{4})\b"
DIGITS_BEYOND_ASCII = r"[^\P{Nd}0-9]"
SEVEN_DIGITS = r"\p{Nd}([ ().-]{0,2}\p{Nd}){6}"
PHONE = (
    r"(^[ ().-]*|[^\d ().-][ ().-]*|[ ().-]{3})"  # no digit just before
    r"(\+\d([ ().-]{0,2}\d){6,14}|\d([ ().-]{0,2}\d){8,14}|\d{3}-\d{4})"
    r"([ ().-]*$|[ ().-]*[^\d ().-]|[ ().-]{3})"  # and none just after
)


class TextShape(Kind):
    """Measures of a text in any script, as `<name>_<part>`. A null counts as an empty text.

    `length` is in Unicode code points. `words` are separated by white space, and each Chinese character or
    hiragana is one. `capitals` is the share of upper case among letters that have a case. A phone number is
    9 to 15 digits with the usual separators, 7 or more after a `+`, or the form `555-0123`; a date
    is not one. `is_empty` includes text that is all white space.
    """

    example: ClassVar[dict[str, Any]] = {"of": "row.note"}

    kind: Literal["text_shape"] = "text_shape"
    of: str
    """A column of text."""
    parts: OneOrMore[Part] | None = None
    """All of them by default."""

    @property
    def _parts(self) -> list[str]:
        return list(dict.fromkeys(self.parts or get_args(Part)))

    def outputs(self, name: str) -> list[str]:
        return [f"{name}_{part}" for part in self._parts]

    def compute(self, name: str, scope: Scope, state: State) -> pd.DataFrame:
        codes, texts = factorize_texts(scope, self.of)
        matrix = np.hstack(
            map_parallel(lambda chunk: self._compute_measures(texts[chunk]), split_into_chunks(len(texts)))
        )
        return pd.DataFrame(matrix.take(codes, axis=1).T, columns=self.outputs(name), copy=False)

    def _compute_measures(self, texts: pa.Array) -> Floats:
        counts = count_character_classes(texts)
        length = counts[:, :WORDS].sum(axis=1)
        measures = {
            "length": lambda: length,
            "words": lambda: counts[:, WORDS],
            "capitals": lambda: counts[:, UPPER] / np.maximum(counts[:, UPPER] + counts[:, LOWER], 1),
            "has_digit": lambda: counts[:, DIGIT] > 0,
            "has_url": lambda: _match_pattern(texts, URL),
            "has_phone": lambda: _detect_phone_numbers(texts, counts[:, DIGIT] >= 7),
            "is_empty": lambda: counts[:, SPACE] == length,
        }
        return np.array([measures[part]() for part in self._parts], np.float64)


def _detect_phone_numbers(texts: pa.Array, has_enough_digits: Mask) -> Mask:
    """Return which texts contain a phone number. Costlier patterns run only on the remaining matches."""
    matches = has_enough_digits.copy()
    if matches.any():
        matches[np.flatnonzero(matches)] = _match_pattern(texts.filter(matches), SEVEN_DIGITS)
    if matches.any():
        ascii_digits = pc.replace_substring_regex(texts.filter(matches), DIGITS_BEYOND_ASCII, "0")
        matches[np.flatnonzero(matches)] = _match_pattern(
            pc.replace_substring_regex(ascii_digits, DATE, "/"), PHONE
        )
    return matches


def _match_pattern(texts: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
