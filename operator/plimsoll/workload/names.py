"""Names and labels of the objects made for a resource."""

import re
from collections.abc import Mapping

from plimsoll.api.base import Object
from plimsoll.api.hashing import short_hash
from plimsoll.api.names import DEPLOYMENT_LABEL, GROUP_LABEL, MANAGED_BY_LABEL, MANAGER, ROLE_LABEL
from plimsoll.api.resource import Key
from plimsoll.cluster.nodes import Owner

MAX_NAME_LENGTH = 63
ADAPTER_LIST_SUFFIX = "-adapter-list"


def service_name(resource_name: str) -> str:
    """The resource's name or, if a Service cannot have it, a cleaned one with a short hash."""
    if len(resource_name) <= MAX_NAME_LENGTH and re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", resource_name):
        return resource_name
    cleaned = re.sub(r"[^a-z0-9]+", "-", resource_name.lower())
    cleaned = cleaned if cleaned[0].isalpha() else f"m-{cleaned}"
    suffix = f"-{short_hash(resource_name, length=6)}"
    return cleaned[: MAX_NAME_LENGTH - len(suffix)].rstrip("-") + suffix


def servers_service_name(resource_name: str) -> str:
    """Of the Service that selects the servers even while a router has the resource's own name."""
    return service_name(f"{service_name(resource_name)}-servers")


def placeholder_name(resource_name: str, group: int) -> str:
    """Of the Deployment whose pods ask for nodes."""
    return f"{service_name(resource_name)}-placeholder" + f"-{group}" * bool(group)


def backend_name(resource_name: str, workload_id: str) -> str:
    """Of the Service that selects one workload. A LeaderWorkerSet's own Service has the workload's name."""
    return _service_beside(resource_name, f"-to-{workload_id}")


def picker_service_name(resource_name: str) -> str:
    """Of the Service by which a Gateway reaches the endpoint picker."""
    return _service_beside(resource_name, "-picker")


def _service_beside(resource_name: str, suffix: str) -> str:
    stem = service_name(resource_name)
    if len(stem + suffix) > MAX_NAME_LENGTH:
        suffix = f"-{short_hash(resource_name, length=6)}{suffix}"
    return stem[: MAX_NAME_LENGTH - len(suffix)] + suffix


def adapter_list_name(resource_name: str) -> str:
    """Of the ConfigMap that tells the pods which adapters to load."""
    return service_name(resource_name) + ADAPTER_LIST_SUFFIX


def label_value(resource_name: str) -> str:
    """The value of our deployment label."""
    return resource_name if len(resource_name) <= MAX_NAME_LENGTH else service_name(resource_name)


def pod_selector(resource_name: str) -> dict[str, str]:
    """Selects the resource's pods, of every workload."""
    return {DEPLOYMENT_LABEL: label_value(resource_name)}


def server_selector(resource_name: str) -> dict[str, str]:
    """Selects those that answer requests: one of each replica."""
    return pod_selector(resource_name) | {ROLE_LABEL: "server"}


def common_labels(resource_name: str) -> dict[str, str]:
    """On every object and pod."""
    return {
        "app.kubernetes.io/name": "vllm",
        "app.kubernetes.io/component": "model-server",
        MANAGED_BY_LABEL: MANAGER,
        **pod_selector(resource_name),
    }


def placeholder_group(labels: Mapping[str, str]) -> int:
    """For which of the plan's groups a placeholder with these labels asks."""
    text = labels.get(GROUP_LABEL, "")
    return int(text) if text.isdecimal() else 0


def claim_name(volume: Object) -> str | None:
    """The PersistentVolumeClaim behind a pod volume, if any."""
    claim = volume.get("persistentVolumeClaim")
    return str(claim.get("claimName")) if isinstance(claim, dict) else None


def owner_for(key: Key) -> Owner:
    """A resource in the ledger's terms."""
    return key[0], label_value(key[1])
