from dataclasses import replace

import pytest

from plimsoll.headroom.faults import FaultWatch
from plimsoll.headroom.readings import Readings
from plimsoll.headroom.report import Fault, Missing
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.telemetry.dcgm import read_dcgm
from tests.headroom.scenes import REPLICA, deployment, gpu, pod
from tests.telemetry.captures import capture

TP2 = pod(replica=replace(REPLICA, tensor_parallel=2))
DOWN = Missing("DCGMScrapeFailed", "")


def pair(**second):
    healthy = gpu(index="0", sm_clock_mhz=1980, clock_events=0, xid=0)
    return healthy, replace(healthy, uuid="GPU-1", index="1", **second)


def watched(*rounds, held_by=TP2):
    """After one round a minute."""
    watch = FaultWatch()
    for index, node in enumerate(rounds):
        watch = watch.after(deployment(held_by), Readings({}, {"node-0": node}), index * 60, 60)
    return watch


def kinds(watch):
    return [fault.kind for fault in watch.faults()]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"clock_events": 0x4, "sm_clock_mhz": 1600}, []),
        ({"clock_events": 0x1, "sm_clock_mhz": 345, "dram_active": 0}, []),
        ({"clock_events": 0x24}, ["throttled"]),
        ({"clock_events": 0x88, "sm_clock_mhz": 500}, ["throttled", "slow"]),
        ({"clock_events": None, "sm_clock_mhz": 1200}, ["slow"]),
        ({"sm_clock_mhz": 1200, "dram_active": None, "utilization": 1}, ["slow"]),
        ({"sm_clock_mhz": None}, []),
        ({"model_name": "NVIDIA H100 PCIe"}, ["wrong_model"]),
        ({"model_name": "Tesla T4"}, ["wrong_model"]),
        ({"model_name": "NVIDIA H100 96GB HBM2e"}, []),
        ({"model_name": "NVIDIA Graphics Device"}, []),
        ({"xid": 79}, []),
        ({"pod": "another", "clock_events": 0x40}, []),
    ],
)
def test_what_is_a_fault_when_it_lasts(second, expected):
    assert kinds(watched(*[pair(**second)] * 3)) == expected


def test_a_gpu_described_by_the_user_is_never_the_wrong_one():
    described = pod(replica=replace(REPLICA, gpu=replace(REPLICA.gpu, name="ours")))
    assert kinds(watched(*[pair()] * 3, held_by=described)) == []


def test_a_fault_must_last_and_then_outlasts_gaps_in_the_same_words():
    slow = pair(sm_clock_mhz=1000)
    assert kinds(watched(slow, slow, pair(), slow, slow)) == []
    raised = watched(slow, slow, slow)
    assert raised.faults() == (Fault("a", "node-0", "1", "slow"),)
    later = [slow, slow, slow, DOWN, pair(sm_clock_mhz=700), *[pair()] * 4]
    assert watched(*later).finding() == raised.finding()
    assert watched(*later, pair()).finding() is None


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ([0, 79], ["xid"]),
        ([None, 48], ["xid"]),
        ([31, 119, 45], ["xid"]),
        ([0, 13, 31, 43, 45, 63, 94], []),
        ([48, None, 48], []),
        ([0, *[48] * 60], ["xid"]),
        ([0, *[48] * 61], []),
    ],
)
def test_only_a_new_hardware_xid_counts_and_its_pod_need_not_be_ready(codes, expected):
    assert kinds(watched(*(pair(xid=code) for code in codes), held_by=replace(TP2, ready=False))) == expected


def test_a_fault_goes_with_its_pod():
    watch = watched(pair(), pair(xid=79))
    assert "XID 79" in watch.finding().message
    assert watch.after(deployment(pod("b")), Readings({}, {}), 120, 60) == FaultWatch({}, {"b": {}})


@pytest.mark.parametrize(
    ("file", "name"),
    [("dcgm-l4-idle.prom", "L4"), ("dcgm-l40s-idle.prom", "L40S"), ("dcgm-h100x8-vllm-pod.prom", "H100-SXM")],
)
def test_real_gpus_are_healthy_unless_planned_as_another(file, name):
    node = tuple(replace(each, namespace="default", pod="a") for each in read_dcgm(capture(file)))

    def faults(planned):
        replica = replace(REPLICA, gpu=GPUS[planned], tensor_parallel=len(node))
        return set(kinds(watched(node, node, node, held_by=pod(replica=replica))))

    assert (faults(name), faults("H200-SXM")) == (set(), {"wrong_model"})
