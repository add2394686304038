"""Each namespace's ResourceQuotas and LimitRanges, and what the API server would make of a pod there."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, TypeVar

from plimsoll.api.base import Object
from plimsoll.api.names import ENGINE_CONTAINER
from plimsoll.api.units import quantity_text
from plimsoll.cluster.charges import Charge, Container, charge_of, containers_of, total
from plimsoll.cluster.limit_ranges import Limits, fitted, violations, with_defaults
from plimsoll.cluster.needs import Needs
from plimsoll.cluster.nodes import Owner, Pod
from plimsoll.cluster.quotas import Quota, QuotaQuery, unstated
from plimsoll.sizing.rejection import Rejection

_Holder = tuple[Owner | None, str, Charge]  # an owner and its workload, or somebody else
K = TypeVar("K")
V = TypeVar("V")


class Booking(NamedTuple):
    """A workload's hold on the quota, in pods, whether or not they exist yet."""

    pod_spec: Object
    now: int
    at_the_end: int  # of a change, so that what its old pods give back is kept for it


@dataclass(frozen=True, slots=True)
class Admitted:
    """A pod as admission would leave it."""

    needs: Needs
    charge: Charge
    added: Object | None  # to the resources of the engine's container, so that it is admitted
    refusal: Rejection | None


class Admission:
    """Part of the ledger. As there, the values in its tables are replaced and never changed."""

    def __init__(self) -> None:
        self.default_priority_class = ""
        self._quotas: dict[str, Mapping[str, Quota]] = {}  # by namespace and name
        self._ranges: dict[str, Mapping[str, tuple[Limits, ...]]] = {}
        self._pods: dict[str, Mapping[_Holder, int]] = {}  # that are not stopping
        self._bookings: dict[Owner, Mapping[str, Booking]] = {}
        self._taken: dict[tuple[Owner, str], Counter[str]] = {}  # by who asked, and the quota

    def fork(self) -> "Admission":
        """Neither sees what is done to the other."""
        fork = copy(self)
        for name in ("_quotas", "_ranges", "_pods", "_bookings", "_taken"):
            setattr(fork, name, dict(getattr(self, name)))
        return fork

    def governs(self, namespace: str) -> bool:
        """Whether it has a quota or a LimitRange."""
        return namespace in self._quotas or namespace in self._ranges

    def quota(self, namespace: str, name: str) -> Quota | None:
        """As it was last set."""
        return self._quotas.get(namespace, {}).get(name)

    def set_quota(self, namespace: str, name: str, quota: Quota | None) -> None:
        """Add, change or (with None) remove one."""
        _put(self._quotas, namespace, name, quota)
        self._taken = {}

    def set_limit_range(self, namespace: str, name: str, limits: tuple[Limits, ...] | None) -> None:
        """Add, change or (with None) remove one."""
        _put(self._ranges, namespace, name, limits)
        self._taken = {}

    def skip_delays(self) -> None:
        """On paper, a pod that stops gives its quota back at once."""
        for namespace, quotas in self._quotas.items():
            self._quotas[namespace] = {name: replace(each, left={}) for name, each in quotas.items()}

    def count(self, pod: Pod, change: int) -> None:
        """A pod has come (1) or gone (-1)."""
        if pod.charge and not pod.terminating:
            namespace, holder = pod.charge.namespace, (pod.owner, pod.workload_id, pod.charge)
            _put(self._pods, namespace, holder, self._pods.get(namespace, {}).get(holder, 0) + change)
            self._taken = {}

    def book(self, owner: Owner, bookings: Mapping[str, Booking]) -> None:
        """Replace all that `owner` has booked, by workload."""
        self._bookings.pop(owner, None)
        if bookings:
            self._bookings[owner] = bookings
        self._taken = {}

    def _limits(self, namespace: str) -> list[Limits]:
        return [each for _, limits in sorted(self._ranges.get(namespace, {}).items()) for each in limits]

    def _covering(self, charge: Charge) -> list[Quota]:
        quotas = sorted(self._quotas.get(charge.namespace, {}).items())
        return [quota for _, quota in quotas if quota.covers(charge)]

    def charge(self, namespace: str, pod_spec: Object) -> Charge:
        """Of a pod that is yet to get its defaults."""
        containers = [with_defaults(each, self._limits(namespace)) for each in containers_of(pod_spec)]
        return charge_of(namespace, pod_spec, containers, self.default_priority_class)

    def admit(self, namespace: str, needs: Needs, *, may_add: bool = True) -> Admitted:
        """With `may_add`, the engine's container is first given what it safely can be."""
        pod_spec, rules, added = needs.pod_spec, self._limits(namespace), Container("", {}, {})
        written = containers_of(pod_spec)
        # A pod that has resources of its own need state none on its containers.
        demanding = [] if pod_spec.get("resources") else self._covering(self.charge(namespace, pod_spec))
        if may_add:
            demands = (name.partition(".") for quota in demanding for name in quota.demands)
            limits = {resource for side, _, resource in demands if side == "limits"}
            added = fitted(written, rules, needs.own_requests, limits)
        containers = [with_defaults(_with_added(each, added), rules) for each in written]
        before, after = (total(pod_spec, each, "requests") for each in (written, containers))
        more = {
            name: needs.resources.get(name, 0) + amount - before.get(name, 0)
            for name, amount in after.items()
            if amount != before.get(name, 0)
        }
        texts = {
            side: {name: quantity_text(name, amount) for name, amount in figures.items()}
            for side, figures in (("requests", added.requests), ("limits", added.limits))
            if figures
        }
        return Admitted(
            replace(needs, resources={**needs.resources, **more}, pod_spec=with_resources(pod_spec, texts)),
            charge_of(namespace, pod_spec, containers, self.default_priority_class),
            texts or None,
            next(chain(violations(pod_spec, containers, rules), unstated(containers, demanding)), None),
        )

    def query(
        self,
        owner: Owner,
        workload_id: str,
        pod: Admitted,
        pods_per_replica: int,
        wanted: int,
    ) -> QuotaQuery:
        """For replicas of such pods."""
        existing: Counter[Charge] = Counter()
        outgoing: Counter[Charge] = Counter()
        for (holder, its_workload, charge), pods in self._pods.get(owner[0], {}).items():
            if holder == owner:
                (existing if its_workload == workload_id else outgoing)[charge] += pods
        quotas = [(each, self._taken_by_others(owner, each)) for each in self._covering(pod.charge)]
        return QuotaQuery(pod.charge, quotas, existing, outgoing, pods_per_replica, wanted, pod.refusal)

    def _taken_by_others(self, asker: Owner, quota: Quota) -> Counter[str]:
        if (asker, quota.name) in self._taken:
            return self._taken[asker, quota.name]
        namespace = asker[0]
        held: dict[Owner | None, Counter[Charge]] = defaultdict(Counter)
        made: Counter[tuple[Owner | None, str]] = Counter()
        for (owner, workload_id, charge), pods in self._pods.get(namespace, {}).items():
            held[owner][charge] += pods
            made[owner, workload_id] += pods
        taken, plain = Counter[str](), Counter[Charge]()
        for owner in {*held, *(each for each in self._bookings if each[0] == namespace)} - {asker}:
            bookings = self._bookings.get(owner, {}) if owner else {}
            if all(max(each.now, each.at_the_end) <= made[owner, key] for key, each in bookings.items()):
                plain.update(held[owner])
                continue
            now, at_the_end = held[owner], Counter[Charge]()
            for key, each in bookings.items():
                charge = self.charge(namespace, each.pod_spec)
                now[charge] += max(0, each.now - made[owner, key])
                at_the_end[charge] += each.at_the_end
            taken += quota.usage(now) | quota.usage(at_the_end)
        found = self._taken[asker, quota.name] = taken + quota.usage(plain)
        return found


def _put(table: dict[str, Mapping[K, V]], namespace: str, key: K, value: V | None) -> None:
    entries = dict(table.pop(namespace, {}))
    entries.pop(key, None)
    if value:
        entries[key] = value
    if entries:
        table[namespace] = entries


def _with_added(container: Container, added: Container) -> Container:
    if container.name != added.name:
        return container
    return container._replace(
        requests={**container.requests, **added.requests}, limits={**container.limits, **added.limits}
    )


def with_resources(pod_spec: Object, added: Object | None) -> Object:
    """The pod, with these requests and limits on the engine's container."""
    if not added:
        return pod_spec

    def changed(resources: Object) -> Object:
        return resources | {side: resources.get(side, {}) | figures for side, figures in added.items()}

    containers = [
        each | {"resources": changed(each["resources"])} if each["name"] == ENGINE_CONTAINER else each
        for each in pod_spec["containers"]
    ]
    return pod_spec | {"containers": containers}
