"""What `plimsoll init` can find out about a model."""

import difflib
import re
from dataclasses import dataclass

from plimsoll.api.deployment import ModelSpec
from plimsoll.api.validation import SpecError, parse_spec
from plimsoll.errors import (
    HubUnreachableError,
    ModelGatedError,
    ModelNotFoundError,
    PlimsollError,
    UnsupportedModelError,
)
from plimsoll.models import catalogue, hub
from plimsoll.models.own_token import own_token
from plimsoll.sizing.architecture.model import ModelShape

_HUB_TIMEOUT_SECONDS = 8
_MOST_SUGGESTIONS = 4
# The catalogue does not record gating, and the Hub hides it from a token that may pass.
_GATED_PREFIXES = ("meta-llama/", "google/gemma-2", "google/gemma-3", "google/gemma-7b")


@dataclass(frozen=True, slots=True)
class FoundModel:
    """Without a shape, `notes` say why."""

    id: str
    shape: ModelShape | None
    is_gated: bool = False
    notes: tuple[str, ...] = ()


def find_model(given: str) -> FoundModel:
    """From the catalogue, else the Hub. Only a model that is known not to exist is refused."""
    model_id = given.strip().removeprefix("https://huggingface.co/").rstrip("/")
    model_id = next((each for each in catalogue.model_ids() if each.lower() == model_id.lower()), model_id)
    try:
        parse_spec(ModelSpec, {"id": model_id})
    except SpecError:
        raise PlimsollError(f"{given!r:.120} is not a model id: write owner/name.{_near(model_id)}") from None
    is_gated = model_id.lower().startswith(_GATED_PREFIXES)
    unknown = "so the model's context and task are not filled in"
    try:
        shape = catalogue.lookup(model_id) or hub.fetch_shape(
            model_id, token=own_token(), timeout_seconds=_HUB_TIMEOUT_SECONDS
        )
    except ModelNotFoundError as error:
        raise ModelNotFoundError(f"{error.without_guess}.{_near(model_id)}") from None
    except HubUnreachableError:
        note = f"{model_id} is not in the catalogue and the Hub could not be reached, {unknown}."
        return FoundModel(model_id, None, is_gated, (note + _near(model_id),))
    except ModelGatedError:
        note = f"{model_id} is gated, {unknown}. Set HF_TOKEN to a token that may read it."
        return FoundModel(model_id, None, True, (note,))
    except UnsupportedModelError as error:
        return FoundModel(model_id, None, is_gated, (f"{model_id} cannot be sized as it is: {error}",))
    note = f"{model_id} ships code that vLLM may need to run: read it, then uncomment trustRemoteCode."
    return FoundModel(model_id, shape, is_gated, (note,) * shape.needs_remote_code)


def _near(model_id: str) -> str:
    """Ids that hold every word typed come first, then those that are spelt alike."""
    typed = model_id.lower()[:200].rpartition("/")[2]
    words = re.findall(r"[a-z0-9.]+", typed)
    names = {each.lower().partition("/")[2]: each for each in catalogue.model_ids()}
    holding = [name for name in names if words and all(word in name for word in words)]
    close = difflib.get_close_matches(typed, holding or names, _MOST_SUGGESTIONS, 0 if holding else 0.7)
    return f" Did you mean {' or '.join(names[each] for each in close)}?" if close else ""
