"""What one reconcile knows, and what it decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.names import OPERATOR_NAMESPACE
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.api.status import Advice, Alternative, Plan
from plimsoll.cluster.ledger import Claim
from plimsoll.cluster.needs import Selector
from plimsoll.cluster.nodes import Owner
from plimsoll.cluster.view import ClusterView
from plimsoll.planning.calibration import Profile
from plimsoll.planning.choice import Decision
from plimsoll.rollout.diagnosis import Diagnosis, diagnose
from plimsoll.vllm.image import DEFAULT_IMAGE
from plimsoll.workload.names import label_value
from plimsoll.workload.observed import EnginePod, Workload


@dataclass(frozen=True, slots=True)
class Policy:
    """The administrator's settings."""

    default_image: str = DEFAULT_IMAGE
    node_wait_seconds: float = 900  # Cluster Autoscaler's own provisioning timeout
    pool_avoid_seconds: float = 1800
    allow_privileged: bool = False  # in tenants' resources; a GPUPool's template always may
    read_hub_tokens: bool = False  # the Secret in model.tokenFrom, for sizing
    operator_namespace: str = OPERATOR_NAMESPACE
    scraper_namespaces: tuple[str, ...] = ()  # let through NetworkPolicies, as the operator is


@dataclass(frozen=True, slots=True)
class Volumes:
    """What the pod's PersistentVolumeClaims mean for its placement."""

    selectors: tuple[Selector, ...] = ()
    single_node_claims: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One resource and the cluster at one moment."""

    resource: Resource
    view: ClusterView
    policy: Policy = Policy()
    now: float = 0.0  # Unix time
    workloads: Sequence[Workload] = ()
    pods: Sequence[EnginePod] = ()  # one for each replica
    crashes: Sequence[EnginePod] = ()  # of groups, whose pods are replaced when they crash
    look_again_at: float | None = None
    profiles: Sequence[Profile] = ()  # of the resource's namespace alone
    priority: int = 0
    observed_replicas: int | None = None  # what the observed traffic asks of the newest shape
    volumes: Volumes = Volumes()
    allowed_accounts: frozenset[str] = frozenset()  # the namespace's ServiceAccounts that carry our label
    log_diagnoses: Mapping[str, Diagnosis] = field(default_factory=dict)  # by pod uid
    refused_pods: frozenset[str] = frozenset()  # by name: the node autoscaler will add no node for them

    @property
    def owner(self) -> Owner:
        """The resource in the ledger's terms."""
        return self.resource.namespace, label_value(self.resource.name)

    @property
    def rank(self) -> tuple[int, str]:
        """Waiting resources are served by priority, then age."""
        return -self.priority, self.resource.created

    @property
    def newest_record(self) -> PlanRecord | None:
        """The plan that was last decided."""
        records = (workload.record for workload in self.workloads if workload.record)
        return max(records, key=lambda record: record.sequence, default=None)

    def workload_of(self, workload_id: str) -> Workload | None:
        """The shape's workload, if it has one yet."""
        return next((each for each in self.workloads if each.workload_id == workload_id), None)

    def pods_of(self, workload_id: str) -> list[EnginePod]:
        """The shape's pods that are not stopping."""
        return [pod for pod in self.pods if pod.workload_id == workload_id and not pod.terminating]

    @property
    def suspects(self) -> list[EnginePod]:
        """The pods whose state may say why a replica does not run."""
        crashed = {pod.uid for pod in self.crashes}
        return [*self.crashes, *(pod for each in self.pods for pod in each.pods if pod.uid not in crashed)]

    def trouble(
        self, workload_id: str, template_hash: str | None = None
    ) -> tuple[EnginePod, Diagnosis] | None:
        """A pod of this shape and template that cannot run, and why."""
        found = [
            (pod, diagnosis)
            for pod in self.suspects
            if pod.workload_id == workload_id
            and template_hash in (None, pod.template_hash)
            and (diagnosis := diagnose(pod, self.log_diagnoses.get(pod.uid)))
            and not (diagnosis.reason == "Crashing" and self._lacks_a_node(pod))
        ]
        return min(found, key=lambda pair: (not pair[1].of_sizing, pair[0].name), default=None)

    def _lacks_a_node(self, member: EnginePod) -> bool:
        """Whether its group does. A rank gives up on one that never joins, and that is not the cause."""
        groups = (
            each for each in self.pods_of(member.workload_id) if each.members and each.group == member.group
        )
        return any(each.unschedulable is not None for each in groups)


class Notice(NamedTuple):
    """A reason in one word and a message: the stuff of conditions and Events."""

    reason: str
    message: str


class State(NamedTuple):
    """Which of kstatus's conditions holds, and why."""

    kind: str  # Ready, Reconciling, Stalled, or Paused while no replica is ready
    notice: Notice


@dataclass(frozen=True, slots=True)
class Outcome:
    """What should exist, and what to tell the user. With no plan, all is left as it is."""

    state: State
    plan: Plan | None = None
    alternatives: Sequence[Alternative] | None = None
    advice: Sequence[Advice] = ()
    objects: Sequence[Object] = ()  # the workload first
    outgoing: Mapping[str, int] = field(default_factory=dict)  # older workloads' replicas; 0 deletes
    first_to_go: Sequence[str] = ()  # pods to mark for the next scale-down
    claims: Mapping[str, Claim] | None = None  # None: those of the workloads as they are
    out_of_stock: Mapping[str, float] = field(default_factory=dict)
    events: Sequence[Notice] = ()
    warnings: Sequence[Notice] = ()  # Events of type Warning
    seed_replicas: int | None = None  # for an unset spec.replicas, without which no autoscaler can start
    wants_room: bool = False  # look again when room appears
    wake_at: float | None = None
    # Its candidates read the live ledger, so it is good only until the next booking.
    decision: Decision | None = field(default=None, compare=False, repr=False)
