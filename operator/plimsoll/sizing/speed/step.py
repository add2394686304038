"""The time of one forward pass over a batch. benchmarks/README.md has the equations."""

import math
from dataclasses import replace
from typing import NamedTuple

from plimsoll.sizing.architecture.formats import KV_VALUE_BYTES, Format
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.constants import CALIBRATION, Calibration
from plimsoll.sizing.speed.kernels import Kernels, arithmetic_bits, is_pcie_card, kernels_for, peak_flops
from plimsoll.sizing.speed.links import expert_links, gather_seconds, nodes_of_a_stage, step_links
from plimsoll.sizing.speed.overheads import overheads_of
from plimsoll.sizing.speed.work import Routed, Weights, count_work

_TUNED_KERNELS_SINCE = (0, 11, 0)
_LARGEST_GRAPH_TOKENS = 512
_FULL_SPEED_HEAD_SIZE = 128
_TILE_TOKENS = 64
_EXPERTS_PER_ACTIVE = 32  # in the models that `expert_evenness` was fitted to
_LORA_PASSES = 2  # assumed: an adapter's kernels pass over a matrix's input and output again


class Cost(NamedTuple):
    """Attention's cost for a token or a prompt: the time it takes, and what it reads and computes."""

    seconds: float
    bytes: float
    flops: float


class Parts(NamedTuple):
    """Where a step's time goes, and what it would take at the datasheet's peaks. All in seconds."""

    memory_bandwidth: float
    compute: float
    interconnect: float
    software: float
    at_peak_bandwidth: float
    at_peak_flops: float


class _Bank(NamedTuple):
    """Routed experts: seconds to read them all, and to compute one token."""

    read_seconds: float
    token_seconds: float
    evenness: float
    spread_per_token: float
    adapter_seconds: float  # to read one LoRA adapter of every expert
    imbalance: float  # under expert parallelism the step waits for the GPU with most experts to read

    def touched(self, tokens: float) -> float:
        """The share of one GPU's experts that `tokens` tokens are routed to."""
        share: float = 1 - (1 + tokens * self.spread_per_token) ** -self.evenness
        return min(1.0, share + self.imbalance * math.sqrt(share * (1 - share))) if self.imbalance else share


def _kernels_of_release(replica: Replica, fit: Calibration) -> Kernels:
    kernels = kernels_for(replica.gpu)
    if replica.engine.version >= _TUNED_KERNELS_SINCE or kernels.compute_capability != 9:
        return kernels
    attention = kernels.fp8_attention._replace(fraction=fit.early_fp8_attention)
    return replace(kernels, fp8_attention=attention, widened_four_bit=fit.early_four_bit)


