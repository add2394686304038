"""Our own workloads and pods, as the cluster shows them."""

from dataclasses import dataclass, field

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.record import PlanRecord

DELETION_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost"


@dataclass(frozen=True, slots=True)
class Workload:
    """The Deployment or LeaderWorkerSet of one shape."""

    name: str
    workload_id: str
    record: PlanRecord | None
    replicas: int
    template_hash: str
    surges: bool
    is_current: bool  # its controller has seen the latest spec
    is_rolling: bool  # pods of an earlier template remain
    has_completed: bool  # its latest rollout finished
    deadline_exceeded: bool
    creation_failure: str | None  # why its pods are refused: a quota, or admission
    pod_spec: Object = field(repr=False)
    created_pods: int = 0
    group_size: int = 1  # pods a replica; above 1, it is a LeaderWorkerSet


def _conditions(status: Object) -> dict[str, Object]:
    return {condition["type"]: condition for condition in status.get("conditions") or ()}


def workload_from_object(workload: Object) -> Workload:
    """Reads one of our Deployments or LeaderWorkerSets."""
    is_group = "leaderWorkerTemplate" in workload["spec"]
    return _from_leader_worker_set(workload) if is_group else _from_deployment(workload)


def _record(metadata: Object) -> PlanRecord | None:
    return PlanRecord.from_annotation((metadata.get("annotations") or {}).get(names.PLAN_ANNOTATION))


def _template_hash(template: Object) -> str:
    return str(
        (template.get("metadata", {}).get("annotations") or {}).get(names.TEMPLATE_HASH_ANNOTATION, "")
    )


def _from_leader_worker_set(groups: Object) -> Workload:
    metadata, spec, status = groups["metadata"], groups["spec"], groups.get("status") or {}
    group, conditions = spec["leaderWorkerTemplate"], _conditions(status)
    template = group.get("leaderTemplate") or group["workerTemplate"]
    generation = metadata.get("generation", 0)
    updating = conditions.get("UpdateInProgress") or conditions.get("UpgradeInProgress") or {}
    return Workload(
        name=metadata["name"],
        workload_id=(template.get("metadata", {}).get("labels") or {}).get(names.SHAPE_LABEL, ""),
        record=_record(metadata),
        replicas=spec.get("replicas", 1),
        template_hash=_template_hash(template),
        surges=bool(spec.get("rolloutStrategy", {}).get("rollingUpdateConfiguration", {}).get("maxSurge")),
        is_current=status.get("observedGeneration", generation) >= generation,  # older releases lack it
        is_rolling=updating.get("status") == "True",
        has_completed="Available" in conditions,  # it appears when it first holds
        deadline_exceeded=False,
        creation_failure=None,  # its status never says; see `rollout.groups`
        pod_spec=template["spec"],
        group_size=max(2, group.get("size", 1)),
    )


def _from_deployment(deployment: Object) -> Workload:
    metadata, spec, status = deployment["metadata"], deployment["spec"], deployment.get("status") or {}
    conditions = _conditions(status)
    progress = conditions.get("Progressing", {}).get("reason")
    refused = conditions.get("ReplicaFailure", {})
    is_current = status.get("observedGeneration", 0) >= metadata.get("generation", 0)
    return Workload(
        name=metadata["name"],
        workload_id=spec["selector"].get("matchLabels", {}).get(names.SHAPE_LABEL, ""),
        record=_record(metadata),
        replicas=spec.get("replicas", 1),
        template_hash=_template_hash(spec["template"]),
        surges=spec.get("strategy", {}).get("rollingUpdate", {}).get("maxSurge") != 0,
        is_current=is_current,
        is_rolling=status.get("replicas", 0) > status.get("updatedReplicas", 0),
        has_completed=progress == "NewReplicaSetAvailable",
        deadline_exceeded=is_current and progress == "ProgressDeadlineExceeded",
        creation_failure=refused.get("message") if refused.get("status") == "True" else None,
        pod_spec=spec["template"]["spec"],
        created_pods=status.get("replicas", 0),
    )


@dataclass(frozen=True, slots=True)
class EnginePod:
    """One of our pods that has not finished or, with `members`, a whole group under its leader's name."""

    name: str
    uid: str
    workload_id: str
    template_hash: str
    node: str | None = None
    address: str | None = None
    ready: bool = False
    terminating: bool = False
    unschedulable: str | None = None  # the scheduler's message
    restarts: int = 0
    waiting_reason: str | None = None
    waiting_message: str = ""
    exit_reason: str | None = None  # of the container's last run
    exit_message: str = ""
    has_exited: bool = False  # that run is the current one: no restart has begun or is waited for
    goes_first: bool = False  # marked to be the one that a scale-down removes
    group: int | None = None  # its index in a LeaderWorkerSet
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


def engine_pod_from_object(pod: Object) -> EnginePod:
    """Reads one of our pods."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    annotations, conditions = metadata.get("annotations") or {}, _conditions(status)
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    engine: Object = next((each for each in containers if each["name"] == names.ENGINE_CONTAINER), {})
    waits = [wait for each in (engine, *containers) if (wait := (each.get("state") or {}).get("waiting"))]
    waiting: Object = next((each for each in waits if each.get("reason") != "PodInitializing"), {})
    ended = (
        (engine.get("state") or {}).get("terminated")
        or (engine.get("lastState") or {}).get("terminated")
        or {}
    )
    group = metadata["labels"].get(names.LWS_GROUP_LABEL, "")
    scheduling = conditions.get("PodScheduled", {})
    return EnginePod(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        workload_id=metadata["labels"].get(names.SHAPE_LABEL, ""),
        template_hash=annotations.get(names.TEMPLATE_HASH_ANNOTATION, ""),
        node=pod["spec"].get("nodeName"),
        address=status.get("podIP"),
        ready=conditions.get("Ready", {}).get("status") == "True",
        terminating="deletionTimestamp" in metadata,
        unschedulable=scheduling.get("message", "") if scheduling.get("reason") == "Unschedulable" else None,
        restarts=engine.get("restartCount", 0),
        waiting_reason=waiting.get("reason"),
        waiting_message=waiting.get("message", ""),
        exit_reason=ended.get("reason") or ("Error" if ended else None),
        exit_message=ended.get("message", ""),
        has_exited="terminated" in (engine.get("state") or {}),
        goes_first=annotations.get(DELETION_COST_ANNOTATION, "").startswith("-"),
        group=int(group) if group.isdecimal() else None,
        is_worker=metadata["labels"].get(names.ROLE_LABEL) == "worker",
    )
