"""How far a speed estimate can be trusted. docs/accuracy.md has the runs behind these figures."""

from enum import Enum, auto
from typing import NamedTuple

from plimsoll.sizing.architecture.layers import Attention, LatentAttention
from plimsoll.sizing.hardware.gpus import GPUS
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.links import ASSUMED_NETWORK_BYTES_PER_SECOND
from plimsoll.sizing.traffic import LoadKind, Mix


class Evidence(Enum):
    """How near a case is to what has been measured."""

    OWN = auto()  # this model and layout were, by a benchmark or on live traffic
    LIKE_RUNS = auto()
    UNLIKE_IN_ONE_WAY = auto()
    UNLIKE_IN_SEVERAL = auto()


class TimeError(NamedTuple):
    """Of end-to-end latency. One run in ten is faster than `fast`, and one slower than `slow`."""

    typical: float  # the median error, as a fraction of the measured time
    p90: float
    fast: float  # measured over estimated
    slow: float


class Factors(NamedTuple):
    """Real times over estimated ones."""

    time: float  # of a whole request and of each token, and so of throughput
    ttft: float


class SpeedError(NamedTuple):
    """The error of one estimate, and the two ends of its range."""

    typical: float
    p90: float
    fast: Factors
    slow: Factors


# benchmarks/error_ranges.py prints both, from predictions with each run's lab left out of the fit.
TIME_ERRORS = {
    Evidence.OWN: TimeError(0.03, 0.08, 0.95, 1.05),
    Evidence.LIKE_RUNS: TimeError(0.09, 0.32, 0.8, 1.12),
    Evidence.UNLIKE_IN_ONE_WAY: TimeError(0.13, 0.40, 0.79, 1.4),
    Evidence.UNLIKE_IN_SEVERAL: TimeError(0.25, 0.55, 0.79, 1.7),
}
# How much further TTFT strays, at the fast and the slow end. A closed loop's requests may come in waves.
TTFT_SKEWS: dict[LoadKind, tuple[float, float]] = {"concurrency": (1.0, 1.6), "rate": (0.75, 1.0)}

UNMEASURED_NODES = "no measurement backs multi-node estimates of memory"
UNMEASURED_MIG = "no measurement backs MIG estimates"

# GPUs with a hundred runs or more, and the weight precisions that they ran.
_WELL_MEASURED = {
    "H100-SXM": ("bf16", "fp8", "mxfp4"),
    "H200-SXM": ("bf16", "fp8", "mxfp4"),
    "B200": ("bf16", "fp8", "mxfp4", "nvfp4"),
}
_FEW_RUNS = ("A100-80GB", "A100-80GB-PCIe", "H100-NVL", "L40S", "L4")
_LONGEST_REQUEST_TOKENS = 10_000
_FEWEST_PARAMETERS = 5e9
_LARGEST_TENSOR_PARALLEL = 8


def evidence_for(replica: Replica, mix: Mix) -> Evidence:
    """Of a case that has no measurement of its own."""
    by_count = (Evidence.LIKE_RUNS, Evidence.UNLIKE_IN_ONE_WAY, Evidence.UNLIKE_IN_SEVERAL)
    return by_count[min(len(extrapolations(replica, mix)), 2)]


def speed_error(evidence: Evidence, kind: LoadKind) -> SpeedError:
    """A measurement corrects TTFT by itself, which leaves it no further off than the rest."""
    typical, p90, fast, slow = TIME_ERRORS[evidence]
    fast_skew, slow_skew = (1.0, 1.0) if evidence is Evidence.OWN else TTFT_SKEWS[kind]
    return SpeedError(typical, p90, Factors(fast, fast * fast_skew), Factors(slow, slow * slow_skew))


def extrapolations(replica: Replica, mix: Mix) -> tuple[str, ...]:
    """Why this case is unlike the measured runs, in short phrases. Empty when it is like them."""
    return (*_of_hardware(replica), *_of_model(replica), *_of_settings(replica, mix))


def _of_hardware(replica: Replica) -> list[str]:
    gpu, dtype = replica.gpu, replica.model.weight_dtype
    listed = GPUS.get(gpu.name)
    name = gpu.name if listed and listed.bandwidth_bytes_per_second == gpu.bandwidth_bytes_per_second else ""
    found = []
    if replica.nodes > 1:
        found.append("few measured runs across nodes")
        if not gpu.network_bytes_per_second:
            gbit = ASSUMED_NETWORK_BYTES_PER_SECOND * 8 / 1e9
            found.append(f"the network's speed is not stated, so {gbit:g} Gbit/s is assumed")
    if gpu.mig:
        found.append(UNMEASURED_MIG)
    elif name not in _WELL_MEASURED:
        found.append(f"{'few' if name in _FEW_RUNS else 'no'} measured runs on {gpu.name}")
    elif dtype not in _WELL_MEASURED[name]:
        found.append(f"no measured runs of {dtype} weights on {name}")
    if replica.expert_gpus > 1 and not gpu.nvlink_bytes_per_second:
        found.append("all-reduce over PCIe depends on the node's wiring")
    if replica.tensor_parallel > _LARGEST_TENSOR_PARALLEL:
        found.append("no measured runs above TP8")
    if replica.pipeline_parallel > 1:
        found.append("few measured runs with pipeline stages")
    return found


def _of_model(replica: Replica) -> list[str]:
    model = replica.model
    attentions = [group.attention for group in model.groups]
    reasons = {
        "the architecture is unknown, so its layout is guessed": not model.understood,
        "no measured runs of embedding or scoring": model.task != "generate",
        "few measured runs of a model this small": model.parameters < _FEWEST_PARAMETERS,
        "few measured runs with recurrent layers": any(group.recurrent for group in model.groups),
        "few measured runs with latent attention": any(isinstance(a, LatentAttention) for a in attentions),
        "few measured runs with chunked attention": any(
            isinstance(a, Attention) and a.chunk for a in attentions
        ),
    }
    return [reason for reason, applies in reasons.items() if applies]


def _of_settings(replica: Replica, mix: Mix) -> list[str]:
    engine = replica.engine
    reasons = {
        "few measured runs in eager mode": engine.enforce_eager,
        "no measured runs with data-parallel attention": replica.data_parallel > 1,
        "no measured runs with decode context parallelism": engine.context_parallel > 1,
        "no measured runs with LoRA adapters": engine.lora,
        "speculative decoding's acceptance rate is assumed": engine.speculation,
        "no measured runs with a shared prefix": engine.prefix_caching and any(c.shared_prefix for c in mix),
        "few measured runs with requests above 10,000 tokens": any(
            each.input_tokens + each.output_tokens > _LONGEST_REQUEST_TOKENS for each in mix
        ),
    }
    return [reason for reason, applies in reasons.items() if applies]
