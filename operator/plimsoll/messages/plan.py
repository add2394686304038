"""A decision as the plan that status and `plimsoll plan` show."""

import math
from collections.abc import Iterator

from plimsoll.api.status import Confidence, Cost, MemoryPlan, Plan, Predicted, PredictedTimes
from plimsoll.api.units import SECONDS_PER_DAY, significant
from plimsoll.messages.cautions import cautions
from plimsoll.messages.figures import counted
from plimsoll.messages.images import image_cautions
from plimsoll.messages.reasons import plan_reason
from plimsoll.messages.rejections import rejection_words
from plimsoll.messages.shapes import load_asked, misses_words, why_doubtful, with_margin
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.correction import Correction
from plimsoll.planning.groups import ReplicaGroup
from plimsoll.planning.margin import missed_targets
from plimsoll.planning.request import PlanRequest
from plimsoll.planning.sizing import needed_replicas, predict_fleet
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.memory.estimate import Memory, estimate_memory
from plimsoll.sizing.prefix_cache import hit_rate
from plimsoll.sizing.rejection import Verdict
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import SLO
from plimsoll.sizing.trust import extrapolations

_LOW_VOLUME_TOKENS_PER_DAY = 10e6
_INPUT_TOKENS_PER_OUTPUT_TOKEN = 4  # roughly, at the prices of managed APIs


def plan_of(
    decision: Decision, chosen: Candidate, *, image: str, model_source: str, warnings: list[str]
) -> Plan:
    """`warnings` are those that the planner cannot know of."""
    replica, room = chosen.sizing.replica, chosen.room
    memory = estimate_memory(replica)
    predicted = _predicted(chosen, chosen.sharing_replicas)
    plan = Plan(
        groups=[ReplicaGroup(chosen.shape, room.replicas).to_status(replica.engine)],
        pools=chosen.pool.name,
        pool=chosen.pool.name,
        gpu=chosen.gpu.name,
        **dict(chosen.layout.to_status(replica.engine)),
        replicas=room.replicas,
        missing_replicas=chosen.wanted_replicas - room.replicas,
        nodes_to_add=chosen.room_in_turn.nodes_to_add,
        max_context=replica.engine.max_context,
        max_num_seqs=replica.engine.max_num_seqs,
        max_num_batched_tokens=replica.engine.max_num_batched_tokens,
        gpu_memory_utilization=replica.engine.gpu_memory_utilization,
        image=image,
        model_source=model_source,
        memory=memory_plan(memory),
        predicted=predicted,
        cost=_cost(chosen),
        confidence=_confidence(chosen, memory),
        reason=plan_reason(decision, chosen),
        warnings=[*_warnings(chosen), *_low_volume(chosen), *_of_profiles(chosen.request), *warnings],
    )
    return with_token_costs(plan)


def _gib(size_bytes: float) -> float:
    return round(size_bytes / GIB, 2)


def memory_plan(memory: Memory) -> MemoryPlan:
    """How each GPU's memory is spent."""
    return MemoryPlan(
        total_gib=_gib(memory.total_bytes),
        budget_gib=_gib(memory.budget_bytes),
        weights_gib=_gib(memory.weights_bytes),
        overhead_gib=_gib(memory.overhead_bytes),
        kv_cache_gib=_gib(memory.kv_cache_bytes),
        kv_cache_tokens=memory.kv_cache_tokens,
        max_concurrency=round(memory.max_concurrency, 2),
    )


