"""Out-of-fold target encoding against scikit-learn, and hashing against category_encoders."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._measuring import measure_time, print_row, print_table_header
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, LabelledRows, Scope
from featureproof.transforms.kinds.registry import get_kind_class

ENCODED_ROWS, HASHED_ROWS, PRODUCTS, BUCKETS = 2_000_000, 1_000_000, 100_000, 16


def generate_purchases(size: int) -> LabelledRows:
    """Purchases of products named in text, a few of them common."""
    random = np.random.default_rng(0)
    product = (PRODUCTS * random.random(size) ** 3).astype(int)
    timestamps = 1_700_000_000_000_000 + 30_000_000 * np.arange(size)
    rows = {
        "as_of": pd.to_datetime(timestamps, unit="us", utc=True),
        "product": pd.array([f"product-{index}" for index in range(PRODUCTS)], "str").take(product),
    }
    label = random.normal(size=PRODUCTS)[product] + random.logistic(size=size) > 1
    return LabelledRows(pd.DataFrame(rows), label.astype(float), timestamps + 86_400_000_000)


def fit_encoder(options: dict[str, Any], labelled_rows: LabelledRows) -> Scope:
    """Return a scope in which the feature `x` is fitted and computed."""
    graph = FeatureGraph(["customer_id"], "UTC", {}, {"x": get_kind_class(options["kind"])(**options)})
    scope = Scope(FeatureInputs(graph, {}, lambda: labelled_rows), labelled_rows.rows)
    scope.fit_features(["x"], labelled_rows.label)
    scope.compute_feature("x")
    return scope


def compare_with_peer(
    job: str, peer: str, run_peer: Callable[[], Any], run_featureproof: Callable[[], Any]
) -> None:
    peer_timing, timing = measure_time(run_peer, 2), measure_time(run_featureproof, 2)
    print_row(job, peer, peer_timing.wall, timing.wall, peer_timing.format_ratio(timing))


def benchmark_target_encoding(smoothing: float | str) -> None:
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import TargetEncoder

    labelled_rows = generate_purchases(ENCODED_ROWS)
    options = {"kind": "target_encode", "of": "row.product", "method": "out_of_fold", "smoothing": smoothing}
    peer = TargetEncoder(smooth=smoothing, target_type="binary", cv=KFold(5, shuffle=True, random_state=0))

    def run_peer() -> np.ndarray:
        return peer.fit_transform(labelled_rows.rows[["product"]], labelled_rows.label)

    np.testing.assert_allclose(
        fit_encoder(options, labelled_rows).compute_feature("x"), run_peer(), rtol=1e-9
    )
    job = f"Five-fold target encoding, smoothing {smoothing}, {ENCODED_ROWS:,} rows"
    compare_with_peer(job, "scikit-learn", run_peer, lambda: fit_encoder(options, labelled_rows))


def benchmark_hashing() -> None:
    """Time hashing. The peer uses MD5, so featureproof's buckets are checked against MurmurHash3 instead."""
    from category_encoders import HashingEncoder
    from sklearn.utils import murmurhash3_32

    labelled_rows = generate_purchases(HASHED_ROWS)
    options = {"kind": "hash", "of": "row.product", "buckets": BUCKETS, "output": "columns"}

    def run_peer() -> pd.DataFrame:
        return HashingEncoder(n_components=BUCKETS).fit_transform(labelled_rows.rows[["product"]])

    encoded = fit_encoder(options, labelled_rows).compute_feature("x")
    buckets = [
        murmurhash3_32(product, positive=True) % BUCKETS for product in labelled_rows.rows["product"].tolist()
    ]
    np.testing.assert_array_equal(encoded, np.eye(BUCKETS)[buckets])
    np.testing.assert_array_equal(encoded.sum(axis=1), run_peer().sum(axis=1))
    job = f"Hashing into {BUCKETS} columns, {HASHED_ROWS:,} rows"
    compare_with_peer(job, "category_encoders", run_peer, lambda: fit_encoder(options, labelled_rows))


def main() -> None:
    print_table_header(
        "Beside peers", "Job", "Peer", "Peer's seconds", "Our seconds", "Speed-up (in CPU time)"
    )
    benchmark_target_encoding(20)
    benchmark_target_encoding("auto")
    benchmark_hashing()


if __name__ == "__main__":
    main()
