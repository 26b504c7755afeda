"""Run every benchmark, or the named ones, each in its own process, and print Markdown."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks._measuring import create_size_parser, measure_time

BENCHMARK_DIRECTORY = Path(__file__).parent


def main() -> int:
    files = {path.stem: path for path in sorted(BENCHMARK_DIRECTORY.glob("[a-z]*.py"))}
    parser = create_size_parser(__doc__)
    parser.prog = "python -m benchmarks"
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(files)}")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in files]:
        parser.error(f'there is no benchmark "{unknown[0]}". Choose from {", ".join(files)}')

    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"# Benchmarks\n\n{machine}, Python {platform.python_version()}")
    # A virtual machine may hand idle memory back to its host, and only large jobs then pay for its return.
    first, *_, last = (measure_time(lambda: np.ones(250_000_000).nbytes).wall / 2 for _ in range(4))
    print(f"\nFilling a GB takes {first:.2f} s the first time, and then {last:.2f} s")
    failed = []
    for name in options.names or files:
        print(f"\n## {name}\n", flush=True)
        accepts_sizes = (
            create_size_parser.__name__ in files[name].read_text()
        )  # the others have sizes of their own
        sizes = ["--sizes", *map(str, options.sizes)] if accepts_sizes else []
        if subprocess.call(
            [sys.executable, "-m", f"benchmarks.{name}", *sizes], cwd=BENCHMARK_DIRECTORY.parent
        ):
            failed.append(name)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
