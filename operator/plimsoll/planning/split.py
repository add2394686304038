"""One resource's replicas over several pools, the cheapest first.

A plain Service gives every replica the same share of the load, so the weakest shape sets the count of all.
Under a route's weights each replica counts for what it carries.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from plimsoll.cluster.charges import Charge
from plimsoll.cluster.quotas import UNBOUNDED, QuotaQuery
from plimsoll.cluster.room import Room
from plimsoll.planning.candidates import Candidate
from plimsoll.planning.sizing import whole_replicas

COST_OF_A_GROUP = 0.01  # of the whole: a second pool must save something


@dataclass(frozen=True, eq=False)
class Offer:
    """A shape that replicas may have, and its room."""

    candidate: Candidate
    room: Room
    running: int = 0  # as asked of its workload; no more than there is room for

    @classmethod
    def of(cls, candidate: Candidate, most: int, running: int = 0) -> "Offer":
        """With room for up to `most`."""
        room = candidate.room_query.room(most)
        return cls(candidate, room, min(running, room.replicas))

    @property
    def quota(self) -> QuotaQuery | None:
        """That of the namespace, which all offers share."""
        return self.candidate.room_query.quota

    def within_spare_quota(self) -> "Offer":
        """Only what can start while all the resource's pods run."""
        most = max(self.running, self.quota.replicas_beside_others) if self.quota else UNBOUNDED
        return (
            self if most >= self.room.replicas else replace(self, room=self.candidate.room_query.room(most))
        )

    def without_growth(self, *, keeps_running: bool) -> "Offer":
        """Only what it can have at once and, with `keeps_running`, what it has asked for already."""
        present = self.room.present
        running = self.running if keeps_running else min(self.running, present)
        return replace(self, room=Room(present, max(0, running - present)), running=running)

    def cost(self, replicas: int) -> float:
        """What so many add to the bill."""
        added = max(0, replicas - self.room.present - self.room.coming)
        return self.candidate.pricing.cost(replicas, added * self.candidate.layout.nodes)

    def steps(self, most: int) -> set[int]:
        """The counts after which the next replica may cost more."""
        pricing, unadded = self.candidate.pricing, self.room.present + self.room.coming
        prepaid = int(pricing.prepaid.gpus / self.candidate.shape.whole_gpus + 1e-9)
        per_node = max(1, pricing.pods_per_new_node)
        unstarted = pricing.prepaid.nodes * per_node // self.candidate.layout.nodes
        full_nodes = max(0, most - unadded) // per_node * per_node
        return {
            min(each, most) for each in (prepaid, unadded, unadded + unstarted, unadded + full_nodes, most)
        }


class Part(NamedTuple):
    """The replicas in one pool."""

    offer: Offer
    replicas: int

    @property
    def candidate(self) -> Candidate:
        """Their shape."""
        return self.offer.candidate


