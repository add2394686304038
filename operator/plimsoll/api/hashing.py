"""Digests that names and records are made from."""

import hashlib
import json


def short_hash(*parts: object, length: int = 12) -> str:
    """A stable digest of JSON-like values. Workload names and records depend on it never changing."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]
