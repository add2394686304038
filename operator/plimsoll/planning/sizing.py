"""Steps 1 to 3 of the decision, for one GPU and layout: legal, starts, carries how much."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple, cast

from plimsoll.api.record import PlanRecord
from plimsoll.api.status import ReplicaLayout
from plimsoll.cluster.slices import Slice
from plimsoll.planning.correction import Correction, layout_key
from plimsoll.planning.count import least_sufficient
from plimsoll.planning.engine_settings import insisted_bytes, with_settings
from plimsoll.planning.margin import Margin, margin_of, times_and_targets, times_over_target
from plimsoll.sizing.architecture.model import ModelShape, with_weight_dtype
from plimsoll.sizing.hardware.gpus import GPU, mig_slices
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import Memory, estimate_memory
from plimsoll.sizing.prefix_cache import has_many_prefixes, on_replica
from plimsoll.sizing.rejection import DoesNotFit, MissesSLO, Rejection, Verdict
from plimsoll.sizing.replica import Engine, KVDtype, Replica
from plimsoll.sizing.speed.capacity import Capacity
from plimsoll.sizing.speed.serving import Prediction
from plimsoll.sizing.traffic import SLO, TARGETS, Load, Mix
from plimsoll.sizing.trust import Factors, SpeedError

# A target just above an idle replica's time is "met" by any number of idle replicas. That is a miss.
_IDLE_RUNNING_REQUESTS = 0.05
_MOST_IDLE_REPLICAS = 10
_MOST_FOR_THEIR_CACHE = 4  # times the replicas that the load takes, to bring a target within reach
_JUST_OVER = 0.01
# The operator goes through all resources in turn, so a cache that holds fewer than all never hits.
_REMEMBERED_CANDIDATES = 32_768


@dataclass(frozen=True, slots=True)
class Demand:
    """What is to be served, wherever it runs."""

    model: ModelShape
    engine: Engine
    mix: Mix
    load: Load
    slo: SLO
    headroom_fraction: float
    corrections: tuple[Correction, ...] = ()
    is_routed: bool = False  # by prefix

    def on(self, replica: Replica, replicas: float) -> "Demand":
        """With the prefix hits that so many of this replica have."""
        mix = on_replica(self.mix, replica, math.ceil(replicas), is_routed=self.is_routed)
        if mix is self.mix:
            return self
        if self.is_routed:  # the more requests run, the more often a router must even them out
            share = Load(self.load.kind, self.load.amount / replicas)
            running = (
                self.correction(replica).predict(replica, mix, share, self.slo.percentile).running_requests
            )
            mix = on_replica(self.mix, replica, math.ceil(replicas), is_routed=True, running=running)
        return replace(self, mix=mix)

    @property
    def unlearnt(self) -> "Demand":
        """As it was before any live traffic."""
        return replace(self, corrections=tuple(each for each in self.corrections if not each.learnt))

    def correction(self, replica: Replica) -> Correction:
        """What was measured on such a replica; one that changes nothing otherwise."""
        return next((each for each in self.corrections if each.layout == layout_key(replica)), Correction())

    def error(self, replica: Replica) -> SpeedError:
        """How far off its times on such a replica may be."""
        return self.correction(replica).error(replica, self.mix, self.load.kind)

    def margin(self, replica: Replica) -> Margin:
        """Its `counted_load` is what a plan gives each such replica."""
        correction = self.correction(replica)
        return margin_of(correction, replica, self.mix, self.slo, self.load.kind, self.headroom_fraction)


class Layout(NamedTuple):
    """How a replica is split, and in what precision."""

    tensor_parallel: int
    weights: str
    kv_cache: KVDtype
    pipeline_parallel: int = 1
    expert_parallel: bool = False  # by our choice; the user's flag is in the Engine
    nodes: int = 1
    slice: Slice | None = None
    data_parallel: int = 1

    @classmethod
    def of_record(cls, record: PlanRecord) -> "Layout":
        """The layout that a workload runs."""
        held = record.slice
        return cls(
            record.tensor_parallel,
            record.weights,
            cast(KVDtype, record.kv_cache),
            record.pipeline_parallel,
            record.expert_parallel,
            record.nodes,
            Slice(held.profile, held.resource, held.node_label) if held else None,
            record.data_parallel,
        )

    def to_status(self, engine: Engine | None = None) -> ReplicaLayout:
        """As the API writes it. `engine` knows of expert parallel that the user's own flag asks for."""
        return ReplicaLayout(
            mig_profile=self.slice.profile if self.slice else None,
            tensor_parallel=self.tensor_parallel,
            pipeline_parallel=self.pipeline_parallel,
            expert_parallel=engine.expert_parallel if engine else self.expert_parallel,
            data_parallel=self.data_parallel,
            nodes_per_replica=self.nodes,
            weights=self.weights,
            kv_cache=self.kv_cache,
        )

    @property
    def gpus(self) -> int:
        """GPUs a replica; a slice counts as one."""
        return self.tensor_parallel * self.pipeline_parallel * self.data_parallel

    @property
    def gpus_per_pod(self) -> int:
        """A replica has one pod on each of its nodes."""
        return self.gpus // self.nodes


