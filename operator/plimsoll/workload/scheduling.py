"""The part of the pod that kube-scheduler reads: requests, selectors, packing and spreading."""

import math
from collections.abc import Sequence
from dataclasses import replace

from plimsoll.api.base import Object
from plimsoll.api.deployment import InferenceDeploymentSpec
from plimsoll.api.names import DEPLOYMENT_LABEL, ENGINE_CONTAINER, GPU_RESOURCE
from plimsoll.api.record import AdapterRoom
from plimsoll.api.units import parse_quantity
from plimsoll.cluster.dra.request import GPURequest, product_of
from plimsoll.cluster.labels import AKS_SPOT_TAINT_KEY, PRODUCT_LABEL
from plimsoll.cluster.needs import NODE_NAME_FIELD
from plimsoll.cluster.nodes import DRIVER_LABEL, SHARING_LABEL
from plimsoll.cluster.pools import Pool
from plimsoll.cluster.slices import GKE_PARTITION_LABEL
from plimsoll.planning.request import COMPILE_CACHE_GIB
from plimsoll.planning.sizing import Layout
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.vllm.flags import Flags
from plimsoll.vllm.host_memory import HostMemory, host_memory
from plimsoll.vllm.image import Image
from plimsoll.workload.claims import with_claim
from plimsoll.workload.containers import engine_container
from plimsoll.workload.merge import merged

_HOSTNAME, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_DRIVER_BRANCHES = (450, 460, 470, 510, 515, 520, 525, 530, 535, 545, 550, 555, 560, 565, 570, 575)
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def flagged_memory(flags: Flags, layout: Layout, pod_version: int) -> HostMemory:
    """The host memory that a pod is given for its flags."""
    return (
        host_memory(flags, layout.gpus, layout.nodes, layout.data_parallel)
        if pod_version >= 2
        else HostMemory()
    )


def requests(
    spec: InferenceDeploymentSpec,
    pool: Pool,
    layout: Layout,
    download_bytes: int,
    more_bytes: float,
    adapters: AdapterRoom | None,
) -> Object:
    """A core and a worker's memory for each GPU, and as much again for the API server and scheduler.

    `more_bytes` is the memory that its flags ask for.
    There is no memory limit: weights are read through the page cache, and a limit would slow that.
    """
    downloads_to_node = spec.model.source is None and spec.model.cache is None
    disk_gib = COMPILE_CACHE_GIB + (math.ceil(1.05 * download_bytes / GIB) if downloads_to_node else 0)
    gpus = layout.gpus_per_pod
    devices = {layout.slice.resource if layout.slice else GPU_RESOURCE: str(gpus)}
    if layout.nodes > 1 and pool.spec.network:
        devices |= {name: str(count) for name, count in pool.spec.network.resources.items()}
    # Clouds give one GPU as few as 16 cores, which seven slices must share.
    engines = layout.data_parallel  # vLLM runs an API server and a scheduler for each
    cores, memory_gib = (2, 8) if layout.slice else (2 * engines + gpus, 6 * engines + 6 * gpus)
    memory_gib += math.ceil(more_bytes / GIB)
    if adapters:  # each worker keeps them whole, and the pod keeps their files, which may be in 32 bits
        adapters_gib = adapters.slots * adapters.adapter_bytes / GIB
        memory_gib, disk_gib = (
            memory_gib + math.ceil(gpus * adapters_gib),
            disk_gib + math.ceil(2 * adapters_gib),
        )
    host = {"cpu": str(cores), "memory": f"{memory_gib}Gi", "ephemeral-storage": f"{disk_gib}Gi"}
    return {"requests": host | devices, "limits": devices}


def without_disk_request(pool: Pool) -> Pool:
    """The pool, with a template that sets its pods' disk request to zero."""
    container = {"name": ENGINE_CONTAINER, "resources": {"requests": {"ephemeral-storage": "0"}}}
    template = merged(pool.spec.pod_template or {}, {"spec": {"containers": [container]}})
    return replace(pool, spec=pool.spec.model_copy(update={"pod_template": template}))


def spread(pool: Pool, selector: dict[str, str], pod_version: int) -> Object:
    """Over zones, but not where Karpenter would buy a node for each to meet even a soft rule."""
    keys = [_ZONE, _HOSTNAME]
    if pod_version >= 2:
        is_karpenters = any("karpenter." in key or key.startswith("eks.") for key in pool.spec.node_selector)
        keys = [] if is_karpenters else [_ZONE]
    soft = {"whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": selector}}
    rules = [{"maxSkew": 1, "topologyKey": key, **soft} for key in keys]
    return {"topologySpreadConstraints": rules} if rules else {}


