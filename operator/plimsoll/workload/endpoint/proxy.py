"""A pod with nginx on the engine's port, as the router and the shared URL have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from plimsoll.api.base import Object
from plimsoll.api.deployment import ApiKeyReference
from plimsoll.api.names import ENGINE_PORT, PROXY_CONTAINER
from plimsoll.workload.endpoint.helpers import container_security, pod_security

DEFAULT_PROXY_IMAGE = "nginx:1.31.1-alpine"
MOST_REQUEST_SECONDS = 3600
MOST_BODY_BYTES = 64 * 2**20
LET_GO_SECONDS = 15  # for the Service to drop a stopping pod, and its kept-alive connections to end
IDLE_SECONDS = 75  # nginx's own keepalive_timeout
_USER_ID = 65532
_KEYS = "/var/run/keys"

# No connection outlives LET_GO_SECONDS unless it is idle, so none is cut just as it is used.
_CONFIG = f"""\
daemon off;
worker_processes 2;
pid /tmp/nginx.pid;
pcre_jit on;
events {{ worker_connections 16384; }}
http {{
  access_log off;
  server_tokens off;
  client_body_temp_path /tmp/body;
  proxy_temp_path /tmp/proxy;
  fastcgi_temp_path /tmp/fastcgi;
  scgi_temp_path /tmp/scgi;
  uwsgi_temp_path /tmp/uwsgi;
  client_max_body_size {MOST_BODY_BYTES};
  keepalive_time {LET_GO_SECONDS - 5}s;
  default_type application/json;
  proxy_http_version 1.1;
  proxy_buffering off;
  proxy_connect_timeout 10s;
  proxy_read_timeout {MOST_REQUEST_SECONDS}s;
%s
}}
"""

# nginx reads names and files only when it loads, and drains only on SIGQUIT.
_START = rf"""
printf %s "$CONFIG" >/tmp/nginx.conf
look() {{
  for key in $KEYS; do
    pattern=`cat {_KEYS}/$key/key 2>/dev/null | od -An -v -tx1 | tr -d ' \n' | sed 's/../\\\\x&/g'`
    printf '"~^(?i:bearer) %s\\z" 1;\n' "${{pattern:-(?!)}}" | tee /tmp/key-$key.conf
  done
  for host in $HOSTS; do getent hosts $host; done
}}
seen=`look`
nginx -e stderr -c /tmp/nginx.conf &
nginx=$!
trap 'kill -QUIT $nginx' TERM QUIT
while sleep 10; do now=`look`; [ "$now" = "$seen" ] || kill -HUP $nginx; seen=$now; done &
wait $nginx || wait $nginx
"""


class Proxy(NamedTuple):
    """What one nginx does."""

    image: str
    directives: Sequence[str]  # of its `http` block
    hosts: Sequence[str]  # the Services that they name
    keys: Sequence[ApiKeyReference] = ()


def key_check(index: int) -> str:
    """Directives that set `$has_key_INDEX` to 1 for a request that bears that one of `Proxy.keys`."""
    return f"map $http_authorization $has_key_{index} {{ default 0; include /tmp/key-{index}.conf; }}"


def probe(path: str, period_seconds: int, failures: int = 3) -> Object:
    """Of a helper, on the engine's port."""
    get = {"path": path, "port": ENGINE_PORT}
    return {
        "httpGet": get,
        "periodSeconds": period_seconds,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def confined_container(name: str, image: str, memory_limit: str, stop_after_seconds: int) -> Object:
    """It passes the restricted Pod Security Standard, and a quota that demands limits."""
    return {
        "name": name,
        "image": image,
        "resources": {
            "requests": {"cpu": "100m", "memory": "256Mi"},
            "limits": {"cpu": "2", "memory": memory_limit},
        },
        "securityContext": container_security(),
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", str(stop_after_seconds)]}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _variables(values: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in values.items() if value]


def proxy_template(proxy: Proxy, drain_seconds: int, pull_secrets: Iterable[Object]) -> Object:
    """It gets no token. A key that is missing matches no request, and stops nothing."""
    indexes = [str(index) for index in range(len(proxy.keys))]
    config = _CONFIG % "\n".join(f"  {line}" for line in proxy.directives)
    container = confined_container(PROXY_CONTAINER, proxy.image, "2Gi", LET_GO_SECONDS) | {
        "command": ["/bin/sh", "-c", _START],
        "env": _variables({"CONFIG": config, "HOSTS": " ".join(proxy.hosts), "KEYS": " ".join(indexes)}),
        "ports": [{"name": "http", "containerPort": ENGINE_PORT, "protocol": "TCP"}],
        "readinessProbe": probe("/readiness", 2),
        "volumeMounts": [
            {"name": "tmp", "mountPath": "/tmp"},
            *({"name": f"key-{n}", "mountPath": f"{_KEYS}/{n}", "readOnly": True} for n in indexes),
        ],
    }
    secrets = (
        {"secretName": each.name, "optional": True, "items": [{"key": each.key, "path": "key"}]}
        for each in proxy.keys
    )
    spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": LET_GO_SECONDS + drain_seconds + 10,
        "securityContext": pod_security(_USER_ID),
        "containers": [container],
        "volumes": [
            {"name": "tmp", "emptyDir": {}},
            *({"name": f"key-{index}", "secret": each} for index, each in enumerate(secrets)),
        ],
        **({"imagePullSecrets": pulls} if (pulls := list(pull_secrets)) else {}),
    }
    # Or its emptyDir would keep a node from being scaled down.
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    return {"metadata": {"annotations": annotations}, "spec": spec}
