"""Edits that ask less of a plan. A refusal tries them to make one possible, and advice to make it cheaper."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from plimsoll.cluster.view import ClusterView
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import decide
from plimsoll.planning.request import PlanRequest
from plimsoll.sizing.prefix_cache import has_many_prefixes
from plimsoll.vllm.releases import SCALE_OUT_SINCE

_SHORTEST_CONTEXT = 1024

Edits = Mapping[str, str | int | None]  # as the manifest would have them; None removes the field or flag


class Relaxation(NamedTuple):
    """Fields of the spec with their new values, and the request that the edited spec gives."""

    edits: Edits
    request: PlanRequest


def is_sound(candidate: Candidate) -> bool:
    """Whether it works, carries the whole load and has room."""
    return candidate.sizing.verdict is None and candidate.share >= 1


def sound_choice(request: PlanRequest, view: ClusterView) -> Candidate | None:
    """The plan that would be made afresh, if it is sound."""
    chosen = decide(request, view).chosen
    return chosen if chosen and is_sound(chosen) else None


def fp8_weights(request: PlanRequest) -> Relaxation | None:
    """None if they are allowed already, or the checkpoint is quantized."""
    if request.weights not in (("bf16",), ("fp32",)):
        return None
    return Relaxation({"precision.weights": "fp8"}, replace(request, weights=("fp8",)))


def fp8_kv_cache(request: PlanRequest) -> Relaxation | None:
    """None if it is allowed already."""
    if "fp8" in request.kv_caches:
        return None
    return Relaxation({"precision.kvCache": "fp8"}, replace(request, kv_caches=("fp8",)))


def cache_aware(request: PlanRequest) -> Relaxation | None:
    """None if it is in use, every replica has every prefix anyway, or vLLM is too old for the router."""
    demand = request.demand
    if demand.is_routed or not (has_many_prefixes(demand.mix) and demand.engine.prefix_caching):
        return None
    if demand.engine.version < SCALE_OUT_SINCE:
        return None
    routed = replace(request, demand=replace(demand, is_routed=True))
    return Relaxation({"endpoint.routing": "CacheAware"}, routed)


def shorter_contexts(request: PlanRequest) -> Iterator[Relaxation]:
    """Powers of two that hold the declared requests, the longest first."""
    demand = request.demand
    longest = max(each.longest_tokens for each in demand.mix)
    context = 2 ** ((demand.engine.max_context - 1).bit_length() - 1)
    while context >= max(longest, _SHORTEST_CONTEXT):
        shorter = replace(demand, engine=replace(demand.engine, max_context=context))
        yield Relaxation({"model.maxContext": context}, replace(request, demand=shorter))
        context //= 2


def with_targets(request: PlanRequest, milliseconds: Mapping[str, int]) -> Relaxation:
    """`milliseconds` has the fields of `slo` that change."""
    slo = request.demand.slo
    ttft, tpot, latency = (
        milliseconds[field] / 1000 if field in milliseconds else seconds
        for field, seconds in (
            ("ttft", slo.ttft_seconds),
            ("tpot", slo.tpot_seconds),
            ("latency", slo.latency_seconds),
        )
    )
    slo = replace(slo, ttft_seconds=ttft, tpot_seconds=tpot, latency_seconds=latency)
    return Relaxation(
        {f"slo.{field}": f"{ms}ms" if ms % 1000 else f"{ms // 1000}s" for field, ms in milliseconds.items()},
        replace(request, demand=replace(request.demand, slo=slo)),
    )
