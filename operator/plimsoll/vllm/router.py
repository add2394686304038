"""What we know of vllm-router. Its Rust binary and its Python launcher both take these flags."""

from collections.abc import Mapping

from plimsoll.sizing.prefix_cache import MOST_LEAD_REQUESTS

ROUTER_VERSION = "0.1.17"
DEFAULT_ROUTER_IMAGE = f"vllm/vllm-router:v{ROUTER_VERSION}"
# It cannot be told to close /add_worker and the like, so only its own pod may reach it.
ROUTER_HOST, ROUTER_PORT = "127.0.0.1", 30000
# On other paths it drops the caller's key, or rewrites the request or the answer.
ROUTED_PATHS = ("/v1/chat/completions", "/v1/completions")


def router_command(
    namespace: str, selector: Mapping[str, str], port: int, request_seconds: int, body_bytes: int
) -> list[str]:
    """It holds no key: each caller's own goes on to the replica, which checks it."""
    options = {
        "host": ROUTER_HOST,
        "port": ROUTER_PORT,
        "prometheus-host": ROUTER_HOST,
        "policy": "cache_aware",
        "balance-abs-threshold": MOST_LEAD_REQUESTS,
        "max-tree-size": 2**24,  # 8 for each token that it remembers of a replica
        "service-discovery-namespace": namespace,
        "service-discovery-port": port,
        # It hears of no other pod while it waits for one that does not answer.
        "worker-startup-timeout-secs": 15,
        "worker-startup-check-interval": 1,
        "health-check-interval-secs": 2,
        "request-timeout-secs": request_seconds,
        "max-payload-size": body_bytes,
    }
    return [
        "vllm-router",
        *(f"--{name}={value}" for name, value in options.items()),
        "--disable-retries",  # they would go to the same replica
        "--disable-circuit-breaker",  # or one caller's failing requests would shut a replica to all
        "--service-discovery",
        *("--selector", *(f"{key}={value}" for key, value in selector.items())),
    ]
