"""What a step's time depends on, one mechanism at a time."""

from dataclasses import replace

import pytest

from plimsoll.models.catalogue import lookup
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.replica import Lora
from plimsoll.sizing.speed.capacity import capacity
from plimsoll.sizing.speed.kernels import is_pcie_card
from plimsoll.sizing.speed.serving import predict
from plimsoll.sizing.speed.step import StepModel
from plimsoll.sizing.traffic import SLO, Load, RequestClass
from tests.sizing.model_configs import replica

SMALL = "meta-llama/Llama-3.1-8B-Instruct"
EXPERTS = "Qwen/Qwen3-30B-A3B"
HYBRID = "Qwen/Qwen3.5-35B-A3B"
SPARSE = "deepseek-ai/DeepSeek-V3.2"
LONG_PROMPTS = (RequestClass(100_000, 10),)


def decode_seconds(server, requests):
    return StepModel(server).seconds(requests, requests, 0.0)


def test_an_adapter_costs_a_little():
    assert 1.02 < decode_seconds(replica(SMALL, lora=Lora()), 1) / decode_seconds(replica(SMALL), 1) < 1.3


def test_a_step_reads_every_adapter_in_its_batch():
    one, eight = (decode_seconds(replica(SMALL, lora=Lora(slots, 64)), 200) for slots in (1, 8))
    rows = 32 * (4096 + 6144 + 2 * 4096 + 4096 + 28672 + 14336 + 4096)
    at_peak = 7 * 2 * 64 * rows / GPUS["H100-SXM"].bandwidth_bytes_per_second
    assert at_peak < eight - one < 1.3 * at_peak


@pytest.mark.parametrize("model", [SMALL, EXPERTS])
def test_a_lone_request_pays_for_its_rank_and_not_for_empty_slots(model):
    usual, more_slots, higher_rank = (
        decode_seconds(replica(model, lora=lora), 1) for lora in (Lora(1, 16), Lora(32, 16), Lora(1, 256))
    )
    assert more_slots == pytest.approx(usual)
    assert higher_rank > 1.03 * usual


def test_adapters_of_experts_are_read_as_they_are_routed_to():
    dense, routed = (
        decode_seconds(replica(model, lora=Lora(8, 16)), 64) - decode_seconds(replica(model, lora=Lora()), 64)
        for model in (SMALL, EXPERTS)
    )
    assert routed > 3 * dense


def test_no_release_is_slower_than_an_earlier_one_and_unmeasured_ones_gain_nothing():
    releases = [(0, minor, 0) for minor in range(10, 36)] + [(1, 0, 0)]
    steps = {each: decode_seconds(replica(SMALL, version=each), 32) for each in releases}
    assert list(steps.values()) == sorted(steps.values(), reverse=True)
    assert steps[0, 19, 0] > steps[0, 25, 0] > steps[0, 31, 0] == steps[1, 0, 0]


def test_the_shortest_prompt_stalls_a_step_of_recurrent_layers():
    hybrid, plain = (StepModel(replica(model, "h200", version=(0, 17, 1))) for model in (HYBRID, EXPERTS))
    assert hybrid.seconds(2, 9, 0.0) > 3 * hybrid.seconds(9, 9, 0.0)
    assert plain.seconds(2, 9, 0.0) < plain.seconds(9, 9, 0.0)


def test_sparse_attention_gains_nothing_from_fewer_than_64_heads_a_gpu():
    whole, halves, eighths = (
        StepModel(replica(lookup(SPARSE), "h200", tp)).prefill_attention(8000).seconds for tp in (1, 2, 8)
    )
    assert eighths == pytest.approx(halves)
    assert halves < 0.6 * whole


def test_cards_are_told_from_modules_whatever_their_links():
    bridged = replace(GPUS["H100-NVL"], nvlink_bytes_per_second=600e9)
    assert is_pcie_card(bridged)
    assert not any(is_pcie_card(GPUS[name]) for name in ("H100-SXM", "A100-80GB", "L40S", "B200"))


@pytest.mark.parametrize("clients", [2, 3, 8])
def test_clients_with_long_prompts_take_turns(clients):
    server = replica(SMALL, "h200", context=131_072)
    alone, together = (predict(server, LONG_PROMPTS, Load("concurrency", each)) for each in (1, clients))
    assert together.requests_per_second == pytest.approx(alone.requests_per_second, rel=0.08)


def test_capacity_knows_that_they_take_turns():
    server = replica(SMALL, "h200", context=131_072)
    alone = predict(server, LONG_PROMPTS, Load("concurrency", 1)).latency_seconds
    most = capacity(server, LONG_PROMPTS, SLO(latency_seconds=1.6 * alone, percentile=50), "concurrency")
    assert most.load == 1


def test_stages_speed_up_a_lone_long_prompt_and_hardly_a_queue_of_them():
    def gain(clients):
        one, two = (
            predict(
                replica(SMALL, "h200", pp=pp, context=131_072), LONG_PROMPTS, Load("concurrency", clients)
            )
            for pp in (1, 2)
        )
        return two.requests_per_second / one.requests_per_second

    assert 0.95 < gain(4) < 1.1 < 1.3 < gain(1) < 2


@pytest.mark.parametrize("places", [1, 2, 4])
def test_a_small_batch_reads_prompts_no_faster_than_a_large_one(places):
    small, large = (
        predict(replica(SMALL, seqs=each), (RequestClass(8000, 1),), Load("rate", 1000)).requests_per_second
        for each in (places, 256)
    )
    assert small == pytest.approx(large, rel=0.1)
