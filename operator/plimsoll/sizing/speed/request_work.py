"""A mix of requests, reduced to what it asks of one replica."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from plimsoll.errors import PlimsollError
from plimsoll.sizing.memory.estimate import estimate_memory, request_cache_bytes
from plimsoll.sizing.prefix_cache import (
    cached_tokens,
    has_many_prefixes,
    held_prefixes,
    hits_and_misses,
    on_replica,
)
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.encoder import encoder_cost
from plimsoll.sizing.speed.step import Cost, StepModel
from plimsoll.sizing.speed.tails import find_root
from plimsoll.sizing.traffic import Mix, RequestClass

# Two points that give the exact mean of any cubic over a uniform distribution (Gauss-Legendre).
_NODES = (-(3**-0.5), 3**-0.5)
# Assumed chances that a drafted token is accepted. They depend on the text, and no run measures them.
_LOOKUP_ACCEPTANCE = 0.3
_DRAFT_ACCEPTANCE = 0.6


class Prompt(NamedTuple):
    """A prompt's tokens that are not cached, and the time of their attention and of its images' encoder."""

    tokens: float
    attention_seconds: float


class ClassWork(NamedTuple):
    """One class of requests."""

    share: float
    spread: float
    input_tokens: float
    prompt: Prompt
    longest_prompt: Prompt
    decode_steps: float


@dataclass(frozen=True, slots=True)
class MixWork:
    """Means for a request. Those about a running request weigh each class by how long it stays."""

    classes: tuple[ClassWork, ...]
    input_tokens: float
    output_tokens: float
    prompt_tokens: float
    prompt_chunks: float
    prefill: Cost
    prefill_seconds: float  # a prompt's share of steps that are full of prompts
    prefill_unevenness: float  # the mean square of a prompt's work over its squared mean
    prefill_skew: float  # its third moment over its second, in units of its mean
    decode_steps: float
    decode_unevenness: float
    decode: Cost  # of one running request in one step
    tokens_per_step: float  # that a request gains in a step: more than 1 with speculation
    queries_per_step: int  # that it puts through the model for them
    cache_requests: float  # running requests, of all ages, that fill the KV cache
    full_length_requests: float  # the same with each at its last token


def reduce_mix(replica: Replica, mix: Mix, step: StepModel) -> MixWork:
    """What `mix` asks of `replica`."""
    _check(mix)
    mix = tuple(each for each in mix if each.weight > 0)
    if not has_many_prefixes(mix):
        return _reduced(replica, mix, step)
    mix = on_replica(mix, replica)
    work = _reduced(replica, hits_and_misses(mix), step)
    # In the cache, a miss shares its prefix with the hits that follow it.
    stays, ages, lengths = _presence(replica, mix)
    cache_requests, full_length_requests = _cache_limits(replica, mix, stays, ages, lengths)
    return replace(work, cache_requests=cache_requests, full_length_requests=full_length_requests)


def _presence(replica: Replica, mix: Mix) -> tuple[list[float], list[float], list[float]]:
    """Each class's share of the running requests, and their tokens: on average, and at the end."""
    gained, total = _speculation(replica)[1], sum(each.weight for each in mix)
    outputs = [each.output_tokens if replica.model.task == "generate" else 0 for each in mix]
    pairs = list(zip(mix, outputs, strict=True))
    stays = [each.weight / total * (max(0, output - 1) / gained + 1) for each, output in pairs]
    # Longer answers are in the batch for longer, so the mean age is above half the mean length.
    ages = [each.input_tokens + output / 2 * (1 + each.spread**2 / 3) for each, output in pairs]
    return [stay / sum(stays) for stay in stays], ages, [each.input_tokens + output for each, output in pairs]


def _cache_limits(
    replica: Replica, mix: Mix, stays: list[float], ages: list[float], lengths: list[float]
) -> tuple[float, float]:
    """Running requests that fill the cache: of all ages, and each at its last token."""
    memory = estimate_memory(replica)
    # A server that runs at all has some cache, even where the estimate of its memory leaves none.
    return (
        _requests_in(max(memory.kv_cache_bytes, memory.uncertainty_bytes), replica, mix, stays, ages),
        _requests_in(memory.kv_cache_bytes, replica, mix, stays, lengths),
    )


