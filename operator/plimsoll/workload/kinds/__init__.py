"""The kinds of object that run replicas. To add one, write its adapter and list it here."""

from plimsoll.api.base import Object
from plimsoll.api.names import HELPER_LABEL
from plimsoll.api.record import PlanRecord
from plimsoll.workload.kinds.deployment import Deployment
from plimsoll.workload.kinds.leader_worker_set import LeaderWorkerSet
from plimsoll.workload.observed import EnginePod, Workload, WorkloadKind, engine_pod_from_object

_ALL: tuple[WorkloadKind, ...] = (Deployment(), LeaderWorkerSet())
WORKLOAD_KINDS = {kind.api.name: kind for kind in _ALL}


def kind_for(record: PlanRecord) -> WorkloadKind:
    """The kind that runs such replicas."""
    return next(kind for kind in _ALL if kind.runs(record))


def is_workload(body: Object) -> bool:
    """Whether one of our objects runs pods on GPUs, as a helper's Deployment does not."""
    return body["kind"] in WORKLOAD_KINDS and HELPER_LABEL not in body["metadata"]["labels"]


def read_workload(body: Object) -> Workload:
    """An object that says its kind."""
    return WORKLOAD_KINDS[body["kind"]].read(body)


def read_pod(pod: Object) -> EnginePod:
    """A pod of any of them."""
    indexes = (kind.replica_index(pod["metadata"]["labels"]) for kind in _ALL)
    return engine_pod_from_object(pod, next((each for each in indexes if each is not None), None))
