"""The command line may use its user's Hub token."""

import os

from plimsoll.models.sources import ModelQuery, ResolvedModel, resolve


def own_token() -> str | None:
    """Without one, the Hub's library falls back on a stored login."""
    return os.environ.get("HF_TOKEN")


def resolve_with_own_token(query: ModelQuery) -> ResolvedModel:
    """From the catalogue, else the Hub."""
    return resolve(query, own_token())
