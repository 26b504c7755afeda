"""The Dagster component that adds a project from a `defs.yaml`."""

from typing import Literal

import dagster as dg

from featureproof.orchestration.jobs import build_definitions


class FeatureproofComponent(dg.Component, dg.Model, dg.Resolvable):
    """A featureproof project: its assets, nightly job and schedule.

    The attributes are the parameters of `build_definitions`. Relative paths start at the directory of
    `defs.yaml`, and asset keys are written like `dbt/orders`.
    """

    path: str = "featureproof.yaml"
    key_prefix: str | None = None
    table_assets: dict[str, str | list[str]] | None = None
    home: str | None = None
    executor: Literal["in_process", "multiprocess"] = "in_process"
    webserver_url: str | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(
            context.path / self.path,
            key_prefix=self.key_prefix,
            table_assets=self.table_assets,
            home=context.path / self.home if self.home else None,
            executor=dg.multiprocess_executor if self.executor == "multiprocess" else None,
            webserver_url=self.webserver_url,
        )
