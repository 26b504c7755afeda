"""HTTP basic authentication for an MLflow server, as a `mlflow.request_auth_provider` plugin.

MLflow otherwise reads credentials from environment variables, which every child process inherits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mlflow.tracking.request_auth.abstract_request_auth_provider import RequestAuthProvider

PROVIDER_NAME = "featureproof"
"""The value of `MLFLOW_TRACKING_AUTH` that selects the plugin."""

_credentials: ContextVar[tuple[bytes, bytes] | None] = ContextVar("mlflow_credentials", default=None)


class BasicAuthProvider(RequestAuthProvider):
    def get_name(self) -> str:
        return PROVIDER_NAME

    def get_auth(self) -> tuple[bytes, bytes] | None:
        """Return the `auth` argument for `requests`, which would encode `str` credentials as Latin-1."""
        return _credentials.get()


@contextmanager
def use_credentials(user: str | None, password: str | None) -> Iterator[None]:
    """Make the plugin send `user` and `password` with MLflow's requests in this context."""
    with _credentials.set((user.encode(), (password or "").encode()) if user else None):
        yield
