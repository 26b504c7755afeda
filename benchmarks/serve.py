"""`featureproof serve` on the retail example, in a live home with a split test running.

Every request is logged, and its score is checked against the Python API's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import featureproof
from featureproof.examples import write_example
from featureproof.pipeline.run import run_pipeline
from featureproof.storage.prediction_log import PredictionLog

RUN_TIME = pd.Timestamp("2018-01-01 02:00", tz="America/New_York")


def train_example(directory: Path) -> Path:
    path = directory / "featureproof.yaml"
    if not path.exists():
        write_example("retail", directory)
        run_pipeline(path, clock=lambda: RUN_TIME.value // 1000)
    return path


@contextmanager
def start_server(path: Path) -> Iterator[HTTPConnection]:
    command = [str(Path(sys.executable).with_name("featureproof")), "serve", str(path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            with closing(HTTPConnection(process.stdout.readline().split("/")[2])) as connection:
                yield connection
        finally:
            process.terminate()


def send_request(connection: HTTPConnection, path: str, body: Any = None) -> tuple[Any, float]:
    """Return the decoded response and its latency in milliseconds."""
    start = time.perf_counter()
    connection.request("POST" if body else "GET", path, body and json.dumps(body).encode())
    response = json.loads(connection.getresponse().read())
    return response, 1000 * (time.perf_counter() - start)


def print_latencies(name: str, latencies: list[float]) -> None:
    median, p99 = np.percentile(latencies, [50, 99])
    print(f"{name:<36}{len(latencies):>9,}{median:>9.1f}{p99:>9.1f}{max(latencies):>9.1f}")


def main(directory: Path, requests: int) -> None:
    path = train_example(directory)
    project, lines = featureproof.load(path), directory / "data" / "lines.parquet"
    frame = pd.read_parquet(lines, columns=["household_id", "product_id"]).sample(1_000, random_state=0)
    frame = frame.assign(as_of=RUN_TIME.isoformat())
    rows, expected = frame.to_dict("records"), project.score(frame)["score"].to_numpy()
    logged = len(PredictionLog(project.home.prediction_log_path).read_scores(1))

    print(f"{'Milliseconds':<36}{'requests':>9}{'median':>9}{'p99':>9}{'max':>9}")
    with start_server(path) as connection:
        indices = np.arange(requests) % len(rows)
        singles = [send_request(connection, "/score", rows[index]) for index in indices]
        np.testing.assert_allclose([response["score"] for response, _ in singles], expected[indices])
        print_latencies("one row", [latencies for _, latencies in singles])
        print_latencies("1,000 rows", [send_request(connection, "/score", rows)[1] for _ in range(20)])

        before, reload_latencies = send_request(connection, "/health")[0]["read_at"], []
        lines.touch()
        while send_request(connection, "/health")[0]["read_at"] == before:
            reload_latencies.append(send_request(connection, "/score", rows[0])[1])
        print_latencies("one row, during a table reload", reload_latencies)
    sent = requests + 20 * len(rows) + len(reload_latencies)
    assert len(PredictionLog(project.home.prediction_log_path).read_scores(1)) - logged == sent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, help="keep the trained example here, for the next time")
    parser.add_argument("--requests", type=int, default=1_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.directory or Path(scratch, "retail"), options.requests)
