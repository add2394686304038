"""Replicas of one pod."""

from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.kinds import DEPLOYMENT
from plimsoll.api.names import SHAPE_LABEL
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.workload.names import server_selector, service_name
from plimsoll.workload.observed import Workload, conditions_of, unix_time
from plimsoll.workload.pod import deadline_seconds


class Deployment:
    """A WorkloadKind."""

    api = DEPLOYMENT
    is_optional = False
    removes_last_first = False

    def runs(self, record: PlanRecord) -> bool:
        """Those that fit a node."""
        return record.nodes == 1

    def name(self, resource_name: str, workload_id: str) -> str:
        """Always short enough."""
        return f"{service_name(resource_name)}-{workload_id}"

    def spec(self, resource: Resource, record: PlanRecord, template: Object, replicas: int) -> Object:
        """We never change its template, so the strategy serves only `kubectl rollout restart`."""
        own = {SHAPE_LABEL: template["metadata"]["labels"][SHAPE_LABEL]}
        return {
            "replicas": replicas,
            "selector": {"matchLabels": server_selector(resource.name) | own},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "revisionHistoryLimit": 2,
            "progressDeadlineSeconds": deadline_seconds(record),
            "template": template,
        }

    def pod_template(self, body: Object) -> Object:
        """It has only one."""
        template: Object = body["spec"]["template"]
        return template

    def read(self, body: Object) -> Workload:
        """Its conditions tell of refused pods, and of the deadline."""
        conditions, status = conditions_of(body), body.get("status") or {}
        progress, refused = conditions.get("Progressing", {}), conditions.get("ReplicaFailure", {})
        is_current = status.get("observedGeneration", 0) >= body["metadata"].get("generation", 0)
        is_late = is_current and progress.get("reason") == "ProgressDeadlineExceeded"
        return replace(
            Workload.of(self, body, self.pod_template(body)),
            has_completed=progress.get("reason") == "NewReplicaSetAvailable",
            deadline_exceeded_at=unix_time(progress.get("lastUpdateTime")) if is_late else None,
            creation_failure=refused.get("message") if refused.get("status") == "True" else None,
            created_pods=status.get("replicas", 0),
        )

    def replica_index(self, pod_labels: Object) -> int | None:
        """They have none."""
        return None
