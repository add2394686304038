"""Multimodal models: a language model with encoders in front of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from plimsoll.sizing.architecture.fields import Fields, unknown
from plimsoll.sizing.architecture.layers import Tower


@dataclass(frozen=True)
class Wrapper:
    """What a multimodal `model_type` puts around its language model."""

    text_family: str  # when its text_config names none
    # linear: one matrix. mlp: two, as wide as the language model. merger: two, as wide as the merged patches.
    projector: Literal["linear", "mlp", "merger"]
    patches_per_token: int
    max_item_tokens: int  # from the processor's default limits, which config.json does not hold
    gated: bool = False
    sharded: bool = True
    remote_code: bool = False
    # vision: it has an image encoder, whatever its config leaves out. stated: only what has a section there.
    encoders: Literal["vision", "stated"] = "vision"
    audio: Literal["conformer", "whisper"] | None = None
    vision_defaults: Mapping[str, int] = field(default_factory=dict)


_MINIMAX_VISION = {"hidden_size": 1280, "num_hidden_layers": 32, "temporal_patch_size": 2}
_STEP_VISION = {"hidden_size": 1536, "num_hidden_layers": 47, "intermediate_size": 8960, "image_size": 728}

WRAPPERS = {
    "cohere2_vision": Wrapper("cohere2", "mlp", 4, 3328),
    "gemma3": Wrapper("gemma3_text", "linear", 16, 256),
    "gemma4": Wrapper(
        "gemma4_text", "linear", 9, 2496, gated=True, sharded=False, encoders="stated", audio="conformer"
    ),
    "glm46v": Wrapper("glm4v_text", "merger", 4, 30000, gated=True),
    "glm4v": Wrapper("glm4v_text", "merger", 4, 30000, gated=True),
    "glm4v_moe": Wrapper("glm4v_moe_text", "merger", 4, 30000, gated=True),
    "idefics3": Wrapper("llama", "linear", 4, 2873),
    "internvl": Wrapper("qwen2", "mlp", 4, 3328),
    "internvl_chat": Wrapper("qwen2", "mlp", 4, 3328, remote_code=True),
    "kimi_k25": Wrapper("kimi_k2", "merger", 4, 4096, remote_code=True),
    "kimi_k3": Wrapper("kimi_linear", "merger", 4, 4096, remote_code=True),
    "kimi_vl": Wrapper("deepseek_v3", "merger", 4, 1024, sharded=False, remote_code=True),
    "llama4": Wrapper("llama4_text", "mlp", 4, 2448),
    "llava": Wrapper("llama", "mlp", 1, 4096),
    "llava_next": Wrapper("llama", "mlp", 1, 2928),
    "llava_onevision": Wrapper("qwen2", "mlp", 1, 8748),
    "minimax_m3_vl": Wrapper("minimax_m3_vl_text", "mlp", 4, 5184, vision_defaults=_MINIMAX_VISION),
    "mistral3": Wrapper("mistral", "mlp", 4, 3025, gated=True),
    "phi3_v": Wrapper("phi3", "mlp", 4, 2653, remote_code=True),
    "qwen2_5_vl": Wrapper("qwen2_5_vl_text", "merger", 4, 16384, gated=True),
    "qwen2_vl": Wrapper("qwen2_vl_text", "merger", 4, 16384),
    "qwen3_5": Wrapper("qwen3_5_text", "merger", 4, 16384),
    "qwen3_5_moe": Wrapper("qwen3_5_moe_text", "merger", 4, 16384),
    "qwen3_vl": Wrapper("qwen3_vl_text", "merger", 4, 16384),
    "qwen3_vl_moe": Wrapper("qwen3_vl_moe_text", "merger", 4, 16384),
    "step3p7": Wrapper("step3p5", "mlp", 16, 2048, vision_defaults=_STEP_VISION),
    # vLLM profiles it with audio as long as the context. This is its makers' limit of about 40 minutes.
    "voxtral": Wrapper("llama", "mlp", 4, 32768, encoders="stated", audio="whisper"),
}


def _first(config: Fields, keys: tuple[str, ...], default: int) -> int:
    return next(
        (value for key in keys if isinstance(config.raw(key), int) and (value := config.count(key))), default
    )


def projector_parameters(wrapper: Wrapper, hidden: int, text_hidden: int, side_outputs: int) -> int:
    """Of what turns merged patches into tokens."""
    merged = hidden * wrapper.patches_per_token
    return {
        "linear": hidden * text_hidden,
        "mlp": (merged + text_hidden) * text_hidden,
        "merger": merged * (merged + text_hidden) * (1 + side_outputs),
    }[wrapper.projector]


def block_parameters(hidden: int, intermediate: int, attention_size: int, *, gated: bool) -> int:
    """Of one layer of an image encoder."""
    return (4 * attention_size + (3 if gated else 2) * intermediate + 9) * hidden + intermediate


def _vision(vision: Fields, wrapper: Wrapper, text_hidden: int) -> Tower:
    # What a saved vision_config leaves out is that of CLIP ViT-L or Pixtral, which agree.
    hidden = _first(vision, ("embed_dim", "vt_hidden_size", "hidden_size"), 1024)
    layers = _first(vision, ("depth", "vt_num_hidden_layers", "num_hidden_layers"), 24)
    intermediate = _first(vision, ("vt_intermediate_size", "intermediate_size"), 4 * hidden)
    merged = hidden * wrapper.patches_per_token
    side_outputs = len(vision.items("deepstack_visual_indexes"))
    projector = projector_parameters(wrapper, hidden, text_hidden, side_outputs)
    if wrapper.text_family.startswith("glm4v"):
        # GLM's intermediate_size is its projector's; the blocks' MLPs are as wide as the language model.
        projector = (merged + text_hidden + 3 * intermediate) * text_hidden
        intermediate = text_hidden
    gated = wrapper.gated or vision.text("model_type") == "pixtral"
    block = block_parameters(hidden, intermediate, _first(vision, ("qkv_hidden_size",), hidden), gated=gated)
    patch = _first(vision, ("patch_size",), 14)
    inputs = 3 * patch**2 * vision.size("temporal_patch_size", 1)
    positions = _first(
        vision, ("num_position_embeddings",), (_first(vision, ("image_size",), 0) // patch) ** 2
    )
    parameters = layers * block + (inputs + positions * (not gated)) * hidden + projector
    return Tower(
        "vision",
        parameters,
        hidden,
        intermediate,
        wrapper.patches_per_token,
        wrapper.max_item_tokens,
        wrapper.sharded,
        side_outputs,
    )


def _conformer(audio: Fields, text_hidden: int) -> Tower:
    """Two feed-forward blocks, attention and a convolution a layer: 24 times the width squared."""
    hidden = audio.size("hidden_size")
    parameters = audio.size("num_hidden_layers") * 24 * hidden**2 + hidden * text_hidden
    return Tower("audio", parameters, hidden, 4 * hidden, 4, 750, sharded=False)


def _whisper(audio: Fields, wrapper: Wrapper, text_hidden: int) -> Tower:
    """Two convolutions over the mel bins, a table of positions, then plain layers."""
    hidden, intermediate = audio.size("hidden_size"), audio.size("intermediate_size")
    layers = audio.size("num_hidden_layers") * (4 * hidden + 2 * intermediate) * hidden
    inputs = (
        3 * (audio.size("num_mel_bins", 128) + hidden) + audio.size("max_source_positions", 1500)
    ) * hidden
    projector = (hidden * wrapper.patches_per_token + text_hidden) * text_hidden
    parameters = layers + inputs + projector
    return Tower(
        "audio", parameters, hidden, intermediate, wrapper.patches_per_token, wrapper.max_item_tokens
    )


def read_towers(config: Fields, wrapper: Wrapper, text_hidden: int) -> tuple[Tower, ...]:
    """The encoders of a multimodal config."""
    towers = []
    if wrapper.encoders == "vision" or config.raw("vision_config") is not None:
        vision = Fields(config.section("vision_config").values, wrapper.vision_defaults)
        towers.append(_vision(vision, wrapper, text_hidden))
    if (audio := config.section("audio_config")).values:
        if wrapper.audio is None:
            raise unknown(f"the audio encoder of {config.text('model_type')!r}")
        is_whisper = wrapper.audio == "whisper"
        towers.append(_whisper(audio, wrapper, text_hidden) if is_whisper else _conformer(audio, text_hidden))
    return tuple(towers)
