"""Matching the module names in a quantization config against a model's blocks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import translate
from functools import cached_property, lru_cache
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
_STEPS_OF_A_CALL, _STEPS_OF_A_CHARACTER = 30, 2  # the second stands for compiling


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
        self._expressions: list[str] = []
        self._globs: list[str] = []
        self.steps = _STEPS_OF_A_CALL  # roughly what one match can cost
        for entry in entries:
            if not isinstance(entry, str):
                raise wrong("a quantization module", entry, "a name")
            if entry.startswith("re:"):
                if (steps := _steps(entry)) > _MOST_STEPS:
                    raise wrong("a quantization pattern", entry, "a simpler regular expression")
                self._expressions.append(entry[3:])
                self.steps += steps + _STEPS_OF_A_CALL + _STEPS_OF_A_CHARACTER * len(entry)
            elif "*" in entry:
                self._globs.append(_LAYERS.sub("model.layers.", entry).replace("[", "[[]"))
                self.steps += _STEPS_OF_A_CALL * entry.count("*") + _STEPS_OF_A_CHARACTER * len(entry)
            else:
                self._names.add(
                    "lm_head" if entry.endswith(".lm_head") else _LAYERS.sub("model.layers.", entry)
                )

    @cached_property
    def patterns(self) -> tuple[re.Pattern[str] | None, list[re.Pattern[str]]]:
        """The globs as one, and the expressions. Raises UnsupportedModelError."""
        globs = "|".join(translate(each) for glob in self._globs for each in (glob, f"{glob}.*"))
        return re.compile(globs) if globs else None, [*map(_compiled, self._expressions)]

    def __contains__(self, module: str) -> bool:
        """`module` is `lm_head`, or starts with `model.layers.` or a prediction layer's name."""
        glob, expressions = self.patterns
        if not self._names.isdisjoint(_parts(module)) or (glob and glob.match(module)):
            return True
        return any(
            expression.match(module.replace(_PREFIXES[0], prefix))
            for expression in expressions
            for prefix in _PREFIXES
        )


@dataclass(frozen=True)
class Names:
    """Where a family's checkpoints keep each block's big matrices, within a layer."""

    mixer: str = "self_attn"
    queries: str = "q_proj"
    output: str = "o_proj"
    recurrent: tuple[str, ...] = ("mamba.in_proj", "mamba.out_proj")
    mlp: str = "mlp"
    shared: str = "mlp.shared_experts"
    experts: str = "mlp.experts.0"
    up: str = "up_proj"
    expert_matrices: tuple[str, ...] = ("up_proj", "down_proj")
    draft_layer: str = ""  # the first prediction layer, where it is not numbered on from the model's

    def of(self, block: str) -> tuple[str, ...]:
        """`block` is attention, latent, recurrent, mlp, shared or experts."""
        return {
            "attention": (f"{self.mixer}.{self.queries}", f"{self.mixer}.{self.output}"),
            "latent": (f"{self.mixer}.{self.output}",),
            "recurrent": self.recurrent,
            "mlp": (f"{self.mlp}.{self.up}", f"{self.mlp}.down_proj"),
            "shared": (f"{self.shared}.{self.up}", f"{self.shared}.down_proj"),
            "experts": tuple(f"{self.experts}.{name}" for name in self.expert_matrices),
        }[block]


_MIXTRAL = Names(
    shared="block_sparse_moe.shared_experts",
    experts="block_sparse_moe.experts.0",
    expert_matrices=("w3", "w2"),
)
_QWEN = Names(
    shared="mlp.shared_expert",
    recurrent=("linear_attn.in_proj_qkv", "linear_attn.out_proj"),
    draft_layer="mtp.layers.0",
)
# By a pattern of the family's name. The first that matches wins.
_NAMES = {
    "bailing_moe": Names("attention", "query_key_value", "dense"),
    "deepseek_v4": Names(
        "attn", output="wo_b", shared="ffn.shared_experts", experts="ffn.experts.0", draft_layer="mtp.0"
    ),
    "gemma4_text": Names(shared="mlp", experts="experts.0"),
    "glm|glm4": Names(up="gate_up_proj"),
    "kimi_linear": replace(_MIXTRAL, recurrent=("self_attn.q_proj", "self_attn.o_proj")),
    "llama4_text": Names(
        mlp="feed_forward", shared="feed_forward.shared_expert", experts="feed_forward.experts.0"
    ),
    "minimax_m.*|mixtral|phimoe": _MIXTRAL,
    "nemotron_h": Names(
        "mixer",
        recurrent=("mixer.in_proj", "mixer.out_proj"),
        mlp="mixer",
        shared="mixer.shared_experts",
        experts="mixer.experts.0",
        draft_layer="mtp.layers.0",
    ),
    "phi3": Names(queries="qkv_proj", up="gate_up_proj"),
    "qwen3_next": replace(_QWEN, recurrent=("linear_attn.in_proj_qkvz", "linear_attn.out_proj")),
    "qwen.*": _QWEN,
    "step3p5": Names(shared="share_expert", experts="moe"),
}


@lru_cache(maxsize=256)
def names_in(family: str) -> Names:
    """A Llama's, unless the family has its own."""
    return next((names for pattern, names in _NAMES.items() if re.fullmatch(pattern, family)), Names())