@dataclass(frozen=True)
class Split:
    """A plan as a list of groups, the cheapest first."""

    parts: tuple[Part, ...]

    @cached_property
    def weakest(self) -> Candidate:
        """The shape that sets the count, unless there are weights."""
        shapes = (each.candidate for each in self.parts)
        return max(shapes, key=lambda each: (each.sufficient_replicas, each.sizing.needed_replicas))

    @property
    def is_weighted(self) -> bool:
        """Whether each replica counts in full."""
        return len(self.parts) > 1 and self.weakest.request.is_weighted

    @property
    def capacity(self) -> float:
        """How many times it carries the declared load, under weights."""
        return sum(each.replicas / each.candidate.sizing.needed_replicas for each in self.parts)

    @cached_property
    def needed(self) -> float:
        """Replicas in these proportions for the declared load, before rounding and bounds."""
        if not self.is_weighted:
            return self.weakest.sizing.needed_replicas
        return self.placed / self.capacity * max(_doubt(each.candidate) for each in self.parts)

    @property
    def planned(self) -> int:
        """Replicas for the declared load."""
        return self.weakest.request.replicas.planned(self.needed)

    @property
    def load_share(self) -> float:
        """How much of the load and its margin the replica bounds let it carry."""
        return min(1.0, (self.planned + 1e-9) / self.needed)

    @cached_property
    def sufficient(self) -> int:
        """The fewest replicas in these proportions that will do now."""
        most = self.weakest.sufficient_replicas
        if not self.is_weighted:
            return most
        return min(most, self.weakest.request.replicas.to_run(self.needed, self.gpus / self.placed))

    @cached_property
    def wanted(self) -> int:
        """Replicas that the load needs. A last one that is larger than the rest may be more than enough."""
        most = self.weakest.sufficient_replicas
        on_spot = sum(each.replicas for each in self.parts if each.candidate.pool.spec.spot)
        wanted = min(most, max(self.sufficient, self.placed))
        return wanted if on_spot <= self.weakest.request.spot_replicas(wanted) else most

    @property
    def wanted_of_the_weakest(self) -> int:
        """The same in replicas of the weakest shape, in which observed load is counted."""
        weakest, observed = self.weakest, self.weakest.request.replicas.observed
        if not (self.is_weighted and observed):
            return weakest.sufficient_replicas
        needed = (
            weakest.sizing.needed_replicas
        )  # it may pass scaling.maxReplicas, while the real count does not
        carried = min(whole_replicas(needed * observed), math.floor(needed * self.capacity + 1e-9))
        return max(weakest.sufficient_replicas, carried)

    @property
    def holds(self) -> bool:
        """Whether the planned replicas meet the SLO even at the slow end of the estimate."""
        shapes = [each.candidate for each in self.parts]
        if not self.is_weighted:
            return all(each.holds for each in shapes)
        capacity = self.capacity * self.planned / self.placed
        return all(each.holds_with(capacity * each.sizing.needed_replicas) for each in shapes)

    def equivalent(self, pool: str) -> float | None:
        """Under weights, how many replicas of that pool's shape it is worth."""
        shapes = (each.candidate for each in self.parts if each.candidate.pool.name == pool)
        shape = next(shapes, None) if self.is_weighted else None
        return self.capacity * shape.sizing.needed_replicas if shape else None

    @property
    def placed(self) -> int:
        """Those that have room."""
        return sum(each.replicas for each in self.parts)

    @property
    def gpus(self) -> float:
        """Whole ones."""
        return sum(each.replicas * each.candidate.shape.whole_gpus for each in self.parts)

    @property
    def list_cost(self) -> float:
        """Of its GPUs for an hour, reserved or not."""
        return sum(each.replicas * each.candidate.replica_cost for each in self.parts)

    @cached_property
    def cost(self) -> float:
        """What it adds to the bill."""
        return sum(each.offer.cost(each.replicas) for each in self.parts)

    @cached_property
    def merit(self) -> tuple[float, float, bool]:
        """How much it gives of what is asked, and how surely. Only equals are compared on cost."""
        rule, load_share = self.weakest.request.replicas, round(self.load_share, 6)
        is_counted = rule.pinned or rule.external is not None  # then the count is what was asked for
        share = self.placed / self.wanted * (1 if is_counted else load_share)
        return round(share, 6), load_share, self.holds

    def pods_beside(self, part: Part) -> Counter[Charge]:
        """What the other parts count for against the quota."""
        return _pods_beside(part.offer, dict(self.parts))

    @property
    def started(self) -> int:
        """Replicas that do not run yet."""
        return sum(max(0, each.replicas - each.offer.running) for each in self.parts)


def _doubt(shape: Candidate) -> float:
    """Above 1 where a shape holds at the slow end of its estimate only because its count is rounded up."""
    if not (shape.holds_with(shape.needed_replicas) and shape.sizing.margin):
        return 1.0
    if_slow = shape.request.demand.load.amount / shape.sizing.margin.if_slow.load
    return max(1.0, if_slow / shape.sizing.needed_replicas)


def cheapest_split(offers: Sequence[Offer], most_gpus: float) -> Split | None:
    """The best there is, whatever runs now."""
    return max(_splits(offers, most_gpus, from_running=False), key=_rank, default=None)


def nearest_split(offers: Sequence[Offer], most_gpus: float) -> Split | None:
    """The best that only adds or only removes replicas, unless one that does both gives more."""
    running = sum(each.running for each in offers)

    def rank(split: Split) -> tuple[object, ...]:
        stopped = running - (split.placed - split.started)
        return split.merit[0], not (split.started and stopped), *_rank(split)

    return max(_splits(offers, most_gpus, from_running=True), key=rank, default=None)


def _rank(split: Split) -> tuple[tuple[float, float, bool], float]:
    return split.merit, -split.cost * (1 + COST_OF_A_GROUP * len(split.parts))


