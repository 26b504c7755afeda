"""Normalization of column and table names."""

import re


def to_snake_case(*words: str) -> str:
    """Join `words` into a snake case identifier that YAML, SQL and a shell accept without quotes."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", "_".join(words))
    name = re.sub(r"[\W_]+", "_", spaced.lower()).strip("_")
    return name if name[:1].isalpha() else f"x_{name}".rstrip("_")
