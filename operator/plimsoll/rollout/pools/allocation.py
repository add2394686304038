"""How many replicas each pool should have, given the groups that run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from plimsoll.cluster.pools import Pool
from plimsoll.cluster.view import ClusterView
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import Decision
from plimsoll.planning.split import Offer, Part, Split, cheapest_split, nearest_split
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.sizing.rejection import Verdict

_WORTH_RETURNING = 0.10  # of the cost of the replicas that would be replaced


@dataclass(frozen=True, slots=True)
class Group:
    """One that has workloads, and the shape that it would have in its own pool."""

    snapshot: Snapshot  # with only its own workloads and pods
    pools: frozenset[str]  # that it has workloads in
    pool: str
    shape: Candidate | None = None  # None: the spec rules its pool out
    is_free: bool = False  # any shape in its pool will do, as it has nothing to lose or is being replanned
    is_held: bool = False  # its change has no spare GPUs

    @property
    def replicas(self) -> int:
        """As asked of its workloads. One that replaces another does not add to it."""
        workloads = self.snapshot.workloads
        return max(*(each.replicas for each in workloads), len(self.snapshot.in_service(*workloads)) - 1)

    @property
    def serving(self) -> int:
        """Or would be, but for a blip."""
        return len(self.snapshot.in_service(*self.snapshot.workloads))

    @property
    def ready(self) -> int:
        """Those that the Service sends requests to."""
        return sum(pod.serves for pod in self.snapshot.pods)

    @property
    def on_nodes(self) -> int:
        """Those that serve or are loading."""
        nodes = self.snapshot.view.ledger.nodes
        return sum(pod.node in nodes and not pod.terminating for pod in self.snapshot.pods)

    @property
    def had_room(self) -> bool:
        """Whether all that it asked for had a node when it was last planned."""
        record = self.snapshot.newest_record
        return record is not None and record.waiting_for is None


@dataclass(frozen=True, slots=True)
class Allocation:
    """`is_return` is set in the step that starts cheaper replicas in place of running ones."""

    split: Split
    cheaper_since: float | None = None
    is_return: bool = False
    # By pool: the replicas in all that the load needs for as long as the shape that runs there takes a share.
    sufficient: Mapping[str, int] = field(default_factory=dict)

    def wanted_beside(self, pool: str) -> int:
        """More than the split's count, for a weaker shape that is on its way out."""
        is_planned = any(each.candidate.pool.name == pool for each in self.split.parts)
        return max(self.split.wanted, 0 if is_planned else self.sufficient.get(pool, 0))


def allocate(
    snapshot: Snapshot, decision: Decision, view: ClusterView, groups: Sequence[Group], most_gpus: float
) -> Allocation | None:
    """`decision` has every pool's candidates. None if there is no room for a single replica."""
    offers = offers_of(decision, view, groups)
    running = {each.pool for each in groups if each.shape and not each.is_free}
    shapes = (each.candidate for each in offers if each.candidate.pool.name in running)
    found = _allocate(snapshot, decision, offers, groups, most_gpus)
    return found and replace(found, sufficient={each.pool.name: each.sufficient_replicas for each in shapes})


def _allocate(
    snapshot: Snapshot, decision: Decision, offers: Sequence[Offer], groups: Sequence[Group], most_gpus: float
) -> Allocation | None:
    if snapshot.blip_until and groups:
        return _as_it_stands(offers, groups)
    if not (nearest := _nearest(offers, groups, most_gpus)):
        return None
    if not _may_return(decision, groups):
        return Allocation(nearest)
    if not (cheapest := cheapest_split([each.within_spare_quota() for each in offers], most_gpus)):
        return Allocation(nearest)
    if not _is_worth_it(nearest, cheapest):
        return Allocation(nearest)
    recorded = (each.record.cheaper_since for each in snapshot.workloads if each.record)
    since = min(filter(None, recorded), default=snapshot.now)
    if snapshot.now - since < snapshot.policy.node_wait_seconds:
        return Allocation(nearest, since)
    return Allocation(cheapest, is_return=True)


