"""What each family does with an image.

A stored shape is in its pods' annotations, so a new field in it would restart them. All of this is therefore
found from what shapes hold already, and holds for those that earlier releases stored.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from plimsoll.sizing.architecture.image_rules import (
    Fixed,
    ImageRule,
    LongestEdge,
    PatchLimit,
    PixelBounds,
    Tiles,
    TokenBudget,
)
from plimsoll.sizing.architecture.layers import Tower
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.architecture.towers import WRAPPERS, Wrapper, block_parameters, projector_parameters


@dataclass(frozen=True)
class Vision:
    """A family's processor at its published settings, and what a tower does not say of its encoder."""

    rule: ImageRule
    data_parallel: bool = True  # vLLM honours --mm-encoder-tp-mode data
    heads: int = 0  # set where vLLM turns to that mode by itself if TP does not divide them
    windowed_share: float = 0.0  # of its layers, whose patches see only `window_patches` others
    window_patches: int = 0
    layers: int = 0  # where the tower's parameters do not give them
    attention_size: int = 0  # where it is not the hidden size


_QWEN2 = Vision(PixelBounds(28, 4 * 28**2, 16384 * 28**2))
_QWEN3 = Vision(PixelBounds(32, 64 * 32**2, 16384 * 32**2))
_GLM = Vision(PixelBounds(28, 8 * 28**2, 6144 * 28**2), layers=24)
_INTERNVL = Vision(Tiles(448, 256, 12, by_shape=True))
_KIMI = Vision(PatchLimit(14, 16384, 512), heads=16)

# By the wrapper's model_type. In any other, each image counts as the largest.
VISIONS = {
    "gemma3": Vision(Fixed(256, markers=4), data_parallel=False),
    "gemma4": Vision(TokenBudget(280)),
    "glm46v": _GLM,
    "glm4v": _GLM,
    "glm4v_moe": _GLM,
    "internvl": _INTERNVL,
    "internvl_chat": _INTERNVL,
    "kimi_k25": _KIMI,
    "kimi_k3": replace(_KIMI, heads=12, layers=27, attention_size=1536),
    "llama4": Vision(Tiles(336, 144, 16, markers=3, tile_markers=1)),
    "minimax_m3_vl": Vision(PixelBounds(28, 4 * 28**2, 576 * 28**2)),
    "mistral3": Vision(LongestEdge(28, 1540), data_parallel=False),
    "qwen2_5_vl": replace(_QWEN2, windowed_share=28 / 32, window_patches=64),
    "qwen2_vl": _QWEN2,
    "qwen3_5": _QWEN3,
    "qwen3_5_moe": _QWEN3,
    "qwen3_vl": _QWEN3,
    "qwen3_vl_moe": _QWEN3,
}
# `llava` wraps unlike encoders, which its language model tells apart: LLaVA 1.5, and Pixtral.
_LLAVAS = {
    "llama": Vision(Fixed(576), data_parallel=False),
    "mistral": Vision(LongestEdge(16, 1024), data_parallel=False, layers=24),
}
_USUAL_TILE_PATCHES = 1024


class Encoder(NamedTuple):
    """A model's image encoder."""

    tower: Tower
    vision: Vision
    is_known: bool  # False: the family's rule is not
    sharded: bool  # unless vLLM is told otherwise
    layers: int
    patch_parameters: int  # that each patch passes through; the rest take merged tokens


@lru_cache(maxsize=1024)
def encoder_of(model: ModelShape) -> Encoder | None:
    """None for a model that takes no images."""
    tower = next((each for each in model.towers if each.kind == "vision"), None)
    if tower is None:
        return None
    name, wrapper = _wrapper(model.family, tower)
    known = _LLAVAS.get(model.family) if name == "llava" else VISIONS.get(name)
    vision = known or Vision(
        Fixed(tower.max_item_tokens), False, windowed_share=1.0, window_patches=_USUAL_TILE_PATCHES
    )
    hidden, gated = tower.hidden_size, wrapper.gated or isinstance(vision.rule, LongestEdge)
    block = block_parameters(hidden, tower.intermediate_size, vision.attention_size or hidden, gated=gated)
    projector = projector_parameters(wrapper, hidden, model.hidden_size, tower.side_outputs)
    layers = vision.layers or max(1, (tower.parameters - projector) // block)
    return Encoder(tower, vision, bool(known), wrapper.sharded, layers, min(tower.parameters, layers * block))


def _wrapper(family: str, tower: Tower) -> tuple[str, Wrapper]:
    """The one that gave the tower its two figures. Where several could have, the language model decides."""
    figures = tower.patches_per_token, tower.max_item_tokens
    return max(
        (
            pair
            for pair in WRAPPERS.items()
            if (pair[1].patches_per_token, pair[1].max_item_tokens) == figures
        ),
        key=lambda pair: (pair[1].text_family == family, pair[0] in VISIONS),
        default=("", Wrapper(family, "mlp", *figures, sharded=tower.sharded)),
    )
