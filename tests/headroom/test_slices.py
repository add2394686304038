"""Pods on MIG slices. The readings are made up, with the labels of real ones."""

from dataclasses import replace

import pytest

from plimsoll.headroom.faults import FaultWatch
from plimsoll.headroom.readings import Readings
from plimsoll.headroom.report import pool_ratios
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.telemetry.dcgm import read_dcgm
from tests.headroom.scenes import REPLICA, deployment, gpu, minute, pod, report

SLICED = pod(replica=replace(REPLICA, gpu=find_gpu("H100-SXM-MIG-3g.40gb")))


def instance(holder="a", number=1, profile="3g.40gb", model="NVIDIA H100 80GB HBM3", **changes):
    fields = {"PROF_DRAM_ACTIVE": 0.2, "PROF_PIPE_TENSOR_ACTIVE": 0.4, "DEV_GPU_UTIL": 0} | changes
    labels = f'gpu="0",UUID="GPU-0",modelName="{model}",GPU_I_PROFILE="{profile}",GPU_I_ID="{number}"'
    labels += f',namespace="default",pod="{holder}"'
    return "".join(f"DCGM_FI_{name}{{{labels}}} {value}\n" for name, value in fields.items())


def judged(text):
    return report(deployment(SLICED), minute(1, running=3), gpus=read_dcgm(text))


def test_a_slice_is_judged_by_its_own_instance():
    neighbour = instance("b", 2, PROF_DRAM_ACTIVE=0.8, DEV_FB_USED=40_000, DEV_FB_FREE=0)
    found = judged(neighbour + instance(DEV_FB_USED=30_000, DEV_FB_FREE=10_000))
    assert [found.ratios[each] for each in ("memory_bandwidth", "compute", "vram")] == [0.75, 0.5, 0.25]
    assert read_dcgm(neighbour)[0].utilization is None


@pytest.mark.parametrize("memory", [{}, {"DEV_FB_USED": 30_000, "DEV_FB_FREE": 50_000}])
def test_memory_that_is_absent_or_the_parents_is_no_series_and_no_gap(memory):
    found = judged(instance(**memory))
    assert ("vram" in found.ratios, found.missing) == (False, ())


def test_the_parents_figures_are_not_taken_for_a_slices():
    assert "compute" not in report(deployment(SLICED), minute(1), gpus=(gpu(None),)).ratios


def test_a_slice_carries_less_and_counts_as_its_share_of_a_gpu():
    small, whole = judged(instance()), report(deployment(), minute(1, running=3))
    assert 1 - small.ratios["throughput"] > 1.5 * (1 - whole.ratios["throughput"])
    assert small.usage.gpus == pytest.approx(0.5 * (1 - small.ratios["throughput"]))
    assert pool_ratios([small, whole])["h100"]["compute"] == pytest.approx((0.5 * 0.5 + 0.75) / 1.5)


@pytest.mark.parametrize(
    ("served", "node", "words"),
    [
        (SLICED, read_dcgm(instance()), None),
        (SLICED, read_dcgm(instance(profile="MIG 3g.39gb")), None),
        (SLICED, read_dcgm(instance(profile="")), None),
        (SLICED, read_dcgm(instance(profile="4g.40gb")), "a 4g.40gb slice of NVIDIA H100"),
        (SLICED, read_dcgm(instance(model="NVIDIA A100-SXM4-80GB")), "slice of NVIDIA A100"),
        (SLICED, (gpu(),), "is a whole NVIDIA H100, but was planned as H100-SXM-MIG-3g.40gb"),
        (
            pod(),
            read_dcgm(instance()),
            "a 3g.40gb slice of NVIDIA H100 80GB HBM3, but was planned as H100-SXM:",
        ),
    ],
)
def test_what_is_not_the_gpu_planned(served, node, words):
    watch = FaultWatch()
    for seconds in (0, 60, 120):
        watch = watch.after(deployment(served), Readings({}, {"node-0": node}), seconds, 60)
    assert [fault.kind for fault in watch.faults()] == ["wrong_model"] * bool(words)
    assert not words or words in watch.finding().message
