"""Every kind on its example, in Python: the time to fit and compute, the time for one row, and memory.

Each kind has a process of its own, whose peak memory includes the columns that the kind reads.
"""

import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks._growth import MAX_PEER_ROWS, GrowthMeasurements, print_growth_header, print_growth_row
from benchmarks._measuring import create_size_parser, get_peak_memory_gb, measure_time, run_in_subprocess
from benchmarks._shop import TOPICS, get_example_options, read_shop, write_shop
from featureproof.testing.harness import FEATURE_NAME, describe_difference, to_value_lists
from featureproof.testing.sample import SampleData
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import FeatureInputs, Scope
from featureproof.transforms.kinds.registry import get_kind_class, list_kind_names

WARM_UP, SINGLE_ROWS, COMPARED_ROWS = 400, 30, 20_000


def fit_feature(inputs: FeatureInputs, data: SampleData) -> Scope:
    scope = Scope(replace(inputs), data.rows)
    scope.fit_features([FEATURE_NAME], data.label)
    scope.compute_feature(FEATURE_NAME)
    return scope


def measure_one_row_latency(scope: Scope) -> float:
    """Return the median milliseconds for one row, and assert that it equals that row's value in a batch."""

    def compute_rows(rows: pd.DataFrame) -> pd.DataFrame:
        return Scope(scope.world, rows, scope.fit).compute_feature(FEATURE_NAME)

    rows = scope.rows.sample(SINGLE_ROWS, random_state=0, replace=True, ignore_index=True)
    batch_values, latencies = compute_rows(rows), []
    for index in range(len(rows)):
        timing = measure_time(partial(compute_rows, rows.iloc[[index]].reset_index(drop=True)))
        latencies.append(timing.wall)
        assert not describe_difference(
            to_value_lists(batch_values.iloc[[index]]), to_value_lists(timing.value)
        )
    return 1000 * median(latencies)


def measure_kind(name: str, directory: Path, sizes: list[int]) -> tuple[GrowthMeasurements, float]:
    kind, measurements, latency_ms = (
        get_kind_class(name)(**get_example_options(name)),
        GrowthMeasurements(),
        0.0,
    )
    for size in [WARM_UP, *sizes]:  # the first imports, compiles and loads models
        data = read_shop(directory / str(size), kind)
        timing = measure_time(partial(fit_feature, data.build_inputs({FEATURE_NAME: kind}), data), repeats=3)
        if size in sizes:
            measurements.timings[size], measurements.gigabytes[size] = (
                replace(timing, value=None),
                get_peak_memory_gb(),
            )
        if size <= MAX_PEER_ROWS:
            latency_ms = measure_one_row_latency(timing.value)
        del data, timing
    compare_with_peer(kind, directory, measurements)  # last, so that the peer's memory is not counted as ours
    return measurements, latency_ms


def compare_with_peer(kind: Kind, directory: Path, measurements: GrowthMeasurements) -> None:
    from benchmarks._kind_peers import PEERS

    if kind.kind not in PEERS:
        return
    warnings.filterwarnings("ignore", "This pattern .* has match groups")
    measurements.peer, peer = PEERS[kind.kind]
    for size in [size for size in measurements.timings if size <= MAX_PEER_ROWS]:
        data = read_shop(directory / str(size), kind)
        scope = fit_feature(data.build_inputs({FEATURE_NAME: kind}), data)
        timing = measure_time(partial(peer, data, scope.fit.states.get(FEATURE_NAME, {})), repeats=3)
        sampled_rows = slice(None, None, max(size // COMPARED_ROWS, 1))
        actual, expected = (
            scope.compute_feature(FEATURE_NAME)[sampled_rows].to_numpy(float),
            timing.value[sampled_rows],
        )
        expected = expected.toarray() if hasattr(expected, "toarray") else np.asarray(expected, float)
        np.testing.assert_allclose(actual, expected.reshape(actual.shape), rtol=1e-6, atol=1e-6)
        measurements.peer_timings[size] = replace(timing, value=None)


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument(
        "--kinds", nargs="+", choices=list_kind_names(), default=list_kind_names(), metavar="KIND"
    )
    options = parser.parse_args()
    sizes = sorted(options.sizes)
    with tempfile.TemporaryDirectory() as directory:
        for size in {WARM_UP, *sizes}:
            run_in_subprocess(write_shop, Path(directory, str(size)), size)
        title = f"Fitting and computing each kind; `text_embedding` on {TOPICS} distinct texts"
        print_growth_header(title, "Kind", sizes, "One row, ms")
        for name in options.kinds:
            print_growth_row(f"`{name}`", *run_in_subprocess(measure_kind, name, Path(directory), sizes))


if __name__ == "__main__":
    main()
