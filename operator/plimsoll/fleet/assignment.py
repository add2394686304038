"""Room set aside for new resources that come together, so that the most run whole, for the least in all.

Only bookings come of it. Each resource is then planned by itself as ever, and finds its own booking free and
the others' taken. So it takes what was set aside for it, or something better that nobody else needs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice, permutations, takewhile
from typing import NamedTuple

from plimsoll.api.resource import Key, Resource
from plimsoll.cluster.ledger import Claim
from plimsoll.cluster.needs import Constraints, Needs
from plimsoll.cluster.reserved import prepaid
from plimsoll.cluster.view import ClusterView
from plimsoll.errors import PlimsollError
from plimsoll.fleet.knapsack import Option, Picks, Supply, cheapest, with_tier
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.choice import fittest
from plimsoll.planning.split import COST_OF_A_GROUP
from plimsoll.rollout.choice.target import first_candidates, is_edited, wants_replan
from plimsoll.rollout.scaling.replicas import gpu_ceiling
from plimsoll.rollout.snapshot import Snapshot
from plimsoll.rollout.tenancy import check_permitted
from plimsoll.workload.request import ModelInput

MOST_TOGETHER = 200  # the operator does nothing else meanwhile
_ANY_NUMBER = 10**6
_WORTH_OF_FREE_GPUS = 0.002  # of their price: they are not to be wasted either
_AMPLE_SHARE = 0.5  # of the free GPUs. Ties and scattered GPUs make plans take more than the cheapest shapes
_MOST_CUTS = 6  # ways to share one count between two pools

_Layout = Sequence[tuple[Candidate, int]]  # a shape and its replicas, in each pool


class _Stock(NamedTuple):
    """What of a pool can go to pods of at least so many GPUs."""

    pool: str
    slice: Hashable
    gpus: int = 1


class _Assignment(NamedTuple):
    settled: int  # the first so many. The rest, of lower priority, share what those leave
    claims: Mapping[Key, Mapping[str, Claim]]


def is_untried(resource: Resource) -> bool:
    """Whether it has never had a plan nor been refused one. One that waits for room keeps its place."""
    return not (resource.status.get("plan") or resource.condition("Stalled"))


def is_newcomer(snapshot: Snapshot) -> bool:
    """Whether it is about to get its first plan."""
    is_ready = isinstance(snapshot.model, ModelInput) and not snapshot.resource.is_paused
    return is_ready and not snapshot.workloads and is_untried(snapshot.resource)


def set_room_aside(ranked: Iterable[Snapshot], view: ClusterView) -> set[Key]:
    """Books in the view's ledger. Returns the newcomers that can now be planned; ask again for the others.

    None gets ahead of a resource that ranks before it and may want more room.
    """
    ahead = takewhile(lambda each: is_newcomer(each) or not _may_want_room(each), ranked)
    newcomers = list(islice(filter(is_newcomer, ahead), MOST_TOGETHER))
    settled, claims = _assign(newcomers, view)
    for snapshot in newcomers:
        if snapshot.resource.key in claims:
            view.ledger.book(snapshot.owner, claims[snapshot.resource.key])
    return {each.resource.key for each in newcomers[:settled]}


def _may_want_room(snapshot: Snapshot) -> bool:
    if snapshot.resource.is_paused or not (snapshot.workloads or isinstance(snapshot.model, ModelInput)):
        return False
    is_short = (snapshot.resource.status.get("plan") or {}).get("missingReplicas")
    is_changed = isinstance(snapshot.model, ModelInput) and is_edited(snapshot, snapshot.model)
    return bool(is_short or is_changed or wants_replan(snapshot) or not snapshot.workloads)


def _assign(newcomers: Sequence[Snapshot], view: ClusterView) -> _Assignment:
    """Nothing is set aside where each can have its first choice."""
    if len(newcomers) < 2:
        return _Assignment(len(newcomers), {})
    trial = replace(view, ledger=view.ledger.fork())
    stocks, items, settled = _Stocks(), list[dict[Option, _Layout]](), 0
    picks: Picks = []
    planned: list[Snapshot] = []
    for _, tier in groupby(newcomers, key=lambda each: each.priority):
        for snapshot in tier:
            settled += 1
            if shapes := _shapes(replace(snapshot, view=trial)):
                planned.append(snapshot)
                items.append(stocks.options(_layouts(snapshot, list(filter(stocks.take_in, shapes)))))
        picks = with_tier([list(each) for each in items], picks, stocks.supplies)
        if not all(picks):  # those left out take what room they can before any of lower priority
            break
    if all(picks) and stocks.is_ample(items):
        return _Assignment(settled, {})
    picks = cheapest([list(each) for each in items], picks, stocks.supplies)
    chosen = [(each, item[pick]) for each, item, pick in zip(planned, items, picks, strict=True) if pick]
    higher = [each for each in newcomers if each.priority > newcomers[settled - 1].priority]
    return _booked(newcomers[:settled], chosen, trial) or _assign(higher, view)


def _layouts(snapshot: Snapshot, shapes: Sequence[Candidate]) -> Iterator[_Layout]:
    """Each way to run it whole, in one pool or two."""
    most_gpus = gpu_ceiling(snapshot) if snapshot.policy.holds_at_max_gpus else _ANY_NUMBER
    for layout in (*([(each, each.wanted_replicas)] for each in shapes), *_splits(snapshot, shapes)):
        count = sum(replicas for _, replicas in layout)
        on_spot = sum(replicas for each, replicas in layout if each.pool.spec.spot)
        gpus = sum(each.shape.whole_gpus * replicas for each, replicas in layout)
        is_admitted = all(n <= quota.replicas() for each, n in layout if (quota := each.room_query.quota))
        if (
            is_admitted
            and on_spot <= shapes[0].request.spot_replicas(count)
            and (count == 1 or gpus <= most_gpus + 1e-9)
        ):
            yield layout


def _shapes(snapshot: Snapshot) -> list[Candidate]:
    """None for a resource that will be refused whatever the room. Its own planning says why."""
    assert isinstance(snapshot.model, ModelInput)
    try:
        check_permitted(snapshot)
        found = fittest(first_candidates(snapshot, snapshot.model))
    except PlimsollError:
        return []
    kept: dict[_Stock, list[Candidate]] = defaultdict(list)
    for shape in sorted(found, key=lambda each: (each.gpus, each.wanted_replicas)):
        smaller = kept[_Stock(shape.pool.name, shape.layout.slice)]
        if 0 < shape.wanted_replicas < (smaller[-1].wanted_replicas if smaller else math.inf):
            smaller.append(shape)  # a larger replica is of use only if fewer will do
    return [each for shapes in kept.values() for each in shapes]


def _splits(snapshot: Snapshot, shapes: Sequence[Candidate]) -> Iterator[_Layout]:
    """As in `planning.split`: for each count, each pool's smallest shape that needs no more."""
    if snapshot.volumes.single_node_claims:
        return
    for count in sorted({each.wanted_replicas for each in shapes} - {1}):
        strong = [each for each in shapes if each.wanted_replicas <= count]
        smallest = {
            each.pool.name: each for each in sorted(strong, key=lambda each: each.shape.whole_gpus)[::-1]
        }
        cuts = {*range(1, count, -(-count // _MOST_CUTS)), count - 1, strong[0].request.spot_replicas(count)}
        for one, other in permutations(smallest.values(), 2):
            is_in_order = (one.pool.spec.spot, one.pool.name) > (other.pool.spec.spot, other.pool.name)
            if is_in_order and count in (one.wanted_replicas, other.wanted_replicas):
                yield from ([(one, cut), (other, count - cut)] for cut in sorted(cuts - {0, count}))


class _Stocks:
    """What the pools have, looked up as shapes ask for it."""

    def __init__(self) -> None:
        self.supplies: dict[Hashable, Supply] = {}
        self._known: set[tuple[_Stock, Constraints]] = set()

    def take_in(self, shape: Candidate) -> bool:
        """Returns whether a replica of it has room."""
        stock = _Stock(shape.pool.name, shape.layout.slice)
        needs = shape.room_query.needs
        if (stock, needs.constraints) not in self._known:
            self._known.add((stock, needs.constraints))
            for key, supply in _supplies(shape, stock):
                if key not in self.supplies or self.supplies[key].most < supply.most:
                    self.supplies[key] = supply
        return shape.room_query.room(1).replicas > 0

    def options(self, layouts: Iterable[_Layout]) -> dict[Option, _Layout]:
        """Less those that could not fit, and those that take more of everything than another."""
        found: dict[Option, _Layout] = {}
        for layout in sorted(layouts, key=lambda layout: sum(each.gpus * n for each, n in layout)):
            uses: Counter[Hashable] = Counter()
            for shape, replicas in layout:
                for size in _sizes(shape.gpus // shape.layout.nodes):
                    if (stock := _Stock(shape.pool.name, shape.layout.slice, size)) in self.supplies:
                        uses[stock] += shape.gpus * replicas
            if all(gpus <= self.supplies[stock].most for stock, gpus in uses.items()) and not any(
                all(gpus <= uses[stock] for stock, gpus in other.uses.items()) for other in found
            ):
                worth = sum(replicas * (each.replica_cost or each.gpus) for each, replicas in layout)
                found[Option(uses, worth * (_WORTH_OF_FREE_GPUS + COST_OF_A_GROUP * len(layout[1:])))] = (
                    layout
                )
        return found

    def is_ample(self, items: Iterable[Iterable[Option]]) -> bool:
        """Whether all could have what is cheapest for each, with no new node and within any reservation."""

        def alone(option: Option) -> float:
            supplies = ((self.supplies[stock], gpus) for stock, gpus in option.uses.items())
            return option.cost + sum(each.price * gpus for each, gpus in supplies if not each.prepaid)

        asked: Counter[Hashable] = Counter()
        for item in items:
            asked.update(min(item, key=alone).uses)
        return all(
            asked[stock] <= min(each.present * _AMPLE_SHARE, each.prepaid or each.most)
            for stock, each in self.supplies.items()
        )


def _sizes(gpus: int) -> list[int]:
    return [2**power for power in range(gpus.bit_length())]


def _supplies(shape: Candidate, stock: _Stock) -> Iterator[tuple[_Stock, Supply]]:
    """The pool's GPUs, and what larger pods can have of them where they lie scattered."""
    query, pool = shape.room_query, shape.pool
    needs, most = query.needs, 0
    for size in _sizes(1 if shape.layout.slice else pool.spec.gpus_per_node):
        plain = Needs({needs.gpu_resource: size}, needs.constraints)
        asked = replace(query, needs=plain, pods_per_replica=1, quota=None)
        room = asked.room(_ANY_NUMBER // size)
        if size == 1:
            share = shape.shape.whole_gpus / shape.gpus
            left = prepaid(query.ledger, pool, query.owner).gpus / share
            price, lot = pool.price_of(shape.layout.slice), asked.pods_per_new_node() or 1
            yield stock, Supply(room.replicas, price, left, room.present + room.coming, lot)
        elif room.replicas < most // size:
            yield stock._replace(gpus=size), Supply(room.replicas * size, present=room.replicas * size)
        most = room.replicas * size


def _booked(
    newcomers: Sequence[Snapshot], chosen: Sequence[tuple[Snapshot, _Layout]], view: ClusterView
) -> _Assignment | None:
    """The ledger also knows of CPU, memory and quotas. A resource that it has no room for is left out."""
    claims: dict[Key, dict[str, Claim]] = {}
    unplaced = []
    for snapshot, layout in sorted(chosen, key=lambda pair: -max(each.gpus for each, _ in pair[1])):
        own: dict[str, Claim] = {}
        for shape, replicas in layout:
            query = replace(shape).room_query  # afresh, as it remembers what was left of the quota
            if query.room(replicas).replicas < replicas:
                unplaced.append(snapshot.priority)
                own = {}
                break
            pods = replicas * shape.layout.nodes
            own[shape.workload_id] = Claim(
                query.needs, pods, shape.pool.name, snapshot.rank, query.slice, is_set_aside=True
            )
        view.ledger.book(snapshot.owner, own)
        claims[snapshot.resource.key] = own
    if unplaced and newcomers[-1].priority < max(unplaced):  # they may have taken what it lacks
        return None
    return _Assignment(len(newcomers), {key: own for key, own in claims.items() if own})
