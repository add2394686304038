"""Where a model's shape comes from: its ConfigMap, else the catalogue, else the Hub."""

import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from plimsoll.errors import ModelNotFoundError, UnsupportedModelError
from plimsoll.models import catalogue, hub
from plimsoll.models.limits import MOST_BYTES, Reading
from plimsoll.sizing.architecture.model import ModelShape, with_stated_bytes
from plimsoll.sizing.architecture.reading import shape_from_config

_QUANTIZED_NAME = re.compile(
    r"(?i)(?<![a-z0-9])((?:nv|mx)?fp[48]|awq|gptq|int[48]|w[48]a(?:4|8|16))(?![a-z0-9])"
)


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


def resolve_locally(query: ModelQuery) -> ResolvedModel | None:
    """The model if it can be had without the network. The catalogue answers for every revision."""
    if isinstance(found := _remembered(query), str):
        raise UnsupportedModelError(found)
    return found


@lru_cache(maxsize=256)
def _remembered(query: ModelQuery) -> ResolvedModel | str | None:
    """A refusal's words too, or each reconcile would read a bad config again."""
    try:
        return _local(query)
    except UnsupportedModelError as error:
        return str(error)


def _local(query: ModelQuery) -> ResolvedModel | None:
    if query.config_json is not None:
        shape = shape_from_config(
            _parsed("config.json", query.config_json),
            quant_config=_parsed("hf_quant_config.json", query.quant_config_json),
            weight_bytes=query.weight_bytes,
            kv_bytes_per_token=query.kv_bytes_per_token,
        )
        return ResolvedModel(_as_named(query, shape), "ConfigMap")
    if listed := catalogue.lookup(query.id):
        return ResolvedModel(
            with_stated_bytes(listed, query.weight_bytes, query.kv_bytes_per_token), "Catalogue"
        )
    return None


def _as_named(query: ModelQuery, shape: ModelShape) -> ModelShape:
    """Some checkpoints state their format only in a second file, and then only the name gives it away."""
    named = _QUANTIZED_NAME.search(query.id.rpartition("/")[2])
    if not named or shape.is_quantized or query.weight_bytes or query.quant_config_json is not None:
        return shape
    listed = catalogue.lookup(query.id)
    if listed and listed.is_quantized and listed.parameters == shape.parameters:
        as_configured = replace(listed, max_context=shape.max_context, rotary_values=shape.rotary_values)
        return with_stated_bytes(as_configured, None, query.kv_bytes_per_token)
    raise UnsupportedModelError(
        f"the name {query.id} says {named[1]}, but its config.json describes 16-bit weights: add the model's "
        "hf_quant_config.json to the ConfigMap under that key, or state spec.model.weightBytes"
    )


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
        return file.read(MOST_BYTES + 1)


def _parsed(name: str, text: str | bytes | None) -> Any:
    Reading().count(name, text or "")
    try:
        if isinstance(text, str):  # in bytes, json passes over a byte order mark by itself
            text = text.removeprefix("\N{BYTE ORDER MARK}")
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnsupportedModelError(
            f"{name} is not valid JSON ({error}): give the file as the model has it"
        ) from None
