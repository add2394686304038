"""The objects that are made for a resource."""

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.kinds import CLAIM_TEMPLATE, DEPLOYMENT
from plimsoll.api.record import PlanRecord
from plimsoll.api.resource import Resource
from plimsoll.cluster.dra.request import GPURequest
from plimsoll.workload.claims import claim_spec, template_name
from plimsoll.workload.kinds import kind_for
from plimsoll.workload.names import (
    common_labels,
    label_value,
    placeholder_name,
    pod_selector,
    service_name,
)


def owned_metadata(resource: Resource, name: str) -> Object:
    """Marks an object as the resource's."""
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
    metadata = owned_metadata(resource, kind.name(resource.name, workload_id))
    metadata["labels"][names.SHAPE_LABEL] = workload_id
    metadata["annotations"][names.PLAN_ANNOTATION] = record.to_annotation()
    spec = kind.spec(resource, record, template, replicas)
    return {"apiVersion": kind.api.api_version, "kind": kind.api.name, "metadata": metadata, "spec": spec}


def placeholder(resource: Resource, template: Object, pods: int, group: int) -> Object:
    """Idle pods that need the same nodes as the template's, but have the default priority."""
    labels, real = {names.PLACEHOLDER_LABEL: label_value(resource.name)}, template["spec"]
    labels |= {names.GROUP_LABEL: str(group)} if group else {}
    containers = [
        {key: each[key] for key in ("name", "resources", "securityContext") if key in each}
        | {"image": real["containers"][0]["image"], "command": ["sleep", "infinity"]}
        for each in real["containers"]
    ]
    left_out = ("priorityClassName", "initContainers", "topologySpreadConstraints")
    spec = {key: value for key, value in real.items() if key not in left_out} | {
        "containers": containers,
        "volumes": [each for each in real["volumes"] if "persistentVolumeClaim" in each],
        "terminationGracePeriodSeconds": 0,
    }
    return {
        "apiVersion": DEPLOYMENT.api_version,
        "kind": DEPLOYMENT.name,
        "metadata": owned_metadata(resource, placeholder_name(resource.name, group)),
        "spec": {
            "replicas": pods,
            "selector": {"matchLabels": labels},
            "strategy": {"type": "Recreate"},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


def claim_template(resource: Resource, request: GPURequest) -> Object:
    """Kubernetes makes each pod's claim from it."""
    return {
        "apiVersion": CLAIM_TEMPLATE.api_version,
        "kind": CLAIM_TEMPLATE.name,
        "metadata": owned_metadata(resource, template_name(resource.name, request)),
        "spec": {"spec": claim_spec(request)},
    }


def service(resource: Resource, selector: dict[str, str]) -> Object:
    """The model's one name, whichever pods answer to it."""
    port = {"name": "http", "port": names.ENGINE_PORT, "targetPort": names.ENGINE_PORT, "protocol": "TCP"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": owned_metadata(resource, service_name(resource.name)),
        "spec": {"selector": selector, "ports": [port | {"appProtocol": "http"}]},
    }


def disruption_budget(resource: Resource, kept_pods: int) -> Object:
    """Drains take one replica at a time, and no broken one blocks them. `kept_pods` are a lone replica's."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": owned_metadata(resource, service_name(resource.name)),
        "spec": {
            "selector": {"matchLabels": pod_selector(resource.name)},
            **({"minAvailable": kept_pods} if kept_pods else {"maxUnavailable": 1}),
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }


def network_policy(metadata: Object, pod_labels: dict[str, str], ingress: list[Object]) -> Object:
    """Outgoing traffic is left alone, as the pods download their weights."""
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata,
        "spec": {"podSelector": {"matchLabels": pod_labels}, "policyTypes": ["Ingress"], "ingress": ingress},
    }


def endpoint(resource: Resource) -> str:
    """The OpenAI-compatible base URL inside the cluster."""
    return f"http://{service_name(resource.name)}.{resource.namespace}.svc:{names.ENGINE_PORT}/v1"
