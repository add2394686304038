"""What each layer of a family is made of."""

import re
from collections.abc import Callable
from dataclasses import replace

from plimsoll.sizing.architecture.families import Family
from plimsoll.sizing.architecture.fields import Fields, as_fields, unknown, wrong
from plimsoll.sizing.architecture.layers import (
    MLP,
    Attention,
    CompressedAttention,
    Experts,
    LatentAttention,
    LayerGroup,
    Recurrent,
    shard,
)

_INDEXED = "minimax_m3_sparse"
_PLAIN_TYPES = ("full_attention", "sliding_attention", _INDEXED)
_COMPRESSED_TYPES = {
    "sliding_attention": 0,
    "compressed_sparse_attention": 4,
    "heavily_compressed_attention": 128,
}


def _layer_type(config: Fields, layer: int, known: tuple[str, ...]) -> str | None:
    kind = config.per_layer("layer_types", layer)
    if kind is not None and kind not in known:
        raise unknown(f"the layer type {kind!r}")
    return str(kind) if kind else None


def _is_windowed(config: Fields, family: Family, layer: int) -> bool:
    typed = family.layout in ("decoder", "gemma4") and not family.encoder
    if typed and (kind := _layer_type(config, layer, _PLAIN_TYPES)):
        return kind == "sliding_attention"
    if typed and config.items("hybrid_layer_pattern"):
        return bool(config.per_layer("hybrid_layer_pattern", layer))
    if not family.windows or not config.flag("use_sliding_window", True):
        return False
    pattern = config.raw("sliding_window_pattern")
    if isinstance(pattern, str) and pattern:
        return pattern[layer % len(pattern)] == "L"
    if period := config.count("sliding_window_pattern"):
        return (layer + 1) % period != 0
    return layer >= config.count("max_window_layers")


def _has_own_indexer(config: Fields, layer: int) -> bool:
    if pattern := config.raw("index_topk_pattern"):
        return not isinstance(pattern, str | list) or "S" not in pattern[layer : layer + 1]
    since = max(0, layer + 1 - config.count("index_skip_topk_offset", 2))
    return since % config.size("index_topk_freq", 1) == 0


def _latent_attention(config: Fields, indexes: bool) -> LatentAttention:
    return LatentAttention(
        config.size("num_attention_heads"),
        config.count("q_lora_rank"),
        config.size("kv_lora_rank"),
        config.size("qk_nope_head_dim"),
        config.size("qk_rope_head_dim"),
        config.size("v_head_dim"),
        config.count("index_topk") or None,
        config.count("index_n_heads") * indexes,
        config.count("index_head_dim") * indexes,
        output_gate=config.flag("mla_use_output_gate"),
    )


def _attention(config: Fields, family: Family, layer: int) -> Attention | LatentAttention:
    if family.latent:
        return _latent_attention(config, _has_own_indexer(config, layer))
    return _with_indexer(_plain_attention(config, family, layer), config, layer)


def _with_indexer(attention: Attention, config: Fields, layer: int) -> Attention:
    """Its settings are in a section of their own, or under newer names beside the others."""
    own = config.section("sparse_attention_config")
    if not (
        own.per_layer("sparse_attention_freq", layer) or config.per_layer("layer_types", layer) == _INDEXED
    ):
        return attention
    blocks = own.size("sparse_topk_blocks", config.count("index_topk_blocks"))
    return replace(
        attention,
        top_k=blocks * own.size("sparse_block_size", config.count("index_block_size")),
        index_head_size=own.size("sparse_index_dim", config.count("index_head_dim")),
    )


def _of_windowed_layers(config: Fields) -> Fields:
    """Windowed layers may have heads of their own, which families spell in three ways."""
    own = {key.removeprefix("swa_"): value for key, value in config.values.items() if key.startswith("swa_")}
    heads = config.section("attention_other_setting").count("num_attention_heads")
    heads = config.count("num_sliding_attention_heads", heads)
    return config.under(own | ({"num_attention_heads": heads} if heads else {}))


