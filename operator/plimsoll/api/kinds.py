"""The types of object that we read or write."""

from typing import NamedTuple

from plimsoll.api.names import API_VERSION, LWS_API_VERSION, LWS_KIND


class Kind(NamedTuple):
    """A type of object, and where the API server keeps it."""

    name: str
    api_version: str
    plural: str

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path of all such objects, a namespace's, or one."""
        root = "/api" if self.api_version == "v1" else "/apis"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(filter(None, (root, self.api_version, scope, self.plural, name, subresource)))


INFERENCE_DEPLOYMENT = Kind("InferenceDeployment", API_VERSION, "inferencedeployments")
GPU_POOL = Kind("GPUPool", API_VERSION, "gpupools")
PROFILE = Kind("PerformanceProfile", API_VERSION, "performanceprofiles")
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")
LEADER_WORKER_SET = Kind(LWS_KIND, LWS_API_VERSION, "leaderworkersets")
SERVICE = Kind("Service", "v1", "services")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
DEVICE_CLASS = Kind("DeviceClass", "resource.k8s.io/v1", "deviceclasses")
RESOURCE_SLICE = Kind("ResourceSlice", "resource.k8s.io/v1", "resourceslices")
RESOURCE_CLAIM = Kind("ResourceClaim", "resource.k8s.io/v1", "resourceclaims")
CLAIM_TEMPLATE = Kind("ResourceClaimTemplate", "resource.k8s.io/v1", "resourceclaimtemplates")
DRA_KINDS = (RESOURCE_SLICE, RESOURCE_CLAIM, DEVICE_CLASS)  # those that say which GPUs are free
NODE = Kind("Node", "v1", "nodes")
POD = Kind("Pod", "v1", "pods")
EVENT = Kind("Event", "v1", "events")
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
VOLUME_CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes")
NETWORK_POLICY = Kind("NetworkPolicy", "networking.k8s.io/v1", "networkpolicies")
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts")
ROLE = Kind("Role", "rbac.authorization.k8s.io/v1", "roles")
ROLE_BINDING = Kind("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings")
RESOURCE_QUOTA = Kind("ResourceQuota", "v1", "resourcequotas")
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges")
HTTP_ROUTE = Kind("HTTPRoute", "gateway.networking.k8s.io/v1", "httproutes")
INFERENCE_POOL = Kind("InferencePool", "inference.networking.k8s.io/v1", "inferencepools")
GATEWAY_KINDS = (HTTP_ROUTE, INFERENCE_POOL)
SECRET = Kind("Secret", "v1", "secrets")
PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses")
