"""Matching the module names in a quantization config against a model's blocks."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache
from typing import Any

from plimsoll.sizing.architecture.fields import wrong

# What stands before a language-model layer's number. A tower's layers have other prefixes.
_LAYERS = re.compile(r"^(?:(?:language_model|model|backbone|transformer|decoder|llm)\.)*(?:layers|h)\.")
_PREFIXES = (
    "model.layers.",
    "language_model.model.layers.",
    "model.language_model.layers.",
    "backbone.layers.",
)
_MOST_STEPS = 200_000


def _steps(pattern: str) -> int:
    """A rough bound on backtracking, since the config may be a stranger's. A repeated group has none."""
    if re.search(r"\)[*+{]", pattern):
        return _MOST_STEPS + 1
    numbers = len(re.findall(r"(?:\\d|\[0-9\])[*+{]", pattern))
    repeats = len(re.findall(r"[*+{]", pattern)) - numbers
    choices = numbers + len(re.findall(r"[(?]", pattern))
    return int(20 ** min(repeats, 9) * 2 ** min(choices, 20))


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise wrong("a quantization pattern", pattern, "a regular expression") from error


@lru_cache(maxsize=8192)
def _parts(module: str) -> frozenset[str]:
    """Every run of whole components of a dotted name."""
    words = module.split(".")
    return frozenset(".".join(words[i:j]) for i in range(len(words)) for j in range(i + 1, len(words) + 1))


class Modules:
    """Modules named outright or by a parent, by a glob, or by `re:` and a regular expression."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._names: set[str] = set()
        self._expressions: list[re.Pattern[str]] = []
        globs, steps = [], 0
        for entry in entries:
            if not isinstance(entry, str):
                raise wrong("a quantization module", entry, "a name")
            if entry.startswith("re:"):
                if (steps := steps + _steps(entry)) > _MOST_STEPS:
                    raise wrong("a quantization pattern", entry, "a simpler regular expression")
                self._expressions.append(_compiled(entry[3:]))
            elif "*" in entry:
                glob = _LAYERS.sub("model.layers.", entry).replace("[", "[[]")
                globs += [translate(glob), translate(f"{glob}.*")]
            else:
                self._names.add(
                    "lm_head" if entry.endswith(".lm_head") else _LAYERS.sub("model.layers.", entry)
                )
        self._glob = re.compile("|".join(globs)) if globs else None

    def __contains__(self, module: str) -> bool:
        """`module` is `lm_head` or starts with `model.layers.`."""
        if not self._names.isdisjoint(_parts(module)) or (self._glob and self._glob.match(module)):
            return True
        return any(
            expression.match(module.replace(_PREFIXES[0], prefix))
            for expression in self._expressions
            for prefix in _PREFIXES
        )


def block_modules(family: str, block: str) -> tuple[str, ...]:
    """The names of a block's big matrices in `family`'s checkpoints.

    `block` is attention, latent, recurrent, mlp, shared or experts.
    """
    mixer, ffn, shared = "self_attn", "mlp", "mlp.shared_experts"
    projections = ("up_proj", "down_proj")
    recurrent = ("mamba.in_proj", "mamba.out_proj")
    if family == "nemotron_h":
        mixer, ffn, shared = "mixer", "mixer", "mixer.shared_experts"
        recurrent = ("mixer.in_proj", "mixer.out_proj")
    elif family == "llama4_text":
        ffn, shared = "feed_forward", "feed_forward.shared_expert"
    elif family.startswith("qwen"):
        shared = "mlp.shared_expert"
        fused = "in_proj_qkvz" if family == "qwen3_next" else "in_proj_qkv"
        recurrent = (f"linear_attn.{fused}", "linear_attn.out_proj")
    elif family in ("mixtral", "minimax_m2", "phimoe"):
        ffn, projections = "block_sparse_moe", ("w3", "w2")
    elif family in ("phi3", "glm", "glm4"):
        projections = ("gate_up_proj", "down_proj")
    return {
        "attention": (f"{mixer}.{'qkv_proj' if family == 'phi3' else 'q_proj'}", f"{mixer}.o_proj"),
        "latent": (f"{mixer}.o_proj",),
        "recurrent": recurrent,
        "mlp": tuple(f"{ffn}.{name}" for name in projections),
        "shared": tuple(f"{shared}.{name}" for name in projections),
        "experts": tuple(f"{ffn}.experts.0.{name}" for name in projections),
    }[block]
