"""Request authorization: by bearer token or, if no token is set, for local non-browser clients only."""

import ipaddress
from collections.abc import Mapping
from secrets import compare_digest
from urllib.parse import urlsplit

from featureproof.transforms.core.errors import FeatureproofError

TOKEN_VARIABLE = "FEATUREPROOF_TOKEN"
MIN_TOKEN_LENGTH = 16


class RequestRejectedError(Exception):
    """A request that is answered with the HTTP error `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def get_required_token(host: str, environment: Mapping[str, str]) -> str | None:
    """Return the token that callers must send, if any. Raises if `host` is not loopback and none is set."""
    token = environment.get(TOKEN_VARIABLE, "").strip()
    hint = f"Set {TOKEN_VARIABLE} to the output of `openssl rand -hex 32`"
    if not token and not is_loopback(host):
        raise FeatureproofError(
            f'--host is "{host}", which other machines may reach, and there is no token. {hint}, '
            "or serve on 127.0.0.1."
        )
    if token and len(token) < MIN_TOKEN_LENGTH:
        raise FeatureproofError(f"{TOKEN_VARIABLE} has fewer than {MIN_TOKEN_LENGTH} characters. {hint}.")
    return token or None


def authorize_request(headers: Mapping[str, str], token: str | None) -> None:
    """Raise `RequestRejectedError` unless `headers` authorize the request."""
    if token:
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(
            credentials.strip().encode("latin-1"), token.encode()
        ):
            raise RequestRejectedError(
                401, "Authorization: send the server's token, as `Authorization: Bearer TOKEN`."
            )
        return
    # A web page can make a browser call loopback, directly or through DNS rebinding.
    if not is_loopback(_parse_hostname(headers.get("host", ""))):
        raise RequestRejectedError(
            403, f"Host: call this server as localhost or 127.0.0.1, or set {TOKEN_VARIABLE}."
        )
    if "origin" in headers:
        raise RequestRejectedError(403, "Origin: web pages may not call this server.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _parse_hostname(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
