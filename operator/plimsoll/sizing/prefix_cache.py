"""How often a request finds its prefix in the cache of the engine that it is sent to.

vLLM evicts the blocks that were freed longest ago. So a cache holds what its last so many requests touched,
each prefix once (Che's approximation), and a request hits if one of those had its prefix. The running
requests are the newest of them: the room that they take is not left for older prefixes, and their own
prefixes are hits. That is why the load on a replica matters only to a router.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from statistics import NormalDist
from typing import NamedTuple

from plimsoll.sizing.memory.estimate import estimate_memory, request_cache_bytes
from plimsoll.sizing.memory.kv_cache import block_tokens
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.traffic import Mix, Prefixes, RequestClass

ROUTERS = 2  # each remembers only its own requests, so a prefix has as many homes
LEAST_ROUTED_MATCH = 0.3  # of a prompt. With less, vllm-router sends it to the least busy replica
# Of one replica over another, before it does so with all. Its default of 64 is more than many serve in time.
MOST_LEAD_REQUESTS = 8
_MOST_LEAD_SHARE = 0.4  # of the mean load: the lead must also be half the least load
_RANGE_DEVIATION = 0.8  # of the range of normal samples, in their own; within 12% for 2 to 20 of them
# Both from simulating the policy: see benchmarks/prefix_hits.py.
_MOST_SPILLED = 1 / 3
_UNEVEN = 0.1  # of the caches, lost because some replicas are home to more prefixes than others
_BISECTIONS = 40
_MOST_REMEMBERED_REQUESTS = 1e12


class Caches(NamedTuple):
    """One for each engine of each replica."""

    room: float  # in each
    size_of: Callable[[float], float]  # so many tokens, in the same unit
    replicas: int
    engines: int = 1


class Reuse(NamedTuple):
    """Seen from a request, the chance that one of the last so many on its engine had its prefix."""

    most: float  # however far back one looks
    rate: float  # at which that is approached, for each request

    @classmethod
    def of(cls, popularity: float, has_earlier: float, caches: float, together: float) -> "Reuse":
        """`popularity` is a prefix's share of all requests while it is in use.

        Two requests with one prefix go to the same of the `caches` with the chance `together`. Going back
        through its uses, each may be on this engine, and has one before it with the chance `has_earlier`.
        """
        ends = 1 - has_earlier * (1 - together)
        return cls(has_earlier * together / ends, popularity * caches * ends)

    def within(self, requests: float) -> float:
        """That chance."""
        return -self.most * math.expm1(-self.rate * requests)

    def prefixes_among(self, requests: float) -> float:
        """Different ones that so many touch, were they all of this class: each miss brings one."""
        return requests * (1 - self.most) + self.within(requests) / self.rate


def cached_tokens(replica: Replica, requests: RequestClass) -> int:
    """On a hit. Only whole blocks are shared, and a prompt's last token is always computed."""
    if not replica.engine.prefix_caching:
        return 0
    shared = min(requests.input_tokens * requests.shared_prefix, requests.input_tokens - 1)
    block = block_tokens(replica) * replica.engine.context_parallel
    return int(shared // block * block)


def has_many_prefixes(mix: Mix) -> bool:
    """Whether its hits depend on the cache, the replicas and the routing."""
    return any(each.prefixes for each in mix)


def hit_rate(replica: Replica, mix: Mix) -> float:
    """The share of prompt tokens that come from the cache, as vLLM counts it."""
    mix = on_replica(mix, replica)
    hits = sum(each.weight * each.found * cached_tokens(replica, each) for each in mix)
    return hits / sum(each.weight * each.input_tokens for each in mix)


def on_replica(
    mix: Mix, replica: Replica, replicas: int = 1, *, is_routed: bool = False, running: float = 0.0
) -> Mix:
    """The mix as each of so many replicas sees it. One that is that already stays as it is.

    `running` requests on each replica matter only to a router.
    """
    if all(each.prefixes is None or each.prefixes.found is not None for each in mix):
        return mix
    return _on_replica(mix, replica, max(1, replicas), spilled(replicas, running) if is_routed else None)


@lru_cache(maxsize=8192)
def _on_replica(mix: Mix, replica: Replica, replicas: int, spill: float | None) -> Mix:
    room, size_of = estimate_memory(replica).kv_cache_bytes, partial(request_cache_bytes, replica)
    return in_caches(mix, Caches(room, size_of, replicas, replica.data_parallel), spill)


def spilled(replicas: int, running: float) -> float:
    """The share of requests that a router sends to the least busy replica, as its loads are uneven.

    Left alone, its loads would be Poisson. It must move what their range would exceed its limit by.
    """
    mean = running / ROUTERS
    if replicas < 2 or mean <= 0:
        return 0.0
    normal, deviation = NormalDist(), math.sqrt(mean)
    usual_range = 2 * deviation * normal.inv_cdf((replicas - 0.375) / (replicas + 0.25))  # Blom's
    limit = max(MOST_LEAD_REQUESTS + 0.5, _MOST_LEAD_SHARE * mean)
    over = (usual_range - limit) / (_RANGE_DEVIATION * deviation)
    excess = _RANGE_DEVIATION * deviation * (over * normal.cdf(over) + normal.pdf(over)) / mean
    return round(excess / (1 + excess / _MOST_SPILLED), 2)


def in_caches(mix: Mix, caches: Caches, spill: float | None = None) -> Mix:
    """`on_replica`, for any caches. `spill` is what a router loses so, and None behind a plain Service."""
    total, replicas, engines = sum(each.weight for each in mix), caches.replicas, caches.engines
    set_weights: dict[str, float] = defaultdict(float)
    for each in mix:
        if each.prefixes and each.prefixes.name:
            set_weights[each.prefixes.name] += each.weight
    unrouted = mix if spill is None else in_caches(mix, caches)
    reuses: dict[int, Reuse] = {}
    is_followed = [spill is not None and each.shared_prefix > LEAST_ROUTED_MATCH for each in mix]
    room, own_size, sizes = caches.room * (1 - any(is_followed) * _UNEVEN * (1 - 1 / replicas)), 0.0, []
    for index, each in enumerate(mix):
        shared = each.input_tokens * each.shared_prefix
        own_size += each.weight / total * caches.size_of(each.input_tokens + each.output_tokens - shared)
        if not (prefixes := each.prefixes):
            room -= caches.size_of(shared) if shared else 0
            continue
        popularity = set_weights.get(prefixes.name, each.weight) / total / prefixes.distinct
        together, has_earlier = 1 / replicas, 1 - 1 / prefixes.uses
        if spill is not None and is_followed[index]:
            together = _kept_together(prefixes, popularity, replicas)
            # A spill moves that router's home for the prefix, to a replica that has it only by chance.
            has_earlier *= 1 - spill * together * (1 - unrouted[index].found)
        # vLLM deals requests to its own engines by load alone.
        reuses[index] = Reuse.of(popularity, has_earlier, replicas * engines, together / engines)
        sizes.append((each.weight / total * caches.size_of(shared), reuses[index]))
    remembered = _requests_remembered(room, own_size, sizes)

    def seen(each: RequestClass, reuse: Reuse) -> RequestClass:
        distinct = each.weight / total / (reuse.rate * reuse.most)
        # Rounded, so that counts with the same hits share what is worked out from them.
        found = round(reuse.within(remembered), 3)
        return replace(each, prefixes=Prefixes(float(f"{distinct:.3g}"), found=found))

    return tuple(seen(each, reuses[index]) if index in reuses else each for index, each in enumerate(mix))


def _kept_together(prefixes: Prefixes, popularity: float, replicas: int) -> float:
    together = 1 / ROUTERS + (1 - 1 / ROUTERS) / replicas
    if prefixes.uses < math.inf:  # it is gone before it has made its replica much busier than the rest
        return together
    # A prefix with more requests than a replica's share spreads over as many as it takes.
    return min(together, 1 / (popularity * replicas))


def _requests_remembered(room: float, own_size: float, prefixes: Sequence[tuple[float, Reuse]]) -> float:
    """The latest requests whose blocks fill the cache."""
    low, high = 1e-3, _MOST_REMEMBERED_REQUESTS
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        held = middle * own_size + sum(size * reuse.prefixes_among(middle) for size, reuse in prefixes)
        low, high = (middle, high) if held < room else (low, middle)
    return low


def held_prefixes(prefixes: Prefixes, running: float) -> float:
    """Different ones among so many running requests of a class on one engine. A miss brings its own."""
    by_chance = -prefixes.distinct * math.expm1(-running / prefixes.distinct)
    return max(by_chance, running * (1 - (prefixes.found or 0.0)))


def hits_and_misses(mix: Mix) -> Mix:
    """A miss computes its whole prompt, and the percentiles must see that: so each is a class of its own."""
    weights: dict[RequestClass, float] = defaultdict(float)
    for each in mix:
        hit = replace(each, weight=1.0, prefixes=None)
        weights[hit] += each.weight * each.found
        weights[replace(hit, shared_prefix=0.0)] += each.weight * (1 - each.found)
    return tuple(replace(each, weight=weight) for each, weight in weights.items() if weight > 0)
