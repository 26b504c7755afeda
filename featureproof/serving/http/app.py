"""`POST /score` and `GET /health`."""

import logging
from typing import Any

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from featureproof.serving.http.authorization import RequestRejectedError, authorize_request
from featureproof.serving.http.reloader import ScorerReloader
from featureproof.serving.json_rows import InvalidFieldError, Record, records_to_frame
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError

MAX_BYTES = 4_000_000
MAX_ROWS = 10_000

_logger = logging.getLogger("featureproof")


def create_app(reloader: ScorerReloader, token: str | None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)
    for error_type in (RequestRejectedError, FeatureproofError):
        app.add_exception_handler(error_type, _render_error)

    @app.post("/score")
    async def post_score(request: Request) -> JSONResponse:
        authorize_request(request.headers, token)
        return JSONResponse(
            await run_in_threadpool(_handle_score_request, reloader, await _read_body(request))
        )

    @app.get("/health")
    async def get_health(request: Request) -> JSONResponse:
        authorize_request(request.headers, token)
        return JSONResponse(reloader.get_health())

    return app


async def _read_body(request: Request) -> bytearray:
    too_large = RequestRejectedError(413, f"The body is over {MAX_BYTES:,} bytes. Send fewer rows at a time.")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise too_large
    except ClientDisconnect:
        raise RequestRejectedError(400, "The body is incomplete: the client disconnected.") from None
    return body


def _handle_score_request(reloader: ScorerReloader, body: bytearray) -> dict[str, Any]:
    try:
        payload = from_json(body)
    except ValueError as error:
        raise RequestRejectedError(400, f"The body is not JSON: {error}.") from None
    if isinstance(payload, dict) and not isinstance(payload.get("rows"), list):
        return _score_records(reloader, [payload])[0]
    rows = payload["rows"] if isinstance(payload, dict) else payload
    if isinstance(payload, dict) and (extra_fields := sorted(payload.keys() - {"rows"})):
        raise RequestRejectedError(
            422, f"{extra_fields[0]}: is not allowed next to `rows`. Put it in each row."
        )
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise RequestRejectedError(
            422, 'rows: send one row as a JSON object, or several as {"rows": [{...}, {...}]}.'
        )
    if len(rows) > MAX_ROWS:
        raise RequestRejectedError(
            413, f"rows: there are {len(rows):,}. Send at most {MAX_ROWS:,} at a time."
        )
    return {"rows": _score_records(reloader, rows) if rows else []}


def _score_records(reloader: ScorerReloader, rows: list[Record]) -> list[dict[str, Any]]:
    loaded, now = reloader.loaded, reloader.clock()
    with loaded.snapshot.state.file.add_error_location():
        batch = loaded.scorer.score_and_log(records_to_frame(rows, loaded.scorer.dataset, now), now)
    columns = {name: values.tolist() for name, values in batch.columns.items()}
    columns["as_of"] = [timestamp.isoformat() for timestamp in batch.scope.rows["as_of"]]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


async def _render_error(_: Request, error: Exception) -> JSONResponse:
    status = (
        error.status
        if isinstance(error, RequestRejectedError)
        else 503
        if isinstance(error, RunFailedError)
        else 422
    )
    if status == 503:
        _logger.error("%s", error)
    location = {"field": error.field, "row": error.row} if isinstance(error, InvalidFieldError) else {}
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": str(error), **location}, status, challenge)
