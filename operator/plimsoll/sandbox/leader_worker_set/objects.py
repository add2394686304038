"""The CRD that the stand-in serves, and the pods, Service and Event that it makes."""

import copy
import hashlib
import json

from plimsoll.api.base import Object
from plimsoll.sandbox.pods.status import now

GROUP = "leaderworkerset.x-k8s.io"
PLURAL = "leaderworkersets"
CRD_NAME = f"{PLURAL}.{GROUP}"

_PREFIX = "leaderworkerset.sigs.k8s.io"
NAME_LABEL = f"{_PREFIX}/name"
GROUP_INDEX_LABEL = f"{_PREFIX}/group-index"
WORKER_INDEX_LABEL = f"{_PREFIX}/worker-index"
REVISION_LABEL = f"{_PREFIX}/template-revision-hash"
SIZE_ANNOTATION = f"{_PREFIX}/size"


def minimal_crd() -> Object:
    """The real CRD's names and subresources, with no schema: it validates and defaults nothing."""
    columns = {
        "Ready": "status.readyReplicas",
        "Desired": "spec.replicas",
        "Updated": "status.updatedReplicas",
    }
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.hpaPodSelector",
    }
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}, "scale": scale},
        "additionalPrinterColumns": [
            {"name": name, "type": "integer", "jsonPath": f".{path}"} for name, path in columns.items()
        ],
    }
    names = {
        "kind": "LeaderWorkerSet",
        "plural": PLURAL,
        "singular": "leaderworkerset",
        "shortNames": ["lws"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD_NAME},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def revision_of(template: Object) -> str:
    """Names a `leaderWorkerTemplate`. Any change to it, even of size, replaces the groups."""
    return hashlib.sha1(json.dumps(template, sort_keys=True).encode()).hexdigest()[:10]


def owner_uid(item: Object) -> str | None:
    """The uid of the object that controls this one."""
    owners = item["metadata"].get("ownerReferences", ())
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)


def _owned_by(api_version: str, kind: str, owner: Object) -> list[Object]:
    identity = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return [
        {"apiVersion": api_version, "kind": kind, **identity, "controller": True, "blockOwnerDeletion": True}
    ]


def leader_pod(lws: Object, template: Object, group: int) -> Object:
    """The first pod of a group, from one revision of the `leaderWorkerTemplate`."""
    pod = _pod(lws, template, group, 0)
    pod["metadata"]["ownerReferences"] = _owned_by(f"{GROUP}/v1", "LeaderWorkerSet", lws)
    return pod


def worker_pod(lws: Object, template: Object, leader: Object, worker: int) -> Object:
    """A worker. Its leader owns it, so the garbage collector takes it once the leader has gone."""
    pod = _pod(lws, template, int(leader["metadata"]["labels"][GROUP_INDEX_LABEL]), worker)
    pod["metadata"]["annotations"][f"{_PREFIX}/leader-name"] = leader["metadata"]["name"]
    pod["metadata"]["ownerReferences"] = _owned_by("v1", "Pod", leader)
    return pod


def _pod(lws: Object, template: Object, group: int, worker: int) -> Object:
    set_name, namespace = lws["metadata"]["name"], lws["metadata"]["namespace"]
    leader_name, size, revision = f"{set_name}-{group}", str(template.get("size", 1)), revision_of(template)
    stateful_set, ordinal = (leader_name, worker) if worker else (set_name, group)
    name = f"{stateful_set}-{ordinal}"
    source = (None if worker else template.get("leaderTemplate")) or template["workerTemplate"]
    metadata, spec = source.get("metadata", {}), copy.deepcopy(source["spec"])
    variables = {
        "LWS_LEADER_ADDRESS": f"{leader_name}.{set_name}.{namespace}",
        "LWS_GROUP_SIZE": size,
        "LWS_WORKER_INDEX": str(worker),
    }
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        own = [entry for entry in container.get("env", ()) if entry["name"] not in variables]
        container["env"] = [*({"name": key, "value": value} for key, value in variables.items()), *own]
    labels = {
        NAME_LABEL: set_name,
        GROUP_INDEX_LABEL: str(group),
        WORKER_INDEX_LABEL: str(worker),
        REVISION_LABEL: revision,
        f"{_PREFIX}/group-key": hashlib.sha1(f"{namespace}/{leader_name}".encode()).hexdigest(),
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": str(ordinal),
        "controller-revision-hash": f"{stateful_set}-{revision}",  # its 63 characters bound the set's name
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {**metadata.get("labels", {}), **labels},
            "annotations": {**metadata.get("annotations", {}), SIZE_ANNOTATION: size},
        },
        "spec": {**spec, "hostname": name, "subdomain": set_name},
    }


def headless_service(lws: Object) -> Object:
    """What gives the pods their DNS names, before they are ready."""
    name = lws["metadata"]["name"]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "ownerReferences": _owned_by(f"{GROUP}/v1", "LeaderWorkerSet", lws)},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {NAME_LABEL: name}},
    }


def refusal_event(pod: Object, reason: str) -> Object:
    """The only trace of a pod that was refused: an Event about the StatefulSet that would have made it."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    stateful_set = name.rpartition("-")[0]
    about = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": stateful_set, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{name}.refused"},
        "involvedObject": about,
        "type": "Warning",
        "reason": "FailedCreate",
        "message": f"create Pod {name} in StatefulSet {stateful_set} failed error: {reason}",
        "lastTimestamp": now(),
    }
