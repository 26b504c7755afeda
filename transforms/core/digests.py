"""Stable digests of JSON data, and slugs of user-defined names."""

import hashlib
import json
import re
from typing import Any


def compute_digest(*data: Any) -> str:
    """Return 16 hex digits of the SHA-256 of `data` as JSON, independent of dictionary key order."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def slugify(name: str) -> str:
    """Return an identifier that file systems, Dagster and MLflow accept; `name` itself if it is valid."""
    slug = re.sub(r"[^a-z0-9_]+", "_", name.lower())[:60]
    return name if slug == name and name else f"{slug.strip('_') or 'x'}_{compute_digest(name)[:6]}"
