"""What may go wrong with a workload as it is."""

from collections.abc import Iterator

from plimsoll.api.base import Object
from plimsoll.api.units import parse_quantity
from plimsoll.audit.model import Load, Risk
from plimsoll.audit.running import Running, gpus_used
from plimsoll.importing.launch import Launch, mount_of
from plimsoll.json_values import at, items
from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.replica import Replica

_DEFAULT_SHARED_BYTES, _LEAST_SHARED_BYTES = 64 * 2**20, GIB
# A slow start, though not the slowest: importing, compiling and capturing graphs, and then the weights.
_COMPILE_SECONDS = 120
_DOWNLOAD_BYTES_PER_SECOND, _VOLUME_BYTES_PER_SECOND = 100e6, 500e6
_MOST_PREEMPTIONS_PER_REQUEST = 0.01
_FEWEST_FULL_REQUESTS = 2


def risks_of(running: Running, replica: Replica | None, load: Load | None) -> Iterator[Risk]:
    """All but overload, which takes an estimate of its speed."""
    if load and (load.preemptions_per_request or 0) > _MOST_PREEMPTIONS_PER_REQUEST:
        yield Risk(kind="Preemptions", found=load.preemptions_per_request)
    if replica and replica.model.task == "generate":
        tokens = (load and load.kv_cache_tokens) or max(0, estimate_memory(replica).kv_cache_tokens)
        if tokens < _FEWEST_FULL_REQUESTS * replica.engine.max_context:
            yield Risk(kind="CacheTooSmall", found=tokens, needed=replica.engine.max_context)
    statuses = (each for pod in running.pods for each in items(pod, "status", "containerStatuses"))
    if killed := sum(at(each, "lastState", "terminated", "reason") == "OOMKilled" for each in statuses):
        yield Risk(kind="OutOfMemory", found=killed)
    if launch := running.imported.launch:
        yield from _in_the_manifest(running, launch, replica)


def _in_the_manifest(running: Running, launch: Launch, replica: Replica | None) -> Iterator[Risk]:
    workload, container = running.imported.workload, launch.container
    asked = running.gpus_per_pod * workload.nodes
    used = gpus_used(running.imported) or asked
    shared_bytes = _shared_bytes(workload.template["spec"], container)
    if used > 1 and shared_bytes is not None and shared_bytes < _LEAST_SHARED_BYTES:
        yield Risk(kind="SmallSharedMemory", found=shared_bytes, needed=2 * running.gpus_per_pod * GIB)
    if probe := container.get("startupProbe") or container.get("livenessProbe"):
        failures = probe.get("failureThreshold", 3)
        patience = probe.get("initialDelaySeconds", 0) + probe.get("periodSeconds", 10) * failures
        fields = at(running.imported.resource, "spec", "model") or {}
        speed = (
            _VOLUME_BYTES_PER_SECOND if fields.keys() & {"source", "cache"} else _DOWNLOAD_BYTES_PER_SECOND
        )
        slow_start = _COMPILE_SECONDS + (replica.model.checkpoint_bytes / speed if replica else 0)
        if patience < slow_start:
            yield Risk(kind="ProbeKillsStart", found=patience, needed=round(slow_start, -1))
    if not container.keys() & {"readinessProbe", "startupProbe"}:
        yield Risk(kind="NoReadinessProbe")
    if used < asked:
        yield Risk(kind="UnusedGPUs", found=asked, needed=used)
    if running.imported.notes.has_literal_secret:
        yield Risk(kind="CredentialInManifest")


def _shared_bytes(pod: Object, container: Object) -> float | None:
    """None where only the node's memory limits it."""
    mount, _ = mount_of(container, "/dev/shm") or ({}, "")
    if not mount:
        return None if pod.get("hostIPC") else _DEFAULT_SHARED_BYTES
    limits = (
        at(each, "emptyDir", "sizeLimit") for each in pod.get("volumes", ()) if each["name"] == mount["name"]
    )
    return float(parse_quantity(limit)) if (limit := next(limits, None)) else None
