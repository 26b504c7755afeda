"""Seeded token hashes and noise that are stable across processes and versions."""

from collections.abc import Sequence

import numpy as np

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.core.keys import Codes


def hash_tokens(tokens: Sequence[str], seed: int) -> Codes:
    """Return the unsigned 32-bit MurmurHash3 of each token's UTF-8 bytes."""
    from sklearn.utils import murmurhash3_32

    seed %= 2**32
    return np.array([murmurhash3_32(token, seed, True) for token in tokens], np.int64)


def generate_token_noise(tokens: Sequence[str], size: int, seed: int) -> Floats:
    """Return `size` pseudo-random uniform components per token, with mean 0 and variance 1.

    The components are the SplitMix64 sequence (Steele, Lea and Flood, 2014) seeded by the token's hash.
    """
    steps = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = hash_tokens(tokens, seed).astype(np.uint64)[:, None] + steps
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return ((bits >> np.uint64(32)) / 2**31 - 1) * 3**0.5
