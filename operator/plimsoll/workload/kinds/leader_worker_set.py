"""Replicas that span nodes."""

from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.hashing import short_hash
from plimsoll.api.kinds import LEADER_WORKER_SET
from plimsoll.api.names import LWS_GROUP_LABEL
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.workload.names import MAX_NAME_LENGTH, service_name
from plimsoll.workload.observed import Workload, conditions_of
from plimsoll.workload.pod import worker_template

# Its pods carry a label of the name, the replica's index and a revision hash of 10 characters.
_MAX_NAME_LENGTH = MAX_NAME_LENGTH - len("-999-") - 10


class LeaderWorkerSet:
    """A WorkloadKind."""

    api = LEADER_WORKER_SET
    is_optional = True
    removes_last_first = True

    def runs(self, record: PlanRecord) -> bool:
        """Those that take several nodes."""
        return record.nodes > 1

    def name(self, resource_name: str, workload_id: str) -> str:
        """A long one is cut, and given a hash."""
        if len(name := f"{service_name(resource_name)}-{workload_id}") <= _MAX_NAME_LENGTH:
            return name
        suffix = f"-{short_hash(resource_name, length=6)}-{workload_id}"
        return name[: _MAX_NAME_LENGTH - len(suffix)].rstrip("-") + suffix

    def spec(self, resource: Resource, record: PlanRecord, template: Object, replicas: int) -> Object:
        """`template` is the leader's."""
        pace = {"maxSurge": 1, "maxUnavailable": 0}
        return {
            "replicas": replicas,
            "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": pace},
            "startupPolicy": "LeaderCreated",  # the leader is ready only once its workers have joined
            "leaderWorkerTemplate": {
                "size": record.nodes,
                "restartPolicy": "RecreateGroupOnPodRestart",  # a rank cannot rejoin
                "leaderTemplate": template,
                "workerTemplate": worker_template(template, resource.spec, record),
            },
        }

    def pod_template(self, body: Object) -> Object:
        """The leader's."""
        group = body["spec"]["leaderWorkerTemplate"]
        template: Object = group.get("leaderTemplate") or group["workerTemplate"]
        return template

    def read(self, body: Object) -> Workload:
        """Its status never tells of refused pods: see `rollout.multi_node`."""
        group = body["spec"]["leaderWorkerTemplate"]
        return replace(
            Workload.of(self, body, self.pod_template(body)),
            pods_per_replica=max(2, group.get("size", 1)),
            has_completed="Available" in conditions_of(body),  # it appears when it first holds
        )

    def replica_index(self, pod_labels: Object) -> int | None:
        """What it calls the group's index."""
        index = pod_labels.get(LWS_GROUP_LABEL, "")
        return int(index) if index.isdecimal() else None
