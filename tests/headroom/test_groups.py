"""Replicas of several pipeline stages, in one node and across two. The readings are made up."""

from dataclasses import replace

import pytest

from plimsoll.headroom.activity import activity
from plimsoll.headroom.assess import assess
from plimsoll.headroom.estimate import Estimate
from plimsoll.headroom.faults import FaultWatch
from plimsoll.headroom.fleet import Worker
from plimsoll.headroom.overload import what_ran_out
from plimsoll.headroom.readings import Readings
from plimsoll.headroom.report import Fault, Missing
from tests.headroom.scenes import REPLICA, deployment, gpu, minute, pod, reasons

STAGED = replace(REPLICA, tensor_parallel=2, pipeline_parallel=2)
GROUP = pod(replica=replace(STAGED, nodes=2), workers=(Worker("a-1", "node-1"),), cost_per_hour=8.0)


def held(holder, *each):
    return tuple(gpu(holder, uuid=f"{holder}{n}", index=str(n), **changes) for n, changes in enumerate(each))


def both(worker=({}, {}), leader=({}, {})):
    return {"node-0": held("a", *leader), "node-1": held("a-1", *worker)}


def judged(nodes, samples=None, served=GROUP):
    return assess(deployment(served), Readings({"uid-a": samples or minute(5, running=5)}, nodes))


def faults(served, *rounds):
    watch = FaultWatch()
    for index, nodes in enumerate(rounds):
        watch = watch.after(deployment(served), Readings({}, nodes), index * 60, 60)
    return watch.faults()


def test_a_group_has_the_headroom_of_its_worst_gpu_and_counts_once():
    found = judged(both([{}, {"dram_active": 0.6}], [{"tensor_active": 0.4}, {}]))
    assert (found.ratios["memory_bandwidth"], found.ratios["compute"]) == pytest.approx((0.25, 0.5))
    assert ([(each.name, each.gpus) for each in found.pods], found.missing) == ([("a", 4)], ())
    assert (found.cost_per_hour, found.idle_cost_per_hour) == (8, pytest.approx(8 * found.ratio))
    assert found.usage.gpus == pytest.approx(4 * (1 - found.ratios["throughput"]))


def test_exporters_that_name_no_pods_will_do_for_whole_nodes():
    assert judged({"node-0": held(None, {}, {}), "node-1": held(None, {}, {})}).missing == ()


@pytest.mark.parametrize(
    ("second", "reason", "known"),
    [
        ({}, "DCGMExporterNotFound", set()),
        ({"node-1": Missing("DCGMScrapeFailed", "node-1")}, "DCGMScrapeFailed", set()),
        ({"node-1": held("another", {}, {})}, "GPUsNotAttributed", set()),
        ({"node-1": held("a-1", *[{"dram_active": None}] * 2)}, "DCGMFieldsMissing", {"compute", "vram"}),
    ],
)
def test_what_one_node_lacks_is_said_and_unknown(second, reason, known):
    found = judged({"node-0": held("a", {}, {}), **second})
    assert (reasons(found), set(found.ratios)) == ([reason], {"throughput", "kv_cache", *known})
    assert "node-1" in found.missing[0].message


@pytest.mark.parametrize("workers", [(), (Worker("a-1", None),)])
def test_half_a_group_costs_half_and_is_not_read_as_a_whole(workers):
    found = judged(both(), served=replace(GROUP, workers=workers))
    assert (found.cost_per_hour, reasons(found), "vram" in found.ratios) == (4, ["GPUsNotAttributed"], False)


@pytest.mark.parametrize(
    ("reading", "bottleneck"),
    [
        ({"dram_active": 0.28, "tensor_active": 0.08}, "memory_bandwidth"),
        ({"dram_active": 0.1, "tensor_active": 0.05, "nvlink_bytes_per_second": 150e9}, "interconnect"),
        ({"dram_active": 0.05, "tensor_active": 0.02}, "software"),
    ],
)
def test_waiting_for_the_other_stage_is_not_software(reading, bottleneck):
    queueing = minute(5, running=40, waiting=200)
    assert judged(both([reading] * 2, [reading] * 2), queueing).bottleneck == bottleneck


@pytest.mark.parametrize(("crosses_nodes", "bottleneck"), [(True, "interconnect"), (False, "software")])
def test_idle_gpus_that_serve_their_estimate_wait_for_the_network(crosses_nodes, bottleneck):
    seen, idle = activity(minute(5, running=40, waiting=200)), {"memory_bandwidth": 0.2, "compute": 0.1}
    expected = Estimate(5, "interconnect", "memory_bandwidth", 0.1, 5)
    assert what_ran_out({}, idle, seen, 256, expected, crosses_nodes=crosses_nodes) == bottleneck


def test_a_fault_names_the_worker_and_its_node():
    broken = both([{"xid": 0}, {"xid": 79}])
    assert faults(GROUP, both(), broken) == (Fault("a-1", "node-1", "1", "xid"),)


def clocks(*mhz):
    return [{"sm_clock_mhz": each} for each in mhz]


def test_only_gpus_of_one_stage_are_compared():
    assert faults(GROUP, *[both(clocks(1200, 1200), clocks(1980, 1980))] * 3) == ()
    assert faults(GROUP, *[both(clocks(1200, 1980))] * 3) == (Fault("a-1", "node-1", "0", "slow"),)

    def in_one_node(*mhz):
        return faults(pod(replica=STAGED), *[{"node-0": held("a", *clocks(*mhz))[::-1]}] * 3)

    assert in_one_node(1980, 1980, 1200, 1200) == ()
    assert in_one_node(1980, 1200, 1200) == (), "with one unseen, the stages are unknown"
    assert in_one_node(1200, 1200, 1980, 1200) == (Fault("a", "node-0", "3", "slow"),)
