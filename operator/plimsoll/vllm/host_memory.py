"""The node's own memory that vLLM's flags ask for, beyond what every pod is given."""

from typing import NamedTuple

from plimsoll.sizing.hardware.gpus import GIB
from plimsoll.vllm.flags import Flags, number, settings_flag

_SIMPLE_OFFLOAD_BYTES = 8 * GIB
_PROCESSOR_CACHE_GIB = 4


class HostMemory(NamedTuple):
    """Of one pod."""

    total_bytes: float = 0
    shared_bytes: float = 0  # the part that is in /dev/shm


def host_memory(flags: Flags, gpus: int, nodes: int, engines: int) -> HostMemory:
    """For each of the `nodes` pods of a replica of `gpus`. Each engine has caches of the stated size."""
    offloaded, cached = _offloaded(flags, gpus // engines), _processor_cache(flags)
    return HostMemory(
        *(engines * (part / nodes + whole) for part, whole in zip(offloaded, cached, strict=True))
    )


def _offloaded(flags: Flags, gpus: int) -> HostMemory:
    if size := (number(flags.get("kv-offloading-size")) or 0) * GIB:
        return HostMemory(size, size * (flags.get("kv-offloading-backend", "native") == "native"))
    settings = settings_flag(flags, "kv-transfer-config")  # of one connector, or of a list of them

    def stated(key: str) -> float:
        return sum(number(text) or 0 for path, text in settings.items() if path.endswith(f".{key}"))

    size = stated("cpu_bytes_to_use_per_rank") * gpus or stated("cpu_bytes_to_use")
    if "SimpleCPUOffloadConnector" in settings.values():  # pins its own memory
        return HostMemory(size or _SIMPLE_OFFLOAD_BYTES)
    return HostMemory(size, size)


def _processor_cache(flags: Flags) -> HostMemory:
    """Of prepared inputs: one in /dev/shm, or else one in the API server and one in the engine."""
    gib = number(flags.get("mm-processor-cache-gb", _PROCESSOR_CACHE_GIB)) or 0
    beyond_default = max(0, gib - _PROCESSOR_CACHE_GIB) * GIB
    if flags.get("mm-processor-cache-type") == "shm":
        return HostMemory(beyond_default, gib * GIB)
    return HostMemory(2 * beyond_default)
