"""All that differs from the rendered pod when the sandbox runs the real vLLM, and why."""

import os
from collections.abc import Mapping
from pathlib import Path

from plimsoll.api.base import Object
from plimsoll.api.names import MODEL_SHAPE_ANNOTATION
from plimsoll.sandbox import controls
from plimsoll.sandbox.errors import ContainerConfigError
from plimsoll.sandbox.stand_in import failures
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.sizing.hardware.gpus import GIB

_KV_CACHE_BYTES = GIB
_MOST_CHECKPOINT_BYTES = 4 * GIB
# How this machine reaches the Hub. None of them holds a Hub account.
_NETWORK_VARIABLES = (
    *("HF_ENDPOINT", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"),
)


def check_fits(pod: Object, gpus: int) -> None:
    """Refuses before a download that would fill the disk."""
    shape = controls.annotation(MODEL_SHAPE_ANNOTATION, pod)
    size = shape_from_json(shape).checkpoint_bytes if shape else 0
    if gpus > 1 or size > _MOST_CHECKPOINT_BYTES:
        raise ContainerConfigError(
            f"the sandbox runs the real vLLM for up to {_MOST_CHECKPOINT_BYTES // GIB} GiB on 1 GPU, not "
            f"{size / GIB:.0f} GiB on {gpus}: annotate the pod {controls.ENGINE}=simulated"
        )


def added_arguments(pod: Object, pod_ip: str) -> list[str]:
    """After the rendered ones."""
    return [
        "--enforce-eager",  # compiling for a CPU takes many minutes
        # A share of GPU memory would be taken from the whole machine's.
        f"--kv-cache-memory-bytes={controls.number(controls.KV_CACHE_BYTES, _KV_CACHE_BYTES, pod):.0f}",
        f"--host={pod_ip}",  # pods share the machine's network, and must stay on loopback
    ]


def image_environment(vllm: Path, injected_failure: str | None) -> Mapping[str, str]:
    """What stands in for the image's own variables. The pod's win over them."""
    return {
        "PATH": f"{vllm.parent}:/usr/local/bin:/usr/bin:/bin",
        **({} if injected_failure == failures.NO_GPU else {"VLLM_TARGET_DEVICE": "cpu"}),
        # Several servers share a few cores, where pinned or spinning threads starve each other.
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
        # The engine runs its model in its own process, as on one GPU. A CPU would get a third process.
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        # Its processes find each other on loopback, and it reports to nobody.
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "DO_NOT_TRACK": "1",
        **{name: os.environ[name] for name in _NETWORK_VARIABLES if name in os.environ},
    }
