"""The engine settings that cost no GPU, and so are turned before a model is given more of them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal, NamedTuple

from plimsoll.sizing.memory.estimate import HIGHEST_UTILIZATION, estimate_memory, highest_safe_utilization
from plimsoll.sizing.replica import Engine, Replica

Knob = Literal["gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens"]

# Below these a replica serves so slowly that more GPUs are the better buy.
_FEWEST_SEQUENCES = 32
_FEWEST_STEP_TOKENS = 2048


class Turn(NamedTuple):
    """A setting that is not what it would usually be, so that the model fits."""

    knob: Knob
    usual: float
    value: float


def turns(usual: Engine, engine: Engine) -> tuple[Turn, ...]:
    """The settings of `engine` that leave more for the KV cache than the usual ones."""
    found = (
        Turn("gpu_memory_utilization", usual.gpu_memory_utilization, engine.gpu_memory_utilization),
        Turn("max_num_seqs", usual.max_num_seqs, engine.max_num_seqs),
        Turn("max_num_batched_tokens", usual.max_num_batched_tokens, engine.max_num_batched_tokens),
    )
    higher, *lower = found
    return (*[higher] * (higher.value > higher.usual), *(each for each in lower if each.value < each.usual))


def turnings(asked: Engine, usual: Replica) -> Iterator[Replica]:
    """What to try when `usual` does not start, the least slowed first. What `asked` sets is never changed.

    The utilization goes at once as high as is safe: the least that fits leaves a cache for one request.
    """
    engine = usual.engine
    sequences = [asked.max_num_seqs]
    if not asked.max_num_seqs:
        sequences += _halves(engine.max_num_seqs, _FEWEST_SEQUENCES)
    steps = [engine.max_num_batched_tokens]
    if not asked.max_num_batched_tokens and usual.model.task == "generate":
        steps += _halves(engine.max_num_batched_tokens, max(_FEWEST_STEP_TOKENS, asked.max_num_seqs))

    def with_limits(count: int, tokens: int, utilization: float) -> Replica:
        limits = replace(engine, max_num_seqs=count, max_num_batched_tokens=tokens)
        return replace(usual, engine=replace(limits, gpu_memory_utilization=utilization))

    least = engine.gpu_memory_utilization
    leanest = with_limits(1, steps[-1], asked.gpu_memory_utilization or HIGHEST_UTILIZATION)
    if estimate_memory(leanest).outcome != "started":
        return
    halvings = sorted(product(range(len(steps)), range(len(sequences))), key=sum)
    for tokens, count in ((steps[i], sequences[j]) for i, j in halvings):
        safe = highest_safe_utilization(with_limits(count or engine.max_num_seqs, tokens, least))
        yield with_limits(count, tokens, asked.gpu_memory_utilization or max(least, safe))


def _halves(value: int, least: int) -> list[int]:
    return [value >> times for times in range(1, value.bit_length()) if value >> times >= least]
