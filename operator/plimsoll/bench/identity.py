"""Which GPUs served a run, if DCGM shows it. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plimsoll.bench.result import Environment
from plimsoll.bench.trace import Setting, Trace, fresh_gpu_samples, replicas_seen
from plimsoll.headroom.devices import known_slice
from plimsoll.headroom.faults import is_working
from plimsoll.headroom.readings import GPUReading
from plimsoll.sizing.hardware.gpus import known_gpu

UNVERIFIED = "the hardware is unverified: "  # begins the note that says why


@dataclass(frozen=True, slots=True)
class Attribution:
    """The server's GPUs, or why they are not known."""

    gpus: tuple[GPUReading, ...] = ()
    doubt: str = ""


def attribute(setting: Setting, stages: Sequence[Trace]) -> Attribution:
    """The GPUs of the named pod, or else those that were idle until our load came."""
    samples = [sample for trace in (setting.before, *stages) for sample in trace.gpus]
    if not samples:
        failure = setting.before.failures.get("dcgm")
        return Attribution(doubt=f"DCGM's metrics failed ({failure})" if failure else "no DCGM metrics")
    worked = {gpu.device for trace in stages for each in trace.gpus for gpu in each.gpus if is_working(gpu)}
    if setting.pod:
        return _of_pod(setting.pod, samples[-1].gpus, stages, worked)
    at_rest = setting.before.gpus[0].gpus if setting.before.gpus else ()
    woke = [gpu for gpu in at_rest if gpu.device in worked and not is_working(gpu)]
    holders = {(gpu.namespace, gpu.pod) for gpu in woke}
    if not woke:
        return Attribution(doubt="no GPU went from idle to busy under the load: name the server's pod")
    engines = [sample for trace in (setting.before, *stages) for sample in trace.engines]
    if len(holders) > replicas_seen(engines):
        return Attribution(doubt=f"the GPUs of {len(holders)} pods became busy: name the server's pod")
    return Attribution(tuple(woke))


def _of_pod(pod: str, node: Sequence[GPUReading], stages: Sequence[Trace], worked: set[str]) -> Attribution:
    namespace, _, name = pod.rpartition("/")
    held = tuple(gpu for gpu in node if gpu.pod == name and namespace in ("", gpu.namespace))
    if not held:
        return Attribution(doubt=f"DCGM shows no GPU held by the pod {pod}: use the exporter of its node")
    if len({gpu.namespace for gpu in held}) > 1:
        return Attribution(doubt=f"pods in several namespaces are named {name}: give NAMESPACE/{name}")
    devices = {gpu.device for gpu in held}
    fresh = [
        gpu
        for trace in stages
        for each in fresh_gpu_samples(trace)
        for gpu in each.gpus
        if gpu.device in devices
    ]
    levels = [level for gpu in fresh for level in (gpu.dram_active, gpu.utilization) if level is not None]
    if levels and not any(levels) and not worked & devices:
        return Attribution(doubt=f"the GPUs of the pod {pod} stayed idle, so something else served the load")
    return Attribution(held)


def describe(
    found: Attribution, replicas: int, drivers: Mapping[str, str], version: str | None, kv_cache: str | None
) -> Environment:
    """`drivers` is by GPU UUID. `kv_cache` is vLLM's cache_dtype."""
    gpus = {gpu.device: gpu for gpu in found.gpus}
    models = set(map(_name, gpus.values()))
    doubt = found.doubt
    if "" in models:
        doubt = "DCGM does not name the GPU"
    elif len(models) > 1:
        doubt = f"the GPUs differ: {', '.join(sorted(models))}"
    elif any(gpu.mig_instance and not gpu.mig_profile for gpu in found.gpus):
        doubt = "DCGM does not name the profile of the server's MIG instance"
    notes = [UNVERIFIED + doubt] if doubt else []
    name = None if doubt else next(iter(models))
    holders = len({(gpu.namespace, gpu.pod) for gpu in found.gpus})
    if replicas > 1:
        notes.append(f"the URL balances over at least {replicas} replicas")
    # One exporter sees one node, and a pod is one replica: the others' GPUs may be out of sight.
    counts_all = replicas == 1 or holders >= replicas
    uuids = {gpu.uuid for gpu in found.gpus}
    return Environment(
        gpu=name,
        gpus=len(gpus) if name and counts_all else None,
        driver_version=", ".join(sorted({drivers[uuid] for uuid in uuids if uuid in drivers})) or None,
        vllm_version=version,
        kv_cache=kv_cache and _kv_cache(kv_cache),
        hardware_verified=not doubt,
        replicas=replicas if replicas > 1 else None,
        notes=notes or None,
    )


def _name(gpu: GPUReading) -> str:
    """The catalogue's, if it is there. An instance never goes by the name of its parent."""
    if not gpu.model_name:
        return ""
    known = known_gpu(gpu.model_name)
    name = known.name if known else gpu.model_name
    if not gpu.mig_instance:
        return name
    listed = known_slice(gpu.model_name, gpu.mig_profile or "")
    return listed.name if listed else f"{name}-MIG-{gpu.mig_profile}"


def _kv_cache(dtype: str) -> str:
    if dtype.startswith("fp8"):
        return "fp8"
    return {"auto": "native", "bfloat16": "bf16", "float16": "bf16"}.get(dtype, dtype)
