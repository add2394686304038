"""A model on a Gateway: its HTTPRoute, and the Services that the route weighs."""

from collections.abc import Mapping, Sequence

from plimsoll.api import names
from plimsoll.api.base import Object
from plimsoll.api.deployment import GatewayReference
from plimsoll.api.hashing import short_hash
from plimsoll.api.kinds import HTTP_ROUTE, INFERENCE_POOL
from plimsoll.api.resource import Resource
from plimsoll.workload import objects
from plimsoll.workload.names import backend_name, server_selector, service_name

GATEWAY_GROUP = "gateway.networking.k8s.io"
PROXY_LABEL = f"{GATEWAY_GROUP}/gateway-name"  # Gateway API asks implementations to put it on their pods
MOST_BACKENDS = 16  # of a rule. A route has as many rules, so one more path needs another route
TRIAL_PATH = "/picker/v1/completions"

_COMPONENT_LABEL, _COMPONENT = "app.kubernetes.io/component", "gateway"
_PICKED_PATHS = ("/v1/chat/completions", "/v1/completions", "/v1/responses")  # the picker reads these
_V1_PATHS = (
    *_PICKED_PATHS,
    "/v1/messages",
    "/v1/messages/count_tokens",
    "/v1/embeddings",
    "/v1/score",
    "/v1/rerank",
    "/v1/audio/transcriptions",
    "/v1/audio/translations",
    "/v1/models",
)
_OTHER_PATHS = ("/classify", "/pooling", "/tokenize", "/detokenize")  # vLLM's own key leaves these open
_ALIASES = {"/v1/score": ("/score",), "/v1/rerank": ("/rerank", "/v2/rerank")}


def base_path(resource: Resource) -> str:
    """Nobody chooses it, so no two resources can have the same one."""
    return f"/{resource.namespace}/{resource.name}"


def parent_ref(resource: Resource, gateway: GatewayReference) -> Object:
    """With its defaults, as the API server stores it."""
    named = {"namespace": gateway.namespace or resource.namespace, "name": gateway.name}
    section = {"sectionName": gateway.section_name} if gateway.section_name else {}
    return {"group": GATEWAY_GROUP, "kind": "Gateway", **named, **section}


def proxy_peer(resource: Resource, gateway: GatewayReference) -> Object:
    """The Gateway's own pods, for a NetworkPolicy."""
    namespace = {"kubernetes.io/metadata.name": gateway.namespace or resource.namespace}
    pods = {PROXY_LABEL: gateway.name}
    return {"namespaceSelector": {"matchLabels": namespace}, "podSelector": {"matchLabels": pods}}


def gateway_metadata(resource: Resource, name: str) -> Object:
    """For an object that only the Gateway needs."""
    metadata = objects.owned_metadata(resource, name)
    metadata["labels"][_COMPONENT_LABEL] = _COMPONENT
    return metadata


def is_for_gateway(body: Object) -> bool:
    """Whether the model runs just as well without this object of ours."""
    return (body["metadata"].get("labels") or {}).get(_COMPONENT_LABEL) in (_COMPONENT, "picker")


def backend_service(resource: Resource, workload_id: str) -> Object:
    """Selects one workload's servers: a route has weights only between Services."""
    service = objects.service(resource, server_selector(resource.name) | {names.SHAPE_LABEL: workload_id})
    return service | {"metadata": gateway_metadata(resource, backend_name(resource.name, workload_id))}


def service_refs(weights: Mapping[str, int]) -> list[Object]:
    """`weights` are by the Service's name."""
    port = {"port": names.ENGINE_PORT}
    return [
        {"group": "", "kind": "Service", "name": name, **port, "weight": n} for name, n in weights.items()
    ]


def pool_ref(resource: Resource) -> Object:
    """The resource's InferencePool, as a backend."""
    group = INFERENCE_POOL.api_version.partition("/")[0]
    return {"group": group, "kind": INFERENCE_POOL.name, "name": service_name(resource.name), "weight": 1}


def http_route(
    resource: Resource,
    gateway: GatewayReference,
    backends: Sequence[Object],
    *,
    only_v1: bool,
    uses_pool: bool,
    tries_pool: bool,
) -> Object:
    """Each path is matched exactly and replaced whole, so no other path of vLLM's can be reached.

    `tries_pool` gives the InferencePool a path that no client uses, for the Gateway to give its verdict on.
    """

    def rule(outside: Sequence[str], inside: str, refs: Sequence[Object]) -> Object:
        rewrite = {"path": {"type": "ReplaceFullPath", "replaceFullPath": inside}}
        return {
            "matches": [{"path": {"type": "Exact", "value": base_path(resource) + path}} for path in outside],
            "filters": [{"type": "URLRewrite", "urlRewrite": rewrite}],
            "backendRefs": list(refs),
            "timeouts": {"request": "0s"},  # none: Envoy's default would end an answer after 15 s
        }

    pool = [pool_ref(resource)]
    rules = [
        rule((path, *_ALIASES.get(path, ())), path, pool if uses_pool and path in _PICKED_PATHS else backends)
        for path in (_V1_PATHS if only_v1 else (*_V1_PATHS, *_OTHER_PATHS))
    ]
    rules += [rule((TRIAL_PATH,), "/v1/completions", pool)] * tries_pool
    hostnames = {"hostnames": gateway.hostnames} if gateway.hostnames else {}
    spec = {"parentRefs": [parent_ref(resource, gateway)], **hostnames, "rules": rules}
    metadata = gateway_metadata(resource, service_name(resource.name))
    # A route that only has more than we want would otherwise count as up to date.
    metadata["annotations"][names.SPEC_HASH_ANNOTATION] = short_hash(spec)
    return {"apiVersion": HTTP_ROUTE.api_version, "kind": HTTP_ROUTE.name, "metadata": metadata, "spec": spec}