@dataclass(frozen=True, slots=True)
class Sizing:
    """One layout on one GPU. `doubtful` means that a pin may try it in spite of the rejection."""

    replica: Replica
    rejection: Rejection | None = None
    doubtful: bool = False
    margin: Margin | None = None
    needed_replicas: float = 1.0  # for the load and its margin, before rounding
    missed: Capacity | None = None  # within the SLO, when that fails; `capacity` is for the targets in reach

    @property
    def capacity(self) -> Capacity | None:
        """One replica's, by the central estimate."""
        return self.margin.expected if self.margin else None

    @property
    def verdict(self) -> Verdict | None:
        """None if it works."""
        return self.rejection.verdict if self.rejection else None

    def slow_times_over_target(self, slo: SLO) -> float:
        """How far a slow engine is from the SLO at the lightest load; 1 if enough replicas would meet it."""
        if_slow = self.margin.if_slow if self.margin else None
        return times_over_target(if_slow.prediction, slo) if if_slow and if_slow.load <= 0 else 1.0

    def rejected(self, rejection: Rejection) -> "Sizing":
        """The same, failing for a reason that no pin overrides."""
        return replace(self, rejection=rejection, doubtful=False)


def whole_replicas(needed: float) -> int:
    """Rounded up, but not for a floating-point error."""
    return max(1, math.ceil(needed - 1e-9))


def build_replica(model: ModelShape, engine: Engine, gpu: GPU, layout: Layout) -> Replica:
    """The replica that a layout stands for. `gpu` is the whole one, also for a slice."""
    return Replica(
        with_weight_dtype(model, layout.weights),
        mig_slices(gpu)[layout.slice.profile] if layout.slice else gpu,
        replace(engine, expert_parallel=True) if layout.expert_parallel else engine,
        layout.tensor_parallel,
        layout.pipeline_parallel,
        layout.kv_cache,
        layout.nodes,
        layout.data_parallel,
    )


@lru_cache(maxsize=_REMEMBERED_CANDIDATES)
def size(demand: Demand, gpu: GPU, layout: Layout) -> Sizing:
    """Whether this layout works on this GPU, and how many replicas the load needs."""
    replica = with_settings(build_replica(demand.model, demand.engine, gpu, layout))
    if problem := why_illegal(replica):
        return Sizing(replica, problem)
    memory = estimate_memory(replica)
    if memory.outcome != "started":
        doubtful = memory.kv_cache_bytes + memory.uncertainty_bytes >= insisted_bytes(memory)
        sizing = Sizing(replica, _why_not_starting(replica, memory), doubtful)
        return _carrying(sizing, demand) if doubtful else sizing
    if memory.warmup_risk:
        return _carrying(Sizing(replica, _why_no_warmup(demand, replica), True), demand)
    return _carrying(Sizing(replica), demand)


def _carrying(sizing: Sizing, demand: Demand) -> Sizing:
    """Adds the replica count. With many prefixes, it is the least that is enough at its own hit rate."""
    if not has_many_prefixes(demand.mix):
        return _counted(sizing, demand)

    @cache
    def with_hits_of(replicas: int) -> Sizing:
        return _counted(sizing, demand.on(sizing.replica, replicas))

    def needed(replicas: int) -> int:
        return whole_replicas(with_hits_of(replicas).needed_replicas)

    count = least_sufficient(needed)
    if demand.is_routed and with_hits_of(count).missed:
        # Misses may be what breaks a target, and more replicas hold more prefixes.
        def works(replicas: int) -> bool:
            return not with_hits_of(replicas).missed and needed(replicas) <= replicas

        most = max(_MOST_IDLE_REPLICAS, count * _MOST_FOR_THEIR_CACHE)
        if works(most):
            count = bisect_left(range(most), True, lo=count, key=works)
    found = with_hits_of(count)
    # One fewer has other hits, and was not enough.
    return found if needed(count) >= count else replace(found, needed_replicas=count - 1 + _JUST_OVER)


