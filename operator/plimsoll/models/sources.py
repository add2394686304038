"""Where a model's shape comes from: its ConfigMap, else the catalogue, else the Hub."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from plimsoll.errors import ModelNotFoundError, UnsupportedModelError
from plimsoll.models import catalogue, hub
from plimsoll.sizing.architecture.model import ModelShape, with_stated_bytes
from plimsoll.sizing.architecture.reading import shape_from_config

_MAX_CONFIG_BYTES = 32 * 2**20


@dataclass(frozen=True, slots=True)
class ModelQuery:
    """All that decides a shape. The two JSON fields hold a ConfigMap's files, unparsed."""

    id: str
    revision: str = "main"
    config_json: str | None = None
    quant_config_json: str | None = None
    weight_bytes: int | None = None
    kv_bytes_per_token: int | None = None


@dataclass(frozen=True, slots=True)
class ResolvedModel:
    """A shape, and where it came from."""

    shape: ModelShape
    source: Literal["ConfigMap", "Catalogue", "Hub"]


@lru_cache(maxsize=256)
def resolve_locally(query: ModelQuery) -> ResolvedModel | None:
    """The model if it can be had without the network. The catalogue answers for every revision."""
    if query.config_json is not None:
        shape = shape_from_config(
            _parsed("config.json", query.config_json),
            quant_config=_parsed("hf_quant_config.json", query.quant_config_json),
            weight_bytes=query.weight_bytes,
            kv_bytes_per_token=query.kv_bytes_per_token,
        )
        return ResolvedModel(shape, "ConfigMap")
    if listed := catalogue.lookup(query.id):
        return ResolvedModel(
            with_stated_bytes(listed, query.weight_bytes, query.kv_bytes_per_token), "Catalogue"
        )
    return None


def resolve(query: ModelQuery, token: str | None = None) -> ResolvedModel:
    """The model from the first source that has it. May block on the Hub."""
    if local := resolve_locally(query):
        return local
    shape = hub.fetch_shape(
        query.id,
        query.revision,
        token,
        weight_bytes=query.weight_bytes,
        kv_bytes_per_token=query.kv_bytes_per_token,
    )
    return ResolvedModel(shape, "Hub")


def shape_from_file(path: str | Path) -> ModelShape:
    """The model of a config.json, or of a folder that holds one, with any hf_quant_config.json beside it."""
    path = Path(path)
    try:
        if path.is_dir():
            path /= "config.json"
        sidecars = (
            path.with_name(f"{path.stem}.hf_quant_config.json"),
            path.with_name("hf_quant_config.json"),
        )
        quant_config = next((_head(sidecar) for sidecar in sidecars if sidecar.is_file()), None)
        config = _head(path)
    except (OSError, ValueError) as error:
        raise ModelNotFoundError(
            f"cannot read {path} ({error}): give the path of a model's config.json"
        ) from None
    return shape_from_config(
        _parsed(str(path), config), quant_config=_parsed("hf_quant_config.json", quant_config)
    )


def _head(path: Path) -> bytes:
    """Enough to tell that a file is too large: it may be the weights, named by mistake."""
    with path.open("rb") as file:
        return file.read(_MAX_CONFIG_BYTES + 1)


def _parsed(name: str, text: str | bytes | None) -> Any:
    if len(text or "") > _MAX_CONFIG_BYTES:
        raise UnsupportedModelError(
            f"{name} is larger than {_MAX_CONFIG_BYTES // 2**20} MiB: give the file as the model has it"
        )
    try:
        if isinstance(text, str):  # in bytes, json passes over a byte order mark by itself
            text = text.removeprefix("\N{BYTE ORDER MARK}")
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnsupportedModelError(
            f"{name} is not valid JSON ({error}): give the file as the model has it"
        ) from None
