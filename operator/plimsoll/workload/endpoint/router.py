"""`endpoint.routing: CacheAware`: vllm-router behind an nginx that shows callers only its inference paths."""

from plimsoll.api.base import Object
from plimsoll.api.kinds import ROLE, ROLE_BINDING, SERVICE_ACCOUNT, Kind
from plimsoll.api.names import ENGINE_PORT, ROUTER_CONTAINER
from plimsoll.api.resource import Resource
from plimsoll.vllm.flags import read_flags
from plimsoll.vllm.router import ROUTED_PATHS, ROUTER_HOST, ROUTER_PORT, router_command
from plimsoll.workload import objects
from plimsoll.workload.endpoint import proxy
from plimsoll.workload.endpoint.helpers import Helper, helper_metadata, helper_name
from plimsoll.workload.names import server_selector, servers_service_name
from plimsoll.workload.templates import pull_secrets
from plimsoll.workload.user_flags import drain_seconds

_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {
        "downwardAPI": {
            "items": [
                {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
            ]
        }
    },
]


def _directives(servers: str) -> list[str]:
    """What the router cannot read or deliver is tried once more, as it would go without a router."""
    routed = "proxy_pass http://router; proxy_intercept_errors on; error_page 422 500 502 503 = @servers;"
    direct = f"proxy_pass http://{servers}:{ENGINE_PORT}; proxy_set_header Connection close;"
    return [
        f"upstream router {{ server {ROUTER_HOST}:{ROUTER_PORT}; keepalive 64; }}",
        "client_body_buffer_size 1m;",
        "server {",
        f"  listen {ENGINE_PORT};",
        '  proxy_set_header Connection "";',
        *(f"  location = {path} {{ {routed} }}" for path in ROUTED_PATHS),
        *(f"  location = {path} {{ proxy_pass http://router; }}" for path in ("/readiness", "/liveness")),
        "  location /inference/v1/abort_requests { return 404; }",  # comes with --enable-scale-out
        *(f"  location {place} {{ {direct} }}" for place in ("/", "@servers")),
        "}",
    ]


def router_template(resource: Resource, router_image: str, proxy_image: str) -> Object:
    """It is ready once it has found a replica. Only the router's own container gets a token."""
    servers = f"{servers_service_name(resource.name)}.{resource.namespace}.svc"
    template = proxy.proxy_template(
        proxy.Proxy(proxy_image, _directives(servers), [servers]),
        drain_seconds(read_flags(resource.spec.engine.args)),
        pull_secrets(resource.spec),
    )
    command = router_command(
        resource.namespace,
        server_selector(resource.name),
        ENGINE_PORT,
        proxy.MOST_REQUEST_SECONDS,
        proxy.MOST_BODY_BYTES,
    )
    router = proxy.confined_container(ROUTER_CONTAINER, router_image, "2Gi", proxy.LET_GO_SECONDS + 1) | {
        "command": command,
        "livenessProbe": proxy.probe("/liveness", 20),
        "volumeMounts": [{"name": "token", "mountPath": _TOKEN_FOLDER, "readOnly": True}],
    }
    spec = template["spec"]
    spec["serviceAccountName"] = helper_name(resource.name, Helper.ROUTER)
    spec["containers"].append(router)
    spec["volumes"].append({"name": "token", "projected": {"sources": _TOKEN_SOURCES}})
    return template


def router_objects(resource: Resource) -> list[Object]:
    """The servers' own Service, and the right to find them. Kubernetes cannot grant it for some pods only."""
    name = helper_name(resource.name, Helper.ROUTER)

    def of_kind(kind: Kind, **fields: object) -> Object:
        metadata = helper_metadata(resource, Helper.ROUTER)
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}

    servers = objects.service(resource, server_selector(resource.name))
    servers["metadata"] = helper_metadata(resource, Helper.ROUTER) | {
        "name": servers_service_name(resource.name)
    }
    return [
        servers,
        of_kind(SERVICE_ACCOUNT),
        of_kind(ROLE, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]),
        of_kind(
            ROLE_BINDING,
            roleRef={"apiGroup": ROLE.api_version.partition("/")[0], "kind": ROLE.name, "name": name},
            subjects=[{"kind": SERVICE_ACCOUNT.name, "name": name, "namespace": resource.namespace}],
        ),
    ]
