"""The constants that whole-server measurements decide. `benchmarks/fit_speed.py` prints their values."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Calibration:
    """What kernel tables cannot tell. None depends on a model's name or on who measured it."""

    # Small kernels between the large ones: norms, rotary embedding, activation, cache writes.
    layer_seconds: float = 16.9e-6
    # Routing, sorting and gathering in a layer of experts.
    routing_seconds: float = 25.2e-6
    # The same in the kernels for FP4 experts, which do most of it at once.
    fused_routing_seconds: float = 11e-6
    # For each expert on a GPU, where DeepGEMM pads its tokens to a tile however few they are.
    padded_expert_seconds: float = 2.87e-6
    # Attention in chunks is outside the CUDA graph, and its batch is cut up on the CPU.
    chunked_attention_seconds: float = 104e-6
    # Quantizing the input of a block-scaled FP8 matrix, which no other kernel absorbs.
    block_quantize_seconds: float = 3.4e-6
    # How much all floors grow from one token to a full tile of them.
    floor_growth: float = 0.385
    # Floors on Blackwell, whose kernels start while the one before them ends, over those timed alone.
    blackwell_floor_scale: float = 0.804
    # Times that a layer reads or writes a token's hidden state, which tensor parallelism does not split.
    activation_passes: float = 11.5
    # Sampling, in passes over a sequence's FP32 logits at peak bandwidth.
    logit_passes: float = 46.1
    # The same before vLLM 0.17, where top-p sorts them.
    sorting_logit_passes: float = 60.7
    # vLLM 0.31 over 0.19: the floors; and sampling, scans, speculation and the wait for the CPU.
    recent_floor_scale: float = 0.812
    recent_runner_scale: float = 0.903

    # Exponent that joins memory and compute time: 1 adds them, and infinity takes the larger.
    gemm_overlap: float = 1.87
    # Arithmetic in a running server over the same alone in a kernel benchmark.
    gemm_flops_scale: float = 0.835
    # Arithmetic on a PCIe card, which its power limits, over an SXM module's; each as a share of its peak.
    card_flops_scale: float = 0.815
    # Arithmetic on weights that are widened as they are read, over the same in BF16.
    widening_flops_scale: float = 0.791
    # Fraction of the FP4 peak that large matrices reach.
    fp4_gemm_flops: float = 0.422
    # Fractions of Hopper's bandwidth that vLLM reached before 0.11. The tables are of much later kernels.
    early_fp8_attention: float = 0.584
    early_four_bit: float = 0.518

    # Gamma shape of experts' popularity, where a token uses 1 in 32 of them. Smaller is less even.
    expert_evenness: float = 0.535
    # As gemm_overlap. Each expert's few tokens are padded to a tile, so less of their arithmetic is hidden.
    expert_overlap: float = 1.28
    # Experts' grouped matrices over one dense matrix.
    expert_flops_scale: float = 0.644
    # The same again for FP8 experts, whose kernels gain little from the narrower arithmetic.
    fp8_expert_flops_scale: float = 0.947
    # And for widened experts from Hopper on, whose kernels use Ampere's slower matrix instructions.
    widened_expert_flops_scale: float = 0.661
    # Times that a token's hidden state is read or written for each expert that it visits.
    expert_activation_passes: float = 9.98

    # All-reduce without NVLink: latency of one hop of the ring, and the rate of a PCIe 4 link.
    pcie_hop_seconds: float = 7.54e-6
    pcie_bytes_per_second: float = 17.2e9
    # The rate falls as this power of the GPUs, which share host bridges and then cross sockets.
    pcie_contention: float = 1.63
    # The share of further pipeline stages that prompts keep busy, where they can.
    pipeline_fill: float = 0.434

    # CPU time of a step: scheduling, preparing inputs, handing out tokens.
    host_step_seconds: float = 938e-6
    host_sequence_seconds: float = 25.9e-6
    # The share of it that asynchronous scheduling fails to hide.
    host_exposed: float = 0.271
    # CPU time to launch one layer's kernels where no CUDA graph holds them: compiled, and eager.
    launch_layer_seconds: float = 508e-6
    eager_layer_seconds: float = 609e-6
    # More for a recurrent layer in a step with a prompt, whose scan is a dozen kernels.
    launch_scan_seconds: float = 966e-6
    # What speculation adds to a step besides its drafter: preparing for it, and judging its tokens.
    speculation_seconds: float = 1.83e-3
    # Before a request reaches the scheduler: HTTP, then tokenizing.
    request_seconds: float = 8.22e-3
    tokenize_seconds: float = 2.92e-6


CALIBRATION = Calibration()
