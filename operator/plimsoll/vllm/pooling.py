"""Embedders and rerankers that are built on chat models, whose config.json does not tell them from one."""

import re

from plimsoll.sizing.architecture.layers import Attention
from plimsoll.sizing.architecture.model import ModelShape, Task, with_task
from plimsoll.sizing.replica import Version
from plimsoll.vllm.flags import Flags, settings_flag
from plimsoll.vllm.releases import ALWAYS_CHUNKED_SINCE

_EMBEDDER = re.compile(
    r"(?<![a-z])embed(dings?)?(?![a-z])|^(gte-qwen|e5-mistral|bge-(en-icl|multilingual-gemma|code))"
)
_RERANKER = re.compile(r"(?<![a-z])rerank(er|ing)?(?![a-z])")
_BIDIRECTIONAL_EMBEDDERS = ("gemma3_text", "qwen2")  # some are, by a setting that shapes do not hold

_NO_OR_YES: dict[str, object] = {"classifier_from_token": ["no", "yes"], "is_original_qwen3_reranker": True}
# By name: the class that vLLM scores with, and the tokens whose odds are the score.
_SCORING: dict[str, tuple[str, dict[str, object]]] = {
    r"qwen3-reranker-[\d.]+b": ("Qwen3", _NO_OR_YES),
    r"qwen3-vl-reranker-[\d.]+b": ("Qwen3VL", _NO_OR_YES),
    r"mxbai-rerank-\w+-v2": ("Qwen2", {"classifier_from_token": ["0", "1"], "method": "from_2_way_softmax"}),
    r"bge-reranker-v2-gemma": ("Gemma", {"classifier_from_token": ["Yes"], "method": "no_post_processing"}),
}
# What --hf-overrides may set of them. None changes a size.
POOLING_OVERRIDES = frozenset(
    {*_NO_OR_YES, "architectures", "method", "is_matryoshka", "matryoshka_dimensions", "id2label", "label2id"}
)


def _name(model_id: str) -> str:
    return model_id.rpartition("/")[2].lower()


def named_task(model_id: str) -> Task | None:
    """What the model's name says that it is for."""
    name = _name(model_id)
    return "score" if _RERANKER.search(name) else "embed" if _EMBEDDER.search(name) else None


def as_named(model_id: str, shape: ModelShape) -> ModelShape:
    """An embedder by name is one. A reranker is not assumed to score, as many are run by generating."""
    return with_task(shape, "embed") if (shape.task, named_task(model_id)) == ("generate", "embed") else shape


def takes_prompts_in_parts(model: ModelShape, flags: Flags, version: Version) -> bool:
    """Whether vLLM pools a prompt over several steps: only with causal attention, by its last token."""
    is_causal = all(
        not isinstance(g.attention, Attention) or g.attention.cache != "none" for g in model.groups
    )
    may_look_ahead = model.task == "embed" and model.family in _BIDIRECTIONAL_EMBEDDERS
    pooling = {text.upper() for text in settings_flag(flags, "pooler-config").values()}
    is_off = flags.get("enable-chunked-prefill") is False or version < ALWAYS_CHUNKED_SINCE
    return is_causal and not (may_look_ahead or is_off or pooling & {"MEAN", "CLS", "STEP"})


def scoring_overrides(model_id: str, native: ModelShape) -> dict[str, object] | None:
    """The --hf-overrides that make a known reranker's output head a classifier."""
    # A longer name is a derivative, which may have been converted already.
    matches = re.search if native.task == "generate" else re.fullmatch
    for pattern, (prefix, settings) in _SCORING.items():
        if matches(pattern, _name(model_id)):
            return {"architectures": [f"{prefix}ForSequenceClassification"], **settings}
    return None
