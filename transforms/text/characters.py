"""Unicode character counts, case normalization and tokenization on Arrow's UTF-8 buffers."""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featureproof.transforms.core.columns import Mask
from featureproof.transforms.core.kernels.compilation import Int64s, compile_cached
from featureproof.transforms.core.kernels.grouping import to_read_only

Bytes = NDArray[np.uint8]

OTHER, SPACE, DIGIT, UPPER, LOWER, CASELESS, IDEOGRAPH = range(7)
"""The classes of character. Those from `DIGIT` on make up words; an ideograph is a word by itself."""
WORDS = 7

_CATEGORIES = {"Lu": UPPER, "Lt": UPPER, "Ll": LOWER, "Nd": DIGIT}
# Chinese characters and hiragana, which are written without spaces.
_IDEOGRAPHS = [(0x3041, 0x3097), (0x3400, 0x4DC0), (0x4E00, 0xA000), (0xF900, 0xFB00), (0x20000, 0x40000)]
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)  # marks, by their category, but they follow emoji
_COMBINING_CATEGORIES = {"Mn", "Mc", "Me"}
_COMMON_RANGES = [(0, 0xD800), (0xE000, 0x10000), (0x1F000, 0x20000)]  # the basic plane, and emoji


def count_character_classes(texts: pa.Array) -> NDArray[np.int32]:
    """Return each text's character count per class, and its word count in column `WORDS`.

    Only white space and ideographs separate words here, so `don't` and `3.50` are one word each.
    """
    counts = np.zeros((len(texts), WORDS + 1), np.int32)
    _count_classes(*_get_buffers(texts), _build_class_table(), counts)
    return counts


def split_words(texts: pa.Array) -> tuple[Int64s, pa.Array]:
    """Return the text index of each word, and the words, in order.

    A word is an ideograph, or a run of two or more letters, marks, digits and underscores.
    """
    offsets, data = _get_buffers(texts)
    size = int(offsets[-1] - offsets[0])
    text_indices, ends = np.empty(size // 2 + 1, np.int64), np.zeros(size // 2 + 2, np.int64)
    word_bytes = np.empty(size, np.uint8)
    word_count = _extract_words(offsets, data, _build_class_table(), text_indices, ends, word_bytes)
    return text_indices[:word_count], pa.LargeStringArray.from_buffers(
        word_count, pa.py_buffer(ends), pa.py_buffer(word_bytes)
    )


def normalize_case(texts: pa.Array) -> pa.Array:
    """Return `unicodedata.normalize("NFC", text).lower()` for each text."""
    offsets, data = _get_buffers(texts)
    offsets, data = offsets - offsets[0], data[offsets[0] : offsets[-1]].copy()
    needs_fallback = np.zeros(len(texts), bool)
    _lowercase_in_place(offsets, data, _build_lowercase_table(), needs_fallback)
    lowered = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(data))
    if not needs_fallback.any():
        return lowered
    normalized = [
        unicodedata.normalize("NFC", text).lower() for text in texts.filter(needs_fallback).to_pylist()
    ]
    return pc.replace_with_mask(lowered, needs_fallback, pa.array(normalized, pa.large_string()))


def _get_buffers(texts: pa.Array) -> tuple[Int64s, Bytes]:
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return to_read_only(bounds), to_read_only(np.frombuffer(data or b"", np.uint8))


@cache
def _build_class_table() -> Bytes:
    def classify_character(character: str) -> int:
        category = unicodedata.category(character)
        if category[0] in "LMN" or character == "_":
            return _CATEGORIES.get(category, CASELESS)
        return SPACE if character.isspace() else OTHER

    classes = np.zeros(0x110000, np.uint8)
    classes[:0x20000] = [classify_character(chr(code_point)) for code_point in range(0x20000)]
    for start, stop in _IDEOGRAPHS:
        classes[start:stop] = IDEOGRAPH
    classes[_VARIATION_SELECTORS] = OTHER
    return classes


