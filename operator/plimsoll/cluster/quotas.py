"""ResourceQuotas: which pods each counts, and how many more it admits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from plimsoll.api.base import Object
from plimsoll.cluster.charges import Charge, Container
from plimsoll.cluster.needs import Requirement, Resources, amounts
from plimsoll.sizing.rejection import NoRoom, Rejection

Charges = Mapping[Charge, int]  # pods
UNBOUNDED = 2**31
# A quota on one of these refuses any container that does not state it.
_DEMANDS = {
    **{name: f"requests.{name}" for name in ("cpu", "memory")},
    **{name: name for name in ("requests.cpu", "requests.memory", "limits.cpu", "limits.memory")},
}


@dataclass(frozen=True, slots=True)
class Quota:
    """One ResourceQuota."""

    name: str
    hard: Resources
    scopes: tuple[Requirement, ...] = ()
    # By its status, which admission goes by. That follows the spec, and pods that stop, a little later.
    left: Resources = field(default_factory=dict)

    def covers(self, charge: Charge) -> bool:
        """Whether such a pod is in all its scopes."""
        return all(each.holds(dict(charge.scopes)) for each in self.scopes)

    def usage(self, charges: Charges) -> Counter[str]:
        """What these pods take of it."""
        used: Counter[str] = Counter()
        for charge, pods in charges.items():
            if self.covers(charge):
                used.update({name: amount * pods for name, amount in charge.amounts if name in self.hard})
        return used

    @property
    def demands(self) -> list[str]:
        """What every container must state, such as `limits.memory`."""
        return [_DEMANDS[name] for name in self.hard if name in _DEMANDS]


def quota_from_object(body: Object) -> Quota:
    """Reads a ResourceQuota."""
    spec, status = body.get("spec") or {}, body.get("status") or {}
    scopes = (
        *(Requirement(name, "Exists") for name in spec.get("scopes") or ()),
        *(
            Requirement(each["scopeName"], each["operator"], tuple(each.get("values") or ()))
            for each in (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
        ),
    )
    used = amounts(status.get("used"))
    left = {name: hard - used.get(name, hard) for name, hard in amounts(status.get("hard")).items()}
    return Quota(body["metadata"]["name"], amounts(spec.get("hard")), scopes, left)


def unstated(containers: Sequence[Container], quotas: Iterable[Quota]) -> Iterator[Rejection]:
    """What the quotas demand and a container lacks."""
    for quota in quotas:
        for demand in quota.demands:
            side, _, resource = demand.partition(".")
            for each in containers:
                if resource not in (each.limits if side == "limits" else each.requests):
                    yield Rejection(
                        NoRoom.UNSTATED, kind="ResourceQuota", name=quota.name, of=each.name, field=demand
                    )


@dataclass(frozen=True, slots=True)
class QuotaQuery:
    """How many replicas of one workload its namespace admits. Those that exist always count as admitted."""

    charge: Charge  # of each new pod
    quotas: Sequence[tuple[Quota, Counter[str]]]  # that cover it, each with what others hold or have booked
    existing: Charges  # the workload's pods that are not stopping
    outgoing: Charges  # and those of its owner's other workloads
    pods_per_replica: int = 1
    wanted: int = 1  # replicas
    refusal: Rejection | None = None  # why no new pod is admitted, whatever is left

    def replicas(self, beside: Charges | None = None) -> int:
        """Beside these pods of its owner's, or with all its others gone."""
        more = 0 if self.refusal else min((each[0] for each in self._limits(beside or {})), default=UNBOUNDED)
        return (sum(self.existing.values()) + more) // self.pods_per_replica

    @property
    def replicas_beside_others(self) -> int:
        """While all its owner's pods stay, but for those already stopping."""
        return self.replicas(self.outgoing)

    @property
    def replicas_now(self) -> int:
        """The same at this moment: a pod that is stopping holds its quota until it has gone."""
        more = (
            max(0, quota.left[name]) // amount
            for quota, _ in self.quotas
            for name, amount in self.charge.amounts
            if name in quota.left
        )
        pods = sum(self.existing.values()) + min(more, default=UNBOUNDED)
        return min(self.replicas_beside_others, pods // self.pods_per_replica)

    def pods_for(self, replicas: int) -> Counter[Charge]:
        """What so many replicas count for."""
        return Counter({self.charge: replicas * self.pods_per_replica})

    def replicas_afresh(self, beside: Charges) -> int:
        """Beside these pods, with no regard for its own that exist beyond the quota."""
        existing = sum(self.existing.values()) // self.pods_per_replica
        return min(
            replace(self, existing={}, refusal=None).replicas(beside), existing if self.refusal else UNBOUNDED
        )

    def _limits(self, beside: Charges) -> Iterator[tuple[int, Quota, str, int, int]]:
        """Further pods that each limit admits; its quota and resource; what others and the owner take."""
        for quota, others in self.quotas:
            own = quota.usage(self.existing) + quota.usage(beside)
            for name, amount in self.charge.amounts:
                if name in quota.hard:
                    more = max(0, quota.hard[name] - others[name] - own[name]) // amount
                    yield more, quota, name, others[name], own[name]

    def shortage(self, beside: Charges | None = None, wanted: int | None = None) -> Rejection:
        """The tightest limit, and what it would have to be for the wanted replicas."""
        if self.refusal:
            return self.refusal
        _, quota, name, others, own = min(self._limits(beside or {}), key=lambda each: each[0])
        each, size = dict(self.charge.amounts)[name], self.pods_per_replica
        missing_pods = (wanted or self.wanted) * size - sum(self.existing.values())
        return Rejection(
            NoRoom.QUOTA,
            name=quota.name,
            resource=name,
            hard=(name, quota.hard[name]),
            others=(name, others),
            each=(name, each * size),
            needed=(name, others + own + each * missing_pods),
        )
