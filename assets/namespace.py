"""The names of one project's Dagster definitions, which must not collide with a host's or another's."""

import re
from dataclasses import dataclass

import dagster as dg

from featureproof.assets.keys import get_ascii_key, get_asset_key
from featureproof.transforms.core.errors import FeatureproofError


@dataclass(frozen=True)
class Namespace:
    key_prefix: str | None = None

    def __post_init__(self) -> None:
        prefix = self.key_prefix
        if prefix is not None and not (isinstance(prefix, str) and re.fullmatch(r"\w+", prefix, re.ASCII)):
            raise FeatureproofError(
                f"key_prefix={prefix!r} is not a valid Dagster name. "
                'Use only ASCII letters, digits and underscores, as in "churn".'
            )

    @property
    def job_name(self) -> str:
        return self.prefix_name("nightly")

    @property
    def resource_key(self) -> str:
        return self.prefix_name("night")

    def prefix_name(self, name: str) -> str:
        return f"{self.key_prefix}_{name}" if self.key_prefix else name

    def prefix_key(self, key: dg.AssetKey) -> dg.AssetKey:
        return dg.AssetKey([self.key_prefix, *key.path]) if self.key_prefix else key

    def get_asset_key(self, step_name: str) -> dg.AssetKey:
        return self.prefix_key(get_asset_key(step_name))

    def get_ascii_key(self, step_name: str) -> dg.AssetKey:
        return self.prefix_key(get_ascii_key(step_name))

    def get_op_name(self, step_name: str) -> str:
        return "__".join(self.get_ascii_key(step_name).path)
