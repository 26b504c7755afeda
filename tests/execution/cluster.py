"""A real Dask scheduler and worker processes, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def start_cluster(directory, workers=2):
    """Its address and its processes, which end with the block."""
    from distributed import Client

    directory.mkdir(exist_ok=True)
    dask, contact, started = str(Path(sys.executable).with_name("dask")), directory / "scheduler.json", []

    def start_process(*arguments):
        with (directory / f"{len(started)}.log").open("w") as log:
            started.append(subprocess.Popen([dask, *arguments, *ON_LOOPBACK], cwd=directory, stderr=log))

    try:
        start_process("scheduler", "--port", "0", "--scheduler-file", str(contact))
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        for _ in range(workers):
            start_process(
                "worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", str(directory)
            )
        with Client(address, set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, timeout=120)
            yield SimpleNamespace(address=address, client=client, scheduler=started[0], workers=started[1:])
    finally:
        for process in started:
            process.kill()
            process.wait()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
