"""What a pod needs of a node, read from its spec as kube-scheduler reads it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import DRA_RESOURCE, GPU_RESOURCE, MIG_RESOURCE_PREFIX
from plimsoll.api.units import parse_quantity
from plimsoll.cluster.dra.request import ANY_PRODUCT, PRODUCT_FIELD, GPURequest

Resources = Mapping[str, int]  # CPU in millicores; all else in its own unit
NODE_NAME_FIELD = "metadata.name"
_CPU = ("cpu", "requests.cpu", "limits.cpu")


class Requirement(NamedTuple):
    """One expression of a node selector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        """Whether a node with these labels meets it."""
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


Selector = tuple[tuple[Requirement, ...], ...]  # any one term, with all its requirements


class Taint(NamedTuple):
    """A taint that keeps pods off a node."""

    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    """An empty key or effect matches any, and so does a value of None."""

    key: str
    value: str | None
    effect: str

    def covers(self, taint: Taint) -> bool:
        """Whether it lets a pod past `taint`."""
        return (
            self.key in ("", taint.key)
            and self.value in (None, taint.value)
            and self.effect in ("", taint.effect)
        )


@dataclass(frozen=True, slots=True)
class Constraints:
    """Which nodes a pod may run on."""

    selectors: tuple[Selector, ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    def select(self, labels: Mapping[str, str]) -> bool:
        """Whether a node with these labels meets every selector."""
        return all(
            any(all(each.holds(labels) for each in term) for term in selector) for selector in self.selectors
        )

    def could_select(self, known_labels: Mapping[str, str]) -> bool:
        """The same for a node that does not exist yet, of whose labels only some are known."""
        return all(
            any(
                all(each.holds(known_labels) for each in term if each.key in known_labels)
                for term in selector
            )
            for selector in self.selectors
        )

    def untolerated(self, taints: Iterable[Taint]) -> Taint | None:
        """The first taint that keeps the pod away."""
        return next(
            (taint for taint in taints if not any(each.covers(taint) for each in self.tolerations)), None
        )


def is_gpu_resource(name: str) -> bool:
    """Whether it counts GPUs or MIG slices."""
    return name in (GPU_RESOURCE, DRA_RESOURCE) or name.startswith(MIG_RESOURCE_PREFIX)


@dataclass(frozen=True)
class Needs:
    """One pod's requests and constraints."""

    resources: Resources
    constraints: Constraints = Constraints()
    pod_spec: Object = field(default_factory=dict, compare=False, repr=False)  # for admission to read
    own_requests: tuple[str, ...] = field(default=(), compare=False)  # the engine's that no template has set

    @cached_property
    def gpu_resource(self) -> str:
        """The name under which it asks for GPUs or slices."""
        return next((name for name, n in self.resources.items() if n and is_gpu_resource(name)), GPU_RESOURCE)

    @property
    def gpus(self) -> int:
        """GPUs or slices requested."""
        return self.resources.get(self.gpu_resource, 0)


def label_selector(labels: Mapping[str, str]) -> Selector:
    """A plain nodeSelector."""
    return (tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())),)


def term_selector(node_selector: Object) -> Selector:
    """The `nodeSelectorTerms` of a required node affinity or a volume."""
    return tuple(
        tuple(
            Requirement(each["key"], each["operator"], tuple(each.get("values") or ()))
            for each in (*(term.get("matchExpressions") or ()), *(term.get("matchFields") or ()))
        )
        for term in node_selector.get("nodeSelectorTerms") or ()
        if term.get("matchExpressions") or term.get("matchFields")  # an empty term matches no node
    )


def offers_by_claim(product: str) -> Requirement:
    """Holds on the nodes whose ResourceSlices offer this GPU."""
    if product == ANY_PRODUCT:
        return Requirement(PRODUCT_FIELD, "Exists")
    return Requirement(PRODUCT_FIELD, "In", (product,))


def constraints_of(pod_spec: Object) -> Constraints:
    """The pod's node selector, required node affinity and tolerations."""
    selectors = [label_selector(pod_spec.get("nodeSelector") or {})]
    node_affinity = (pod_spec.get("affinity") or {}).get("nodeAffinity") or {}
    if required := node_affinity.get("requiredDuringSchedulingIgnoredDuringExecution"):
        selectors.append(term_selector(required))
    if request := GPURequest.of_pod(pod_spec):
        selectors.append(((offers_by_claim(request.product),),))
    tolerations = tuple(
        Toleration(
            each.get("key", ""),
            None if each.get("operator") == "Exists" else each.get("value", ""),
            each.get("effect", ""),
        )
        for each in pod_spec.get("tolerations") or ()
    )
    return Constraints(tuple(selectors), tolerations)


@lru_cache(maxsize=4096)
def _amount(name: str, quantity: str) -> int:
    return round(parse_quantity(quantity) * (1000 if name in _CPU else 1))


def amounts(quantities: Object | None) -> dict[str, int]:
    """A resource list in whole units."""
    return {name: _amount(name, str(quantity)) for name, quantity in (quantities or {}).items()}


def _requested(holder: Object) -> Counter[str]:
    resources = holder.get("resources") or {}
    return Counter(amounts(resources.get("limits")) | amounts(resources.get("requests")))


def requests_of(pod_spec: Object) -> Resources:
    """Containers and sidecars add up; an init container counts only while it runs."""
    running: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in pod_spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            running += _requested(container)
        else:
            starting |= running + _requested(container)
    for container in pod_spec.get("containers") or ():
        running += _requested(container)
    total = Counter({**(running | starting), **_requested(pod_spec)})
    if request := GPURequest.of_pod(pod_spec):
        total[DRA_RESOURCE] = request.gpus
    return dict(total + Counter(amounts(pod_spec.get("overhead"))), pods=1)


def needs_of(pod_spec: Object) -> Needs:
    """All that the ledger knows of a pod that has no node yet."""
    return Needs(requests_of(pod_spec), constraints_of(pod_spec), pod_spec)
