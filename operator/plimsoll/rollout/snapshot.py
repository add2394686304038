"""What is known of one resource when it is planned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from plimsoll.api.record import Failure, PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.api.status import LearntSpeed, SleepPhase
from plimsoll.cluster.needs import Selector
from plimsoll.cluster.nodes import Owner
from plimsoll.cluster.view import ClusterView
from plimsoll.errors import PlimsollError
from plimsoll.planning.calibration import Profile
from plimsoll.planning.request import Allotted
from plimsoll.rollout.diagnosis import Diagnosis, diagnose
from plimsoll.rollout.outcome import Notice
from plimsoll.rollout.policy import Policy
from plimsoll.workload.endpoint.helpers import Helper, HelperState
from plimsoll.workload.endpoint.route_status import RouteStatus
from plimsoll.workload.endpoint.waker import WakerPod
from plimsoll.workload.names import owner_for
from plimsoll.workload.observed import EnginePod, Workload
from plimsoll.workload.request import ModelInput


@dataclass(frozen=True, slots=True)
class Volumes:
    """What the pod's PersistentVolumeClaims mean for its placement."""

    selectors: tuple[Selector, ...] = ()
    single_node_claims: tuple[str, ...] = ()
    missing_claims: tuple[str, ...] = ()  # or being deleted


class Sharing(NamedTuple):
    """How a resource stands with the shared name that it asks for."""

    name: str
    is_member: bool
    refusal: Notice | None
    pods: HelperState


class CanaryVerdict(NamedTuple):
    """What the scrapes say of a trial."""

    since: float  # of the trial
    has_passed: bool
    evidence: str


