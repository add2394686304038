"""What vLLM and DCGM said, in one form whatever their versions and however it was fetched."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from plimsoll.headroom.adapters import AdapterReading
from plimsoll.headroom.histogram import Histogram
from plimsoll.headroom.report import LatencyKind, Missing
from plimsoll.vllm.metrics import CounterName


@dataclass(frozen=True, slots=True)
class EngineSample:
    """One vLLM pod at one moment. Counters and histograms run from the start of its process."""

    at_seconds: float  # on any steady clock
    running: float
    waiting: float
    kv_cache_usage: float | None = None
    counters: Mapping[CounterName, float] = field(default_factory=dict)
    latencies: Mapping[LatencyKind, Histogram] = field(default_factory=dict)
    process_started: float | None = None
    kv_cache_tokens: float | None = None  # the cache's size, from releases that state it
    kv_cache_block_tokens: float | None = None  # blocks × block size, which is that only for plain attention
    adapters: tuple[AdapterReading, ...] = ()


@dataclass(frozen=True, slots=True)
class GPUReading:
    """One GPU or MIG instance. A field that DCGM left out or blank is None.

    An instance's activity is a share of the instance itself, so it needs no scaling.
    """

    uuid: str
    mig_instance: str | None = None
    model_name: str | None = None
    namespace: str | None = None  # of the pod that holds it
    pod: str | None = None
    dram_active: float | None = None
    tensor_active: float | None = None
    vram_used_bytes: float | None = None
    vram_free_bytes: float | None = None
    nvlink_bytes_per_second: float | None = None  # both directions summed
    pcie_bytes_per_second: float | None = None
    index: str | None = None  # on its node
    utilization: float | None = None
    sm_clock_mhz: float | None = None
    clock_events: int | None = None  # NVML's bits for why the clock is lowered
    xid: int | None = None  # the last error's code, however old
    mig_profile: str | None = None  # such as 1g.10gb

    @property
    def device(self) -> str:
        """Tells it from every other, which the UUID does not: a GPU's instances share that."""
        return f"{self.uuid}/{self.mig_instance}" if self.mig_instance else self.uuid


@dataclass(frozen=True, slots=True)
class Readings:
    """What is known of one deployment, or why it is not. A source of metrics has only to fill this."""

    engines: Mapping[str, tuple[EngineSample, ...] | Missing]  # by pod UID, the oldest sample first
    nodes: Mapping[str, tuple[GPUReading, ...] | Missing]  # by node; one without an exporter is absent
