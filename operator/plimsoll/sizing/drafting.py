"""Speculative methods and draft models that do not suit the model. From vLLM's config/speculative.py."""

from collections.abc import Iterator

from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.rejection import Illegal, Rejection
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Replica, Speculation

_NEED_A_CHECKPOINT = ("draft_model", "eagle", "eagle3", "dflash")
# Those of the default image. Other releases have had others.
_METHODS = (
    *_NEED_A_CHECKPOINT,
    "mtp",
    "ngram",
    "ngram_gpu",
    "suffix",
    "dspark",
    "dfly",
    "extract_hidden_states",
)
# Every published model of these has prediction layers, though its config or a stored shape may not say so.
_UNSTATED_MTP = ("glm4_moe", "qwen3_next", "qwen3_5", "mimo_v2", "minimax_m3", "step3p", "longcat")
_UNUSABLE_MTP = ("minimax_m2",)  # vLLM has no model for its layers
# vLLM's models for these do not hand their inner layers' states to an EAGLE-3 head.
_WITHOUT_EAGLE3 = frozenset(
    {
        *("chatglm", "ernie4_5_moe", "exaone4", "falcon", "falcon_h1", "gemma2", "gemma3_text"),
        *("glm4", "glm4_moe", "granitemoehybrid", "internlm2", "mixtral", "nemotron", "phimoe"),
    }
)
_VOCABULARY_PADDING = 0.01  # by which two sizes of one tokenizer's table may differ


def speculation_faults(replica: Replica) -> Iterator[Rejection]:
    """Why vLLM would not speculate as it is asked to."""
    model, speculation, version = replica.model, replica.engine.speculation, replica.engine.version[:2]
    if speculation is None:
        return
    method = speculation.method
    if method not in _METHODS and version == DEFAULT_VLLM_VERSION[:2]:
        yield Rejection(Illegal.UNKNOWN_SPECULATION, method=method)
    if method in _NEED_A_CHECKPOINT and not (speculation.names_checkpoint or speculation.draft):
        yield Rejection(Illegal.NO_DRAFT_MODEL, method=method)
    if method == "mtp" and not (speculation.names_checkpoint or speculation.draft) and model.understood:
        yield from _prediction_faults(model, speculation)
    if method == "eagle3" and model.family in _WITHOUT_EAGLE3 and version <= DEFAULT_VLLM_VERSION[:2]:
        yield Rejection(Illegal.NO_EAGLE3, family=model.family)
    if speculation.draft and speculation.draft.understood and model.understood:
        yield from _draft_faults(replica, method, speculation.draft)


def _prediction_faults(model: ModelShape, speculation: Speculation) -> Iterator[Rejection]:
    layers, tokens = model.draft_layers, speculation.tokens
    if model.family in _UNUSABLE_MTP or not (layers or model.family.startswith(_UNSTATED_MTP)):
        yield Rejection(Illegal.NO_MTP_LAYER)
    elif 0 < layers < tokens and tokens % layers:
        yield Rejection(Illegal.MTP_TOKENS, tokens=tokens, layers=layers)


def _draft_faults(replica: Replica, method: str, draft: ModelShape) -> Iterator[Rejection]:
    model, tp = replica.model, replica.tensor_parallel
    leeway = 0 if method == "draft_model" else _VOCABULARY_PADDING * model.vocab_size
    if abs(draft.vocab_size - model.vocab_size) > leeway:
        yield Rejection(Illegal.DRAFT_VOCABULARY, draft=draft.vocab_size, tokens=model.vocab_size)
    # An EAGLE-3 head may project from another width.
    if method == "eagle" and draft.hidden_size != model.hidden_size:
        yield Rejection(Illegal.DRAFT_WIDTH, draft=draft.hidden_size, width=model.hidden_size)
    for group in draft.groups:
        if group.attention and group.attention.heads % tp:
            yield Rejection(Illegal.DRAFT_HEADS, tp=tp, heads=group.attention.heads)