class StepModel:
    """A replica's step time, with everything that does not depend on the batch worked out once."""

    def __init__(self, replica: Replica, calibration: Calibration = CALIBRATION) -> None:
        model, engine = replica.model, replica.engine
        self._replica, self._fit, self._gpu = replica, calibration, replica.gpu
        self.calibration = calibration
        self._kernels = _kernels_of_release(replica, calibration)
        self._bandwidth = replica.gpu.bandwidth_bytes_per_second
        self._work = work = count_work(
            model,
            replica.tensor_parallel,
            engine.expert_parallel,
            KV_VALUE_BYTES[replica.kv_dtype],
            replica.data_parallel,
        )
        self._overheads = overheads = overheads_of(replica, work, self._kernels, calibration)
        self.is_async = overheads.is_async
        self._flops_scale = calibration.card_flops_scale if is_pcie_card(replica.gpu) else 1.0
        self._slots, self._rank = (engine.lora.max_adapters, engine.lora.max_rank) if engine.lora else (0, 0)
        self._adapter_read = sum(self._adapter_seconds(each) for each in work.dense)
        self._attention = (
            self._kernels.fp8_attention if replica.kv_dtype == "fp8" else self._kernels.attention
        )
        self._dense_read = sum(self._read_seconds(each) for each in work.dense)
        self._dense_read_powered = self._dense_read**calibration.gemm_overlap
        self._dense_token = sum(self._token_seconds(each) for each in work.dense)
        self._banks = [self._bank(each) for each in work.routed]
        self._head_read = self._read_seconds(work.head) if work.head else 0.0
        self._head_token = self._token_seconds(work.head) if work.head else 0.0
        logit_bytes = 4 * model.vocab_size * overheads.logit_passes if work.head else 0.0
        gathering = gather_seconds(replica, calibration) if work.head else 0.0
        self._sample_seconds = logit_bytes / self._bandwidth + gathering
        self._activation_seconds = self._activation_bytes() / self._bandwidth
        self._floor_seconds = overheads.floor_seconds
        self._links = step_links(replica, work.all_reduces + self._context_exchanges(), calibration)
        self._expert_links = expert_links(replica, sum(each.layers for each in work.routed), calibration)
        self._graph_tokens = min(2 * engine.max_num_seqs, _LARGEST_GRAPH_TOKENS)
        self._queries = engine.speculation.tokens + 1 if engine.speculation else 1
        self._longest_launch = overheads.launch_seconds + overheads.scan_seconds
        self._draft_seconds = 0.0
        self._add_drafting()

    def seconds(
        self, sequences: float, tokens: float, attention_seconds: float, routed: float = 0.0
    ) -> float:
        """A step over `tokens` tokens of `sequences` requests, whose attention takes the time given.

        The experts take the `routed` tokens of all data-parallel engines; by default each has as many.
        """
        fit, routed = self._fit, routed or tokens * self._replica.data_parallel
        power, grouped = fit.gemm_overlap, fit.expert_overlap
        head = sequences * self._head_token  # this runs thousands of times a decision, and max() is a call
        gpu: float = (
            self._floor_seconds * (1 + fit.floor_growth * tokens / (tokens + _TILE_TOKENS))
            + attention_seconds
            + self._draft_seconds
            + (self._dense_read_powered + (tokens * self._dense_token) ** power) ** (1 / power)
            + (head if head > self._head_read else self._head_read)
            + sequences * self._sample_seconds
            + tokens * self._activation_seconds
            + self._links.seconds(tokens)
        )
        if self._expert_links.floor_seconds:
            gpu += self._expert_links.seconds(routed)
        for bank in self._banks:
            read = bank.read_seconds * bank.touched(routed)
            gpu += (read**grouped + (routed * bank.token_seconds) ** grouped) ** (1 / grouped)
        if self._slots:
            gpu += self._adapters_seconds(sequences, routed)
        if gpu < self._longest_launch:
            gpu = max(gpu, self._launching_seconds(sequences, tokens))
        host = fit.host_step_seconds + sequences * fit.host_sequence_seconds
        total = gpu + host * self._overheads.host_exposed
        return total if total > host else host

    def decode_attention(self, position: float) -> Cost:
        """Attention for one new token after `position` earlier ones."""
        read_rate = self._bandwidth * self._attention.fraction
        flop_rate = self._gpu.bf16_flops * self._kernels.prefill_attention_flops
        # A recurrent state is read once, and written for each token, as any drafted one may be the last kept.
        read, ways = (1 + self._queries) * self._work.state_bytes, self._replica.engine.context_parallel
        seconds, flops = read / read_rate, 0.0
        for context in self._work.contexts:
            seen = context.seen(position)
            needed = seen * context.decode_flops * self._queries
            seconds += max(seen * context.cache_bytes / ways / read_rate, needed / flop_rate)
            read += seen * context.cache_bytes / ways
            flops += needed
        return Cost(seconds, read, flops)

    def prefill_attention(self, tokens: float, cached_tokens: float = 0.0) -> Cost:
        """Attention for a whole prompt, whose first `cached_tokens` are in the cache already."""
        rate = self._gpu.bf16_flops * self._kernels.prefill_attention_flops * self._flops_scale
        flops = (tokens - cached_tokens) * self._work.recurrent_flops_per_token
        seconds, written = flops / rate, 0.0
        for context in self._work.contexts:
            needed = (context.pairs(tokens) - context.pairs(cached_tokens)) * context.prefill_flops
            # Softmax costs the same for each pair, so narrow heads save only half of their share.
            narrowness = max(1.0, (1 + _FULL_SPEED_HEAD_SIZE / context.head_size) / 2)
            seconds += needed * narrowness / rate
            flops += needed
            written += context.seen(tokens) * context.cache_bytes
        return Cost(seconds + written / self._bandwidth, written, flops)

    def parts(self, sequences: float, tokens: float, decode: Cost, prefill: Cost) -> Parts:
        """The step that `seconds` times, taken apart."""
        work, fit = self._work, self._fit
        routed = tokens * self._replica.data_parallel
        shares = [bank.touched(routed) for bank in self._banks]
        kernels = [(self._dense_read, tokens * self._dense_token)]
        kernels.append((self._head_read, sequences * self._head_token))
        kernels += [
            (bank.read_seconds * share, routed * bank.token_seconds)
            for bank, share in zip(self._banks, shares, strict=True)
        ]
        memory = decode.seconds + sum(read for read, compute in kernels if read >= compute)
        memory += self._adapters_seconds(sequences, routed) if self._slots else 0.0
        compute = prefill.seconds + sum(compute for read, compute in kernels if read < compute)
        link = self._links.seconds(tokens) + self._expert_links.seconds(routed)
        total = self.seconds(sequences, tokens, decode.seconds + prefill.seconds)
        host = fit.host_step_seconds + sequences * fit.host_sequence_seconds
        exposed = self._overheads.host_exposed
        launch_bound = total <= self._launching_seconds(sequences, tokens) + host * exposed + 1e-9
        software = total if launch_bound or total <= host else host * exposed

        used = [(each, 1.0, tokens) for each in work.dense]
        used += [(each.weights, share, routed) for each, share in zip(work.routed, shares, strict=True)]
        used += [(work.head, 1.0, sequences)] if work.head else []
        read = decode.bytes + prefill.bytes + sum(weights.bytes * share for weights, share, _ in used)
        at_peak_flops = (decode.flops + prefill.flops) / self._gpu.bf16_flops + sum(
            rows * weights.flops_per_token / peak_flops(self._gpu, arithmetic_bits(self._gpu, weights.format))
            for weights, _, rows in used
        )
        return Parts(memory, compute, link, software, read / self._bandwidth, at_peak_flops)

    def _context_exchanges(self) -> int:
        """GPUs that share a cache gather each layer's queries, and merge its answers."""
        layers = sum(group.count for group in self._replica.model.groups if group.attention)
        return 2 * layers if self._replica.engine.context_parallel > 1 else 0

    def _launching_seconds(self, sequences: float, tokens: float) -> float:
        """CPU time to launch a step that no CUDA graph holds.

        Steps vary in size, so it comes in by degrees: with a jump, a larger batch could serve a lower rate.
        """
        has_prompts = tokens > sequences * self._queries + 0.5
        layers, scans = self._overheads.launch_seconds, self._overheads.scan_seconds * has_prompts
        if self._replica.engine.enforce_eager:
            return layers + scans
        graph_tokens = self._graph_tokens if has_prompts else _LARGEST_GRAPH_TOKENS
        return layers * min(1.0, tokens / (1.5 * graph_tokens)) + scans

    def _adapters_seconds(self, sequences: float, routed: float) -> float:
        """Reading the LoRA adapters in a batch. Assumed: each request uses any one slot, at its full rank."""
        used: float = self._slots * (1 - (1 - 1 / self._slots) ** max(1.0, sequences))
        experts = sum(bank.adapter_seconds * bank.touched(routed / used) for bank in self._banks)
        return used * (self._adapter_read + experts)

    def _adapter_seconds(self, weights: Weights) -> float:
        return 2 * self._rank * weights.adapter_rows / (self._bandwidth * self._kernels.gemm.fraction)

    def _read_seconds(self, weights: Weights) -> float:
        stored, kernels = weights.format, self._kernels
        if stored.bits < 8 and arithmetic_bits(self._gpu, stored) == 16:
            fraction = kernels.widened_four_bit
        else:
            fraction = kernels.gemm.fraction
        return weights.bytes / (self._bandwidth * fraction)

    def _token_seconds(self, weights: Weights) -> float:
        bits = arithmetic_bits(self._gpu, weights.format)
        fraction = self._flops_fraction(weights.format, bits) * self._fit.gemm_flops_scale
        seconds = weights.flops_per_token / (peak_flops(self._gpu, bits) * fraction)
        # Adapters are in 16 bits whatever the model is, and are grouped matrices as experts are.
        grouped_rate = self._gpu.bf16_flops * self._kernels.gemm_flops * self._fit.expert_flops_scale
        return (seconds + self._rank * weights.adapter_flops_per_token / grouped_rate) / self._flops_scale

    def _flops_fraction(self, stored: Format, bits: int) -> float:
        if bits == 4:
            return self._fit.fp4_gemm_flops
        if bits == 8:
            return self._kernels.block_fp8_gemm_flops if stored.block else self._kernels.fp8_gemm_flops
        return self._kernels.gemm_flops * (self._fit.widening_flops_scale if stored.bits < 16 else 1.0)

    def _bank(self, routed: Routed) -> _Bank:
        fit, experts = self._fit, routed.experts
        idle = max(1 - experts.active / experts.count, 1e-6)
        flops_scale = fit.expert_flops_scale * self._expert_format_scale(routed.weights.format)
        # A coarse expert is like several fine ones, whose unevenness averages out.
        evenness = fit.expert_evenness * _EXPERTS_PER_ACTIVE * experts.active / experts.count
        ranks = self._replica.expert_gpus if self._replica.engine.expert_parallel else 1
        return _Bank(
            self._read_seconds(routed.weights),
            self._token_seconds(routed.weights) / flops_scale,
            evenness,
            idle ** (-1 / evenness) - 1,  # so that one token touches exactly `active` experts
            self._adapter_seconds(routed.weights),
            math.sqrt(math.log(ranks) * ranks / experts.count),  # the largest of `ranks` binomial counts
        )

    def _expert_format_scale(self, stored: Format) -> float:
        bits = arithmetic_bits(self._gpu, stored)
        if stored.bits < bits == 16 and self._gpu.compute_capability >= 9:
            return self._fit.widened_expert_flops_scale
        return self._fit.fp8_expert_flops_scale if stored.dtype == "fp8" and bits == 8 else 1.0

    def _activation_bytes(self) -> float:
        model, fit = self._replica.model, self._fit
        visits = sum(each.layers * each.experts.active for each in self._work.routed)
        passes = model.layers * fit.activation_passes + visits * fit.expert_activation_passes
        inner_passes = 1.5 + (_LORA_PASSES if self._replica.engine.lora else 0)
        return 2 * (passes * model.hidden_size + inner_passes * self._work.inner_values_per_token)

    def _add_drafting(self) -> None:
        """Each drafted token has its logits checked, and costs a pass through the drafter."""
        replica = self._replica
        if not (speculation := replica.engine.speculation) or not self._work.head:
            return
        drafted = speculation.tokens
        self._head_token *= drafted + 1
        self._sample_seconds *= drafted + 1
        if speculation.draft:
            drafter = replace(
                replica,
                model=speculation.draft,
                engine=replace(replica.engine, speculation=None),
                pipeline_parallel=1,  # it runs whole on the last stage
                nodes=nodes_of_a_stage(replica),
                data_parallel=replica.data_parallel if speculation.draft.is_moe else 1,
            )
            self._draft_seconds = drafted * StepModel(drafter, self._fit).seconds(1, 1, 0.0)
        elif not speculation.is_lookup:  # one more layer, and the head again
            layer = (self.seconds(1, 1, 0.0) - self._head_read) / replica.model.layers
            self._draft_seconds = drafted * (layer + self._head_read)
        self._draft_seconds += self._overheads.speculation_seconds
