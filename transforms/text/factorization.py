"""Factorization of a text column, so that each distinct text is processed once."""

import pandas as pd
import pyarrow as pa

from featureproof.transforms.core.kernels.factorization import StringIndex
from featureproof.transforms.core.keys import Codes, to_key_text
from featureproof.transforms.engine.scope import Scope


def factorize_texts(scope: Scope, reference: str) -> tuple[Codes, pa.Array]:
    """Return each row's index into the distinct texts, and those texts. A null is an empty text."""

    def factorize_column() -> tuple[Codes, pa.Array]:
        column = scope.column(reference)
        strings = column if isinstance(column.dtype, pd.StringDtype) else to_key_text(column)
        texts = StringIndex(pa.array(strings, pa.large_string()).fill_null(""))
        return texts.codes, texts.distinct

    return scope.get_or_compute(("texts", reference), factorize_column)
