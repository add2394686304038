"""The workload, Service, PodDisruptionBudget and NetworkPolicy of a resource."""

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.workload.kinds import kind_for
from plimsoll.workload.names import (
    common_labels,
    pod_selector,
    server_selector,
    service_name,
)


def _metadata(resource: Resource, name: str) -> Object:
    metadata: Object = {
        "name": name,
        "namespace": resource.namespace,
        "labels": common_labels(resource.name),
        "annotations": {names.RESOURCE_ANNOTATION: resource.name},
    }
    if resource.uid:
        owner = {"apiVersion": names.API_VERSION, "kind": "InferenceDeployment", "name": resource.name}
        metadata["ownerReferences"] = [owner | {"uid": resource.uid, "controller": True}]
    return metadata


def workload(resource: Resource, record: PlanRecord, template: Object, replicas: int) -> Object:
    """The object that runs this pod template."""
    kind, workload_id = kind_for(record), template["metadata"]["labels"][names.SHAPE_LABEL]
    metadata = _metadata(resource, kind.name(resource.name, workload_id))
    metadata["labels"][names.SHAPE_LABEL] = workload_id
    metadata["annotations"][names.PLAN_ANNOTATION] = record.to_annotation()
    spec = kind.spec(resource, record, template, replicas)
    return {"apiVersion": kind.api.api_version, "kind": kind.api.name, "metadata": metadata, "spec": spec}


def service(resource: Resource) -> Object:
    """Selects every workload, so that two can serve side by side during a rollout, and no worker."""
    port = {"name": "http", "port": names.ENGINE_PORT, "targetPort": names.ENGINE_PORT, "protocol": "TCP"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _metadata(resource, service_name(resource.name)),
        "spec": {"selector": server_selector(resource.name), "ports": [port | {"appProtocol": "http"}]},
    }


def disruption_budget(resource: Resource, kept_pods: int) -> Object:
    """Drains take one replica at a time, and no broken one blocks them. `kept_pods` are a lone replica's."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": _metadata(resource, service_name(resource.name)),
        "spec": {
            "selector": {"matchLabels": pod_selector(resource.name)},
            **({"minAvailable": kept_pods} if kept_pods else {"maxUnavailable": 1}),
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }


def network_policy(resource: Resource, ingress: list[Object]) -> Object:
    """Covers every workload. Outgoing traffic is left alone, as the pods download their weights."""
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": _metadata(resource, service_name(resource.name)),
        "spec": {
            "podSelector": {"matchLabels": pod_selector(resource.name)},
            "policyTypes": ["Ingress"],
            "ingress": ingress,
        },
    }


def endpoint(resource: Resource) -> str:
    """The OpenAI-compatible base URL inside the cluster."""
    return f"http://{service_name(resource.name)}.{resource.namespace}.svc:{names.ENGINE_PORT}/v1"