@cache
def _build_lowercase_table() -> NDArray[np.int32]:
    """Return each code point's lower case, or -1 if that depends on context or has another length."""

    def get_lowercase(character: str) -> int:
        lower = character.lower()
        is_combining = (
            unicodedata.category(character) in _COMBINING_CATEGORIES or "\u1160" <= character <= "\u11ff"
        )  # Hangul
        if is_combining or character == "Σ" or not unicodedata.is_normalized("NFC", character):
            return -1
        return ord(lower) if len(lower) == 1 and len(lower.encode()) == len(character.encode()) else -1

    lowercase_table = np.full(0x110000, -1, np.int32)
    for start, stop in _COMMON_RANGES:
        lowercase_table[start:stop] = [get_lowercase(chr(code_point)) for code_point in range(start, stop)]
    return lowercase_table


@compile_cached(inline="always")
def _decode_code_point(data: Bytes, offset: int) -> tuple[int, int]:
    """Return the code point that starts at byte `offset`, and the offset of the next one."""
    code_point = np.int64(data[offset])
    if code_point < 0x80:
        return code_point, offset + 1  # type: ignore[return-value]
    width = 2 if code_point < 0xE0 else 3 if code_point < 0xF0 else 4
    code_point &= 0x7F >> width
    for i in range(offset + 1, offset + width):
        code_point = code_point << 6 | data[i] & 0x3F
    return code_point, offset + width  # type: ignore[return-value]


@compile_cached()
def _count_classes(offsets: Int64s, data: Bytes, classes: Bytes, counts: NDArray[np.int32]) -> None:
    for text in range(len(offsets) - 1):
        offset, in_word = offsets[text], False
        while offset < offsets[text + 1]:
            code_point, offset = _decode_code_point(data, offset)
            character_class = classes[code_point]
            counts[text, character_class] += 1
            if character_class == IDEOGRAPH or (character_class >= DIGIT and not in_word):
                counts[text, WORDS] += 1
            if character_class != OTHER:
                in_word = SPACE < character_class < IDEOGRAPH


@compile_cached()
def _lowercase_in_place(
    offsets: Int64s, data: Bytes, lowercase_table: NDArray[np.int32], needs_fallback: Mask
) -> None:
    """Lowercase `data`, and flag the texts that cannot be lowercased one character at a time."""
    for text in range(len(offsets) - 1):
        offset, stop = offsets[text], offsets[text + 1]
        while offset < stop:
            start = offset
            code_point, offset = _decode_code_point(data, offset)
            lower = lowercase_table[code_point]
            if lower < 0:
                needs_fallback[text] = True
            elif lower != code_point:
                changed = lower ^ code_point
                for i in range(offset - 1, start, -1):  # each byte after the first holds six bits
                    data[i] ^= changed & 0x3F
                    changed >>= 6
                data[start] ^= changed


@compile_cached()
def _extract_words(
    offsets: Int64s, data: Bytes, classes: Bytes, text_indices: Int64s, ends: Int64s, word_bytes: Bytes
) -> int:
    word_count = 0
    for text in range(len(offsets) - 1):
        offset, stop = offsets[text], offsets[text + 1]
        while offset < stop:
            start = offset
            code_point, offset = _decode_code_point(data, offset)
            if classes[code_point] < DIGIT:
                continue
            is_word = is_ideograph = classes[code_point] == IDEOGRAPH
            while not is_ideograph and offset < stop:
                code_point, next_offset = _decode_code_point(data, offset)
                if not DIGIT <= classes[code_point] < IDEOGRAPH:
                    break
                offset, is_word = next_offset, True
            if is_word:
                for i in range(offset - start):
                    word_bytes[ends[word_count] + i] = data[start + i]
                text_indices[word_count], ends[word_count + 1] = text, ends[word_count] + offset - start
                word_count += 1
    return word_count
