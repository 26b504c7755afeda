"""Asset keys, which are derived from step names."""

import re

import dagster as dg

from featureproof.transforms.core.digests import compute_digest, slugify

TABLE_PREFIX = "tables"
MAX_NAME_LENGTH = 60


def get_asset_key(step_name: str) -> dg.AssetKey:
    """Return the key of `step_name`. Characters outside ASCII are kept, so that the name stays readable."""
    prefix, _, name = step_name.partition("/")
    if name.isascii():
        return get_ascii_key(step_name)
    printable = "".join(character if character.isprintable() else "_" for character in name)
    # ASCII punctuation has a meaning in Dagster's URLs and in its selection syntax.
    slug = re.sub(r"[^A-Za-z0-9_\x80-\U0010ffff]+", "_", printable)[:MAX_NAME_LENGTH]
    return dg.AssetKey([prefix, name if slug == name else f"{slug.strip('_')}_{compute_digest(name)[:6]}"])


def get_ascii_key(step_name: str) -> dg.AssetKey:
    """Return a key from which Dagster can derive op, input and output names, which must be ASCII."""
    prefix, separator, name = step_name.partition("/")
    return dg.AssetKey([prefix, slugify(name)] if separator else prefix)
