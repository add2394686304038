"""Every way to run a request: each pool, layout and allowed precision."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from plimsoll.api.record import Failure
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.supply import on_a_new_node, slices_of
from plimsoll.cluster.view import ClusterView
from plimsoll.planning import layouts
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.request import PlanRequest, Running, shape_hash
from plimsoll.planning.sizing import Layout, Sizing, size
from plimsoll.sizing.hardware.gpus import known_gpu
from plimsoll.sizing.rejection import (
    FailedBefore,
    Illegal,
    NeedsLeaderWorkerSet,
    NotAllowed,
    Rejection,
    Verdict,
)
from plimsoll.sizing.replica import Replica


def why_not_allowed(request: PlanRequest, pool: Pool) -> Rejection | None:
    """Why the resource may not use this pool."""
    if not pool.admits(request.owner[0]):
        return Rejection(NotAllowed.POOL_CLOSED, namespace=request.owner[0])
    if request.pools and pool.name not in request.pools:
        return Rejection(NotAllowed.POOL_NOT_LISTED)
    if request.gpus and pool.gpu.name not in map(_whole_gpu_name, request.gpus):
        return Rejection(NotAllowed.GPU_NOT_LISTED)
    if pool.spec.spot and not request.allow_spot:
        return Rejection(NotAllowed.SPOT)
    return None


def _whole_gpu_name(name: str) -> str:
    return gpu.mig.parent if (gpu := known_gpu(name)) and gpu.mig else name


def find_candidates(request: PlanRequest, view: ClusterView) -> list[Candidate]:
    """The shapes in every pool that the resource may use. Several nodes are the last resort."""
    pools = [pool for pool in view.pools if not why_not_allowed(request, pool)]
    if not (allotted := request.allotted):
        return _in_pools(request, view, pools)
    found = _in_pools(request, view, [pool for pool in pools if pool.name == allotted.pool])
    return [each for each in found if allotted.layout in (None, each.layout)]


def _in_pools(request: PlanRequest, view: ClusterView, pools: list[Pool]) -> list[Candidate]:
    found = [
        each
        for pool in pools
        for each in _sized(
            request, view, pool, layouts.in_one_node(request, pool, slices_of(view.ledger, pool))
        )
    ]
    if any(_holds_the_model(each) and _has_such_nodes(each) for each in found):
        return found
    for pool in pools:
        own = [each for each in found if each.pool is pool]
        lacks_memory = not own or any(
            each.sizing.verdict in (Verdict.DOES_NOT_FIT, Verdict.FAILED_BEFORE) for each in own
        )
        if lacks_memory and not any(map(_holds_the_model, own)):
            found += _across_nodes(request, view, pool)
    return found


def _sized(
    request: PlanRequest, view: ClusterView, pool: Pool, splits: Iterable[Layout]
) -> Iterator[Candidate]:
    driver_problem = why_driver_too_old(request, view, pool)
    for layout in splits:
        sizing = size(request.demand, pool.gpu, layout)
        problem = driver_problem or layouts.why_too_wide(pool, layout)
        if problem and sizing.verdict is not Verdict.ILLEGAL:
            sizing = Sizing(sizing.replica, problem)
        sizing = _unless_failed(request, pool, sizing)
        yield Candidate(request, view, pool, layout, shape_hash(pool, layout), sizing)


def _holds_the_model(candidate: Candidate) -> bool:
    verdict = candidate.sizing.verdict
    if verdict is Verdict.FAILED_BEFORE:
        return not _ran_out_of_memory(candidate.request, candidate.sizing.replica)
    if verdict is Verdict.MISSES_SLO and candidate.turns:
        return candidate.is_forced  # squeezed in, it may be slow only for that
    return verdict in (None, Verdict.MISSES_SLO) or candidate.is_forced


def _has_such_nodes(candidate: Candidate) -> bool:
    """Free or not: a full pool is waited for, and one without nodes is not."""
    view, pool, layout = candidate.view, candidate.pool, candidate.layout
    if any(node.offers(layout.slice) >= layout.gpus for node in view.ledger.selected_nodes(pool.membership)):
        return True
    may_grow = pool.unlimited or bool(pool.spec.max_nodes and pool.name not in view.out_of_stock)
    return may_grow and on_a_new_node(view.ledger, pool, layout.slice) >= layout.gpus


def _across_nodes(request: PlanRequest, view: ClusterView, pool: Pool) -> list[Candidate]:
    """Up to one node more than holds the model, as the larger KV cache may save whole replicas."""
    found: list[Candidate] = []
    for splits in layouts.across_nodes(request, pool):
        was_held = any(map(_holds_the_model, found))
        found += _sized(
            request, view, pool, (each for each in splits if layouts.is_allowed(request, pool, each))
        )
        if was_held or all(each.sizing.verdict is Verdict.ILLEGAL for each in found):
            break
    return [replace(each, sizing=_unless_nodes_cannot_join(view, each)) for each in found]


def _unless_nodes_cannot_join(view: ClusterView, candidate: Candidate) -> Sizing:
    if candidate.sizing.verdict and not candidate.is_forced:
        return candidate.sizing
    if candidate.request.adapters:  # the other nodes' pods run no server to fetch them
        return candidate.sizing.rejected(
            Rejection(Illegal.ADAPTERS_ACROSS_NODES, nodes=candidate.layout.nodes)
        )
    if view.runs_groups:
        return candidate.sizing
    return candidate.sizing.rejected(
        Rejection(NeedsLeaderWorkerSet.NOT_INSTALLED, nodes=candidate.layout.nodes)
    )


def running_candidate(request: PlanRequest, view: ClusterView, running: Running) -> Candidate:
    """The running shape, judged by today's request."""
    demand = replace(request.demand, engine=running.engine or request.demand.engine)
    sizing = _unless_failed(request, running.pool, size(demand, running.pool.gpu, running.layout))
    if running.needed_replicas:
        sizing = replace(sizing, needed_replicas=running.needed_replicas)
    if not running.pool.admits(request.owner[0]):
        sizing = sizing.rejected(Rejection(NotAllowed.POOL_NO_LONGER_OPEN, namespace=request.owner[0]))
    elif (
        why_not_allowed(request, running.pool)
        or not layouts.is_allowed(request, running.pool, running.layout)
        or (request.allotted and request.allotted.layout not in (None, running.layout))
    ):
        sizing = sizing.rejected(Rejection(NotAllowed.SPEC_CHANGED))
    elif problem := why_driver_too_old(request, view, running.pool):
        sizing = sizing.rejected(problem)
    return Candidate(request, view, running.pool, running.layout, running.workload_id, sizing)


