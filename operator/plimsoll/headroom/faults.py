"""GPUs that are throttled, slower than their peers, broken, or not what they were planned as."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import median

from plimsoll.headroom.devices import gpus_of, is_same_profile, tensor_group
from plimsoll.headroom.fleet import ServedDeployment, ServingPod, Worker
from plimsoll.headroom.latch import Latch, Sign, latched
from plimsoll.headroom.readings import GPUReading, Readings
from plimsoll.headroom.report import Fault, FaultKind, Finding, Missing
from plimsoll.sizing.hardware.gpus import GPU, GPUS, known_gpu

# The gravest first.
_FAULT_REASONS: Mapping[FaultKind, str] = {
    "xid": "GPUXidError",
    "wrong_model": "WrongGPUModel",
    "throttled": "GPUThrottled",
    "slow": "GPUSlow",
}

# The power cap (0x4) is left out: a healthy GPU sits at it under full load.
THROTTLE_CAUSES = {0x20 | 0x40: "heat", 0x80: "the power brake", 0x8: "a hardware slowdown"}
# Only those that need a reset or a repair. Programs cause most others (13, 31, 43, 45), and the GPU
# recovers by itself from some (63, 92, 94).
_HARDWARE_XIDS = {
    48: "a double-bit memory error",
    62: "its micro-controller halted",
    64: "a memory row could not be remapped",
    74: "an NVLink error",
    79: "it fell off the bus",
    95: "an uncontained memory error",
    119: "its firmware timed out",
    120: "a firmware error",
    140: "an unrecovered memory error",
}
SLOW_CLOCK_SHARE = 0.75  # healthy GPUs at their power cap differ by far less
_WORKING_DRAM_ACTIVE = 0.1  # an idle GPU lowers its clock, and does no harm by being slow

# In windows. Two are four of dcgm-exporter's collections, at the defaults of both.
RAISE_WINDOWS, _CLEAR_WINDOWS, _XID_WINDOWS = 2, 5, 60
_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class FaultWatch:
    """One deployment's GPUs over time."""

    latches: Mapping[Fault, Latch] = field(default_factory=dict)
    xids: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # the last, by pod name and GPU

    def after(
        self, deployment: ServedDeployment, readings: Readings, now: float, window_seconds: float
    ) -> "FaultWatch":
        """Pods that are not ready count too: an XID error usually ends the process."""
        signs: dict[Fault, Sign] = {}
        xids: dict[str, dict[str, int]] = {}
        lasting = RAISE_WINDOWS * window_seconds, _CLEAR_WINDOWS * window_seconds
        for pod, member in ((each, one) for each in deployment.pods for one in each.members):
            codes = xids[member.name] = dict(self.xids.get(member.name, {}))
            node = readings.nodes.get(member.node or "")
            if node is None or isinstance(node, Missing):
                continue
            gpus = gpus_of(deployment.namespace, pod, member.name, node)
            for gpu in gpus:
                for kind, words in _symptoms(pod, gpu, gpus):
                    signs[_fault(member, gpu, kind)] = Sign(words, *lasting)
                # DCGM keeps the last code for ever, so the one found at first sight may be months old.
                before = codes.setdefault(gpu.uuid, gpu.xid or 0)
                if gpu.xid is not None and gpu.xid != before:
                    codes[gpu.uuid] = gpu.xid
                    if cause := _HARDWARE_XIDS.get(gpu.xid):
                        words = f"reported XID {gpu.xid} ({cause}): drain the node, and reset or repair it"
                        signs[_fault(member, gpu, "xid")] = Sign(words, 0, _XID_WINDOWS * window_seconds)
        current = {fault: latch for fault, latch in self.latches.items() if fault.pod in xids}
        return FaultWatch(latched(current, signs, now), xids)

    def faults(self) -> tuple[Fault, ...]:
        """Those that are raised, the gravest first."""
        raised = (fault for fault, latch in self.latches.items() if latch.raised)
        return tuple(sorted(raised, key=lambda fault: (list(_FAULT_REASONS).index(fault.kind), fault)))

    def finding(self) -> Finding | None:
        """All of them as one condition."""
        if not (faults := self.faults()):
            return None
        named = [
            f"GPU {each.gpu} of node {each.node} (pod {each.pod}) {self.latches[each].sign.message}"
            for each in faults[:_MOST_NAMED]
        ]
        more = ["plimsoll_gpu_fault lists more"] * (len(faults) > _MOST_NAMED)
        return Finding(_FAULT_REASONS[faults[0].kind], ". ".join(named + more))


def _fault(pod: Worker, gpu: GPUReading, kind: FaultKind) -> Fault:
    return Fault(pod.name, pod.node or "", gpu.index or gpu.uuid, kind)


def _symptoms(
    pod: ServingPod, gpu: GPUReading, held: Sequence[GPUReading]
) -> Iterator[tuple[FaultKind, str]]:
    if found := _unlike_plan(gpu, pod.replica.gpu):
        fix = "correct the node's labels or the GPUPool"
        yield "wrong_model", f"is {found}, but was planned as {pod.replica.gpu.name}: {fix}"
    if gpu.clock_events:
        causes = (words for bits, words in THROTTLE_CAUSES.items() if gpu.clock_events & bits)
        if cause := next(causes, None):
            yield "throttled", f"is throttled by {cause}: check the node's cooling and power, or drain it"
    if pod.ready and pod.replica.tensor_parallel > 1 and gpu.sm_clock_mhz and is_working(gpu):
        group = tensor_group(pod, gpu, held)  # other stages do other work, at other times
        peers = [each.sm_clock_mhz for each in group if each is not gpu and each.sm_clock_mhz]
        if peers and gpu.sm_clock_mhz < SLOW_CLOCK_SHARE * median(peers):
            clocks = f"{gpu.sm_clock_mhz:,.0f} MHz against its peers' {median(peers):,.0f}"
            fix = "check its cooling, power limit and clock settings, or drain the node"
            yield "slow", f"runs at {clocks}, and the replica's other GPUs wait for it: {fix}"


def is_working(gpu: GPUReading) -> bool:
    """By memory activity or, without the profiling fields, by utilization."""
    if gpu.dram_active is not None:
        return gpu.dram_active >= _WORKING_DRAM_ACTIVE
    return (gpu.utilization or 0) >= 0.5


def _unlike_plan(gpu: GPUReading, planned: GPU) -> str | None:
    """What the GPU is, if that is not what was planned. DCGM names an instance after its parent."""
    name, mig = (gpu.model_name or "the GPU")[:60], planned.mig
    if not gpu.mig_instance:
        found, is_other_share = f"a whole {name}" if mig else name, mig is not None
    else:
        found = f"a {(gpu.mig_profile or 'MIG')[:20]} slice of {name}"
        if mig:
            is_other_share = bool(gpu.mig_profile and not is_same_profile(gpu.mig_profile, mig.profile))
        else:
            is_other_share = planned.name in GPUS  # a gpuSpec may describe a slice
    is_other_model = gpu.model_name and _is_another_model(gpu.model_name, mig.parent if mig else planned.name)
    return found if is_other_share or is_other_model else None


@lru_cache(maxsize=256)
def _is_another_model(reported: str, planned: str) -> bool:
    if planned not in GPUS:  # from a gpuSpec, whose name need not be the driver's
        return False
    if known := known_gpu(reported):
        return known.name != planned
    # An unlisted spelling of the right family is no fault, nor is a driver's "NVIDIA Graphics Device".
    words = re.findall(r"[A-Z0-9]+", reported.upper())
    return planned.split("-", maxsplit=1)[0] not in words and any(map(str.isdigit, reported))
