"""What replicas of one shape add to the bill: whole new nodes count, and reserved GPUs do not."""

import math
from dataclasses import dataclass

from plimsoll.cluster.reserved import Prepaid
from plimsoll.planning.groups import Shape

# GPUs that cost nothing more are still worth saving for the next model. This only breaks ties.
_WORTH_OF_FREE_GPUS = 1e-6


@dataclass(frozen=True, slots=True)
class Pricing:
    """All figures are for an hour. `added_pods` are those that need a new node."""

    shape: Shape
    prepaid: Prepaid
    pods_per_new_node: int

    def _on_reserved_nodes(self, added_pods: int) -> int:
        return min(added_pods, self.prepaid.nodes * self.pods_per_new_node)

    @property
    def _pod_cost(self) -> float:
        return self.shape.cost_per_hour / self.shape.layout.nodes

    def idle_cost(self, added_pods: int) -> float:
        """Of the GPUs that unreserved new nodes bring, and these pods do not use."""
        pods, pool = added_pods - self._on_reserved_nodes(added_pods), self.shape.pool
        if not pods:
            return 0.0
        brought = math.ceil(pods / self.pods_per_new_node) * pool.spec.gpus_per_node * pool.price_per_gpu_hour
        return max(0.0, round(brought - pods * self._pod_cost, 9))

    def prepaid_cost(self, replicas: int, added_pods: int) -> float:
        """The part of their list price that the reservation covers."""
        pods = replicas * self.shape.layout.nodes
        added_pods = min(added_pods, pods)
        present = min(
            (pods - added_pods) * self._pod_cost, self.prepaid.gpus * self.shape.pool.price_per_gpu_hour
        )
        return present + self._on_reserved_nodes(added_pods) * self._pod_cost

    def cost(self, replicas: int, added_pods: int) -> float:
        """What plans are ranked by."""
        pool, listed = self.shape.pool, replicas * self.shape.cost_per_hour
        if pool.price_per_gpu_hour and not pool.reserved_gpus:
            return listed + self.idle_cost(added_pods)
        paid = max(0.0, round(listed - self.prepaid_cost(replicas, added_pods), 9))
        worth = (
            replicas
            * self.shape.whole_gpus
            * (pool.price_per_gpu_hour or pool.gpu.reference_price_per_hour or 1)
        )
        return paid + self.idle_cost(added_pods) + _WORTH_OF_FREE_GPUS * worth
