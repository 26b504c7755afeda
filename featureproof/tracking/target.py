"""The location of a project's MLflow, and links into its UI. This module does not import MLflow."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, unquote, urlencode, urlsplit

from featureproof.config.document import YamlDocument
from featureproof.storage.state_directory import StateDirectory
from featureproof.tracking.embedded_store import prepare_embedded_store
from featureproof.transforms.core.digests import compute_digest, slugify
from featureproof.transforms.core.errors import RunFailedError

DEFAULT_PORT = 5000
PORT_SETTING = "mlflow_port"
"""The ledger's setting for the port on which `featureproof ui` last showed the embedded store."""


@dataclass(frozen=True)
class TrackingServer:
    url: str
    """Without the user and password."""
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def from_environment(cls, variable: str) -> TrackingServer:
        try:
            parts = urlsplit(os.environ.get(variable, "").strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or "@" in parts.path + parts.query + parts.fragment:
            raise RunFailedError(
                f"mlflow_env: the environment variable {variable} does not hold an MLflow server's address. "
                "Set it to one such as https://mlflow.example.com, and percent-encode any password in it."
            )
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        return cls(url, *(part and unquote(part) for part in (parts.username, parts.password)))


@dataclass(frozen=True, eq=False)
class TrackingTarget:
    """A project's MLflow. Only two keys of `document` are read, so a rollback works despite other errors."""

    document: YamlDocument
    home: StateDirectory

    @cached_property
    def name(self) -> str:
        """The name of the experiment and registered model: the project's, slugified if it is not URI-safe."""
        name = str(self.document.data.get("name"))
        return name if re.fullmatch(r"\w([\w. -]*\w)?", name) else slugify(name)

    @cached_property
    def server(self) -> TrackingServer | None:
        """`None` for the store in the home, which a replay always uses."""
        variable = self.document.data.get("mlflow_env")
        return (
            TrackingServer.from_environment(str(variable))
            if variable and self.home.mode != "replay"
            else None
        )

    @property
    def cursor_setting(self) -> str:
        """The name of the ledger setting with this target's outbox cursor."""
        return f"mlflow_{compute_digest(self.server and self.server.url, self.name)}"

    def prepare_tracking_uri(self) -> str:
        """Return the URI for MLflow's client, after creating or repairing the embedded store if needed."""
        return self.server.url if self.server else prepare_embedded_store(self.home)

    @property
    def url(self) -> str:
        port = self.home.open_ledger().get_setting(PORT_SETTING) or DEFAULT_PORT
        return self.server.url if self.server else f"http://127.0.0.1:{port}"

    @property
    def has_known_url(self) -> bool:
        """False for an embedded store that `featureproof ui` has never served: `url` has the default port."""
        return bool(self.server or self.home.open_ledger().get_setting(PORT_SETTING))

    def get_model_url(self) -> str:
        return f"{self.url}/{_format_fragment(f'models/{quote(self.name)}')}"

    def get_runs_url(self, experiment: str | None, view: str = "nights", night: str | None = None) -> str:
        """Return a link to the runs of `night`, or else to the saved `view`; without `experiment`, to all."""
        if experiment is None:
            return f"{self.url}/{_format_fragment('experiments')}"
        query = {"searchFilter": f"tags.night = '{night}'"} if night else {"viewStateShareKey": view}
        return f"{self.url}/{_format_fragment(f'experiments/{experiment}/runs', **query)}"


def format_run_link(experiment_id: str, run_id: str) -> str:
    """Return a link for use inside MLflow's UI. It is relative, so it holds on any host and port."""
    return _format_fragment(f"experiments/{experiment_id}/runs/{run_id}")


def _format_fragment(page: str, **query: str) -> str:
    """Without `workflowType`, the UI opens its GenAI pages."""
    return f"#/{page}?{urlencode(query | {'workflowType': 'machine_learning'}, quote_via=quote)}"
