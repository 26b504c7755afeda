"""Detection of hash collisions, and search for a bucket count without them."""

import numpy as np

from featureproof.transforms.core.keys import Codes

MAX_BUCKET_COUNTS_TRIED = 200_000


def find_collisions(hashes: Codes, buckets: int) -> list[list[int]]:
    """Return the groups of value indices that collide under every hash. `hashes` has a row per hash."""
    values_by_bucket: dict[tuple[int, ...], list[int]] = {}
    for value, bucket in enumerate((hashes % buckets).T.tolist()):
        values_by_bucket.setdefault(tuple(bucket), []).append(value)
    return [values for values in values_by_bucket.values() if len(values) > 1]


def find_collision_free_bucket_count(hashes: Codes, buckets: int) -> int | None:
    """Return the smallest collision-free count >= `buckets`, or `None` if the search limit is reached."""
    for first in range(buckets, buckets + MAX_BUCKET_COUNTS_TRIED, 1000):
        counts = np.arange(first, first + 1000)[:, None]
        combined_buckets = np.zeros((len(counts), hashes.shape[1]), np.int64)
        for hash_values in hashes:
            combined_buckets = combined_buckets * counts + hash_values % counts
        is_collision_free = (np.diff(np.sort(combined_buckets), axis=1) != 0).all(axis=1)
        if is_collision_free.any():
            return first + int(is_collision_free.argmax())
    return None