def _splits(offers: Sequence[Offer], most_gpus: float, *, from_running: bool) -> Iterator[Split]:
    """For each count that some shape needs, that many of the shapes that need no more."""
    usable = [each for each in offers if each.room.replicas]
    holding = [each for each in usable if each.candidate.holds]
    for pickable in (usable, holding) if 0 < len(holding) < len(usable) else (usable,):
        for count in sorted({each.candidate.sufficient_replicas for each in pickable} - {0}):
            by_pool: dict[str, list[Offer]] = defaultdict(list)
            for offer in pickable:
                if offer.candidate.sufficient_replicas <= count:
                    by_pool[offer.candidate.pool.name].append(offer)
            picked = [min(each, key=_smallest_first) for each in by_pool.values()]
            fill = partial(_filled, picked, most_gpus=most_gpus, from_running=from_running)
            if len(picked) > 1 and picked[0].candidate.request.is_weighted:
                found = [_fewest(partial(fill, by_capacity=each), count) for each in (False, True)]
            else:
                found = [fill(count)]
            yield from (each for each in found if each.parts and each.placed <= each.wanted)


def _fewest(fill: Callable[[int], Split], most: int) -> Split:
    """The fewest replicas that carry the load under weights; `most` would without them."""

    def is_enough(count: int) -> bool:
        split = fill(count)
        return bool(split.parts) and split.placed >= split.sufficient

    return fill(1 + bisect_left(range(1, most), True, key=is_enough))


def _smallest_first(offer: Offer) -> tuple[float, int, int]:
    candidate, request = offer.candidate, offer.candidate.request
    layout = candidate.layout
    precision = (
        layout.weights not in request.weights[:1],
        layout.kv_cache not in request.kv_caches[:1],
    )
    return candidate.shape.whole_gpus, sum(precision), candidate.sufficient_replicas


def _filled(
    offers: Sequence[Offer], count: int, most_gpus: float, *, from_running: bool, by_capacity: bool = False
) -> Split:
    """What runs is used up before anything is started, so a scale-down takes the dearest."""
    counts = dict.fromkeys(offers, 0)
    for most_of in (*[_kept] * from_running, _possible):
        while found := min(
            _additions(counts, {each: most_of(each, counts) for each in offers}, count, most_gpus),
            key=lambda each: (
                each[0] * (each[2].candidate.sizing.needed_replicas if by_capacity else 1),
                each[1],
            ),
            default=None,
        ):
            counts[found[2]] = found[3]
    parts = (Part(offer, replicas) for offer, replicas in counts.items() if replicas)
    return Split(tuple(sorted(parts, key=lambda each: each.offer.cost(each.replicas) / each.replicas)))


def _kept(offer: Offer, counts: Mapping[Offer, int]) -> int:
    """Pods that exist stay, whatever the quota has become, and go before any that are only asked for."""
    if not offer.quota:
        return offer.running
    existing = sum(
        (Counter(each.quota.existing) for each in counts if each is not offer and each.quota),
        Counter[Charge](),
    )
    return min(offer.running, offer.quota.replicas(existing | _pods_beside(offer, counts)))


def _possible(offer: Offer, counts: Mapping[Offer, int]) -> int:
    admitted = offer.quota.replicas_afresh(_pods_beside(offer, counts)) if offer.quota else UNBOUNDED
    return min(offer.room.replicas, admitted)


def _pods_beside(offer: Offer, counts: Mapping[Offer, int]) -> Counter[Charge]:
    others = (each.quota.pods_for(n) for each, n in counts.items() if each is not offer and each.quota)
    return sum(others, Counter[Charge]())


def _additions(
    counts: dict[Offer, int], caps: dict[Offer, int], count: int, most_gpus: float
) -> Iterator[tuple[float, int, Offer, int]]:
    """Each way to place more: its cost a replica, how many (negated), where, and the count that gives."""
    left = count - sum(counts.values())
    gpus_left = most_gpus - sum(n * each.candidate.shape.whole_gpus for each, n in counts.items())
    on_spot = sum(n for each, n in counts.items() if each.candidate.pool.spec.spot)
    for offer, now in counts.items():
        candidate = offer.candidate
        more = min(
            left, caps[offer] - now, math.floor(min(gpus_left / candidate.shape.whole_gpus + 1e-9, left))
        )
        if candidate.pool.spec.spot:
            more = min(more, candidate.request.spot_replicas(count) - on_spot)
        for then in offer.steps(now + more) if more > 0 else ():
            if then > now:
                yield round((offer.cost(then) - offer.cost(now)) / (then - now), 9), now - then, offer, then
