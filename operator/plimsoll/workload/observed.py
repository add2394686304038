"""Our own workloads and pods, as the cluster shows them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.kinds import Kind
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.cluster.nodes import is_for_room, scheduler_refusal

DELETION_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost"
_RESTARTED_ANNOTATION = "kubectl.kubernetes.io/restartedAt"


class WorkloadKind(Protocol):
    """All that differs between the kinds of object that run replicas. `workload.kinds` has one for each."""

    api: Kind
    is_optional: bool  # the cluster may lack its CRD
    removes_last_first: bool  # otherwise a scale-down takes unready pods, and then those that we mark

    def runs(self, record: PlanRecord) -> bool:
        """Whether it is the kind for such replicas."""

    def name(self, resource_name: str, workload_id: str) -> str:
        """Of the object."""

    def spec(self, resource: Resource, record: PlanRecord, template: Object, replicas: int) -> Object:
        """Of the object."""

    def pod_template(self, body: Object) -> Object:
        """Of the object's pods that serve."""

    def read(self, body: Object) -> "Workload":
        """One of ours, as the API server has it."""

    def replica_index(self, pod_labels: Object) -> int | None:
        """Of a pod of this kind, if the kind numbers its replicas."""


@dataclass(frozen=True, slots=True)
class Workload:
    """The replicas of one pod template."""

    kind: WorkloadKind = field(repr=False)
    name: str
    workload_id: str  # the label that its pods carry
    record: PlanRecord | None
    replicas: int
    template_hash: str
    restarted_at: str  # by `kubectl rollout restart`
    pod_spec: Object = field(repr=False)
    pods_per_replica: int = 1
    has_completed: bool = False  # all its replicas have been ready
    deadline_exceeded_at: float | None = None  # by its controller's account
    creation_failure: str | None = None  # why its pods are refused: a quota, or admission
    created_pods: int = 0

    @classmethod
    def of(cls, kind: WorkloadKind, body: Object, template: Object) -> "Workload":
        """What is alike in every kind."""
        metadata, of_pods = body["metadata"], template.get("metadata") or {}
        annotations = of_pods.get("annotations") or {}
        return cls(
            kind,
            metadata["name"],
            (of_pods.get("labels") or {}).get(names.SHAPE_LABEL, ""),
            PlanRecord.from_annotation((metadata.get("annotations") or {}).get(names.PLAN_ANNOTATION)),
            body["spec"].get("replicas", 1),
            annotations.get(names.TEMPLATE_HASH_ANNOTATION, ""),
            annotations.get(_RESTARTED_ANNOTATION, ""),
            template["spec"],
        )

    @property
    def group(self) -> int:
        """Which of the plan's groups it runs."""
        return (self.record and self.record.group) or 0

    @property
    def sequence(self) -> int:
        """Rises with each plan that is decided."""
        return self.record.sequence if self.record else 0


def conditions_of(body: Object) -> dict[str, Object]:
    """By type."""
    return {each["type"]: each for each in (body.get("status") or {}).get("conditions") or ()}


def unix_time(text: str | None) -> float | None:
    """Of a time as Kubernetes writes it."""
    return datetime.fromisoformat(text).timestamp() if text else None


@dataclass(frozen=True, slots=True)
class EnginePod:
    """One of our pods that has not finished or, with `members`, a replica under its leader's name."""

    name: str
    uid: str
    workload_id: str
    template_hash: str
    node: str | None = None
    address: str | None = None
    ready: bool = False
    started: bool = False  # it has been ready in this run, whatever is said of it now
    terminating: bool = False
    restarted_at: str = ""
    created_at: float | None = None
    scheduled_at: float | None = None
    ready_at: float | None = None
    unschedulable: str | None = None  # the scheduler's message
    lacks_room: bool = False  # the scheduler refuses it for want of GPUs, CPU or memory
    is_gated: bool = False  # by a queue such as Kueue, so the scheduler has not seen it
    nominated_node: str | None = None
    restarts: int = 0
    waiting_reason: str | None = None
    waiting_message: str = ""
    exit_reason: str | None = None  # of the container's last run
    exit_message: str = ""
    has_exited: bool = False  # that run is the current one: no restart has begun or is waited for
    goes_first: bool = False  # marked to be the one that a scale-down removes
    index: int | None = None  # of its replica, where the workload numbers them
    is_worker: bool = False
    members: tuple["EnginePod", ...] = ()

    @property
    def pods(self) -> tuple["EnginePod", ...]:
        """The pods that it stands for."""
        return self.members or (self,)

    @property
    def serves(self) -> bool:
        """Whether the Service sends it requests."""
        return self.ready and not self.terminating

    @property
    def is_in_service(self) -> bool:
        """Whether it serves, or would but for a blip."""
        return (self.ready or self.started) and not self.terminating

    def is_of(self, workload: Workload) -> bool:
        """Whether it has the workload's present template."""
        return (self.template_hash, self.restarted_at) == (workload.template_hash, workload.restarted_at)


def engine_pod_from_object(pod: Object, index: int | None) -> EnginePod:
    """Reads one of our pods."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    annotations, conditions = metadata.get("annotations") or {}, conditions_of(pod)
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    engine: Object = next((each for each in containers if each["name"] == names.ENGINE_CONTAINER), {})
    waits = [wait for each in (engine, *containers) if (wait := (each.get("state") or {}).get("waiting"))]
    waiting: Object = next((each for each in waits if each.get("reason") != "PodInitializing"), {})
    ended = (
        (engine.get("state") or {}).get("terminated")
        or (engine.get("lastState") or {}).get("terminated")
        or {}
    )
    scheduling, node = conditions.get("PodScheduled", {}), pod["spec"].get("nodeName")
    refusal, readiness = scheduler_refusal(pod), conditions.get("Ready", {})
    is_ready = readiness.get("status") == "True"
    # Without a startup probe, a kubelet calls a container started as soon as it runs.
    is_probed = any(
        "startupProbe" in each for each in pod["spec"]["containers"] if each["name"] == engine.get("name")
    )
    return EnginePod(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        workload_id=metadata["labels"].get(names.SHAPE_LABEL, ""),
        template_hash=annotations.get(names.TEMPLATE_HASH_ANNOTATION, ""),
        node=node,
        address=status.get("podIP"),
        ready=is_ready,
        started=is_probed and bool(engine.get("started")),
        terminating="deletionTimestamp" in metadata,
        restarted_at=annotations.get(_RESTARTED_ANNOTATION, ""),
        created_at=unix_time(metadata.get("creationTimestamp")),
        scheduled_at=unix_time(scheduling.get("lastTransitionTime")) if node else None,
        ready_at=unix_time(readiness.get("lastTransitionTime")) if is_ready else None,
        unschedulable=refusal,
        lacks_room=is_for_room(refusal),
        is_gated=bool(pod["spec"].get("schedulingGates")),
        nominated_node=None if node else status.get("nominatedNodeName"),
        restarts=engine.get("restartCount", 0),
        waiting_reason=waiting.get("reason"),
        waiting_message=waiting.get("message", ""),
        exit_reason=ended.get("reason") or ("Error" if ended else None),
        exit_message=ended.get("message", ""),
        has_exited="terminated" in (engine.get("state") or {}),
        goes_first=annotations.get(DELETION_COST_ANNOTATION, "").startswith("-"),
        index=index,
        is_worker=metadata["labels"].get(names.ROLE_LABEL) == "worker",
    )