def _counted(sizing: Sizing, demand: Demand) -> Sizing:
    """Where the SLO is out of reach, the count is what a pin would run."""
    correction = demand.correction(sizing.replica)
    carried = correction.capacity(sizing.replica, demand.mix, demand.slo, demand.load.kind)
    if problem := _why_not_carrying(carried, demand):
        sizing = replace(sizing, rejection=sizing.rejection or problem, doubtful=True, missed=carried)
    # One target that is out of reach is no reason to miss the others.
    while carried.limit in TARGETS and _why_not_carrying(carried, demand):
        demand = replace(demand, slo=_without_target(demand.slo, carried.limit))
        carried = correction.capacity(sizing.replica, demand.mix, demand.slo, demand.load.kind)
    if carried.load <= 0:
        return sizing
    margin = demand.margin(sizing.replica)
    return replace(sizing, margin=margin, needed_replicas=needed_replicas(margin.counted_load, demand))


def _without_target(slo: SLO, target: str) -> SLO:
    return SLO(
        None if target == "ttft" else slo.ttft_seconds,
        None if target == "tpot" else slo.tpot_seconds,
        None if target == "latency" else slo.latency_seconds,
        slo.percentile,
    )


def needed_replicas(replica_load: float, demand: Demand) -> float:
    """For the declared load at `replica_load` each, before rounding."""
    needed = demand.load.amount / replica_load
    # More replicas than requests in flight would stand idle.
    return min(needed, demand.load.amount) if demand.load.kind == "concurrency" else needed


def _why_not_starting(replica: Replica, memory: Memory) -> Rejection:
    if memory.weights_bytes > memory.budget_bytes:
        return Rejection(DoesNotFit.WEIGHTS, memory=memory)
    if memory.kv_cache_bytes <= 0:
        return Rejection(DoesNotFit.OVERHEAD, memory=memory)
    if not memory.request_bytes:
        return Rejection(DoesNotFit.MARGIN, memory=memory)
    needed_bytes = insisted_bytes(memory)
    cause = (
        DoesNotFit.RECURRENT_STATES if needed_bytes > memory.request_bytes + 1 else DoesNotFit.LONGEST_REQUEST
    )
    return Rejection(cause, memory=memory, engine=replica.engine, needed_bytes=needed_bytes)


def _why_no_warmup(demand: Demand, replica: Replica) -> Rejection:
    engine = replica.engine
    cause = DoesNotFit.WARM_UP_OF_PINNED_SEQUENCES if demand.engine.max_num_seqs else DoesNotFit.WARM_UP
    return Rejection(cause, utilization=engine.gpu_memory_utilization, sequences=engine.max_num_seqs)


def _why_not_carrying(carried: Capacity, demand: Demand) -> Rejection | None:
    if carried.limit not in TARGETS:
        return None if carried.load > 0 else Rejection(DoesNotFit.DECLARED_REQUEST)
    target = {"percentile": demand.slo.percentile, "target": carried.limit}
    seconds = times_and_targets(carried.prediction, demand.slo)[carried.limit]
    if carried.load <= 0:
        return Rejection(MissesSLO.AT_LIGHTEST_LOAD, reached_and_target_seconds=seconds, **target)
    needed = needed_replicas(carried.load * (1 - demand.headroom_fraction), demand)
    is_idle = demand.load.kind == "rate" and carried.prediction.running_requests < _IDLE_RUNNING_REQUESTS
    if is_idle and needed > _MOST_IDLE_REPLICAS:
        load, replicas = Load("rate", carried.load), math.ceil(needed)
        return Rejection(
            MissesSLO.UNLESS_IDLE, target_seconds=seconds[1], load=load, replicas=replicas, **target
        )
    return None


@lru_cache(maxsize=_REMEMBERED_CANDIDATES)
def predict_fleet(
    demand: Demand, replica: Replica, replicas: float, end: Factors | None = None
) -> Prediction:
    """The declared load split over `replicas`: one replica's times, and the throughput of all.

    It is the central estimate, unless an `end` of its range is given.
    """
    demand = demand.on(replica, replicas)
    share = demand.load.amount / replicas
    each = math.ceil(share) if demand.load.kind == "concurrency" else share
    correction = demand.correction(replica)
    one = (correction.scaled(end) if end else correction).predict(
        replica, demand.mix, Load(demand.load.kind, each), demand.slo.percentile
    )
    scale = demand.load.amount / each
    return replace(
        one,
        requests_per_second=one.requests_per_second * scale,
        output_tokens_per_second=one.output_tokens_per_second * scale,
        input_tokens_per_second=one.input_tokens_per_second * scale,
    )
