"""Reading a config.json that anyone may have written."""

from collections.abc import Mapping
from typing import Any

from plimsoll.errors import UnsupportedModelError

_LARGEST = 2**31
_MOST_ITEMS = 4096

# Families name the same dimension differently. The first spelling that is present wins.
_SPELLINGS = {
    "hidden_size": ("n_embd", "n_embed", "d_model"),
    "num_hidden_layers": ("n_layer", "num_layers"),
    "num_attention_heads": ("n_head",),
    "num_key_value_heads": ("num_kv_heads", "multi_query_group_num", "num_attention_groups"),
    "head_dim": ("attention_head_dim", "kv_channels"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size"),
    "vocab_size": ("padded_vocab_size",),
    "num_experts": ("num_local_experts", "n_routed_experts", "moe_num_experts"),
    "num_experts_per_tok": (
        "experts_per_token",
        "top_k_experts",
        "moe_k",
        "num_experts_per_token",
        "moe_top_k",
    ),
    "moe_intermediate_size": ("expert_intermediate_size",),
    "n_shared_experts": ("moe_num_shared_experts", "num_shared_experts"),
    "first_k_dense_replace": ("moe_layer_start_index", "num_dense_layers"),
    "moe_latent_size": ("routed_expert_hidden_size",),
    "attn_output_gate": ("attention_output_gate",),
    "shared_expert_intermediate_size": (
        "moe_shared_expert_intermediate_size",
        "shared_intermediate_size",
        "share_expert_dim",
    ),
    "num_nextn_predict_layers": ("mtp_num_hidden_layers",),
    "dtype": ("torch_dtype",),
}


class Fields:
    """A JSON object whose values are checked as they are read. Absent keys take `defaults`."""

    def __init__(self, values: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> None:
        self.values = values
        self._defaults = defaults or {}

    def raw(self, key: str) -> Any:
        """The value under any spelling of `key`. An explicit null is None, not the default."""
        present = [self.values[name] for name in (key, *_SPELLINGS.get(key, ())) if name in self.values]
        if not present:
            return self._defaults.get(key)
        return next((value for value in present if value is not None), None)

    def count(self, key: str, default: int = 0) -> int:
        """A whole number that may be zero."""
        value = self.raw(key)
        if value is None:
            return default
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise wrong(key, value, "a whole number")
        if not 0 <= value <= _LARGEST or value != int(value):
            raise wrong(key, value, f"a whole number from 0 to {_LARGEST}")
        return int(value)

    def size(self, key: str, default: int = 0) -> int:
        """A positive whole number, required unless there is a default."""
        if value := self.count(key) or default:
            return value
        raise UnsupportedModelError(
            f"config.json gives no positive {key}: check that it is the model's whole config.json"
        )

    def number(self, key: str, default: float) -> float:
        """A positive number."""
        value = self.raw(key)
        if value is None:
            return default
        if not isinstance(value, int | float) or not 0 < value <= _LARGEST:
            raise wrong(key, value, "a positive number")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        """A switch."""
        value = self.raw(key)
        return default if value is None else bool(value)

    def text(self, key: str) -> str:
        """A string; empty when absent."""
        value = self.raw(key)
        if value is not None and not isinstance(value, str):
            raise wrong(key, value, "a string")
        return value or ""

    def items(self, key: str, most: float = _MOST_ITEMS) -> list[Any]:
        """A list; empty when absent. Most are read again for each layer, so they are short."""
        value = self.raw(key)
        if value is not None and not isinstance(value, list | tuple):
            raise wrong(key, value, "a list")
        if value and len(value) > most:
            raise wrong(key, f"{len(value):,} entries long", f"a list of at most {most:,}")
        return list(value or ())

    def section(self, key: str) -> "Fields":
        """A nested object; empty when absent."""
        return as_fields(key, self.raw(key))

    def under(self, values: Mapping[str, Any]) -> "Fields":
        """These fields, with `values` in the place of theirs."""
        return Fields({**self.values, **values}, self._defaults) if values else self

    def per_layer(self, key: str, layer: int) -> Any:
        """One layer's entry in a list that has one for each; None when there is no list."""
        entries = self.items(key)
        if entries and layer >= len(entries):
            raise wrong(key, f"{len(entries)} entries long", "one entry for each layer")
        return entries[layer] if entries else None


def as_fields(key: str, value: Any) -> Fields:
    """`value`, which was found under `key`, as an object."""
    if value is not None and not isinstance(value, Mapping):
        raise wrong(key, value, "an object")
    return Fields(value or {})


def wrong(key: str, value: Any, expected: str) -> UnsupportedModelError:
    """The error for a value that no model has."""
    return UnsupportedModelError(
        f"config.json has {key} = {value!r:.60}, where {expected} belongs: correct it"
    )


def unknown(
    what: str, fields: str = "spec.model.weightBytes and spec.model.kvBytesPerToken"
) -> UnsupportedModelError:
    """The error for something that may be valid, but that we cannot size."""
    return UnsupportedModelError(f"{what:.200} is not one that Plimsoll can size: state {fields} to go on")