def why_driver_too_old(request: PlanRequest, view: ClusterView, pool: Pool) -> Rejection | None:
    """Set only when every node of the pool is labelled with a driver that cannot run the image."""
    newest = 0
    for node in view.ledger.selected_nodes(pool.membership):
        driver = node.driver_major
        if driver is None or driver >= request.min_driver_major:
            return None
        newest = max(newest, driver)
    if not newest:
        return None
    return Rejection(Illegal.OLD_DRIVER, least=request.min_driver_major, newest=newest)


def _ran_out_of_memory(request: PlanRequest, replica: Replica) -> Failure | None:
    """Data-parallel engines copy most weights, so their failure says nothing of fewer on the same GPUs."""
    memory_bytes = replica.gpus * replica.gpu.memory_bytes
    failures = (
        each
        for each in request.failures
        if each.cause == "OutOfMemory" and (each.data_parallel or 1) <= replica.data_parallel
    )
    return next((each for each in failures if memory_bytes <= each.memory_bytes), None)


def _unless_failed(request: PlanRequest, pool: Pool, sizing: Sizing) -> Sizing:
    if not request.failures or (sizing.verdict and not sizing.doubtful):
        return sizing
    memory_bytes = sizing.replica.gpus * sizing.replica.gpu.memory_bytes
    unschedulable = {
        (each.pool, each.memory_bytes) for each in request.failures if each.cause == "Unschedulable"
    }
    if failure := _ran_out_of_memory(request, sizing.replica):
        return sizing.rejected(Rejection(FailedBefore.OUT_OF_MEMORY, memory_bytes=failure.memory_bytes))
    if (pool.name, memory_bytes) in unschedulable:
        return sizing.rejected(Rejection(FailedBefore.UNSCHEDULABLE))
    return sizing
