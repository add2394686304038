"""When nothing works: the nearest miss and the remedies, as a condition's reason and message."""

from dataclasses import dataclass, replace
from itertools import islice

from plimsoll.cluster.pools import Pool
from plimsoll.cluster.supply import slices_of
from plimsoll.messages.figures import per_hour
from plimsoll.messages.rejections import rejection_words
from plimsoll.messages.shapes import layout_words, shape_words
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.losers import why_lost
from plimsoll.planning.nearest import largest_slice_instead, nearest_miss
from plimsoll.planning.relaxations import Edits
from plimsoll.planning.remedies import Action, Remedy, remedies
from plimsoll.sizing.hardware.gpus import known_gpu
from plimsoll.sizing.rejection import Illegal, Verdict

_MAX_REMEDIES = 3
_NO_POOL = "NoPool"
# A condition's reason is the nearest miss's verdict, but for these.
_REASONS = {Verdict.ILLEGAL: "IllegalLayout", Verdict.NOT_ALLOWED: _NO_POOL}
_LAST_RESORTS = {
    Verdict.DOES_NOT_FIT: ": it needs a smaller or quantized checkpoint, or GPUs with more memory",
    Verdict.MISSES_SLO: ": it needs much looser targets, or a smaller model",
}


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why there is no plan."""

    reason: str
    message: str


def refusal(decision: Decision) -> Refusal:
    """Explains a decision that chose nothing."""
    view, named = decision.view, decision.request.pools
    invalid = sorted(name for name in view.invalid_pools if name in named or not named)
    if not view.pools and view.invalid_pools:
        return Refusal(_NO_POOL, _why_unused(sorted(view.invalid_pools)))
    if named and set(named) <= set(invalid):
        return Refusal(_NO_POOL, _why_unused(invalid))
    among_valid = _among_valid_pools(decision)
    rejections = (each.sizing.rejection for each in decision.candidates)
    if any(each and each.cause is Illegal.ADAPTERS_ACROSS_NODES for each in rejections):
        more = "It would fit across nodes, but model.adapters are loaded only within one."
        among_valid = replace(among_valid, message=f"{among_valid.message} {more}")
    if not invalid:
        return among_valid
    return replace(among_valid, message=f"{among_valid.message} {_why_unused(invalid)}")


def _why_unused(invalid_pools: list[str]) -> str:
    """The fault itself is not quoted, as a tenant need not be able to read the GPUPool."""
    names = " ".join(invalid_pools)
    return (
        f"The spec of GPUPool {' and of '.join(invalid_pools)} is invalid, so nothing is placed there: "
        f"correct what `kubectl describe gpupool {names}` reports."
    )


def _among_valid_pools(decision: Decision) -> Refusal:
    if not decision.view.pools:
        return Refusal(
            _NO_POOL,
            "there is no GPUPool, and no node's labels name a known GPU: add GPU nodes, or create a "
            "GPUPool (with maxNodes if an autoscaler supplies them)",
        )
    namespace = decision.request.owner[0]
    open_pools = [pool for pool in decision.view.pools if pool.admits(namespace)]
    if not open_pools:
        return Refusal(
            _NO_POOL,
            f"no pool is open to namespace {namespace}: ask for it to be added to a GPUPool's namespaces.",
        )
    if nearest := nearest_miss(decision.candidates):
        verdict, cause = why_lost(decision, nearest).verdict, _nearest_words(decision, nearest)
    else:
        pools = ", ".join(_pool_words(decision, pool) for pool in open_pools)
        verdict, cause = Verdict.NOT_ALLOWED, f"spec.placement allows none of the pools, which are {pools}"
        if len(open_pools) < len(decision.view.pools):
            cause += f"; the others are not open to namespace {namespace}"
    reason = _REASONS.get(verdict, verdict.value)
    if changes := [
        _remedy_words(decision, each) for each in islice(remedies(decision, nearest), _MAX_REMEDIES)
    ]:
        return Refusal(reason, f"{cause}. It would work if you {', or '.join(changes)}.")
    return Refusal(
        reason, f"{cause}. We found no single change that fixes it{_LAST_RESORTS.get(verdict, '')}."
    )


def _nearest_words(decision: Decision, nearest: Candidate) -> str:
    place = f"{layout_words(nearest)} {'of' if nearest.layout.nodes > 1 else 'on'} {nearest.gpu.name}"
    why = rejection_words(why_lost(decision, nearest))
    words = f"It cannot be placed. The closest option is {place} in pool {nearest.pool.name}: {why}"
    if largest := largest_slice_instead(decision, nearest):
        why = rejection_words(why_lost(decision, largest))
        words += f". Its largest slice, {largest.gpu.name}, does not work either: {why}"
    return words


def _pool_words(decision: Decision, pool: Pool) -> str:
    words = pool.gpu.name + ", spot" * pool.spec.spot
    if any((gpu := known_gpu(name)) and gpu.mig for name in decision.request.gpus):
        profiles = dict.fromkeys(each.profile for each in slices_of(decision.view.ledger, pool))
        words += f", with {' and '.join(profiles) or 'no MIG'} slices"
    return f"{pool.name} ({words})"


def _remedy_words(decision: Decision, remedy: Remedy) -> str:
    candidate, edits = remedy.candidate, remedy.edits
    request, shape = decision.request, shape_words(candidate)
    gives = f"({shape}, {per_hour(candidate.cost)})"
    return {
        Action.ADD_WHOLE_GPUS: f"add nodes with {candidate.gpu.name} GPUs that are not partitioned",
        Action.MAKE_ROOM: f"make room for {shape} (it then starts automatically)",
        Action.KEEP_WEIGHTS_OFF_DISK: (
            "keep the weights off the node's disk, with model.cache or model.source"
        ),
        Action.INSTALL_LEADER_WORKER_SET: f"install LeaderWorkerSet {gives}",
        Action.UPGRADE_DRIVER: (
            f"upgrade the NVIDIA driver in pool {candidate.pool.name} to {request.min_driver_major} "
            "(or set engine.image to a build for its CUDA version)"
        ),
        Action.ADD_POOL: (
            f"add a pool with {candidate.gpus} × {candidate.pool.gpu.name} on a node"
            + " and name it in placement.pools" * bool(request.pools)
        ),
        Action.SET_FIELDS: f"set {edit_words(edits)} {gives}",
        Action.LOOSEN_TARGETS: f"loosen {edit_words(edits)} {gives}",
        Action.REMOVE_FIELD: f"remove {' and '.join(edits)} {gives}",
        Action.REMOVE_FLAG: f"remove {' and '.join(edits)} from engine.args {gives}",
    }[remedy.action]


def edit_words(edits: Edits) -> str:
    """`precision.weights to fp8`."""
    return " and ".join(f"{path} to {value}" for path, value in edits.items())
