"""Servers as child processes on loopback, which end with the block that started them."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from featureproof.transforms.core.errors import FeatureproofError, RunFailedError

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 300
STOP_TIMEOUT_SECONDS = 15
LOG_TAIL_LINE_COUNT = 15


@dataclass(frozen=True)
class ServerProcess:
    name: str
    port: int
    process: subprocess.Popen
    log_path: Path

    def is_responding(self, path: str, json_body: str | None = None) -> bool:
        """Whether a GET of `path`, or a POST of `json_body` to it, returns status 200."""
        connection = HTTPConnection(HOST, self.port, timeout=START_TIMEOUT_SECONDS)
        try:
            connection.request(
                "POST" if json_body else "GET", path, json_body, {"Content-Type": "application/json"}
            )
            return connection.getresponse().status == 200
        except OSError, HTTPException:
            return False
        finally:
            connection.close()

    def wait_until_ready(self, path: str) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self.is_responding(path):
            self.require_alive()
            if time.monotonic() > deadline:
                raise self._build_error(f"did not respond within {START_TIMEOUT_SECONDS} seconds")
            time.sleep(0.25)

    def require_alive(self) -> None:
        if self.process.poll() is not None:
            raise self._build_error("stopped")

    def _build_error(self, problem: str) -> RunFailedError:
        lines = self.log_path.read_text(errors="replace").splitlines()[-LOG_TAIL_LINE_COUNT:]
        return RunFailedError("\n".join([f"{self.name} {problem}. The end of {self.log_path}:", *lines]))


def require_free_port(port: int, option: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise FeatureproofError(
            f"{option}: port {port} cannot be used ({os.strerror(error.errno or 0)}). "
            f"Stop the process that uses it, or choose another port, such as {option} {port + 1}."
        ) from None


@contextmanager
def start_server(
    name: str, command: Sequence[str], port: int, directory: Path, environment: Mapping[str, str]
) -> Iterator[ServerProcess]:
    """Run `python -m command` in `directory`, logging to `ui.log`. On exit, stop its process group."""
    log_path = directory / "ui.log"
    with log_path.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *command, "--host", HOST, "--port", str(port)],
            cwd=directory,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield ServerProcess(name, port, process, log_path)
    finally:
        _stop_process_group(process)


def _stop_process_group(process: subprocess.Popen) -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_TIMEOUT_SECONDS)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
