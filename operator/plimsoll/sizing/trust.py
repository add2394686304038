"""How far a speed estimate can be trusted. docs/accuracy.md has the runs behind these figures."""

from enum import Enum, auto
from typing import NamedTuple

from plimsoll.sizing.architecture.layers import Attention, LatentAttention
from plimsoll.sizing.hardware.gpus import GPU, GPUS
from plimsoll.sizing.replica import Replica
from plimsoll.sizing.speed.links import ASSUMED_NETWORK_BYTES_PER_SECOND
from plimsoll.sizing.traffic import LoadKind, Mix


class Evidence(Enum):
    """How near a case is to what has been measured."""

    OWN = auto()  # this model and layout were, by a benchmark or on live traffic
    MANY_RUNS = auto()
    FEW_RUNS = auto()
    NO_RUNS = auto()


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
# The first and the last range are assumed, and the last quotes the errors of the nearest runs.
TIME_ERRORS = {
    Evidence.OWN: TimeError(0.04, 0.2, 0.95, 1.05),
    Evidence.MANY_RUNS: TimeError(0.07, 0.19, 0.88, 1.14),
    Evidence.FEW_RUNS: TimeError(0.11, 0.29, 0.82, 1.22),
    Evidence.NO_RUNS: TimeError(0.11, 0.29, 0.7, 1.4),
}
# How much further TTFT strays, at the fast and the slow end. A closed loop's requests may come in waves.
TTFT_SKEWS: dict[LoadKind, tuple[float, float]] = {"concurrency": (0.89, 1.85), "rate": (0.75, 1.28)}

UNMEASURED_NODES = "multi-node memory estimates are not checked against measurements"
UNMEASURED_MIG = "MIG estimates are not checked against measurements"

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
    if _with_no_runs(replica, mix):
        return Evidence.NO_RUNS
    return Evidence.FEW_RUNS if _with_few_runs(replica, mix) else Evidence.MANY_RUNS


def speed_error(evidence: Evidence, kind: LoadKind) -> SpeedError:
    """A measurement corrects TTFT by itself, which leaves it no further off than the rest."""
    typical, p90, fast, slow = TIME_ERRORS[evidence]
    fast_skew, slow_skew = (1.0, 1.0) if evidence is Evidence.OWN else TTFT_SKEWS[kind]
    return SpeedError(typical, p90, Factors(fast, fast * fast_skew), Factors(slow, slow * slow_skew))


def extrapolations(replica: Replica, mix: Mix) -> tuple[str, ...]:
    """Why this case is unlike the measured runs, in short phrases. Empty when it is like them."""
    return (*_with_few_runs(replica, mix), *_with_no_runs(replica, mix))


def _catalogue_name(gpu: GPU) -> str:
    """Empty for a GPU that only borrows a name."""
    listed = GPUS.get(gpu.name)
    return gpu.name if listed and listed.bandwidth_bytes_per_second == gpu.bandwidth_bytes_per_second else ""


def _with_few_runs(replica: Replica, mix: Mix) -> list[str]:
    gpu, model = replica.gpu, replica.model
    attentions = [group.attention for group in model.groups]
    gbit = ASSUMED_NETWORK_BYTES_PER_SECOND * 8 / 1e9
    reasons = {
        "few measured runs across nodes": replica.nodes > 1,
        f"the network's speed is not stated, so {gbit:g} Gbit/s is assumed": (
            replica.nodes > 1 and not gpu.network_bytes_per_second
        ),
        f"few measured runs on {gpu.name}": _catalogue_name(gpu) in _FEW_RUNS,
        "all-reduce over PCIe depends on the node's wiring": (
            replica.expert_gpus > 1 and not gpu.nvlink_bytes_per_second
        ),
        "few measured runs with pipeline stages": replica.pipeline_parallel > 1,
        "few measured runs of a model this small": model.parameters < _FEWEST_PARAMETERS,
        "few measured runs with recurrent layers": any(group.recurrent for group in model.groups),
        "few measured runs with latent attention": any(isinstance(a, LatentAttention) for a in attentions),
        "few measured runs with chunked attention": any(
            isinstance(a, Attention) and a.chunk for a in attentions
        ),
        "few measured runs in eager mode": replica.engine.enforce_eager,
        "few measured runs with requests above 10,000 tokens": any(
            each.input_tokens + each.output_tokens > _LONGEST_REQUEST_TOKENS for each in mix
        ),
    }
    return [reason for reason, applies in reasons.items() if applies]


def _with_no_runs(replica: Replica, mix: Mix) -> list[str]:
    gpu, model, engine = replica.gpu, replica.model, replica.engine
    name, dtype = _catalogue_name(gpu), model.weight_dtype
    reasons = {
        UNMEASURED_MIG: gpu.mig,
        f"no measured runs on {gpu.name}": not gpu.mig and name not in (*_WELL_MEASURED, *_FEW_RUNS),
        f"no measured runs of {dtype} weights on {name}": dtype not in _WELL_MEASURED.get(name, (dtype,)),
        "no measured runs above TP8": replica.tensor_parallel > _LARGEST_TENSOR_PARALLEL,
        "the architecture is unknown, so its layout is guessed": not model.understood,
        "no measured runs of embedding or scoring": model.task != "generate",
        "no measured runs with data-parallel attention": replica.data_parallel > 1,
        "no measured runs with decode context parallelism": engine.context_parallel > 1,
        "no measured runs with images": any(each.images for each in mix),
        "no measured runs with LoRA adapters": engine.lora,
        "speculative decoding's acceptance rate is assumed": engine.speculation,
        "no measured runs with a shared prefix": engine.prefix_caching and any(c.shared_prefix for c in mix),
    }
    return [reason for reason, applies in reasons.items() if applies]
