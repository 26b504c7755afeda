"""The server's responses, logging and request validation."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pandas as pd
import pytest

from featureproof.serving.http.app import MAX_BYTES, MAX_ROWS
from featureproof.serving.http.authorization import get_required_token
from featureproof.storage.prediction_log import SCORE, PredictionLog
from featureproof.transforms.core.errors import FeatureproofError
from tests.shop import get_date

TOKEN = "a-token-made-up-for-this-test"
ROW = {"customer_id": 7}


def test_a_row_and_a_batch_get_the_scores_of_the_python_api(trained_shop, start_server):
    server = start_server(trained_shop)
    rows = [{"customer_id": key, "as_of": f"{get_date(60)}T08:00"} for key in range(40)]

    batch = pd.DataFrame(server.score({"rows": rows})["rows"])

    expected = trained_shop.load_project(60).score(pd.DataFrame(rows))
    names = ["score", "arm", "model_version"]
    assert batch[names].to_dict("list") == expected[names].to_dict("list")
    assert set(batch.arm) == {"champion", "challenger"}
    assert server.score(rows[7] | {"customer_id": "7", "note": {"unread": []}}) == batch.iloc[7].to_dict()
    assert server.score(ROW)["as_of"] == f"{get_date(60)}T12:00:00+00:00"
    assert server.score([]) == {"rows": []}


def test_concurrent_requests_with_mixed_key_types_are_logged_and_analyzed(trained_shop, start_server):
    server = start_server(trained_shop)
    keys = [[key, str(key), float(key)][key % 3] for key in range(60)] + ["stranger", 2**70, True]

    with ThreadPoolExecutor(8) as pool:
        response_bodies = list(
            pool.map(lambda key: server.score({"customer_id": key, "as_of": f"{get_date(60)} 02:00"}), keys)
        )

    assert sorted(server.log.read_scores(1)[SCORE]) == sorted(body["score"] for body in response_bodies)
    result = trained_shop.run_night(64)
    assert result.verdicts[0].decision.state == "testing"
    assert all(skew["share"] == 0 for skew in result.skew.values())


def test_invalid_request_reports_its_field_and_logs_nothing(trained_shop, start_server):
    server = start_server(trained_shop)
    invalid_last_row = [ROW, ROW, ROW | {"as_of": str(get_date(3))}, ROW | {"as_of": "soon"}]
    for body, field, row in [
        ({}, "customer_id", 0),
        ({"customer_id": None}, "customer_id", 0),
        ({"customer_id": [7]}, "customer_id", 0),
        ({"customer_id": "7" * 5000}, "customer_id", 0),
        ('{"customer_id": NaN}', "customer_id", 0),
        ({"rows": [ROW, {"as_of": str(get_date(60))}]}, "customer_id", 1),
        (ROW | {"asOf": str(get_date(3))}, "asOf", 0),
        (ROW | {"as_of": 12}, "as_of", 0),
        (ROW | {"as_of": ""}, "as_of", 0),
        (ROW | {"as_of": "9999-12-31"}, "as_of", 0),
        (invalid_last_row, "as_of", 3),
    ]:
        status, response_body = server.send_request("/score", body)
        assert (status, response_body["field"], response_body["row"]) == (422, field, row), body
        assert response_body["error"].startswith(f"{field}: ")
    for body, expected, message in [
        ("{", 400, "not JSON"),
        (b"\xff", 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        ("7", 422, "rows:"),
        ([7], 422, "rows:"),
        ({"rows": [ROW], "as_of": str(get_date(3))}, 422, "as_of:"),
        ([ROW] * (MAX_ROWS + 1), 413, "at most 10,000"),
    ]:
        status, response_body = server.send_request("/score", body)
        assert status == expected and message in response_body["error"]
    # The body is never sent, so the rejection cannot depend on reading it.
    assert server.send_request("/score", b"", {"Content-Length": str(MAX_BYTES + 1)})[0] == 413
    assert server.send_request("/score", iter([b" " * (MAX_BYTES + 1)]))[0] == 413
    assert server.log.read_scores(1).empty


def test_row_columns_are_cast_to_their_table_types(shop, start_server):
    shop.config["tables"]["orders"]["columns"] = {"doubled": "amount * 2", "hour": "hour(ordered_at)"}
    shop.config["question"]["rows"] = {"table": "orders", "as_of": "ordered_at"}
    shop.config["features"] = {name: {"kind": "column", "of": f"row.{name}"} for name in ("doubled", "hour")}
    shop.config["candidates"] = {}
    shop.run_night(60)
    server, row = start_server(shop), ROW | {"amount": 30, "ordered_at": f"{get_date(59)} 09:30"}

    response_body = server.score(row)

    assert response_body["as_of"] == f"{get_date(59)}T09:30:00+00:00"
    assert (
        response_body["score"]
        == shop.load_project(60).score(pd.DataFrame([row]).astype({"ordered_at": "M8[us]"})).score[0]
    )
    assert server.score(row | {"amount": "30.0"}) == response_body
    assert server.score(ROW | {"amount": None})["as_of"] == f"{get_date(60)}T12:00:00+00:00"
    for body, field in [
        (ROW, "amount"),
        (row | {"amount": "lots"}, "amount"),
        (row | {"ordered_at": "x"}, "ordered_at"),
    ]:
        assert server.send_request("/score", body)[1]["field"] == field
    assert server.send_request("/score", row | {"ordered_at": None})[0] == 422


def test_without_a_token_only_loopback_hosts_without_origin_are_authorized(trained_shop, start_server):
    server = start_server(trained_shop)

    for headers in [
        {"Host": "shop.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "https://shop.example"},
    ]:
        assert (
            server.send_request("/score", ROW, headers)[0]
            == server.send_request("/health", None, headers)[0]
            == 403
        )
    assert server.log.read_scores(1).empty
    assert {
        server.send_request("/score", ROW, {"Host": name})[0] for name in ("localhost:80", "[::1]:80")
    } == {200}
    assert {server.send_request(path)[0] for path in ("/docs", "/redoc", "/openapi.json")} == {404}


def test_configured_token_is_required_on_every_request(trained_shop, start_server):
    server = start_server(trained_shop, TOKEN)

    for authorization in ["", "Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"]:
        headers = {"Authorization": authorization}
        assert (
            server.send_request("/score", ROW, headers)[0]
            == server.send_request("/health", None, headers)[0]
            == 401
        )
    assert (
        server.send_request("/score", ROW, {"Authorization": f"Bearer {TOKEN}", "Host": "shop.example"})[0]
        == 200
    )


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1", "shop.example"])
def test_non_loopback_host_requires_a_token(host):
    with pytest.raises(FeatureproofError, match="there is no token"):
        get_required_token(host, {"FEATUREPROOF_TOKEN": " "})
    with pytest.raises(FeatureproofError, match="fewer than 16"):
        get_required_token(host, {"FEATUREPROOF_TOKEN": "short"})
    assert get_required_token(host, {"FEATUREPROOF_TOKEN": TOKEN}) == TOKEN


def test_serve_command_logs_scores_that_survive_sigkill(trained_shop):
    environment = os.environ | {"FEATUREPROOF_TOKEN": TOKEN}
    command = trained_shop.build_command("serve", trained_shop.path, "--port", 0)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Scoring at http://127.0.0.1:")
            port = int(line.rpartition(":")[2].partition("/")[0])
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("POST", "/score", json.dumps(ROW), {"Authorization": f"Bearer {TOKEN}"})
            response_body = json.loads(connection.getresponse().read())
            connection.close()
        finally:
            process.kill()

    assert PredictionLog(trained_shop.load_project().home.prediction_log_path).read_scores(1)[
        SCORE
    ].tolist() == [response_body["score"]]
