"""The ways a simulated vLLM container fails, and what each leaves in its log.

The phrases that name a cause are the ones real vLLM, PyTorch and transformers print.
"""

import logging
from dataclasses import dataclass

from plimsoll.sizing.hardware.gpus import GIB, GPU, known_gpu

IMAGE_PULL = "image-pull"
NEVER_READY = "never-ready"
HOST_OOM = "host-oom"
KV_TOO_SMALL = "kv-too-small"
CUDA_OOM = "cuda-oom"
GATED = "gated"
GPU_BUSY = "gpu-busy"
NO_GPU = "no-gpu"
BAD_ARGUMENTS = "bad-arguments"
FOLLOWER_LOST = "follower-lost"
_INJECTABLE = (KV_TOO_SMALL, CUDA_OOM, IMAGE_PULL, GATED, HOST_OOM, GPU_BUSY, NO_GPU, NEVER_READY)

# Real logs put about this many lines of the API server's own traceback below the cause.
_FRAMES_BELOW_CAUSE = 40

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Failure:
    """`cause` is the log line that explains it; the kernel's OOM killer leaves none."""

    kind: str
    cause: str = ""

    @property
    def exit_code(self) -> int:
        """Of the container."""
        return 137 if self.kind == HOST_OOM else 1


def injected_kind(annotation: str | None, gpu: GPU | None, gpus: int) -> str | None:
    """The failure that `KIND[,gpu=NAME][,max-tp=N]` asks of a pod with `gpus` of this GPU, if any."""
    if not annotation:
        return None
    kind, *options = (part.strip() for part in annotation.split(","))
    applies = kind in _INJECTABLE
    understood = applies
    for name, _, value in (option.partition("=") for option in options):
        if name == "gpu" and (named := known_gpu(value)):
            names = {gpu.name, gpu.mig and gpu.mig.parent} if gpu else set()  # a GPU's name covers its slices
            applies &= named.name in names
        elif name == "max-tp" and value.isdecimal():
            applies &= gpus <= int(value)
        else:
            understood = False
    if not understood:
        kinds = "|".join(_INJECTABLE)
        _logger.warning("ignoring the failure %r: write %s[,gpu=NAME][,max-tp=N]", annotation, kinds)
    return kind if understood and applies else None


def kv_too_small(max_context: int, needed_bytes: float, available_bytes: float) -> Failure:
    """The weights load, but leave no room for one request of the full context."""
    if available_bytes <= 0:
        cause = "No available memory for the cache blocks. Try increasing `gpu_memory_utilization`."
    else:
        cause = (
            f"To serve at least one request with the model's max seq len ({max_context}), "
            f"({needed_bytes / GIB:.2f} GiB KV cache is needed, which is larger than the available KV cache "
            f"memory ({available_bytes / GIB:.2f} GiB)."
        )
    return Failure(KV_TOO_SMALL, f"ValueError: {cause}")


def failure_of(kind: str, model: str, gpu: GPU | None) -> Failure:
    """A failure of this kind, with stand-in figures."""
    total_gib = (gpu.memory_bytes if gpu else 0) / GIB
    if kind == KV_TOO_SMALL:
        return kv_too_small(8192, 2.5 * GIB, 1.2 * GIB)
    causes = {
        CUDA_OOM: (
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 896.00 MiB. "
            f"GPU 0 has a total capacity of {total_gib:.2f} GiB of which 312.00 MiB is free."
        ),
        GPU_BUSY: (
            f"ValueError: Free memory on device cuda:0 ({total_gib / 4:.2f}/{total_gib:.2f} GiB) on startup "
            f"is less than desired GPU memory utilization (0.9, {total_gib * 0.9:.2f} GiB). Decrease GPU "
            "memory utilization or reduce GPU memory used by other processes."
        ),
        NO_GPU: "RuntimeError: Failed to infer device type, please set the environment variable",
        FOLLOWER_LOST: "RuntimeError: Connection closed by peer: a node of this group has gone.",
        GATED: (
            "OSError: You are trying to access a gated repo.\n"
            f"401 Client Error. Access to model {model} is restricted."
        ),
    }
    return Failure(kind, causes.get(kind, ""))


def crash_log(failure: Failure) -> list[str]:
    """The end of the log. An engine failure ends in lines that only say to look further up."""
    if not failure.cause:
        return []
    server, engine = "(APIServer pid=1)", "(EngineCore pid=212) ERROR"
    if failure.kind in (GATED, NO_GPU, BAD_ARGUMENTS, FOLLOWER_LOST):  # not failures of the engine's start
        return [f"{server} {line}" for line in (*_traceback(8), *failure.cause.splitlines())]
    last = (
        "RuntimeError: Engine core initialization failed. See root cause above. "
        "Failed core proc(s): {'EngineCore': 1}"
    )
    return [
        *(f"{engine} {line}" for line in ("EngineCore failed to start.", *_traceback(12), failure.cause)),
        *(f"{server} {line}" for line in (*_traceback(_FRAMES_BELOW_CAUSE), last)),
    ]


def _traceback(frames: int) -> list[str]:
    lines = ["Traceback (most recent call last):"]
    for depth in range(frames):
        lines += [f'  File "<simulated>", line {depth + 1}, in frame_{depth}', f"    frame_{depth + 1}()"]
    return lines
