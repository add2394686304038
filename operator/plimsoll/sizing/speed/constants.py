"""The constants that whole-server measurements decide. `benchmarks/fit_speed.py` prints their values."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Calibration:
    """What kernel tables cannot tell. None depends on a model's name or on who measured it."""

    # Small kernels between the large ones: norms, rotary embedding, activation, cache writes.
    layer_seconds: float = 15.2e-6
    # Routing, sorting and gathering in a layer of experts.
    routing_seconds: float = 8.32e-6
    # Quantizing the input of a block-scaled FP8 matrix, which no other kernel absorbs.
    block_quantize_seconds: float = 6.79e-6
    # How much all floors grow from one token to a full tile of them.
    floor_growth: float = 0.33
    # Gaps in a layer when attention is outside the CUDA graph and less is fused (vLLM before 0.11).
    unfused_layer_seconds: float = 1.61e-6
    # Times that a layer reads or writes a token's hidden state, which tensor parallelism does not split.
    activation_passes: float = 12.5
    # Sampling, in passes over a sequence's FP32 logits at peak bandwidth. Top-p sorts them.
    logit_passes: float = 85.4

    # Exponent that joins memory and compute time: 1 adds them, and infinity takes the larger.
    gemm_overlap: float = 2.27
    # Speed in a running server over speed alone in a kernel benchmark.
    gemm_bandwidth_scale: float = 0.998
    gemm_flops_scale: float = 0.84
    attention_bandwidth_scale: float = 1.05
    prefill_attention_scale: float = 0.916
    all_reduce_floor_scale: float = 0.736
    all_reduce_rate_scale: float = 1.03
    # Arithmetic on weights that are widened as they are read, over the same in BF16.
    widening_flops_scale: float = 0.782
    # Fraction of the FP4 peak that large matrices reach.
    fp4_gemm_flops: float = 0.425
    # The kernel tables' rate for four-bit weights that are widened, in a running server.
    widening_bandwidth_scale: float = 1.03
    # Fractions of Hopper's bandwidth that vLLM reached before 0.11. The tables are of much later kernels.
    early_fp8_attention: float = 0.519
    early_four_bit: float = 0.484

    # Gamma shape of experts' popularity, where a token uses 1 in 32 of them. Smaller is less even.
    expert_evenness: float = 0.381
    # Experts' grouped matrices over one dense matrix.
    expert_bandwidth_scale: float = 0.954
    expert_flops_scale: float = 0.664
    # The same again for FP8 experts, whose kernels gain little from the narrower arithmetic.
    fp8_expert_flops_scale: float = 0.718
    # And for widened experts from Hopper on, whose kernels use Ampere's slower matrix instructions.
    widened_expert_flops_scale: float = 0.664
    # Times that a token's hidden state is read or written for each expert that it visits.
    expert_activation_passes: float = 9.71

    # All-reduce without NVLink: latency of one hop of the ring, and the rate of a link.
    pcie_hop_seconds: float = 9.85e-6
    pcie_bytes_per_second: float = 14.9e9
    # The rate falls as this power of the GPUs, which share host bridges and then cross sockets.
    pcie_contention: float = 1.54
    # The share of further pipeline stages that vLLM keeps busy.
    pipeline_fill: float = 0.083

    # CPU time of a step: scheduling, preparing inputs, handing out tokens.
    host_step_seconds: float = 1.38e-3
    host_sequence_seconds: float = 16e-6
    # The share of it that asynchronous scheduling fails to hide.
    host_exposed: float = 0.22
    # CPU time to launch one layer's kernels where no CUDA graph holds them: compiled, and eager.
    launch_layer_seconds: float = 457e-6
    eager_layer_seconds: float = 613e-6
    # Before a request reaches the scheduler: HTTP, then tokenizing.
    request_seconds: float = 7.84e-3
    tokenize_seconds: float = 3.27e-6


CALIBRATION = Calibration()
