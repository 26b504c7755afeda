"""`KeyIndex` against a dictionary lookup."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from featureproof.transforms.core.kernels.factorization import StringIndex
from featureproof.transforms.core.keys import KeyIndex


def find_first_matches(indexed_keys, query_keys, **options):
    """Return the index of the first of `indexed_keys` that equals each of `query_keys`, or -1."""
    keys = KeyIndex([indexed_keys], **options)
    first_rows = {code: row for row, code in reversed(list(enumerate(keys.codes.tolist()))) if code >= 0}
    assert all(code < keys.size for code in first_rows)
    np.testing.assert_array_equal(keys.find_codes([indexed_keys]), keys.codes)
    return [first_rows.get(code, -1) for code in keys.find_codes([query_keys]).tolist()]


def find_first_matches_with_dict(indexed_keys, query_keys):
    first_rows = {key: row for row, key in reversed(list(enumerate(indexed_keys))) if key is not None}
    return [first_rows.get(key, -1) for key in query_keys]


@pytest.mark.parametrize("size", [0, 1, 3, 110_000])
def test_strings_of_every_length_match_dict_lookup(size):
    rng = np.random.default_rng(size)
    strings = [None, "", "\0", "é", *("x" * (n % 23) + str(n) for n in range(size // 3))]
    indexed_keys = [strings[i] for i in rng.integers(0, len(strings), size)]
    query_keys = [*strings, "unknown", "\0\0"]
    chunked = pd.concat(
        [pd.Series(part, dtype="str") for part in (["sliced", *indexed_keys[:2]], [], indexed_keys[2:])]
    )
    assert find_first_matches(
        chunked.iloc[1:], pd.Series(query_keys, dtype="str")
    ) == find_first_matches_with_dict(indexed_keys, query_keys)


@pytest.mark.parametrize("step", [1, -1, 2**40])
@pytest.mark.parametrize("nulls", [[], [None]])
def test_integers_match_dict_lookup(step, nulls):
    indexed_keys = nulls + (np.random.default_rng(0).integers(1, 9_000, 20_000) * step).tolist() + nulls
    query_keys = [None, -(2**63), 2**63 - 1, *(n * step for n in range(-2, 9_002))]
    actual = find_first_matches(pd.Series(indexed_keys, dtype="Int64"), pd.Series(query_keys, dtype="Int64"))
    assert actual == find_first_matches_with_dict(indexed_keys, query_keys)


EQUIVALENT_KEY_COLUMNS = [[8, 7], [8.5, 7.0], ["007", "7"], ["007", "7.0"], pd.Categorical(["007", "7"])]


@pytest.mark.parametrize("indexed_keys", EQUIVALENT_KEY_COLUMNS)
def test_keys_match_by_value_across_types(indexed_keys):
    for query_keys in EQUIVALENT_KEY_COLUMNS:
        assert find_first_matches(pd.Series(indexed_keys), pd.Series(query_keys))[1] == 1
    assert find_first_matches(pd.Series(indexed_keys), pd.Series(["07"])) == [-1]


def test_equivalent_strings_share_a_code():
    assert KeyIndex([pd.Series(["7", "a", "7.0", None])]).codes.tolist() == [0, 1, 0, -1]


def test_null_matches_null_only_with_nulls_match():
    indexed_keys, query_keys = pd.Series(["a", None]), pd.Series([None, "b", "a"])
    assert find_first_matches(indexed_keys, query_keys) == [-1, -1, 0]
    assert find_first_matches(indexed_keys, query_keys, nulls_match=True) == [1, -1, 0]


def test_hash_collisions_get_distinct_codes():
    class CollidingStringIndex(StringIndex):
        def _compute_hashes(self, values):
            return super()._compute_hashes(values) * (self._seed > 0)

    def make_strings(*strings):
        return pa.array(strings, pa.large_string())

    assert CollidingStringIndex(make_strings("a", "b", "a")).codes.tolist() == [0, 1, 0]
    assert CollidingStringIndex(make_strings("a")).find_codes(make_strings("b", "a", "aa")).tolist() == [
        -1,
        0,
        -1,
    ]
