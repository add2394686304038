"""A plan is a list of replica groups: a shape, and how many of it."""

from collections.abc import Sequence
from typing import NamedTuple

from plimsoll.api.record import PlanRecord
from plimsoll.api.status import Plan, PlanGroup
from plimsoll.cluster.pools import Pool, pool_from_spec
from plimsoll.planning.sizing import Layout
from plimsoll.sizing.hardware.gpus import mig_slices
from plimsoll.sizing.replica import Engine


class Shape(NamedTuple):
    """What one replica is. Its engine settings follow from this and the spec."""

    pool: Pool
    layout: Layout

    @classmethod
    def of_record(cls, record: PlanRecord, pools: Sequence[Pool] = ()) -> "Shape":
        """In today's pool of that name, for its price, or else in the one that was recorded."""
        recorded = pool_from_spec(record.pool.name, record.pool.spec)
        same = (each for each in pools if (each.name, each.gpu.name) == (recorded.name, recorded.gpu.name))
        return cls(next(same, recorded), Layout.of_record(record))

    @property
    def whole_gpus(self) -> float:
        """A slice counts as its share of one."""
        held = self.layout.slice
        mig = mig_slices(self.pool.gpu)[held.profile].mig if held else None
        return mig.price_share if mig else self.layout.gpus

    @property
    def cost_per_hour(self) -> float:
        """Of its GPUs."""
        return self.layout.gpus * self.pool.price_of(self.layout.slice)

    def is_like(self, other: "Shape") -> bool:
        """Whether a replica of one stands in for a replica of the other, in the same place."""
        return (self.pool.name, self.layout) == (other.pool.name, other.layout)


class ReplicaGroup(NamedTuple):
    """Replicas of one shape."""

    shape: Shape
    replicas: int

    def to_status(self, engine: Engine | None = None, *, outgoing: bool = False) -> PlanGroup:
        """As `status.plan.groups` lists it."""
        pool, layout = self.shape
        return PlanGroup(
            pool=pool.name,
            gpu=pool.gpu_of(layout.slice).name,
            **dict(layout.to_status(engine)),
            replicas=self.replicas,
            cost_per_hour=round(self.replicas * self.shape.cost_per_hour, 4),
            outgoing=outgoing or None,
        )


def with_outgoing(plan: Plan, outgoing: Sequence[ReplicaGroup]) -> Plan:
    """The plan during a move, with what has yet to go."""
    return plan.with_groups([*plan.groups, *(each.to_status(outgoing=True) for each in outgoing)])
