import json

import pytest

from plimsoll.sizing.hardware.gpus import MIB
from plimsoll.telemetry.dcgm import gpu_readings, read_dcgm
from plimsoll.telemetry.exposition import ScrapeError
from tests.telemetry.captures import capture
from tests.telemetry.synthetic import DCGM_FIELDS, dcgm_text


def test_a_real_idle_l4():
    (gpu,) = read_dcgm(capture("dcgm-l4-idle.prom"))
    assert (gpu.model_name, gpu.pod) == ("NVIDIA L4", None)
    assert (gpu.dram_active, gpu.tensor_active, gpu.vram_used_bytes) == (0, 0, 0)
    assert gpu.vram_free_bytes == 22563 * MIB
    assert (gpu.pcie_bytes_per_second, gpu.nvlink_bytes_per_second) == (112603 + 17544, None)


def test_a_real_node_without_our_fields_still_shows_who_holds_its_gpus():
    gpus = read_dcgm(capture("dcgm-h100x8-vllm-pod.prom"))
    assert [gpu.pod for gpu in gpus] == [*[None] * 6, "pod-1", None]
    assert {(gpu.dram_active, gpu.vram_used_bytes) for gpu in gpus} == {(None, None)}


def test_a_real_whole_gpu_beside_a_mig_instance():
    whole, instance = read_dcgm(capture("dcgm-lowercase-hostname-mig-excerpt.prom"))
    assert whole.mig_instance is None
    assert (instance.mig_instance, instance.pod, instance.vram_free_bytes) == ("3", "pod-1", 2207 * MIB)


def test_mig_instances_that_share_a_uuid_stay_apart():
    text = capture("dcgm-h100-mig-excerpt.prom").replace("GR_ENGINE_ACTIVE", "DRAM_ACTIVE")
    assert [(gpu.mig_instance, gpu.pod) for gpu in read_dcgm(text)] == [
        ("7", "pod-1"),
        ("8", None),
        ("9", "pod-2"),
    ]


def test_through_a_real_prometheus_the_exporter_is_not_taken_for_the_holder():
    results = json.loads(capture("prometheus-h100x8-fb-used.json"))["data"]["result"]
    gpus = gpu_readings((row["metric"]["__name__"], row["metric"], float(row["value"][1])) for row in results)
    (held,) = [gpu for gpu in gpus if gpu.pod]
    (labels,) = [row["metric"] for row in results if "exported_pod" in row["metric"]]
    assert len(gpus) == 8
    assert (held.namespace, held.pod) == (labels["exported_namespace"], labels["exported_pod"])
    assert held.vram_used_bytes == 74198 * MIB


@pytest.mark.parametrize(
    "blank", [0x7FFFFFF0, 0x7FFFFFF2, 0x7FFFFFFFFFFFFFF0, 140737488355328.0, "NaN", "+Inf", -1]
)
def test_sentinels_are_not_readings(blank):
    (gpu,) = read_dcgm(dcgm_text(["a"], fields=dict.fromkeys(DCGM_FIELDS, blank)))
    assert gpu.pod == "a"
    assert {gpu.dram_active, gpu.tensor_active, gpu.vram_used_bytes, gpu.vram_free_bytes} == {None}
    assert {gpu.nvlink_bytes_per_second, gpu.pcie_bytes_per_second} == {None}


def test_byte_rates_above_the_32_bit_sentinel_are_readings():
    fields = {"PROF_NVLINK_TX_BYTES": 9e10, "PROF_NVLINK_RX_BYTES": 8e10, "DEV_NVLINK_BANDWIDTH_TOTAL": 5}
    assert read_dcgm(dcgm_text(["a"], fields=fields))[0].nvlink_bytes_per_second == 1.7e11


def test_new_names_read_as_the_old_ones():
    old = {"PROF_DRAM_ACTIVE": 0.4, "PROF_PIPE_TENSOR_ACTIVE": 0.2, "DEV_FB_USED": 70000, "DEV_FB_FREE": 9000}
    new = {
        "PROF_DRAM_UTIL_RATIO": 0.4,
        "PROF_TENSOR_UTIL_RATIO": 0.2,
        "DEV_FB_USED_BYTES": 70000 * MIB,
        "DEV_FB_FREE_BYTES": 9000 * MIB,
    }
    assert read_dcgm(dcgm_text(["a"], fields=new)) == read_dcgm(dcgm_text(["a"], fields=old))


def test_empty_workload_labels_mean_no_holder():
    (gpu,) = read_dcgm('DCGM_FI_DEV_FB_USED{UUID="u",pod="",namespace="",container=""} 1\n')
    assert (gpu.namespace, gpu.pod) == (None, None)


def test_a_page_that_is_not_dcgm_is_an_error():
    with pytest.raises(ScrapeError, match="none of the DCGM fields"):
        read_dcgm("<html>hello</html>")
