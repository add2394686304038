from dataclasses import replace

import pytest

from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.traffic import SLO, RequestClass
from tests.headroom.scenes import MIX, REPLICA, TARGETS, deployment, gpu, minute, pod, reasons, report

TP2 = replace(REPLICA, tensor_parallel=2)
QUEUED = minute(5, running=50, waiting=80)


def test_counters_are_held_against_what_they_can_reach():
    ratios = report(deployment(), minute(5)).ratios
    assert (ratios["memory_bandwidth"], ratios["compute"], ratios["vram"]) == pytest.approx((0.5, 0.75, 0.1))
    assert report(deployment(), minute(5), gpus=[gpu(dram_active=0.83)]).ratios["memory_bandwidth"] == 0


def test_a_replica_has_the_headroom_of_its_worst_gpu_and_none_of_its_neighbours():
    gpus = [
        gpu(dram_active=0.6),
        gpu(tensor_active=0.4, vram_used_bytes=76e9, vram_free_bytes=4e9),
        gpu("other", dram_active=0.8),
        gpu(namespace="other", tensor_active=0.8),
    ]
    ratios = report(deployment(pod(replica=TP2)), minute(5), gpus=gpus).ratios
    assert (ratios["memory_bandwidth"], ratios["compute"], ratios["vram"]) == pytest.approx((0.25, 0.5, 0.05))


@pytest.mark.parametrize(
    ("gpus", "reason", "advice", "left"),
    [
        ([], "DCGMExporterNotFound", "--dcgm-namespace", set()),
        ([gpu(None), gpu(None)], "GPUsNotAttributed", "DCGM_EXPORTER_KUBERNETES=true", set()),
        (
            [gpu(dram_active=None, tensor_active=None)],
            "DCGMFieldsMissing",
            "DCGM_FI_PROF_DRAM_ACTIVE",
            {"vram"},
        ),
        ([gpu(vram_free_bytes=None)], "DCGMFieldsMissing", "FB_FREE", {"compute", "memory_bandwidth"}),
    ],
)
def test_without_dcgm_the_headline_stays_and_the_report_says_what_to_enable(gpus, reason, advice, left):
    found = report(deployment(), minute(5), gpus=gpus)
    assert set(found.ratios) == {"throughput", "kv_cache"} | left
    assert found.ratio == report(deployment(), minute(5)).ratio
    assert reasons(found) == [reason]
    assert advice in found.missing[0].message


def test_a_pod_with_the_whole_node_needs_no_labels():
    assert report(deployment(pod(replica=TP2)), minute(5), gpus=[gpu(None), gpu(None)]).missing == ()


@pytest.mark.parametrize(
    ("samples", "dram", "tensor", "expected"),
    [
        (QUEUED, 0.75, 0.1, "memory_bandwidth"),
        (QUEUED, 0.2, 0.7, "compute"),
        (QUEUED, 0.47, 0.3, "memory_bandwidth"),  # neither is near its limit, but they take turns
        (QUEUED, 0.25, 0.1, "software"),
        (minute(10, running=50, waiting=80, kv=0.97), 0.25, 0.1, "kv_cache"),
        (minute(10, running=256, waiting=80), 0.25, 0.1, "max_num_seqs"),
    ],
)
def test_what_ran_out(samples, dram, tensor, expected):
    assert (
        report(deployment(), samples, gpus=[gpu(dram_active=dram, tensor_active=tensor)]).bottleneck
        == expected
    )


@pytest.mark.parametrize(("running", "is_full"), [(256, False), (512, True)])
def test_a_pods_batch_is_that_of_all_its_engines(running, is_full):
    served = deployment(pod(replica=replace(TP2, tensor_parallel=1, data_parallel=2)))
    gpus = [gpu(dram_active=0.25, tensor_active=0.1)] * 2
    found = report(served, minute(10, running=running, waiting=80), gpus=gpus)
    assert (found.bottleneck == "max_num_seqs") == is_full


def test_software_is_never_blamed_without_the_counters_to_show_it():
    assert report(deployment(), QUEUED, gpus=[]).bottleneck in ("memory_bandwidth", "compute")


@pytest.mark.parametrize(
    ("name", "link", "expected"),
    [
        ("H100-SXM", {"nvlink_bytes_per_second": 400e9}, "interconnect"),
        ("H100-SXM", {"nvlink_bytes_per_second": 30e9, "pcie_bytes_per_second": 30e9}, "software"),
        ("L40S", {"pcie_bytes_per_second": 30e9}, "interconnect"),
    ],
)
def test_the_interconnect_is_the_link_that_the_gpus_have(name, link, expected):
    served = deployment(pod(replica=replace(TP2, gpu=GPUS[name])))
    gpus = [gpu(dram_active=0.15, tensor_active=0.1, **link)] * 2
    assert report(served, QUEUED, gpus=gpus).bottleneck == expected


@pytest.mark.parametrize(
    ("inputs", "outputs", "slo", "expected"),
    [
        (6000, 10, SLO(ttft_seconds=1), "compute"),
        (100, 1000, SLO(tpot_seconds=0.008), "memory_bandwidth"),
        (1000, 7000, SLO(), "kv_cache"),
    ],
)
def test_what_will_run_out_first_follows_the_traffic(inputs, outputs, slo, expected):
    served = deployment(mix=(RequestClass(inputs, outputs),), slo=slo, kind="concurrency")
    assert report(served, minute(kv=0)).bottleneck == expected


def test_compute_is_not_named_when_its_counter_will_never_be_the_busier():
    edge = capacity(REPLICA, MIX, TARGETS, "rate").prediction
    assert (edge.bottleneck, edge.compute_usage < edge.bandwidth_usage) == ("compute", True)
    assert report(deployment(), minute(5, kv=0)).bottleneck == "memory_bandwidth"


def test_a_ttft_target_does_not_blame_compute_while_bandwidth_takes_the_time():
    slo = SLO(ttft_seconds=0.1)
    edge = capacity(REPLICA, MIX, slo, "rate")
    assert (edge.limit, edge.prediction.bottleneck) == ("ttft", "memory_bandwidth")
    assert report(deployment(slo=slo), minute(1, kv=0)).bottleneck == "memory_bandwidth"


@pytest.mark.parametrize(("share", "expected"), [(0.1, "memory_bandwidth"), (0.8, "compute")])
def test_near_capacity_the_counters_overrule_the_estimate(share, expected):
    slo = SLO(ttft_seconds=0.1)
    samples = minute(share * capacity(REPLICA, MIX, slo, "rate").load)
    gpus = [gpu(dram_active=0.2, tensor_active=0.5)]
    assert report(deployment(slo=slo), samples, gpus=gpus).bottleneck == expected


def test_a_strained_pod_names_the_bottleneck_among_idle_ones():
    full = minute(10, running=50, waiting=80, kv=0.99)
    assert report(deployment(*map(pod, "abc")), minute(), full, minute()).bottleneck == "kv_cache"


@pytest.mark.parametrize(("share", "expected"), [(1.0, "compute"), (0.5, "software")])
def test_middling_counters_blame_software_only_when_the_replica_falls_short(share, expected):
    rate = share * capacity(REPLICA, MIX, TARGETS, "rate").load
    gpus = [gpu(dram_active=0.1, tensor_active=0.45)]
    assert report(deployment(), minute(rate, running=50, waiting=80), gpus=gpus).bottleneck == expected