def placement(pool: Pool) -> Object:
    """Tolerates the pool, and packs our pods together."""
    tolerated = [GPU_RESOURCE, *([AKS_SPOT_TAINT_KEY] if pool.spec.spot else [])]
    # Left alone, the scheduler spreads small pods until no node can take a large one.
    beside_ours = {
        "topologyKey": _HOSTNAME,
        "namespaceSelector": {},
        "labelSelector": {"matchExpressions": [{"key": DEPLOYMENT_LABEL, "operator": "Exists"}]},
    }
    return {
        "tolerations": [
            *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in tolerated),
            *(toleration.to_object() for toleration in pool.spec.tolerations),
        ],
        "affinity": {"podAffinity": {_PREFERRED: [{"weight": 100, "podAffinityTerm": beside_ours}]}},
    }


def group_placement(pool: Pool, selector: dict[str, str]) -> Object:
    """For whole nodes, which need no packing. They prefer one zone, as a fast network ends at its edge."""
    beside_own = {"topologyKey": _ZONE, "labelSelector": {"matchLabels": selector}}
    return {
        "tolerations": placement(pool)["tolerations"],
        "affinity": {"podAffinity": {_PREFERRED: [{"weight": 100, "podAffinityTerm": beside_own}]}},
    }


def customised(
    template: Object,
    resource_name: str,
    spec: InferenceDeploymentSpec,
    pool: Pool,
    layout: Layout,
    image: Image,
    avoided_nodes: Sequence[str] = (),
) -> Object:
    """`template` under the pool's templates and the resource's, and then held to the pool's nodes."""
    for_network = pool.spec.network.pod_template if layout.nodes > 1 and pool.spec.network else None
    pool_selector = pool.selector_for(layout.slice)
    for override in (pool.spec.pod_template, for_network, spec.pod_template):
        template = merged(template, override or {})
    pod_spec = template["spec"]
    own_selector = pod_spec.get("nodeSelector") or {}
    # These pass on nodes without the labels, so a pool can still grow from zero.
    oldest_driver = image.min_driver_major
    too_old = [str(branch) for branch in _DRIVER_BRANCHES if branch < oldest_driver]
    always = [
        {"key": SHARING_LABEL, "operator": "NotIn", "values": ["mps", "time-slicing"]},
        {"key": DRIVER_LABEL, "operator": "NotIn", "values": too_old},
        *(() if layout.slice else _not_partitioned(pool)),
        *(
            {"key": key, "operator": "In", "values": [value]}
            for key, value in own_selector.items()
            if pool_selector.get(key, value) != value
        ),
    ]
    required = pod_spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {})
    avoided = [{"key": NODE_NAME_FIELD, "operator": "NotIn", "values": [name]} for name in avoided_nodes]
    terms = [
        term
        | {"matchExpressions": [*term.get("matchExpressions", ()), *always]}
        | ({"matchFields": [*term.get("matchFields", ()), *avoided]} if avoided else {})
        for term in required.get("nodeSelectorTerms") or [{}]
    ]
    held = {
        "nodeSelector": pool_selector,
        "affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}},
        "containers": [
            {"name": ENGINE_CONTAINER, "resources": {"requests": _requests_within_limits(pod_spec)}}
        ],
    }
    template = merged(template, {"spec": held})
    if not pool.uses_claims:
        return template
    request = GPURequest(layout.gpus_per_pod, product_of(pool.gpu), oldest_driver)
    return with_claim(template, resource_name, request)


def _not_partitioned(pool: Pool) -> list[Object]:
    """Under MIG's single strategy a slice is called nvidia.com/gpu too."""
    if not (products := pool.partitioned_products) or PRODUCT_LABEL in pool.node_selector:
        return []
    return [
        {"key": PRODUCT_LABEL, "operator": "NotIn", "values": list(products)},
        {"key": GKE_PARTITION_LABEL, "operator": "DoesNotExist"},
    ]


def _requests_within_limits(pod_spec: Object) -> Object:
    """A limit below our default request lowers the request, which Kubernetes would refuse otherwise."""
    resources = engine_container(pod_spec)["resources"]
    return {
        name: min(amount, resources["limits"].get(name, amount), key=parse_quantity)
        for name, amount in resources["requests"].items()
    }