def offers_of(decision: Decision, view: ClusterView, groups: Sequence[Group]) -> list[Offer]:
    """The shapes that replicas may have: a running group's own in its pool, and any sound one elsewhere."""
    request = decision.request
    closed = {name for each in groups for name in each.pools if not (each.is_free and name == each.pool)}
    occupied = [pool for pool in view.pools if any(pool.name in each.pools for each in groups)]
    sound = [each for each in decision.candidates if each.sizing.verdict is None]
    usable = sound or [each for each in decision.candidates if each.is_forced]
    pools: list[Pool] = []
    for pool in {each.pool.name: each.pool for each in usable if each.pool.name not in closed}.values():
        if not any(_share_nodes(view, pool, other) for other in (*occupied, *pools)):
            pools.append(pool)
    running = {each.pool: each for each in groups if each.shape and not each.is_free}
    shapes = [each for each in usable if any(each.pool.name == pool.name for pool in pools)]
    shapes += [each.shape for each in running.values() if each.shape]
    most = max((replace(each, request=request).sufficient_replicas for each in shapes), default=0)
    offers = []
    for shape in shapes:
        whole = replace(shape.request, replicas=request.replicas, allotted=None)
        group = running.get(shape.pool.name)
        offer = Offer.of(replace(shape, request=whole, view=view), most, group.replicas if group else 0)
        offers.append(_within_access(offer, group) if group else offer)
    return offers


def _share_nodes(view: ClusterView, one: Pool, other: Pool) -> bool:
    """Their room would be counted twice."""
    return one.name != other.name and any(
        b.membership.select(node.labels)
        for a, b in ((one, other), (other, one))
        for node in view.ledger.selected_nodes(a.membership)[:1]
    )


def _within_access(offer: Offer, group: Group) -> Offer:
    """A group that is not allowed where it is, or cannot start pods there, keeps only what it has."""
    verdict = offer.candidate.sizing.verdict
    if verdict not in (Verdict.NOT_ALLOWED, Verdict.FAILED_BEFORE):
        return offer
    kept = min(offer.running, group.serving if verdict is Verdict.FAILED_BEFORE else offer.running)
    return Offer.of(offer.candidate, kept, kept)


def _as_it_stands(offers: Sequence[Offer], groups: Sequence[Group]) -> Allocation | None:
    counts = {each.pool: each.replicas for each in groups if each.shape and not each.is_free}
    parts = [Part(each, counts[name]) for each in offers if counts.get(name := each.candidate.pool.name)]
    return Allocation(Split(tuple(parts))) if parts else None


def _nearest(offers: Sequence[Offer], groups: Sequence[Group], most_gpus: float) -> Split | None:
    """Spot nodes that are awaited, and changes that would wait, give way to room that there is now.

    A spot node is taken back because its pool has run out, so a new node elsewhere is the better hope.
    """
    found = nearest_split(offers, most_gpus)
    held = {each.pool for each in groups if each.is_held}
    established = {each.pool for each in groups if any(one.has_completed for one in each.snapshot.workloads)}
    awaited = [
        each.offer
        for each in (found.parts if found else ())
        if each.candidate.pool.spec.spot
        and each.candidate.pool.name in established
        and each.replicas > each.offer.room.present
    ]
    is_short = found and sum(min(each.running, each.room.present) for each in offers) < found.wanted
    preferred = []
    if held:
        preferred.append([each for each in offers if each.candidate.pool.name not in held])
    if awaited and is_short:
        preferred.append([each.without_growth(keeps_running=each not in awaited) for each in offers])
        whole = {each.pool for each in groups if each.had_room}
        if lost := [x for x in awaited if x.candidate.pool.name in whole and x.running > x.room.present]:
            preferred.append([x.without_growth(keeps_running=False) if x in lost else x for x in offers])
    for fewer in preferred:
        if (other := nearest_split(fewer, most_gpus)) and found and other.merit[0] >= found.merit[0]:
            return other
    return found


def _may_return(decision: Decision, groups: Sequence[Group]) -> bool:
    """Not in the middle of a change, nor where speed was the reason for the choice."""
    if not groups or any(each.is_held or len(each.snapshot.workloads) > 1 for each in groups):
        return False
    return decision.request.objective == "cost"


