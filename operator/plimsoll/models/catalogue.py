"""Popular models, shipped with the package so that gated ones and closed networks need no Hub."""

import difflib
import json
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

from plimsoll.sizing.architecture.model import ModelShape, shape_from_json


@cache
def _entries() -> dict[str, tuple[str, Any]]:
    """Each lower-cased id's proper spelling and stored shape. tools/build_catalogue.py writes the file."""
    text = resources.files(__package__).joinpath("catalogue.json").read_text(encoding="utf-8")
    models = json.loads(text)["models"]
    return {model_id.lower(): (model_id, entry["shape"]) for entry in models for model_id in entry["ids"]}


def lookup(model_id: str) -> ModelShape | None:
    """The shape of `model_id`, in any case, if the catalogue has it."""
    entry = _entries().get(model_id.lower())
    return shape_from_json(json.dumps(entry[1])) if entry else None


def model_ids() -> tuple[str, ...]:
    """Every id in the catalogue, as the Hub spells it."""
    return tuple(model_id for model_id, _ in _entries().values())


def traits(shape: ModelShape) -> list[str]:
    """What a search can ask for besides the id."""
    return [shape.task, *["moe"] * shape.is_moe, *["multimodal"] * bool(shape.towers)]


def search(words: Sequence[str]) -> dict[str, ModelShape]:
    """The models whose id or traits hold every word, in any case."""
    wanted = " ".join(words).lower().split()
    shapes = ((each, lookup(each)) for each in sorted(model_ids(), key=str.lower))
    return {
        model_id: shape
        for model_id, shape in shapes
        if shape and all(word in " ".join([model_id.lower(), *traits(shape)]) for word in wanted)
    }


def closest_id(model_id: str) -> str | None:
    """The catalogue's id that `model_id` may be a slip for, with or without its owner."""
    owned = "/" in model_id
    names = {key if owned else key.partition("/")[2]: proper for key, (proper, _) in _entries().items()}
    close = difflib.get_close_matches(model_id.lower()[:200], names, n=1, cutoff=0.75)
    return names[close[0]] if close else None
