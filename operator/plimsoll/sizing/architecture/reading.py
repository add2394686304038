"""Putting a shape together from a config's family, layers, towers and quantization."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from plimsoll.errors import UnsupportedModelError
from plimsoll.sizing.architecture.families import (
    FAMILIES,
    GUESS,
    LATENT_GUESS,
    NESTED_DIMENSIONS,
    Family,
    family_of_class,
)
from plimsoll.sizing.architecture.family_layers import LAYOUTS, draft_blocks, vector_parameters
from plimsoll.sizing.architecture.fields import Fields, unknown, wrong
from plimsoll.sizing.architecture.formats import MXFP4
from plimsoll.sizing.architecture.layers import Attention, CompressedAttention, LayerGroup
from plimsoll.sizing.architecture.model import ModelShape, Task, with_stated_bytes, with_weight_dtype
from plimsoll.sizing.architecture.modules import names_in
from plimsoll.sizing.architecture.quantization import Quantization, read_quantization
from plimsoll.sizing.architecture.towers import WRAPPERS, read_towers

_MOST_LAYERS, _MOST_KEYS = 1024, 2048
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
# Under these, max_position_embeddings is already the extended length.
_SCALED_ROPE_TYPES = ("default", "mrope", "su", "longrope", "llama3", "yarn", "deepseek_yarn")
_GENERATING_SUFFIXES = ("LMHeadModel", "ChatModel", "ChatGLMModel")


def shape_from_config(
    config: Mapping[str, Any],
    *,
    quant_config: Mapping[str, Any] | None = None,
    weight_bytes: int | None = None,
    kv_bytes_per_token: int | None = None,
) -> ModelShape:
    """The model that `config` describes; `quant_config` is its hf_quant_config.json, if it has one.

    Stated figures win over calculated ones. With both, an unknown architecture is sized from them alone.
    """
    for name, document in (("config.json", config), ("hf_quant_config.json", quant_config or {})):
        if not isinstance(document, Mapping):
            raise UnsupportedModelError(f"{name} is not a JSON object: give the file as the model has it")
    outer = Fields(config)
    if outer.raw("speculators_model_type"):  # a draft model, which keeps its layer's config inside
        outer = outer.section("transformer_layer_config")
    unknown_scheme = False
    try:
        quantization = read_quantization(_scheme(outer, Fields(quant_config or {})), _stated_layers(outer))
    except UnsupportedModelError:
        if weight_bytes is None:
            raise
        quantization, unknown_scheme = Quantization(), True
    try:
        shape = _known_shape(outer, quantization)
    except UnsupportedModelError:
        if weight_bytes is None or kv_bytes_per_token is None:
            raise
        shape = _guessed_shape(outer, quantization)
    if unknown_scheme and weight_bytes:
        # Were it left as BF16, it would be offered for quantizing again.
        shape = with_weight_dtype(shape, "int4" if weight_bytes < shape.parameters else "int8")
        shape = replace(shape, checkpoint_bytes=shape.weight_bytes)
    return with_stated_bytes(shape, weight_bytes, kv_bytes_per_token)


def _text_section(outer: Fields) -> Fields:
    return next((outer.section(key) for key in _TEXT_SECTIONS if outer.raw(key)), outer)


def _stated_layers(outer: Fields) -> int:
    """The most that any part of the config speaks of, before any is checked."""
    places = (outer, _text_section(outer))
    stated = (place.raw(key) for place in places for key in ("num_hidden_layers", "layers_block_type"))
    counts = (len(each) if isinstance(each, list) else each for each in stated)
    return int(
        max(
            (each for each in counts if isinstance(each, int | float) and each <= _MOST_LAYERS and each > 0),
            default=0,
        )
    )


def _scheme(outer: Fields, sidecar: Fields) -> Fields:
    """vLLM reads hf_quant_config.json only when config.json is silent."""
    places = (outer, _text_section(outer))
    keys = ("quantization_config", "compression_config")
    return next((place.section(key) for place in places for key in keys if place.raw(key)), sidecar)


def _architecture(outer: Fields) -> str:
    return str(next(iter(outer.items("architectures")), ""))


def _known_shape(outer: Fields, quantization: Quantization) -> ModelShape:
    name = outer.text("model_type")
    if not name:
        raise UnsupportedModelError(
            "config.json has no model_type: give the model's Transformers config.json"
        )
    wrapper = WRAPPERS.get(name)
    text = _text_section(outer) if wrapper else outer
    if wrapper:
        name = text.text("model_type")
        name = wrapper.text_family if name in ("", outer.text("model_type")) else name
    if name in FAMILIES:
        family = FAMILIES[name]
    elif parent := family_of_class(_architecture(text)):
        name, family = parent, replace(FAMILIES[parent], remote_code=True)
    else:
        raise unknown(f"the architecture {_architecture(outer) or name} (model_type {name!r})")
    dimensions = NESTED_DIMENSIONS.get(name, {}) if wrapper else {}
    text = Fields(text.values, {**dimensions, **family.defaults})
    # A fork may keep its parent's model_type.
    for key, expected in (("num_experts", family.sparse), ("kv_lora_rank", family.latent)):
        if text.raw(key) and not expected:
            raise unknown(f"the architecture {_architecture(outer) or name} (a {name} with {key})")
    if text.text("expert_dtype") == "fp4" and quantization.default.block:
        quantization = replace(quantization, experts=MXFP4)
    shape = _language_model(name, family, outer, text, quantization)
    remote_code = family.remote_code or bool(wrapper and wrapper.remote_code)
    shape = replace(
        shape,
        towers=read_towers(outer, wrapper, shape.hidden_size) if wrapper else (),
        needs_remote_code=remote_code and bool(outer.raw("auto_map")),
    )
    return replace(
        shape, checkpoint_bytes=_checkpoint_bytes(shape, outer.text("dtype") or text.text("dtype"))
    )


def _guessed_shape(outer: Fields, quantization: Quantization) -> ModelShape:
    """A plain decoder with whatever dimensions the config shows. Stated bytes then scale it."""
    found = _text_section(outer)
    keys = (*GUESS.defaults, "num_key_value_heads", "head_dim", "intermediate_size", *_CONTEXT_KEYS)
    sparse = ("num_experts", "moe_intermediate_size", "n_shared_experts", "first_k_dense_replace")
    latent = ("kv_lora_rank", "q_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim")
    values = {
        key: value
        for key in (*keys, *sparse, *latent)
        if isinstance(value := found.raw(key), int) and value > 0
    }
    # TP divides other caches, but copies a latent one to every GPU.
    family = LATENT_GUESS if "kv_lora_rank" in values else GUESS
    name = outer.text("model_type")[:64] or "unknown"
    shape = _language_model(name, family, outer, Fields(values, family.defaults), quantization)
    remote_code = bool(outer.raw("auto_map"))
    return replace(
        shape, understood=False, needs_remote_code=remote_code, checkpoint_bytes=shape.weight_bytes
    )


def _language_model(
    name: str, family: Family, outer: Fields, text: Fields, quantization: Quantization
) -> ModelShape:
    groups = _groups(name, family, text, quantization)
    context = _max_context(name, text)
    # Where the two levels disagree, vLLM may find a head in the checkpoint and load it.
    tied = text.flag("tie_word_embeddings", outer.flag("tie_word_embeddings"))
    tied = tied and outer.flag("tie_word_embeddings", True)
    only_fp8 = any(isinstance(group.attention, CompressedAttention) for group in groups)
    shape = ModelShape(
        family=name,
        hidden_size=text.size("hidden_size"),
        vocab_size=text.size("vocab_size"),
        max_context=context,
        groups=groups,
        task=_task(_architecture(outer), groups),
        tied_embeddings=tied,
        head_format=None if tied else quantization.head_format(),
        kv_dtype="fp8" if quantization.fp8_kv_cache or only_fp8 else "bf16",
        extra_parameters=_extra_parameters(family, text, context),
        rotary_values=_rotary_values(family, text, groups, context),
        deprecated_quantization=quantization.deprecated,
        per_layer_inputs=_per_layer_inputs(text),
        draft_layers=min(text.count("num_nextn_predict_layers"), _MOST_LAYERS),
    )
    return _with_draft_layer(shape, family, text, quantization) if shape.draft_layers else shape


def _with_draft_layer(
    shape: ModelShape, family: Family, text: Fields, quantization: Quantization
) -> ModelShape:
    """Quantizers often leave the prediction layers alone."""
    last = shape.draft_layer
    blocks = draft_blocks(text, family, LAYOUTS[family.layout](text, family, last.indices[-1]))
    module = names_in(shape.family).draft_layer or f"model.layers.{shape.layers}"
    own = replace(
        quantization.applied(blocks, shape.family, module),
        indices=last.indices,
        vector_parameters=last.vector_parameters,
    )
    return shape if own == last else replace(shape, own_draft_layer=replace(own, indices=(shape.layers,)))


def _groups(name: str, family: Family, text: Fields, quantization: Quantization) -> tuple[LayerGroup, ...]:
    layers = text.size("num_hidden_layers", len(text.items("layers_block_type")))
    if layers > _MOST_LAYERS:
        raise wrong("num_hidden_layers", layers, f"at most {_MOST_LAYERS}")
    if len(text.values) > _MOST_KEYS:  # some families go through them for each layer
        raise wrong("its number of keys", len(text.values), f"at most {_MOST_KEYS}")
    alike: dict[LayerGroup, list[int]] = {}
    for layer in range(layers):
        blocks = LAYOUTS[family.layout](text, family, layer)
        alike.setdefault(quantization.applied(blocks, name, f"model.layers.{layer}"), []).append(layer)
    return tuple(
        replace(blocks, indices=tuple(indices), vector_parameters=vector_parameters(text, family, blocks))
        for blocks, indices in alike.items()
    )


def _task(architecture: str, groups: tuple[LayerGroup, ...]) -> Task:
    if architecture.endswith(("Classification", "RewardModel")):
        return "score"
    encoder = any(isinstance(g.attention, Attention) and g.attention.cache == "none" for g in groups)
    bare = architecture.endswith("Model") and not architecture.endswith(_GENERATING_SUFFIXES)
    return "embed" if encoder or bare else "generate"


def _rope(text: Fields) -> Fields:
    rope = text.section("rope_scaling") if text.raw("rope_scaling") else text.section("rope_parameters")
    return rope.section("full_attention") if rope.raw("full_attention") else rope


def _stretch(text: Fields) -> float:
    """How much longer than max_position_embeddings the rotary scaling makes the model."""
    rope = _rope(text)
    kind = rope.text("rope_type") or rope.text("type") or "default"
    return 1 if kind in _SCALED_ROPE_TYPES else rope.number("factor", 1)


def _max_context(name: str, text: Fields) -> int:
    """The longest --max-model-len that vLLM accepts."""
    stated = Fields(text.values)
    limits = [limit for key in _CONTEXT_KEYS if (limit := stated.count(key))]
    limits = limits or [limit for key in _CONTEXT_KEYS if (limit := text.count(key))]
    limit = text.count("model_max_length") or min(limits, default=2048)
    if name == "nomic_bert":
        limit = min(limit, text.size("max_trained_positions", 2048))
    if name.endswith("roberta") and text.text("position_embedding_type") in ("", "absolute"):
        limit -= 2  # positions start after the padding index
    return max(1, int(limit * (1 if name.startswith("gemma3") else _stretch(text))))


def _per_layer_inputs(text: Fields) -> int:
    return text.count("num_hidden_layers") * text.count("hidden_size_per_layer_input")


def _extra_parameters(family: Family, text: Fields, context: int) -> int:
    hidden = text.size("hidden_size")
    vectors = 2 if family.bias == "all" else min(1, family.norms)  # the last norm
    if family.positions == "learned":
        vectors += text.size("max_position_embeddings", context) + text.count("type_vocab_size")
    if family.encoder and family.positions == "learned":
        vectors += hidden + 1  # the pooler
    # Gemma's small models give every layer a token table of its own, and project to and from it.
    return vectors * hidden + _per_layer_inputs(text) * (
        text.count("vocab_size_per_layer_input") + 3 * hidden
    )


def _rotary_values(family: Family, text: Fields, groups: tuple[LayerGroup, ...], context: int) -> int:
    """vLLM computes every position's sines and cosines at load, whatever --max-model-len is."""
    attention = next((group.attention for group in groups if group.attention), None)
    if family.positions != "rotary" or attention is None:
        return 0
    rope = _rope(text)
    if family.layout == "gemma4":  # a whole table for each size of head, however little of it turns
        return context * sum({g.attention.head_size for g in groups if isinstance(g.attention, Attention)})
    if isinstance(attention, Attention):
        share = rope.number("partial_rotary_factor", text.number("partial_rotary_factor", 1))
        size = text.count("rotary_dim") or int(attention.head_size * min(1, share))
    else:
        size = attention.rope_size
    if isinstance(attention, CompressedAttention):
        size *= 4  # in FP32, and the summaries have a table of their own
    positions = max(context, int(text.count("max_position_embeddings") * _stretch(text)))
    if rope.raw("mrope_section"):
        positions *= 4  # room for a video's time axis
    if positions > context and any(isinstance(g.attention, Attention) and g.attention.window for g in groups):
        positions += context  # the local layers' unscaled table
    return positions * size


def _checkpoint_bytes(shape: ModelShape, dtype: str) -> int:
    """vLLM loads an FP32 checkpoint as 16-bit, and leaves multi-token prediction layers on the disk."""
    draft = shape.draft_layers * sum(matrix.bytes for matrix in shape.draft_layer.matrices(shape.hidden_size))
    widened = 2 if dtype == "float32" and shape.weight_dtype == "bf16" else 1
    return round((shape.weight_bytes + draft) * widened)
