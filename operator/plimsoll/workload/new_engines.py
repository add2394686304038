"""Checks of an engine that has yet to start. One that already runs with these settings is spared them."""

import json

from plimsoll.api.deployment import InferenceDeploymentSpec, ModelSpec
from plimsoll.api.validation import SpecError
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.vllm.engine_args import lacks_speculative_tokens
from plimsoll.vllm.flags import Flags, number, settings_flag
from plimsoll.vllm.known_flags import UNSIZED_IN_NEW_ENGINES
from plimsoll.vllm.pooling import named_task, scoring_overrides
from plimsoll.workload.user_flags import ARGS_PATH, user_flags

_ANY_RERANKER = {"classifier_from_token": ["no", "yes"], "method": "from_2_way_softmax"}


def check_new_engine(spec: InferenceDeploymentSpec, native: ModelShape) -> None:
    """Raises SpecError for what would not start, or would not be what was planned."""
    flags = user_flags(spec)
    _check_scoring(spec.model, flags, native)
    if lacks_speculative_tokens(flags):
        raise SpecError(ARGS_PATH, "ngram speculation needs num_speculative_tokens in --speculative-config")
    for name, harmless in UNSIZED_IN_NEW_ENGINES.items():
        if flags.get(name, False) not in (False, *harmless):
            fix = "remove it" + f", or set it to {' or '.join(harmless)}" * bool(harmless)
            raise SpecError(
                ARGS_PATH, f"--{name} is not allowed here: we cannot size the memory it takes; {fix}"
            )
    for name in ("kv-offloading-size", "mm-processor-cache-gb"):
        if name in flags and number(flags[name]) is None:
            raise SpecError(ARGS_PATH, f"--{name} takes a number of GiB, not {flags[name]!r:.40}")


def _check_scoring(model: ModelSpec, flags: Flags, native: ModelShape) -> None:
    if native.task != "generate":
        return
    if model.task is None and named_task(model.id) == "score":
        raise SpecError(
            ("spec", "model", "task"),
            "this is a reranker by its name and a chat model by its config: set it to score for /rerank and "
            "/score, or to generate to read its answers yourself",
        )
    known = scoring_overrides(model.id, native)
    if model.task != "score" or (known and "hf-overrides" not in flags):
        return
    if not any("classifier_from_token" in path for path in settings_flag(flags, "hf-overrides")):
        raise SpecError(
            ARGS_PATH,
            "a chat model has no classifier, so vLLM must be told which tokens' odds are the score: give "
            f"--hf-overrides {'with' if known else 'like'} {json.dumps(known or _ANY_RERANKER)}",
        )