def _predicted(chosen: Candidate, replicas: float) -> Predicted | None:
    demand, carried = chosen.request.demand, chosen.sizing.capacity
    if carried is None or not replicas:
        return None
    fleet = predict_fleet(demand, chosen.sizing.replica, replicas)
    carried, replica = chosen.sizing.missed or carried, chosen.sizing.replica
    seen = demand.on(replica, replicas)
    if seen is not demand and replicas != chosen.needed_replicas and not chosen.sizing.missed:
        carried = seen.margin(replica).expected
    used = demand.load.amount / (replicas * carried.load) if carried.load else 1.0
    is_rate, error = demand.load.kind == "rate", demand.error(chosen.sizing.replica)
    fast, slow = (
        predict_fleet(demand, chosen.sizing.replica, replicas, end) for end in (error.fast, error.slow)
    )
    return Predicted(
        requests_per_second=significant(fleet.requests_per_second),
        output_tokens_per_second=significant(fleet.output_tokens_per_second),
        input_tokens_per_second=significant(fleet.input_tokens_per_second),
        percentile=demand.slo.percentile,
        ttft_ms=significant(fleet.ttft_seconds * 1000),
        tpot_ms=significant(fleet.tpot_seconds * 1000),
        latency_ms=significant(fleet.latency_seconds * 1000),
        low=predicted_times(fast),
        high=predicted_times(slow),
        holds=_holds(slow, demand.slo),
        replica_requests_per_second=significant(carried.load) if is_rate else None,
        replica_concurrency=None if is_rate else round(carried.load),
        limited_by=carried.limit,
        bottleneck=carried.prediction.bottleneck,
        headroom_percent=max(0, round(100 * (1 - used))),
        prefix_hit_percent=round(100 * hit_rate(replica, seen.mix), 1)
        if any(each.shared_prefix for each in demand.mix)
        else None,
    )


def predicted_times(prediction: Prediction) -> PredictedTimes:
    """As status gives an end of the range."""
    return PredictedTimes(
        ttft_ms=significant(prediction.ttft_seconds * 1000),
        tpot_ms=significant(prediction.tpot_seconds * 1000),
        latency_ms=significant(prediction.latency_seconds * 1000),
    )


def _holds(prediction: Prediction, slo: SLO) -> bool:
    return not (prediction.saturated or missed_targets(prediction, slo))


def _cost(chosen: Candidate) -> Cost:
    per_hour = chosen.room.replicas * chosen.replica_cost
    added_pods = chosen.room_in_turn.added_pods if chosen.pool.spec.max_nodes else 0
    idle = chosen.pricing.idle_cost(added_pods) if added_pods else 0.0
    return Cost(
        per_hour=round(per_hour, 4),
        per_hour_with_new_nodes=round(per_hour + idle, 4),
        reference_prices=chosen.pool.spec.price_per_gpu_hour is None,
    )


def with_token_costs(plan: Plan) -> Plan:
    """At the declared load: of the output or, for a model that has none, of the input."""
    if (predicted := plan.predicted) is None:
        return plan
    field = "per_million_output_tokens" if predicted.output_tokens_per_second else "per_million_input_tokens"
    tokens_per_second = predicted.output_tokens_per_second or predicted.input_tokens_per_second
    cost = (
        significant(plan.cost.per_hour / (tokens_per_second * 3600) * 1e6, 3) if tokens_per_second else None
    )
    return plan.model_copy(update={"cost": plan.cost.model_copy(update={field: cost})})


def _confidence(chosen: Candidate, memory: Memory) -> Confidence:
    of_speed = extrapolations(chosen.sizing.replica, chosen.request.demand.mix)
    demand = chosen.request.demand
    in_use = demand.correction(chosen.sizing.replica)
    correction = demand.unlearnt.correction(chosen.sizing.replica)
    error = demand.error(chosen.sizing.replica)
    return Confidence(
        basis="measured" if correction.profile or in_use.learnt else "estimated",
        profile=correction.profile or None,
        time_factor=correction.time if correction.profile else None,
        learnt_time_factor=in_use.time if in_use.learnt else None,
        level="Extrapolated" if of_speed else "LikeMeasuredRuns",
        latency_error_percent=round(100 * error.typical),
        time_factor_low=error.fast.time,
        time_factor_high=error.slow.time,
        kv_cache_error_gib=_gib(memory.uncertainty_bytes),
        extrapolations=list(dict.fromkeys((*_doubts(correction), *of_speed, *memory.extrapolations))),
    )


def _doubts(correction: Correction) -> Iterator[str]:
    if not correction.hardware_verified:
        yield "the profile's hardware was not verified"
    if not correction.vllm_known:
        yield "the profile does not say which vLLM it measured"


