"""The uvicorn server, its socket and its reloader thread."""

import gc
import socket
import sys
from collections.abc import Callable
from importlib import import_module
from threading import Event, Thread

import uvicorn

from featureproof.serving.change_detection import ChangeDetector
from featureproof.serving.http.app import create_app
from featureproof.serving.http.reloader import ScorerReloader
from featureproof.storage.prediction_log import PredictionLog
from featureproof.transforms.core.errors import FeatureproofError


def run_server(
    detector: ChangeDetector,
    host: str,
    port: int,
    token: str | None,
    refresh_interval: int,
    announce: Callable[[str], None],
) -> None:
    """Serve until interrupted. `announce` is called with the URL once the socket is listening."""
    with bind_socket(host, port) as listener:
        if any(table.checks for table in detector.take_snapshot().state.file.config.tables.values()):
            import_module("great_expectations")  # at startup, so that the first reload delays no request
        gc.freeze()  # otherwise each full collection traverses every imported library during a request
        reloader, stop = ScorerReloader(detector, refresh_interval), Event()
        # A request releases the GIL hundreds of times, and during a reload waits this long to reacquire it.
        sys.setswitchinterval(0.0005)
        config = uvicorn.Config(create_app(reloader, token), log_level="warning", lifespan="off", ws="none")
        with PredictionLog(detector.home.prediction_log_path).hold_open():
            Thread(target=reloader.poll_for_changes, args=[stop], daemon=True).start()
            listener.listen()
            announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            try:
                uvicorn.Server(config).run([listener])
            finally:
                stop.set()


def bind_socket(host: str, port: int) -> socket.socket:
    # asyncio turns off Nagle's algorithm only for a socket that names its protocol.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise FeatureproofError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Choose another --port or --host."
        ) from None
    return listener