def _reduced(replica: Replica, mix: Mix, step: StepModel) -> MixWork:
    generates = replica.model.task == "generate"
    queries, gained = _speculation(replica)
    total = sum(each.weight for each in mix)
    classes = tuple(_class(replica, each, each.weight / total, step, gained) for each in mix)
    stays, ages, lengths = _presence(replica, mix)
    outputs = [each.output_tokens if generates else 0 for each in mix]
    points = [
        (reduced.share / len(_NODES), *_prompt(replica, each, step, 1 + node * each.spread))
        for each, reduced in zip(mix, classes, strict=True)
        for node in _NODES
    ]
    budget = replica.engine.max_num_batched_tokens
    token_seconds = step.seconds(1, budget, 0.0) / budget
    work = [(share, tokens * token_seconds + cost.seconds) for share, tokens, cost in points]
    first, second, third = (sum(share * seconds**power for share, seconds in work) for power in (1, 2, 3))
    steps = sum(each.share * each.decode_steps for each in classes)
    squared_steps = sum(each.share * each.decode_steps**2 * (1 + each.spread**2 / 3) for each in classes)
    cache_requests, full_length_requests = _cache_limits(replica, mix, stays, ages, lengths)
    return MixWork(
        classes=classes,
        input_tokens=sum(each.share * each.input_tokens for each in classes),
        output_tokens=sum(each.share * output for each, output in zip(classes, outputs, strict=True)),
        prompt_tokens=sum(share * tokens for share, tokens, _ in points),
        prompt_chunks=sum(share * math.ceil(tokens / budget) for share, tokens, _ in points),
        prefill=_mean_cost([(share, cost) for share, _, cost in points]),
        prefill_seconds=first,
        prefill_unevenness=max(1.0, second / first**2),
        prefill_skew=third / second / first,
        decode_steps=steps,
        decode_unevenness=max(1.0, squared_steps / steps**2) if steps else 1.0,
        decode=_mean_cost(
            [(stay * generates, step.decode_attention(age)) for stay, age in zip(stays, ages, strict=True)]
        ),
        tokens_per_step=gained,
        queries_per_step=queries,
        cache_requests=cache_requests,
        full_length_requests=full_length_requests,
    )


def _check(mix: Mix) -> None:
    if not any(each.weight > 0 for each in mix):
        raise PlimsollError("the traffic has no requests: give at least one class a weight above 0")
    for each in mix:
        if each.input_tokens < 1 or each.output_tokens < 0:
            raise PlimsollError(
                f"a request of {each.input_tokens} tokens in and {each.output_tokens} out cannot be sized:"
                " it needs at least one input token"
            )


def _speculation(replica: Replica) -> tuple[int, float]:
    """Tokens that a step verifies for a request, and tokens that it gains."""
    speculation = replica.engine.speculation
    if not speculation or replica.model.task != "generate":
        return 1, 1.0
    accepted = _LOOKUP_ACCEPTANCE if speculation.is_lookup else _DRAFT_ACCEPTANCE
    return speculation.tokens + 1, (1 - accepted ** (speculation.tokens + 1)) / (1 - accepted)


def _prompt(replica: Replica, requests: RequestClass, step: StepModel, stretch: float) -> tuple[float, Cost]:
    cached = cached_tokens(replica, requests)
    fresh = max(1.0, (requests.input_tokens - cached) * stretch)
    images = requests.images
    if images is None or not images.tokens_each:
        return fresh, step.prefill_attention(cached + fresh, cached)
    # Images come after the shared text, and do not vary in size. One whose tokens are cached is not encoded.
    encoded = min(requests.image_tokens, requests.input_tokens - cached)
    fresh = max(1.0, encoded + (requests.input_tokens - cached - encoded) * stretch)
    share = encoded / (images.count * images.tokens_each)
    attention = step.prefill_attention(cached + fresh, cached)
    return fresh, _mean_cost([(1.0, attention), (share, encoder_cost(replica, images, step.calibration))])


def _class(
    replica: Replica, requests: RequestClass, share: float, step: StepModel, gained: float
) -> ClassWork:
    usual, longest = (
        Prompt(tokens, cost.seconds)
        for tokens, cost in (_prompt(replica, requests, step, each) for each in (1, 1 + requests.spread))
    )
    later_tokens = max(0, requests.output_tokens - 1) if replica.model.task == "generate" else 0
    return ClassWork(share, requests.spread, requests.input_tokens, usual, longest, later_tokens / gained)


def _mean_cost(costs: list[tuple[float, Cost]]) -> Cost:
    return Cost(*(sum(share * cost[field] for share, cost in costs) for field in range(len(Cost._fields))))


def _requests_in(
    cache_bytes: float, replica: Replica, mix: Mix, stays: Sequence[float], lengths: Sequence[float]
) -> float:
    """A prefix takes cache once, however many running requests have it."""
    free, each_bytes, several = cache_bytes, 0.0, []
    for requests, stay, tokens in zip(mix, stays, lengths, strict=True):
        cached = cached_tokens(replica, requests)
        whole = request_cache_bytes(replica, tokens)
        own = request_cache_bytes(replica, tokens - cached) if cached else whole
        if requests.prefixes:
            several.append((requests.prefixes, stay, whole - own))
        else:
            free -= whole - own
        each_bytes += stay * own
    most = max(0.0, free) / each_bytes if each_bytes else math.inf
    if not several or not 0 < most < math.inf:
        return most

    def excess(running: float) -> float:
        shared = sum(size * held_prefixes(prefixes, running * stay) for prefixes, stay, size in several)
        return (running * each_bytes + shared) / free - 1

    return find_root(excess, 0.0, most, 1e-6)