def _plain_attention(config: Fields, family: Family, layer: int) -> Attention:
    window = config.count("sliding_window") if _is_windowed(config, family, layer) else 0
    config = _of_windowed_layers(config) if window else config
    heads = config.size("num_attention_heads")
    size = config.size("head_dim", config.size("hidden_size") // heads)
    value_size = config.size("v_head_dim", size)
    multi_query = config.flag("multi_query") and not config.flag("new_decoder_architecture")
    bidirectional = config.raw("is_causal") is False or config.raw("use_bidirectional_attention") is True
    return Attention(
        heads,
        1 if multi_query else config.size("num_key_value_heads", heads),
        size,
        window=window or None,
        value_head_size=None if value_size == size else value_size,
        output_gate=config.flag("attn_output_gate"),
        cache="none" if family.encoder or bidirectional else "own",
    )


def _dense(config: Fields, family: Family) -> MLP:
    default = 0 if family.gated and not family.sparse else 4 * config.size("hidden_size")
    size = config.count("dense_intermediate_size") or config.size("intermediate_size", default)
    return MLP(size, family.gated)


def _is_sparse(config: Fields, layer: int) -> bool:
    if not config.count("num_experts") or layer in config.items("mlp_only_layers"):
        return False
    if kind := config.per_layer("mlp_layer_types", layer):
        return bool(kind != "dense")
    if isinstance(config.raw("moe_layer_freq"), list):
        return bool(config.per_layer("moe_layer_freq", layer))
    if listed := config.raw("moe_layers_enum"):
        return str(layer) in re.findall(r"\d+", str(listed))
    return (
        layer >= config.count("first_k_dense_replace")
        and layer % config.size("moe_layer_freq", 1) == 0
        and (layer + 1) % config.size("decoder_sparse_step", 1) == 0
    )


def _experts(config: Fields, family: Family) -> tuple[MLP | None, Experts]:
    """The shared experts, fused into one MLP as vLLM runs them, and the routed ones."""
    size = config.count("moe_intermediate_size") or config.size("intermediate_size")
    count, active = config.size("num_experts"), config.size("num_experts_per_tok")
    if active > count:
        raise wrong("num_experts_per_tok", active, f"at most the {count} experts")
    shared = config.count("shared_expert_intermediate_size") or size * config.count("n_shared_experts")
    latent = config.count("moe_latent_size") or None
    return MLP(shared, family.gated) if shared else None, Experts(count, active, size, family.gated, latent)


def _decoder(config: Fields, family: Family, layer: int) -> LayerGroup:
    mlp, experts = _experts(config, family) if _is_sparse(config, layer) else (_dense(config, family), None)
    return LayerGroup((), _attention(config, family, layer), mlp=mlp, experts=experts)


def _delta(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Gated delta-rule layers, with a full-attention layer after every few."""
    group = _decoder(config, family, layer)
    kind = _layer_type(config, layer, ("full_attention", "linear_attention"))
    if kind == "full_attention" or (not kind and (layer + 1) % config.size("full_attention_interval") == 0):
        return group
    mixer = Recurrent(
        "delta",
        config.size("linear_num_value_heads"),
        config.size("linear_value_head_dim"),
        config.size("linear_key_head_dim"),
        config.size("linear_num_key_heads"),
        config.size("linear_conv_kernel_dim"),
        fp32_state=config.text("mamba_ssm_dtype") == "float32",
    )
    return replace(group, attention=None, recurrent=mixer)


def _kimi_delta(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Delta-rule layers, listed from 1, among layers of latent attention."""
    group, linear = _decoder(config, family, layer), config.section("linear_attn_config")
    if layer + 1 not in linear.items("kda_layers"):
        return group
    heads, size, kernel = (linear.size(key) for key in ("num_heads", "head_dim", "short_conv_kernel_size"))
    mixer = Recurrent("delta", heads, size, size, heads, kernel, fp32_state=True)
    return replace(group, attention=None, recurrent=mixer)


def _compressed(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Every layer has a window. Most add summaries, and an indexer picks among the finer ones."""
    kind = _layer_type(config, layer, tuple(_COMPRESSED_TYPES))
    ratio = _COMPRESSED_TYPES[kind] if kind else config.per_layer("compress_ratios", layer)
    if ratio not in _COMPRESSED_TYPES.values():
        raise unknown(f"the compression ratio {ratio!r}")
    width, rope = config.size("head_dim"), config.size("qk_rope_head_dim")
    if rope >= width:
        raise wrong("qk_rope_head_dim", rope, f"less than the head's {width}")
    indexed = ratio == _COMPRESSED_TYPES["compressed_sparse_attention"]
    attention = CompressedAttention(
        config.size("num_attention_heads"),
        config.size("q_lora_rank"),
        kv_rank=width - rope,
        nope_size=width - rope,
        rope_size=rope,
        value_head_size=width,
        top_k=config.size("index_topk") if indexed else None,
        index_heads=config.size("index_n_heads") * indexed,
        index_head_size=config.size("index_head_dim") * indexed,
        window=config.size("sliding_window"),
        compression=int(ratio),
        output_groups=config.size("o_groups"),
        output_rank=config.size("o_lora_rank"),
    )
    shared, experts = _experts(config, family)
    return LayerGroup((), attention, mlp=shared, experts=experts)


def _llama4(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Layers with rotary positions attend within a chunk; those without see everything."""
    rotary = config.per_layer("no_rope_layers", layer)
    if rotary is None:
        rotary = (layer + 1) % config.size("no_rope_layer_interval", 4) != 0
    chunk = config.count("attention_chunk_size") if rotary else 0
    attention = replace(_plain_attention(config, family, layer), chunk=chunk or None)
    step = config.count("interleave_moe_layer_step", 1)
    if not (step and config.count("num_experts")) or (layer + 1) % step:
        return LayerGroup((), attention, mlp=MLP(config.size("intermediate_size_mlp")))
    _, experts = _experts(config, family)
    return LayerGroup((), attention, mlp=MLP(experts.intermediate_size), experts=experts)


def _gemma4(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Global layers have wider heads, and the last layers may read an earlier one's cache."""
    attention = _plain_attention(config, family, layer)
    if not attention.window:
        kv_heads = config.count("num_global_key_value_heads") if config.flag("attention_k_eq_v") else 0
        attention = replace(
            attention, head_size=config.size("global_head_dim"), kv_heads=kv_heads or attention.kv_heads
        )
    overrides = config.section("per_layer_config").values
    own = as_fields("per_layer_config", overrides.get(str(layer)) or overrides.get(f"{layer:02}"))
    shares = layer >= config.size("num_hidden_layers") - config.count("num_kv_shared_layers") > 0
    attention = replace(
        attention,
        head_size=own.size("head_dim", attention.head_size),
        kv_heads=own.size("num_key_value_heads", attention.kv_heads),
        cache="shared" if shares else attention.cache,
    )
    width = config.size("intermediate_size") * (2 if shares and config.flag("use_double_wide_mlp") else 1)
    experts = _experts(config, family)[1] if config.count("num_experts") else None
    return LayerGroup((), attention, mlp=MLP(width), experts=experts)


def _nemotron_h(config: Fields, family: Family, layer: int) -> LayerGroup:
    """One block a layer, spelt out by a string."""
    pattern = config.text("hybrid_override_pattern")
    kind = config.per_layer("layers_block_type", layer) or pattern[layer : layer + 1]
    if kind in ("*", "attention", "full_attention"):
        return LayerGroup((), _plain_attention(config, family, layer))
    if kind in ("-", "mlp"):
        return LayerGroup((), mlp=_dense(config, family))
    if kind in ("E", "moe"):
        shared, experts = _experts(config, family)
        return LayerGroup((), mlp=shared, experts=experts)
    if kind not in ("M", "mamba", "linear_attention"):
        raise wrong("hybrid_override_pattern", pattern, "one of M, E, - and * for each layer")
    mixer = Recurrent(
        "mamba2",
        config.size("mamba_num_heads", 128),
        config.size("mamba_head_dim", 64),
        config.size("ssm_state_size", 128),
        config.count("n_groups") or config.size("mamba_n_groups", 8),
        config.size("conv_kernel", 4),
        fp32_state=config.text("mamba_ssm_cache_dtype") in ("", "float32"),
    )
    return LayerGroup((), recurrent=mixer)


def _mamba2(config: Fields) -> Recurrent:
    inner = config.count("mamba_d_ssm") or int(config.number("mamba_expand", 2) * config.size("hidden_size"))
    heads = config.size("mamba_n_heads", 128)
    state, groups = config.size("mamba_d_state"), config.size("mamba_n_groups", 1)
    return Recurrent("mamba2", heads, max(1, inner // heads), state, groups, config.size("mamba_d_conv", 4))


def _falcon_h1(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Attention and Mamba side by side in every layer."""
    return replace(_decoder(config, family, layer), recurrent=_mamba2(config))


def _granite_hybrid(config: Fields, family: Family, layer: int) -> LayerGroup:
    group = _decoder(config, family, layer)
    if not group.experts:
        group = replace(group, mlp=MLP(config.size("shared_expert_intermediate_size")))
    kind = _layer_type(config, layer, ("attention", "full_attention", "mamba", "linear_attention"))
    if kind in ("attention", "full_attention"):
        return group
    return replace(group, attention=None, recurrent=_mamba2(config))


def _searched(config: Fields, family: Family, layer: int) -> LayerGroup:
    """Layers that an architecture search sized one by one (DeciLM)."""
    block = as_fields("block_configs", config.per_layer("block_configs", layer))
    mixer, ffn = block.section("attention"), block.section("ffn")
    if mixer.flag("replace_with_linear") or ffn.flag("replace_with_linear"):
        raise unknown("a block with replace_with_linear")
    attention = mlp = None
    if not mixer.flag("no_op"):
        attention = _plain_attention(config, family, layer)
        attention = replace(attention, kv_heads=shard(attention.heads, mixer.size("n_heads_in_group")))
    if not ffn.flag("no_op"):
        size = int(2 * ffn.number("ffn_mult", 0) * config.size("hidden_size") / 3)
        mlp = MLP(ffn.size("intermediate_size", shard(size, 256) * 256))
    return LayerGroup((), attention, mlp=mlp)


LAYOUTS: dict[str, Callable[[Fields, Family, int], LayerGroup]] = {
    "compressed": _compressed,
    "decoder": _decoder,
    "delta": _delta,
    "falcon_h1": _falcon_h1,
    "gemma4": _gemma4,
    "granite_hybrid": _granite_hybrid,
    "kimi_delta": _kimi_delta,
    "llama4": _llama4,
    "nemotron_h": _nemotron_h,
    "searched": _searched,
}


def draft_blocks(config: Fields, family: Family, last: LayerGroup) -> LayerGroup:
    """What a multi-token prediction layer is made of, given the last layer with attention."""
    if isinstance(last.attention, CompressedAttention):
        window_only = replace(last.attention, compression=0, top_k=None, index_heads=0, index_head_size=0)
        return replace(last, attention=window_only)
    if isinstance(last.attention, LatentAttention):
        return replace(last, attention=_latent_attention(config, indexes=True))
    if family.layout == "nemotron_h" and config.count("num_experts"):
        shared, experts = _experts(config, family)
        return replace(last, mlp=shared, experts=experts)
    return last


def _attention_vectors(config: Fields, family: Family, attention: Attention | LatentAttention) -> int:
    if isinstance(attention, LatentAttention):
        return attention.query_rank + attention.kv_rank + 2 * attention.index_head_size
    hidden = config.size("hidden_size")
    norms = {"none": 0, "head": 2, "full": attention.heads + attention.kv_heads}[family.qk_norm]
    qkv = attention.matrices(hidden)[0].outputs
    if family.bias == "qkv":
        return norms * attention.head_size + qkv
    return norms * attention.head_size + (qkv + hidden) * (
        family.bias == "all" or config.flag("attention_bias")
    )


def vector_parameters(config: Fields, family: Family, group: LayerGroup) -> int:
    """The norms, biases and convolution taps of one layer."""
    hidden = config.size("hidden_size")
    total = family.norms * hidden
    if streams := config.count("hc_mult"):
        total += 4 * (streams + 2) * streams**2 * hidden  # what mixes them: twice a layer, in FP32
    if group.attention:
        total += _attention_vectors(config, family, group.attention)
    if mixer := group.recurrent:
        inner = mixer.heads * mixer.head_size
        convolved = inner + 2 * mixer.groups * mixer.state_size
        if mixer.kind == "delta":
            total += convolved * mixer.conv_kernel + 2 * mixer.heads + mixer.head_size
        else:
            total += convolved * (mixer.conv_kernel + 1) + 3 * mixer.heads + inner
    if group.mlp and (family.bias == "all" or config.flag("mlp_bias")):
        total += sum(matrix.outputs for matrix in group.mlp.matrices(hidden))
    if group.experts and family.defaults.get("expert_bias"):
        total += sum(matrix.outputs * matrix.copies for matrix in group.experts.matrices(hidden))
    return total
