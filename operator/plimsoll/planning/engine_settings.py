"""The batch limits and memory utilization that we choose where the user has not."""

from dataclasses import replace
from functools import lru_cache

from plimsoll.planning.knobs import Turn, turnings, turns
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.legality import whole_item_tokens, why_illegal
from plimsoll.sizing.memory.estimate import Memory, estimate_memory, request_cache_bytes
from plimsoll.sizing.replica import Engine, Replica, Version

CHOOSE = 0  # in place of a batch limit or a utilization that the user left to us
_USUAL_UTILIZATION = 0.90
# Beyond this, throughput gains little while CUDA graphs and the sampler's warm-up keep growing.
_MOST_SEQUENCES = 512
_SHORT_REQUEST_TOKENS = 256


def unset_engine(max_context: int, version: Version) -> Engine:
    """Before the user's flags: all that we choose is CHOOSE."""
    return Engine(max_context, CHOOSE, CHOOSE, version, gpu_memory_utilization=CHOOSE)


def with_settings(asked: Replica) -> Replica:
    """Fills in what is CHOOSE: as usual, or else turned until it starts. As usual again if nothing does."""
    usual = with_batch_limits(asked)
    if why_illegal(usual) or _starts(usual):
        return usual
    # The usual count of sequences may have been cut to suit a cache that is about to grow.
    uncut = _with_sequences(usual, asked.engine.max_num_seqs or _MOST_SEQUENCES)
    turned = map(with_batch_limits, turnings(asked.engine, uncut))
    return next((each for each in turned if not why_illegal(each) and _starts(each)), usual)


def turned_knobs(asked: Replica, engine: Engine) -> tuple[Turn, ...]:
    """How `engine` departs from the usual settings, where those would not start."""
    usual = with_batch_limits(asked)
    return () if usual.engine == engine or _starts(usual) else turns(usual.engine, engine)


def _starts(replica: Replica) -> bool:
    memory = estimate_memory(replica)
    return memory.outcome == "started" and not memory.warmup_risk


@lru_cache(maxsize=4096)
def with_batch_limits(replica: Replica) -> Replica:
    """Fills in what is CHOOSE with the usual values."""
    if not replica.engine.gpu_memory_utilization:
        replica = replace(replica, engine=replace(replica.engine, gpu_memory_utilization=_USUAL_UTILIZATION))
    replica = _with_batched_tokens(replica)
    first_try = _with_sequences(replica, replica.engine.max_num_seqs or _MOST_SEQUENCES)
    return (
        first_try
        if replica.engine.max_num_seqs or why_illegal(first_try)
        else _with_safe_sequences(first_try)
    )


def _with_batched_tokens(replica: Replica) -> Replica:
    if replica.engine.max_num_batched_tokens:
        return replica
    # vLLM's own defaults on these GPUs, and so what most measurements were made with.
    tokens = 8192 if replica.gpu.memory_bytes >= 70 * GIB and replica.gpu.compute_capability >= 9 else 2048
    tokens = max(2048, tokens // replica.data_parallel)  # each GPU's experts take the steps of all engines
    if replica.model.task != "generate":
        tokens = max(tokens, replica.engine.max_context)  # encoders cannot split a prompt
    tokens = max(tokens, replica.engine.max_num_seqs, whole_item_tokens(replica))
    return replace(replica, engine=replace(replica.engine, max_num_batched_tokens=tokens))


def _with_sequences(replica: Replica, sequences: int) -> Replica:
    sequences = min(sequences, replica.engine.max_num_batched_tokens)
    return replace(replica, engine=replace(replica.engine, max_num_seqs=sequences))


def _with_safe_sequences(replica: Replica) -> Replica:
    """Halves the limit until the warm-up fits and the cache could hold that many short requests.

    It follows from the shape and never from the traffic, so a traffic edit restarts nothing.
    """
    while replica.engine.max_num_seqs > 1:
        memory = estimate_memory(replica)
        is_hopeless = memory.kv_cache_bytes <= 0 and replica.engine.max_num_seqs <= _MOST_SEQUENCES // 4
        if is_hopeless or memory.weights_bytes > memory.budget_bytes:
            break
        short_tokens = min(_SHORT_REQUEST_TOKENS, replica.engine.max_context)
        needed_bytes = replica.engine.max_num_seqs * request_cache_bytes(replica, short_tokens)
        if insisted_bytes(memory) > memory.request_bytes + 1:
            needed_bytes = max(needed_bytes, memory.needed_kv_cache_bytes)
        if not memory.warmup_risk and needed_bytes <= memory.kv_cache_bytes:
            break
        replica = _with_sequences(replica, replica.engine.max_num_seqs // 2)
    return replica


def insisted_bytes(memory: Memory) -> int:
    """The least cache that vLLM starts with: one request, or a recurrent state for every sequence."""
    return memory.needed_kv_cache_bytes - memory.uncertainty_bytes
