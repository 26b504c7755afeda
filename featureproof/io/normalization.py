"""Unicode normalization, so that composed and decomposed spellings of a text are one value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.io.file_batch import TEXT, Column

_FIRST_COMBINING_BYTE = 0xCC
"""The UTF-8 lead byte of U+0300. Text with only lower code points is always in NFC."""


def normalize_text(column: Column) -> Column:
    """Normalize a text or dictionary column to NFC. Returns `column` itself if no value changes."""
    if pa.types.is_dictionary(column.type):
        dictionaries = [chunk.dictionary.cast(TEXT) for chunk in getattr(column, "chunks", [column])]
        if all(normalize_text(dictionary) is dictionary for dictionary in dictionaries):
            return column
        return normalize_text(column.cast(TEXT)).dictionary_encode()
    if column.type != TEXT or not any(map(_may_change, getattr(column, "chunks", [column]))):
        return column
    distinct = pc.unique(column)
    normalized = pc.utf8_normalize(distinct, "NFC")
    return column if normalized.equals(distinct) else normalized.take(pc.index_in(column, distinct))


def _may_change(text: pa.Array) -> bool:
    _, offset_buffer, data_buffer = text.buffers()
    if not len(text) or data_buffer is None:
        return False
    offsets = np.frombuffer(offset_buffer, np.int64, len(text) + 1, text.offset * 8)
    data = np.frombuffer(data_buffer, np.uint8)[offsets[0] : offsets[-1]]
    return bool(data.max(initial=0) >= _FIRST_COMBINING_BYTE)
