"""A simulated dcgm-exporter: its pod, and the fields that bear on load and health."""

import logging
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from plimsoll.api.base import Object
from plimsoll.cluster.labels import PRODUCT_NAMES
from plimsoll.sandbox import controls
from plimsoll.sandbox.controls import DCGM_APP
from plimsoll.sandbox.devices import Device
from plimsoll.sandbox.network import DCGM_PORT
from plimsoll.sandbox.nodes import DRIVER_VERSION, machine_for
from plimsoll.sizing.hardware.gpus import GPU, MIB, mig_slices

_FAULT = re.compile(r"(?:(?P<kind>throttled|slow|power-cap)|xid=(?P<xid>\d{1,4}))(?:,gpu=(?P<gpu>\d{1,2}))?")
_FAULTY_FIELDS: Mapping[str, Mapping[str, float]] = {
    "throttled": {"DEV_CLOCKS_EVENT_REASONS": 0x48, "DEV_SM_CLOCK": 990, "DEV_GPU_TEMP": 92},
    "slow": {"DEV_SM_CLOCK": 990},
    "power-cap": {"DEV_CLOCKS_EVENT_REASONS": 0x4, "DEV_SM_CLOCK": 1650},
}
_ABSENT_ON_MIG = ("DEV_GPU_UTIL", "DEV_MEM_COPY_UTIL", "DEV_FB_RESERVED")
_FIRST_INSTANCE_ID = 7  # as for the smallest profile

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class GPUActivity:
    """One GPU's readings. The ratios are from 0 to 1."""

    memory_used_bytes: float = 0
    busy: float = 0
    dram_active: float = 0
    tensor_active: float = 0


@dataclass(frozen=True, slots=True)
class GPUUse:
    """The container that holds a GPU. `activity` is None while it runs nothing."""

    namespace: str
    pod: str
    container: str
    activity: GPUActivity | None


def exporter_pod(node_name: str) -> Object:
    """The exporter of one node. No DaemonSet owns it, so a deleted one stays away."""
    container = {
        "name": DCGM_APP,
        "image": "simulated-dcgm-exporter",
        "ports": [{"name": "metrics", "containerPort": DCGM_PORT}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"{DCGM_APP}-{node_name}", "labels": {"app": DCGM_APP}},
        "spec": {"nodeName": node_name, "tolerations": [{"operator": "Exists"}], "containers": [container]},
    }


def _fields(gpu: GPU, profile: str | None, activity: GPUActivity) -> dict[str, float]:
    machine = machine_for(gpu)
    visible_mib = (mig_slices(gpu)[profile] if profile else gpu).memory_bytes // MIB
    used_mib = min(round(activity.memory_used_bytes / MIB), visible_mib)
    effort = min(1.0, 0.6 * activity.dram_active + activity.tensor_active)
    fields = {
        "DEV_SM_CLOCK": 1980 if used_mib else 345,
        "DEV_GPU_TEMP": round(30 + 40 * effort),
        "DEV_MEMORY_TEMP": round(35 + 40 * effort),
        "DEV_POWER_USAGE": machine.power_limit_watts * (0.1 + 0.85 * effort),
        "DEV_GPU_UTIL": round(100 * activity.busy),
        "DEV_MEM_COPY_UTIL": round(100 * activity.dram_active),
        "DEV_FB_FREE": visible_mib - used_mib,
        "DEV_FB_USED": used_mib,
        "DEV_FB_RESERVED": machine.gpu_memory_mib - visible_mib,
        "DEV_ROW_REMAP_FAILURE": 0,
        "DEV_XID_ERRORS": 0,
        "DEV_CLOCKS_EVENT_REASONS": 0,
        "PROF_GR_ENGINE_ACTIVE": float(activity.busy),
        "PROF_PIPE_TENSOR_ACTIVE": float(activity.tensor_active),
        "PROF_DRAM_ACTIVE": float(activity.dram_active),
    }
    return {name: value for name, value in fields.items() if not (profile and name in _ABSENT_ON_MIG)}


def _faulty_fields(node: Object) -> dict[int, Mapping[str, float]]:
    """What the node's annotation changes, by GPU. Only the readings change: vLLM is as fast as ever."""
    if (text := controls.annotation(controls.GPU_FAULT, node)) is None:
        return {}
    if not (fault := _FAULT.fullmatch(text)):
        _logger.warning(
            "%s is %r, not throttled, slow, power-cap or xid=N: ignored", controls.GPU_FAULT, text
        )
        return {}
    fields = _FAULTY_FIELDS[fault["kind"]] if fault["kind"] else {"DEV_XID_ERRORS": int(fault["xid"])}
    return {int(fault["gpu"] or 0): fields}


def _labels(node_name: str, model: str, device: Device, use: GPUUse | None) -> str:
    index = device.index
    instance = {"GPU_I_PROFILE": device.profile, "GPU_I_ID": _FIRST_INSTANCE_ID + device.instance}
    labels = {
        "gpu": index,
        "UUID": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node_name}')}",
        "pci_bus_id": f"00000000:{index + 4:02X}:00.0",
        "device": f"nvidia{index}",
        "modelName": re.sub(r"[^\w .]", " ", model),
        **(instance if device.profile else {}),
        "Hostname": node_name,
        "DCGM_FI_DRIVER_VERSION": DRIVER_VERSION,
        **({"container": use.container, "namespace": use.namespace, "pod": use.pod} if use else {}),
    }
    return ",".join(f'{name}="{value}"' for name, value in labels.items())


def render_dcgm(node: Object, gpu: GPU, devices: Sequence[Device], uses: Mapping[Device, GPUUse]) -> str:
    """One scrape. Written by hand because dcgm-exporter's label order and number format are its own."""
    series: dict[str, list[str]] = {}
    model = controls.annotation(controls.GPU_MODEL, node) or PRODUCT_NAMES[gpu.name]
    faulty = _faulty_fields(node)
    for device in devices:
        use = uses.get(device)
        labels = _labels(node["metadata"]["name"], model, device, use)
        activity = (use and use.activity) or GPUActivity()
        fields = {**_fields(gpu, device.profile, activity), **faulty.get(device.index, {})}
        for field, value in fields.items():
            name = f"DCGM_FI_{field}"
            header = [f"# HELP {name} Simulated.", f"# TYPE {name} gauge"]
            number = f"{value:f}" if isinstance(value, float) else value
            series.setdefault(name, header).append(f"{name}{{{labels}}} {number}")
    return "".join(f"{line}\n" for lines in series.values() for line in lines)
