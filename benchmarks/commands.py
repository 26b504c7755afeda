"""Each command from a cold start, on the examples and then at each size: seconds, and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import pandas as pd

from benchmarks._measuring import create_size_parser, print_row, print_table_header, run_in_subprocess
from benchmarks.night import DAYS, FIRST, TEN_FEATURES, write_project

COMMANDS = [
    "demo flights --example flights",
    "demo retail",
    "--help",
    "status retail",
    "check retail",
    "features retail --out training.parquet",
    "features retail --rows rows.parquet --out features.parquet",
    "score retail --rows rows.parquet --out scores.parquet",
    "report retail --out report.html",
    "run retail --home live",
]
RUN_DATES = [FIRST + timedelta(DAYS + item) for item in (0, 1)]
SIZED_COMMANDS = {
    "`check`": "check",
    "`features`": "features --out training.parquet",
    "`replay`, a first night": f"replay --from {RUN_DATES[0]} --to {RUN_DATES[0]}",
    "`replay`, the next": f"replay --from {RUN_DATES[1]} --to {RUN_DATES[1]}",
    "`score`, every row": "score --rows .featureproof/artifacts/rows.parquet --out scores.parquet",
    "`explain`": f"explain --entity customer_id=1 --as-of {RUN_DATES[1]}",
    "`report`": "report --out report.html",
    "`status`": "status",
    "`suggest`": "suggest",
}


def measure_command(command: str, directory: str) -> tuple[float, float]:
    start = time.perf_counter()
    program = Path(sys.executable).with_name("featureproof")
    process = subprocess.Popen([program, *command.split()], cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`featureproof {command}` failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure_commands(size: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        run_in_subprocess(write_project, Path(directory), size, 1, TEN_FEATURES)
        return {
            name: "{:.1f}; {:.1f}".format(*measure_command(item, directory))
            for name, item in SIZED_COMMANDS.items()
        }


def benchmark_sizes(sizes: list[int]) -> None:
    results = [measure_commands(size) for size in sizes]
    title = "Seconds and peak GB, with ten features and as many events as rows"
    print_table_header(title, "Command", *(f"{size:,} rows" for size in sizes))
    for name in SIZED_COMMANDS:
        print_row(name, *(item[name] for item in results))


def benchmark_examples() -> None:
    print_table_header("On the examples; `--rows` has 10,000 rows", "Command", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as directory:
        for command in COMMANDS:
            print_row(f"`{command}`", *measure_command(command, directory))
            if "training.parquet" in command:
                rows = pd.read_parquet(
                    f"{directory}/training.parquet", columns=["household_id", "product_id", "as_of"]
                )
                rows.tail(10_000).to_parquet(f"{directory}/rows.parquet")


def main() -> None:
    parser = create_size_parser(__doc__)
    parser.add_argument("--only", choices=["examples", "sizes"])
    options = parser.parse_args()
    if options.only != "sizes":
        benchmark_examples()
    if options.only != "examples":
        benchmark_sizes(options.sizes)


if __name__ == "__main__":
    main()