def _of_profiles(request: PlanRequest) -> Iterator[str]:
    for name, why in request.unused_profiles:
        yield f"the profile {name} is not used: {rejection_words(why)}"


def _warnings(chosen: Candidate) -> Iterator[str]:
    request, sizing, placed = chosen.request, chosen.sizing, chosen.replicas_in_all
    if sizing.rejection:
        yield f"this layout is predicted to fail: {rejection_words(sizing.rejection)}"
    if sizing.missed and sizing.verdict is Verdict.MISSES_SLO:
        yield f"slo.{sizing.missed.limit} cannot be met, so the replica count ignores it"
    if missing := chosen.wanted_replicas - chosen.room.replicas:
        yield f"no room for {counted(missing, 'more replica')}"
    if chosen.load_share < 1:
        field = "spec.replicas" if request.replicas.pinned else "scaling.maxReplicas"
        needed = counted(chosen.needed_replicas, "replica")
        load = load_asked(chosen) + with_margin(chosen)
        yield f"{field} is {chosen.planned_replicas}, but it takes {needed} to carry {load}"
    sharing = chosen.sharing_replicas
    if placed and sizing.capacity and predict_fleet(request.demand, sizing.replica, sharing).saturated:
        yield (
            f"the declared load is more than {counted(placed, 'replica')} can serve: "
            "the queue, and with it the predicted times, grow for as long as it lasts"
        )
    yield from _of_the_slo(chosen)
    yield from cautions(sizing.replica)
    yield from image_cautions(sizing.replica, request.demand.mix, "traffic.requests[].images")


def _of_the_slo(chosen: Candidate) -> Iterator[str]:
    """A count that follows the traffic is not meant for the declared load, so the planned one is judged."""
    demand, rule, replica = chosen.request.demand, chosen.request.replicas, chosen.sizing.replica
    is_followed = rule.external is not None or rule.observed is not None
    replicas = chosen.planned_replicas if is_followed else chosen.replicas_in_all
    if not (replicas and chosen.sizing.margin) or chosen.sizing.missed:
        return
    sharing = replicas if is_followed else chosen.sharing_replicas
    expected = predict_fleet(demand, replica, sharing)
    slow = predict_fleet(demand, replica, sharing, demand.error(replica).slow)
    with_them = f"with {counted(replicas, 'replica')}"
    if misses := misses_words(expected, demand.slo):
        yield f"the SLO will not hold {with_them}: by our estimate {misses}"
    elif missed_targets(slow, demand.slo):
        is_measured = demand.correction(replica).layout is not None
        fix = "loosen the target" + ", or narrow the range with plimsoll bench" * (not is_measured)
        if math.ceil(sharing) < rule.planned(needed_replicas(chosen.sizing.margin.counted_load, demand)):
            fix = "set the annotation plimsoll.dev/replan to a new value to recalculate the replica count"
        yield f"the SLO may not hold {with_them}: {why_doubtful(chosen, replicas)}" + f"; {fix}" * (
            chosen.share >= 1
        )
    elif slow.saturated and not expected.saturated:
        yield f"at the slow end of the estimate's range, {counted(replicas, 'replica')} cannot keep up"


def _low_volume(chosen: Candidate) -> Iterator[str]:
    load, mix = chosen.request.demand.load, chosen.request.demand.mix
    if load.kind != "rate":
        return
    per_weight = load.amount * SECONDS_PER_DAY / sum(each.weight for each in mix)
    read = per_weight * sum(each.weight * each.input_tokens for each in mix)
    written = per_weight * sum(each.weight * each.output_tokens for each in mix)
    if round(max(written, read / _INPUT_TOKENS_PER_OUTPUT_TOKEN)) < _LOW_VOLUME_TOKENS_PER_DAY:
        volume = f"{written or read:,.0f} {'output' if written else 'input'} tokens a day"
        yield f"at {volume}, a managed API is likely cheaper: check with plimsoll explain --api-price"
