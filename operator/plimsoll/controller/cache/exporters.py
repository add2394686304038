"""Which pods are dcgm-exporters."""

from plimsoll.api.base import Object
from plimsoll.headroom.fleet import Exporter

_EXPORTER_LABELS = (
    ("app", "nvidia-dcgm-exporter"),  # the GPU Operator's
    ("app.kubernetes.io/name", "dcgm-exporter"),  # NVIDIA's chart
    ("app.kubernetes.io/name", "gke-managed-dcgm-exporter"),
)


_EXPORTER_PORT = 9400


def exporter_from_pod(pod: Object) -> Exporter | None:
    """None unless it is a dcgm-exporter that has an address."""
    labels, address = pod["metadata"].get("labels") or {}, pod.get("status", {}).get("podIP")
    if not address or not any(labels.get(key) == value for key, value in _EXPORTER_LABELS):
        return None
    ports = [port for container in pod["spec"]["containers"] for port in container.get("ports") or ()]
    port = next(
        (each["containerPort"] for each in ports if "metrics" in each.get("name", "")), _EXPORTER_PORT
    )
    return Exporter(pod["spec"].get("nodeName", ""), address, port)
