import re

import numpy as np
import pytest
from pydantic import ValidationError

from featureproof.transforms.encoding.hashing import generate_token_noise
from featureproof.transforms.kinds.hash import Hash

HASH = {"kind": "hash", "of": "row.v"}
FOX = "The quick brown fox jumps over the lazy dog"


@pytest.mark.parametrize(
    ("text", "seed", "murmur"),
    [
        ("", 1, 0x514E28B7),
        ("test", 0, 0xBA6BD213),
        (FOX, 0, 0x2E4FF723),
        ("ππππππππ", 0x9747B28C, 0xD58063C1),
    ],
)
def test_buckets_are_pinned_to_murmurhash3(fit_encoder, text, seed, murmur):
    actual = fit_encoder({**HASH, "seed": seed, "buckets": 1_000_003}, {"v": [text]}).training
    assert actual.x[0] == str(murmur % 1_000_003)


@pytest.mark.parametrize("buckets", [4, 64])
def test_columns_count_both_of_a_rows_buckets(fit_encoder, buckets):
    options, rows = {**HASH, "buckets": buckets, "second_hash": True}, {"v": np.arange(300)}
    first, second = fit_encoder(options, rows).training.astype(int).to_numpy().T
    columns = fit_encoder({**options, "output": "columns"}, rows).training
    np.testing.assert_array_equal(columns, np.eye(buckets)[first] + np.eye(buckets)[second])
    assert (first != second).mean() > 0.6


@pytest.mark.parametrize(("buckets", "second_hash"), [(256, False), (16, True)])
def test_advised_bucket_count_is_the_smallest_without_collisions(fit_encoder, buckets, second_hash):
    options, rows = {**HASH, "second_hash": second_hash, "watch": 50}, {"v": [*range(50), *range(500)]}

    def count_collisions(buckets):
        return fit_encoder({**options, "buckets": buckets}, rows).training[:50].duplicated(keep=False).sum()

    note = fit_encoder({**options, "buckets": buckets}, rows).notes
    advised_count = int(re.search(r"`buckets: (\d+)`", note)[1])
    assert note.startswith(f"{count_collisions(buckets)} of the 50 most frequent values share a bucket")
    assert count_collisions(advised_count) == 0
    assert all(
        count_collisions(smaller_count)
        for smaller_count in range(max(buckets, advised_count - 10), advised_count)
    )
    assert fit_encoder({**options, "buckets": advised_count}, rows).notes == ""


def test_excess_buckets_get_a_note_or_an_error(fit_encoder):
    assert "10,000 most frequent" in fit_encoder({**HASH, "buckets": 2**20}, {"v": np.arange(11_000)}).notes
    with pytest.raises(ValidationError, match="would make 100,000 columns"):
        Hash(of="row.v", buckets=100_000, output="columns")


@pytest.mark.parametrize("kind", ["target_encode", "embed"])
def test_buckets_can_feed_another_encoder(fit_encoder, generate_shop, kind):
    rows, label = generate_shop()
    inputs = {"bucket": {"kind": "hash", "of": "row.product", "buckets": 5}}
    served = fit_encoder({"kind": kind, "of": "bucket"}, rows, label, inputs=inputs).transform(
        rows.drop(columns="as_of")
    )
    assert len(served.drop_duplicates()) == 5


def test_noise_is_standard_and_uncorrelated():
    values = generate_token_noise([str(token) for token in range(20_000)], 4, seed=1)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(values.T), np.eye(4), atol=0.03)
