"""What vLLM runs with a catch."""

from plimsoll.sizing.legality import cuts_expert_blocks
from plimsoll.sizing.replica import Replica


def cautions(replica: Replica) -> tuple[str, ...]:
    """What the owner of a legal replica should know."""
    model, gpu = replica.model, replica.gpu
    dtypes = {format_.dtype for format_ in model.formats}
    found = []
    if "fp8" in dtypes and gpu.fp8_flops is None:
        found.append(
            f"the {gpu.name} has no FP8 arithmetic: FP8 weights save memory but no compute, "
            "and some models fail to load on it"
        )
    if replica.kv_dtype == "fp8" and gpu.fp8_flops is None:
        found.append(
            f"an FP8 KV cache on the {gpu.name} is converted in software, by a slower attention kernel"
        )
    if "nvfp4" in dtypes and gpu.compute_capability < 10:
        found.append(f"the {gpu.name} has no FP4 arithmetic: NVFP4 weights save memory but no compute")
    if cuts_expert_blocks(replica):
        found.append(
            f"TP {replica.tensor_parallel} cuts the experts' quantization blocks, which takes slower kernels"
        )
    if not model.understood:
        found.append(
            f"{model.family} is sized from the stated bytes; its speed and legal TP degrees are guesses"
        )
    return tuple(found)
