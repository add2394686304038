"""Deployments beside a model that hold no GPU: their names, their objects, and how they stand."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.kinds import DEPLOYMENT, DISRUPTION_BUDGET
from plimsoll.api.resource import Resource
from plimsoll.cluster.labels import PRODUCT_LABEL
from plimsoll.workload.names import label_value, service_name
from plimsoll.workload.objects import owned_metadata
from plimsoll.workload.observed import conditions_of

HELPER_PODS, _DEADLINE_SECONDS = 2, 600
_SPREAD_OVER = ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
_NO_GPUS = {"matchExpressions": [{"key": PRODUCT_LABEL, "operator": "DoesNotExist"}]}
_ON_GPU_NODES_LAST = {
    "tolerations": [{"key": names.GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}],
    "affinity": {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": _NO_GPUS}]
        }
    },
}


class Helper(StrEnum):
    """What a helper does."""

    ROUTER = "router"
    WAKER = "waker"
    PICKER = "picker"  # which a Gateway asks; the Service never selects it


@dataclass(frozen=True, slots=True)
class HelperState:
    """A helper's Deployment, as the cluster shows it."""

    ready: int = 0  # pods
    failure: str | None = None  # why its pods are refused, or that they are late
    is_late: bool = False

    @property
    def is_well(self) -> bool:
        """Ready pods may be those of an earlier template, which a failed rollout leaves in place."""
        return bool(self.ready) and not self.failure

    @classmethod
    def of(cls, deployment: Object) -> "HelperState":
        """Reads its status."""
        conditions = conditions_of(deployment)
        refused, progress = conditions.get("ReplicaFailure", {}), conditions.get("Progressing", {})
        ready = (deployment.get("status") or {}).get("readyReplicas", 0)
        if refused.get("status") == "True":
            return cls(ready, refused.get("message"))
        is_late = progress.get("reason") == "ProgressDeadlineExceeded"
        return cls(ready, progress.get("message") if is_late else None, is_late)


def helper_name(resource_name: str, helper: Helper) -> str:
    """Of each of its objects."""
    return f"{service_name(resource_name)}-{helper}"


def helper_selector(resource_name: str, helper: Helper) -> dict[str, str]:
    """Its pods lack the model's own label, so that no budget, autoscaler or scrape counts them."""
    return {names.HELPER_LABEL: helper.value, names.HELPED_LABEL: label_value(resource_name)}


def helper_of(labels: Object | None) -> Helper | None:
    """Which helper these labels, or this selector, stand for."""
    return next((each for each in Helper if (labels or {}).get(names.HELPER_LABEL) == each), None)


def helper_metadata(resource: Resource, helper: Helper) -> Object:
    """For any object of the helper's."""
    metadata = owned_metadata(resource, helper_name(resource.name, helper))
    metadata["labels"] |= {names.HELPER_LABEL: helper.value, "app.kubernetes.io/component": helper.value}
    return metadata


def helper_objects(resource: Resource, helper: Helper, template: Object) -> Iterator[Object]:
    """Its Deployment and disruption budget."""
    return paired_pods(helper_metadata(resource, helper), helper_selector(resource.name, helper), template)


def paired_pods(
    metadata: Object, labels: dict[str, str], template: Object, replicas: int = HELPER_PODS
) -> Iterator[Object]:
    """Pods of this template, apart where that can be, of which a drain or a change takes one."""
    selector, of_pods = {"matchLabels": labels}, template.get("metadata", {})
    spread = [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
        for key in _SPREAD_OVER
    ]
    yield {
        "apiVersion": DEPLOYMENT.api_version,
        "kind": DEPLOYMENT.name,
        "metadata": metadata,
        "spec": {
            "replicas": replicas,
            "selector": selector,
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "revisionHistoryLimit": 2,
            "progressDeadlineSeconds": _DEADLINE_SECONDS,
            "template": {
                "metadata": of_pods | {"labels": of_pods.get("labels", {}) | labels},
                "spec": {"topologySpreadConstraints": spread} | _ON_GPU_NODES_LAST | template["spec"],
            },
        },
    }
    yield {
        "apiVersion": DISRUPTION_BUDGET.api_version,
        "kind": DISRUPTION_BUDGET.name,
        "metadata": metadata,
        "spec": {"selector": selector, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
    }


def container_security() -> Object:
    """With `pod_security`, it passes the restricted Pod Security Standard."""
    return {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
    }


def pod_security(user_id: int | None = None) -> Object:
    """Without a user, it runs as the image's own."""
    user = {} if user_id is None else {"runAsUser": user_id}
    return {"runAsNonRoot": True, **user, "seccompProfile": {"type": "RuntimeDefault"}}
