"""dcgm-exporter's samples as GPU readings, whether scraped directly or relabelled by Prometheus."""

from collections.abc import Iterable, Mapping

from plimsoll.headroom.readings import GPUReading
from plimsoll.sizing.hardware.gpus import MIB
from plimsoll.telemetry.exposition import Reader, Sample, ScrapeError

_TERA = 1e12

# Metric: our name for it, the factor to our unit, and the most that it can truly be in that unit.
_FIELDS: Mapping[str, tuple[str, float, float]] = {
    "DCGM_FI_PROF_DRAM_ACTIVE": ("dram", 1, 1.05),
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": ("tensor", 1, 1.05),
    "DCGM_FI_DEV_FB_USED": ("used", MIB, 10 * _TERA),
    "DCGM_FI_DEV_FB_FREE": ("free", MIB, 10 * _TERA),
    "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL": ("nvlink", 1e6, 10 * _TERA),  # typed a counter, but MB/s
    "DCGM_FI_PROF_NVLINK_TX_BYTES": ("nvlink_tx", 1, 10 * _TERA),
    "DCGM_FI_PROF_NVLINK_RX_BYTES": ("nvlink_rx", 1, 10 * _TERA),
    "DCGM_FI_PROF_PCIE_TX_BYTES": ("pcie_tx", 1, _TERA),
    "DCGM_FI_PROF_PCIE_RX_BYTES": ("pcie_rx", 1, _TERA),
    "DCGM_FI_DEV_GPU_UTIL": ("utilization", 0.01, 1),
    "DCGM_FI_DEV_SM_CLOCK": ("clock", 1, 10_000),
    "DCGM_FI_DEV_XID_ERRORS": ("xid", 1, 10_000),
    "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": ("clock_events", 1, 0xFFFF),
    "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS": ("clock_events", 1, 0xFFFF),  # its former name
    # The newer names. They are known from DCGM 4.6 and from reports, not from a capture.
    "DCGM_FI_PROF_DRAM_UTIL_RATIO": ("dram", 1, 1.05),
    "DCGM_FI_PROF_TENSOR_UTIL_RATIO": ("tensor", 1, 1.05),
    "DCGM_FI_DEV_FB_USED_BYTES": ("used", 1, 10 * _TERA),
    "DCGM_FI_DEV_FB_FREE_BYTES": ("free", 1, 10 * _TERA),
    "DCGM_FI_DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND": ("nvlink", 1, 10 * _TERA),
}

# DCGM's 64-bit and floating-point blanks are beyond every limit above. Its 32-bit ones are
# about 2.1e9, which is a fair number of bytes.
_BLANK_32, _LAST_BLANK_32 = 0x7FFFFFF0, 0x7FFFFFFF

# The temperature only shows that a GPU is there, and whose it is, when all our fields are off.
DCGM_METRICS = (*_FIELDS, "DCGM_FI_DEV_GPU_TEMP")

_READER = Reader(DCGM_METRICS)


def read_dcgm(text: str) -> tuple[GPUReading, ...]:
    """The GPUs in one scrape."""
    if gpus := gpu_readings(_READER.read(text)):
        return gpus
    raise ScrapeError("it has none of the DCGM fields we read")


def gpu_readings(samples: Iterable[Sample]) -> tuple[GPUReading, ...]:
    """One reading for each GPU or MIG instance, and for each pod where several share one."""
    found: dict[tuple[str | None, ...], tuple[Mapping[str, str], dict[str, float]]] = {}
    for name, labels, value in samples:
        key = (_uuid(labels), labels.get("GPU_I_ID") or None, *gpu_holder(labels))
        _, fields = found.setdefault(key, (labels, {}))
        if name in _FIELDS:
            field, factor, most = _FIELDS[name]
            if 0 <= value * factor <= most and not _BLANK_32 <= value <= _LAST_BLANK_32:  # NaN fails too
                fields[field] = value * factor
    return tuple(_reading(labels, fields) for labels, fields in found.values())


def _uuid(labels: Mapping[str, str]) -> str:
    return labels.get("UUID") or labels.get("uuid") or labels.get("gpu", "")


def gpu_holder(labels: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The namespace and name of the pod that holds the GPU."""
    if labels.get("exported_pod"):
        return labels.get("exported_namespace") or labels.get("namespace") or None, labels["exported_pod"]
    # Prometheus names the exporter itself on a GPU that nobody holds.
    if not labels.get("pod") or ("job" in labels and labels.get("container", "").endswith("exporter")):
        return None, None
    return labels.get("namespace") or None, labels["pod"]


def _reading(labels: Mapping[str, str], fields: Mapping[str, float]) -> GPUReading:
    def both_ways(link: str) -> float | None:
        sent, received = fields.get(f"{link}_tx"), fields.get(f"{link}_rx")
        return fields.get(link) if sent is None or received is None else sent + received

    namespace, pod = gpu_holder(labels)
    instance = labels.get("GPU_I_ID") or None
    return GPUReading(
        uuid=_uuid(labels),
        mig_instance=instance,
        mig_profile=labels.get("GPU_I_PROFILE", "").removeprefix("MIG ") or None,
        model_name=labels.get("modelName") or None,
        namespace=namespace,
        pod=pod,
        dram_active=fields.get("dram"),
        tensor_active=fields.get("tensor"),
        vram_used_bytes=fields.get("used"),
        vram_free_bytes=fields.get("free"),
        nvlink_bytes_per_second=both_ways("nvlink"),
        pcie_bytes_per_second=both_ways("pcie"),
        index=labels.get("gpu") or None,
        utilization=None if instance else fields.get("utilization"),  # unsupported there, but may read 0
        sm_clock_mhz=fields.get("clock"),
        clock_events=int(fields["clock_events"]) if "clock_events" in fields else None,
        xid=int(fields["xid"]) if "xid" in fields else None,
    )
