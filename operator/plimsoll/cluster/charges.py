"""What a pod counts for against a ResourceQuota, read from its spec as the API server reads it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from plimsoll.api.base import Object
from plimsoll.cluster.needs import Resources, amounts

Side = Literal["requests", "limits"]
_COMPUTE = ("cpu", "memory", "ephemeral-storage")


class Container(NamedTuple):
    """One container's resources. A limit without a request is its request too."""

    name: str
    requests: Resources
    limits: Resources
    is_init: bool = False
    is_sidecar: bool = False

    def side(self, side: Side) -> Resources:
        """Its requests or its limits."""
        return self.requests if side == "requests" else self.limits


class Charge(NamedTuple):
    """One pod's amounts, under the names that quotas use, and the scopes that it is in."""

    namespace: str
    amounts: tuple[tuple[str, int], ...]
    scopes: tuple[tuple[str, str], ...]  # like labels: only PriorityClass has a value


def _read(holder: Object, *, is_init: bool = False) -> Container:
    resources = holder.get("resources") or {}
    limits, is_sidecar = amounts(resources.get("limits")), is_init and holder.get("restartPolicy") == "Always"
    return Container(
        holder.get("name", ""), limits | amounts(resources.get("requests")), limits, is_init, is_sidecar
    )


def containers_of(pod_spec: Object) -> list[Container]:
    """In the order in which they start."""
    return [
        *(_read(each, is_init=True) for each in pod_spec.get("initContainers") or ()),
        *map(_read, pod_spec.get("containers") or ()),
    ]


def total(pod_spec: Object, containers: Sequence[Container], side: Side) -> dict[str, int]:
    """Containers and sidecars add up; an init container counts only while it runs."""
    running: dict[str, int] = {}
    starting: dict[str, int] = {}
    for container in containers:
        for name, amount in container.side(side).items():
            with_it = running.get(name, 0) + amount
            if container.is_init and not container.is_sidecar:
                starting[name] = max(starting.get(name, 0), with_it)
            else:
                running[name] = with_it
    running |= {name: max(amount, running.get(name, 0)) for name, amount in starting.items()}
    if not (whole := pod_spec.get("resources")):
        return running
    return (amounts(whole.get("limits")) if side == "requests" else {}) | running | amounts(whole.get(side))


def charge_of(
    namespace: str, pod_spec: Object, containers: Sequence[Container] | None = None, default_class: str = ""
) -> Charge:
    """`containers` stand in for the spec's own, and `default_class` for a missing priorityClassName."""
    containers = containers_of(pod_spec) if containers is None else containers
    requests, limits = total(pod_spec, containers, "requests"), total(pod_spec, containers, "limits")
    counted = Counter({"pods": 1, "count/pods": 1})
    for name, amount in (*requests.items(), *amounts(pod_spec.get("overhead")).items()):
        counted[f"requests.{name}"] += amount
        if "/" not in name:  # a quota on a device counts only under `requests.`
            counted[name] += amount
    for name in _COMPUTE:
        if name in limits:
            counted[f"limits.{name}"] = limits[name] + amounts(pod_spec.get("overhead")).get(name, 0)
    is_best_effort = not any(each.get(name) for each in (requests, limits) for name in ("cpu", "memory"))
    scopes = {
        "BestEffort" if is_best_effort else "NotBestEffort": "",
        "NotTerminating" if pod_spec.get("activeDeadlineSeconds") is None else "Terminating": "",
    }
    if priority_class := pod_spec.get("priorityClassName") or default_class:
        scopes["PriorityClass"] = priority_class
    if any(term.get("namespaces") or term.get("namespaceSelector") is not None for term in _terms(pod_spec)):
        scopes["CrossNamespacePodAffinity"] = ""
    return _shared(Charge(namespace, tuple(sorted((+counted).items())), tuple(scopes.items())))


@lru_cache(maxsize=4096)
def _shared(charge: Charge) -> Charge:
    """Most of a cluster's pods are like some other."""
    return charge


def _terms(pod_spec: Object) -> Iterator[Object]:
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = (pod_spec.get("affinity") or {}).get(kind) or {}
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        for each in rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield each.get("podAffinityTerm") or {}