@dataclass(frozen=True, slots=True)
class Siblings:
    """What one group of a plan over several pools must know of the others."""

    group: int
    allotted: Allotted
    is_overflow: bool = False  # for a new group
    serving: int = 0  # replicas
    serve_this_spec: bool = False  # so it is known to work
    last_sequence: int = 0
    failures: tuple[Failure, ...] = ()
    out_of_stock: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One resource and the cluster at one moment."""

    resource: Resource
    view: ClusterView
    policy: Policy = field(default_factory=Policy)
    now: float = 0.0  # Unix time
    is_timeless: bool = False  # a plan of files, which must be the same at any hour
    # Or why its spec cannot be carried out, as far as I/O shows. None while it is being looked up.
    model: ModelInput | PlimsollError | None = None
    workloads: Sequence[Workload] = ()
    set_aside: frozenset[str] = frozenset()  # ids of workloads whose plan is not the one to follow
    pods: Sequence[EnginePod] = ()  # one for each replica
    crashes: Sequence[EnginePod] = ()  # in replicas of several pods, which are replaced when one crashes
    look_again_at: float | None = None
    blip_until: float | None = None  # a node that it uses or could use has only just gone unwell
    profiles: Sequence[Profile] = ()  # of the resource's namespace alone
    speeds: Sequence[
        LearntSpeed
    ] = ()  # of its model in its namespace; of two for one shape, the first counts
    priority: int = 0
    running_priorities: Sequence[int] = ()  # of its workloads, which an edit has not changed yet
    may_preempt: bool = True  # by its PriorityClass
    preempts: bool = False  # its waiting pods would evict those of no class
    # The pods that ask for nodes in their stead, and the group of each.
    placeholders: Mapping[str, int] = field(default_factory=dict)
    helpers: Mapping[Helper, HelperState] = field(default_factory=dict)  # those that exist
    front: Helper | None = None  # the one that the Service selects now
    sharing: Sharing | None = None
    route: RouteStatus | None = None  # None in a plan of files, which takes a route to be in force
    observed_replicas: int | None = None  # what the observed traffic asks of the newest shape
    canary: CanaryVerdict | None = None
    sleep: SleepPhase | None = None  # None: it has no wakers
    wakers: Sequence[WakerPod] = ()
    volumes: Volumes = Volumes()
    allowed_accounts: frozenset[str] = frozenset()  # the namespace's ServiceAccounts that carry our label
    log_diagnoses: Mapping[str, Diagnosis] = field(default_factory=dict)  # by pod uid
    is_reading_logs: bool = False  # a crash's cause is about to be known
    refused_pods: frozenset[str] = frozenset()  # by name: the node autoscaler will add no node for them
    siblings: Siblings | None = None  # set when the workloads and pods above are those of one group
    cheaper_since: float | None = None  # to record

    @property
    def owner(self) -> Owner:
        """The resource in the ledger's terms."""
        return owner_for(self.resource.key)

    @property
    def rank(self) -> tuple[int, str]:
        """Resources are served by priority, then age. One that is not yet created is the youngest."""
        return -self.priority, self.resource.created or "~"

    @property
    def group(self) -> int:
        """The number of the group that is being planned."""
        return (
            self.siblings.group if self.siblings else min((each.group for each in self.workloads), default=0)
        )

    @property
    def wants_picker(self) -> bool:
        """Whether its Gateway should route by the cache itself."""
        endpoint = self.resource.spec.endpoint
        return bool(endpoint.gateway and endpoint.gateway.picker and endpoint.routing == "CacheAware")

    @property
    def planned(self) -> list[tuple[Workload, PlanRecord]]:
        """The workloads whose plans count, the oldest first."""
        counting = (each for each in self.workloads if each.workload_id not in self.set_aside)
        return [
            (each, each.record) for each in sorted(counting, key=lambda each: each.sequence) if each.record
        ]

    @property
    def newest_record(self) -> PlanRecord | None:
        """The plan that was last decided."""
        return planned[-1][1] if (planned := self.planned) else None

    @property
    def resource_in_force(self) -> Resource:
        """While the spec is invalid, the resource with the last one that was carried out."""
        newest = None if self.resource.is_valid else self.newest_record
        return replace(self.resource, raw_spec=newest.spec) if newest else self.resource

    def soonest(self, *times: float | None) -> float | None:
        """Of those that are still to come."""
        return min((each for each in times if each and each > self.now), default=None)

    def workload_of(self, workload_id: str) -> Workload | None:
        """The workload, if it exists yet."""
        return next((each for each in self.workloads if each.workload_id == workload_id), None)

    def pods_of(self, workload_id: str) -> list[EnginePod]:
        """The workload's replicas that are not stopping."""
        return [pod for pod in self.pods if pod.workload_id == workload_id and not pod.terminating]

    def in_service(self, *workloads: Workload) -> list[EnginePod]:
        """Their replicas that serve, or would but for a blip."""
        ids = {each.workload_id for each in workloads}
        return [pod for pod in self.pods if pod.workload_id in ids and pod.is_in_service]

    @property
    def suspects(self) -> list[EnginePod]:
        """The pods whose state may say why a replica does not run."""
        crashed = {pod.uid for pod in self.crashes}
        return [*self.crashes, *(pod for each in self.pods for pod in each.pods if pod.uid not in crashed)]

    def troubles(self, workload_id: str) -> list[tuple[EnginePod, Diagnosis]]:
        """The workload's pods that cannot run, and why. Those that a larger shape would cure come first."""
        found = [
            (pod, diagnosis)
            for pod in self.suspects
            if pod.workload_id == workload_id
            and (diagnosis := diagnose(pod, self.log_diagnoses.get(pod.uid)))
            and not (diagnosis.reason == "Crashing" and self._lacks_a_node(pod))
        ]
        return sorted(found, key=lambda pair: (not pair[1].of_sizing, pair[0].name))

    def _lacks_a_node(self, member: EnginePod) -> bool:
        """Whether its replica does. A rank gives up on one that never joins, and that is not the cause."""
        replicas = (
            each for each in self.pods_of(member.workload_id) if each.members and each.index == member.index
        )
        return any(each.unschedulable is not None for each in replicas)
