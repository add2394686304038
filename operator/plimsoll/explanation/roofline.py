"""A plan's steps against the GPU's peak arithmetic and bandwidth."""

import math
from collections.abc import Iterator
from typing import Literal

from plimsoll.api.units import significant
from plimsoll.explanation.model import Roofline, RooflinePoint
from plimsoll.planning.candidates import Candidate
from plimsoll.sizing.architecture.formats import KV_VALUE_BYTES
from plimsoll.sizing.speed.kernels import arithmetic_bits, peak_flops
from plimsoll.sizing.speed.queueing import Server, State, server_for
from plimsoll.sizing.speed.step import Cost
from plimsoll.sizing.speed.work import Weights, count_work

_PRECISIONS = {4: "fp4", 8: "fp8", 16: "bf16", 32: "fp32"}


def roofline_of(plan: Candidate) -> Roofline | None:
    """One GPU of one replica. With pipeline stages, it is the mean stage while it works."""
    demand, replica, gpu = plan.planned_demand, plan.sizing.replica, plan.gpu
    if plan.sizing.capacity is None:
        return None
    work = count_work(
        replica.model,
        replica.tensor_parallel,
        replica.engine.expert_parallel,
        KV_VALUE_BYTES[replica.kv_dtype],
        replica.data_parallel,
    )
    matrices: list[Weights] = [*work.dense, *(each.weights for each in work.routed)]
    engines = replica.data_parallel  # a GPU's experts work for all of them
    token_flops = sum(each.flops_per_token for each in work.dense)
    token_flops += engines * sum(each.weights.flops_per_token for each in work.routed)
    head_flops = work.head.flops_per_token if work.head else 0.0
    stored = max(matrices, key=lambda each: each.flops_per_token).format
    bits = arithmetic_bits(gpu, stored)
    server, slowdown = server_for(replica, demand.mix), demand.correction(replica).time
    loads: dict[Literal["declared", "limit"], float] = {
        "declared": demand.load.amount / plan.planned_replicas / engines,
        "limit": plan.sizing.capacity.load / engines,
    }
    points = []
    for at, load in loads.items():
        is_rate = demand.load.kind == "rate"
        state = (
            server.at_rate(load * slowdown, "poisson") if is_rate else server.at_concurrency(math.ceil(load))
        )
        for phase, decoding, prompts in _steps(server, state):
            decode = Cost(*(decoding * each for each in server.mix_work.decode))
            prefill = Cost(*(prompts * each for each in server.mix_work.prefill))
            sequences = decoding + prompts
            tokens = decoding * server.mix_work.queries_per_step + prompts * server.mix_work.prompt_tokens
            flops = tokens * token_flops + sequences * head_flops + decode.flops + prefill.flops
            seconds = server.step.seconds(sequences, tokens, decode.seconds + prefill.seconds) * slowdown
            reading_seconds = server.step.parts(sequences, tokens, decode, prefill).at_peak_bandwidth
            points.append(
                RooflinePoint(
                    phase=phase,
                    at=at,
                    tokens=significant(tokens, 3),
                    flops_per_byte=significant(flops / (reading_seconds * gpu.bandwidth_bytes_per_second)),
                    tflops=significant(flops / seconds / 1e12),
                )
            )
    return Roofline(
        gpu=gpu.name,
        precision="int8" if (stored.dtype, bits) == ("int8", 8) else _PRECISIONS[bits],
        peak_tflops=significant(peak_flops(gpu, bits) / 1e12),
        bandwidth_gb_per_second=significant(gpu.bandwidth_bytes_per_second / 1e9),
        points=points,
    )


def _steps(server: Server, state: State) -> Iterator[tuple[Literal["decode", "prefill"], float, float]]:
    """The requests decoding and the prompts in each kind of step."""
    mix_work, arriving = server.mix_work, state.others_per_step
    decoding = arriving * mix_work.decode_steps
    if mix_work.decode_steps:
        yield "decode", decoding + 1, 0.0
    yield "prefill", decoding, arriving / state.prefill_share if arriving > 0 else 1 / mix_work.prompt_chunks
