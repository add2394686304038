"""Empties a paid node once that has been possible for long enough to be no passing lull."""

from plimsoll.controller.cache.cluster import Cache
from plimsoll.fleet.consolidation import holder_for, node_to_empty
from plimsoll.rollout.policy import Policy


class Consolidator:
    """Its memory is lost at a restart, which only delays a move."""

    def __init__(self, cache: Cache, policy: Policy) -> None:
        self._cache, self._policy = cache, policy
        self._possible_since: dict[str, float] = {}  # by pool

    def look(self, now: float) -> None:
        """Books or releases a hold for each pool."""
        ledger, earlier, self._possible_since = self._cache.ledger, self._possible_since, {}
        ended = {owner for owner, hold in ledger.holds.items() if hold.rank is None}
        for pool in self._cache.pools.current():
            if (hold := node_to_empty(ledger, pool)) is None:
                continue
            since = self._possible_since[pool.name] = earlier.get(pool.name, now)
            if now - since >= self._policy.node_wait_seconds:
                ended.discard(holder_for(pool))
                self._cache.hold(holder_for(pool), hold)
        for owner in ended:
            self._cache.hold(owner, None)
