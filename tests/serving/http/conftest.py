import json
import shutil
import threading
from http.client import HTTPConnection

import pytest
import uvicorn

from featureproof.serving.change_detection import ChangeDetector
from featureproof.serving.http.app import create_app
from featureproof.serving.http.reloader import ScorerReloader
from featureproof.serving.http.server import bind_socket
from featureproof.storage.prediction_log import PredictionLog
from featureproof.transforms.core.durations import SECOND
from tests.shop import HABIT, Shop, get_timestamp


@pytest.fixture(scope="package")
def _trained_shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("trained"))
    shop.config["candidates"] = {"habit": HABIT}
    shop.config["experiment"]["design"] = "split"
    shop.run_night(60)
    return shop


@pytest.fixture
def trained_shop(_trained_shop, shop):
    """A shop after night 60, with a split test of `habit` running."""
    shutil.copytree(_trained_shop.directory, shop.directory, dirs_exist_ok=True)
    shop.config = json.loads(shop.path.read_text())
    return shop


class Server:
    """The real app on a loopback port. Tests set `now` and call `poll` as the reloader thread would."""

    def __init__(self, shop, token):
        self.now = get_timestamp(60, 12)
        detector = ChangeDetector(shop.path, None, lambda: self.now)
        self.reloader, self.log = (
            ScorerReloader(detector, 60 * SECOND),
            PredictionLog(detector.home.prediction_log_path),
        )
        self.listener = bind_socket("127.0.0.1", 0)
        self.listener.listen()
        self.port = self.listener.getsockname()[1]
        self.uvicorn = uvicorn.Server(uvicorn.Config(create_app(self.reloader, token), log_config=None))

    def poll(self, poll_count=2):
        for _ in range(poll_count):
            self.now += SECOND
            self.reloader.reload_if_changed()
        return self.send_request("/health")[1]

    def send_request(self, path, body=None, headers=()):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        encoded_body = json.dumps(body) if isinstance(body, dict | list) else body
        try:
            connection.request("GET" if body is None else "POST", path, encoded_body, dict(headers))
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()

    def score(self, body):
        status, response_body = self.send_request("/score", body)
        assert status == 200, response_body
        return response_body


@pytest.fixture
def start_server(request):
    def start_server(shop, token=None):
        server = Server(shop, token)

        def run_server():
            with server.log.hold_open():
                opened.set()
                server.uvicorn.run([server.listener])

        def stop_server():
            server.uvicorn.should_exit = True
            thread.join()

        opened, thread = threading.Event(), threading.Thread(target=run_server)
        thread.start()
        request.addfinalizer(stop_server)
        assert opened.wait(60)
        return server

    return start_server