def _is_worth_it(nearest: Split, cheapest: Split) -> bool:
    if cheapest.merit < nearest.merit or not cheapest.started:
        return False
    after = {each.candidate: each.replicas for each in cheapest.parts}
    replaced = sum(
        each.offer.cost(each.replicas) - each.offer.cost(min(each.replicas, after.get(each.candidate, 0)))
        for each in nearest.parts
    )
    saving = nearest.cost - cheapest.cost
    return saving > max(0.01, _WORTH_RETURNING * replaced)


def safe_counts(
    allocation: Allocation, groups: Sequence[Group], *, allows_downtime: bool
) -> Mapping[str, int]:
    """By pool. A group that is to shrink keeps its serving replicas until others serve in their place."""
    split = allocation.split
    counts = {each.candidate.pool.name: each.replicas for each in split.parts}
    covered = sum(min(each.ready, counts.get(each.pool, 0)) for each in groups)
    most = split.placed if allows_downtime else split.wanted
    if covered < most == split.wanted:
        most = max([most, *(allocation.wanted_beside(each.pool) for each in groups if each.serving)])
    short: float = max(0, min(most, sum(each.serving for each in groups)) - covered)
    if _is_reshaping(split, groups):
        short = math.inf  # the count is that of shapes which do not serve yet
    if allows_downtime and starved_of_quota(split, [each.snapshot for each in groups]):
        short = max(0, min(short, sum(each.serving for each in groups) - covered) - 1)
    for group in groups:
        count = counts.get(group.pool, 0)
        kept = int(min(short, max(0, min(group.serving, group.replicas) - count)))
        counts[group.pool], short = count + kept, short - kept
    if allows_downtime:
        return counts
    if split.weakest.request.is_weighted:
        counts = _with_their_capacity(counts, split, groups)
    return _with_those_loading(counts, split.wanted, groups)


def _with_their_capacity(counts: Mapping[str, int], split: Split, groups: Sequence[Group]) -> dict[str, int]:
    """Under weights, a strong replica is not given up for one weak one."""
    kept = dict(counts)
    worths = [(each, 1 / each.shape.sizing.needed_replicas) for each in groups if each.shape]
    short = min(split.capacity, sum(each.ready * worth for each, worth in worths))
    short -= sum(min(each.ready, counts[each.pool]) * worth for each, worth in worths)
    for group, worth in worths:
        more = min(math.ceil(short / worth - 1e-9), min(group.ready, group.replicas) - kept[group.pool])
        if more > 0:
            kept[group.pool], short = kept[group.pool] + more, short - more * worth
    return kept


def _with_those_loading(counts: Mapping[str, int], wanted: int, groups: Sequence[Group]) -> Mapping[str, int]:
    """A replica that is loading is not stopped for one that has no node."""
    kept = dict(counts)
    short = wanted - sum(min(each.on_nodes, counts[each.pool]) for each in groups)
    for group in (each for each in groups if each.shape and not each.is_free and each.serving):
        more = max(0, min(short, min(group.on_nodes, group.replicas) - kept[group.pool]))
        kept[group.pool], short = kept[group.pool] + more, short - more
    return kept


def starved_of_quota(split: Split, snapshots: Sequence[Snapshot]) -> Part | None:
    """A part whose next replica can only have the quota of another pool's, with nothing else on its way."""
    pods = [pod for each in snapshots for pod in each.pods]
    if any(pod.terminating or (pod.node and not pod.is_in_service) for pod in pods):
        return None
    group_of = {each.workload_id: each.group for one in snapshots for each in one.workloads}
    if len(group_of) > len(set(group_of.values())):  # a change within a group looks after itself
        return None
    for part in split.parts:
        serving = sum(pod.is_in_service and pod.workload_id == part.candidate.workload_id for pod in pods)
        if part.offer.quota and part.offer.quota.replicas_beside_others <= serving < part.replicas:
            return part
    return None


def _is_reshaping(split: Split, groups: Sequence[Group]) -> bool:
    """Whether fewer, larger replicas are still loading."""
    ready = {each.pool: each.ready for each in groups}
    is_loading = any(ready.get(each.candidate.pool.name, 0) < each.replicas for each in split.parts)
    return (
        is_loading
        and sum(each.serving for each in groups) > split.wanted
        and any(each.shape is None or each.is_free for each in groups)
    )
