"""One `plimsoll estimate`: from its options to its answer, as JSON."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from plimsoll.api.deployment import MOST_EDGE_PIXELS
from plimsoll.api.units import parse_count, parse_duration_seconds, significant
from plimsoll.arguments import parse_option
from plimsoll.errors import PlimsollError
from plimsoll.explanation.conversions import image_load
from plimsoll.messages.cautions import cautions
from plimsoll.messages.figures import gib
from plimsoll.messages.images import fewer_image_tokens, image_cautions, images_in_length, why_refused
from plimsoll.messages.plan import memory_plan, predicted_times
from plimsoll.messages.rejections import rejection_words
from plimsoll.models.own_token import resolve_with_own_token
from plimsoll.models.sources import ModelQuery, shape_from_file
from plimsoll.planning.correction import Correction
from plimsoll.planning.engine_settings import unset_engine, with_settings
from plimsoll.planning.margin import margin_of
from plimsoll.sizing.architecture.model import ModelShape, with_weight_dtype
from plimsoll.sizing.hardware.gpus import GIB, GPU, find_gpu
from plimsoll.sizing.images import with_image_tokens
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.estimate import Memory, estimate_memory
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Replica
from plimsoll.sizing.speed.serving import Prediction, predict
from plimsoll.sizing.traffic import SLO, Images, Load, RequestClass
from plimsoll.sizing.trust import extrapolations
from plimsoll.vllm.engine_args import engine_with_flags, replica_from_flags
from plimsoll.vllm.flags import read_flags, split_args
from plimsoll.vllm.releases import parse_version
from plimsoll.workload.request import DEFAULT_CONTEXT_CAP

Answer = dict[str, Any]

_SLOWEST_NETWORK_GBIT = 0.001
_COUNT_FLAGS = {"tp": "-tp", "pp": "-pp", "nodes": "--nnodes", "max_context": "--max-model-len"}
_PERCENTILES = (50, 90, 95, 99)
_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class Question:
    """The command's options, as typed."""

    model: str
    gpu: str
    tp: str | None = None
    pp: str | None = None
    nodes: str | None = None
    network_gbit: float | None = None
    weights: str | None = None
    kv_cache: str | None = None
    max_context: str | None = None
    vllm_version: str | None = None
    engine_args: str = ""
    input_tokens: str | None = None
    output_tokens: str = "250"
    spread_percent: float = 0.0
    shared_prefix_percent: float = 0.0
    images: str | None = None
    concurrency: str | None = None
    rate: float | None = None
    ttft: str | None = None
    tpot: str | None = None
    latency: str | None = None
    percentile: int = 95

    def read(self, option: str, parse: Callable[[str], _Value]) -> _Value | None:
        """An option's value if it was given. An error names the option."""
        text = getattr(self, option)
        return None if text is None else parse_option(f"--{option.replace('_', '-')}", text, parse)


def answer(question: Question) -> Answer:
    """Memory and, if the replica would start, its speed under the load and the most that it can carry."""
    load, slo, model = _load(question), _slo(question), _model(question.model)
    requests = _requests(question, model)
    replica = _replica(question, model, requests)
    memory, mix = estimate_memory(replica), (requests,)
    unlike_runs = extrapolations(replica, mix)
    error = Correction().error(replica, mix, load.kind)
    found: Answer = {
        "model": question.model,
        **_replica_json(replica),
        "traffic": {
            "inputTokens": requests.input_tokens,
            "outputTokens": requests.output_tokens,
            **({"images": images.to_object()} if (images := image_load(requests, replica)) else {}),
            "requestsPerSecond" if load.kind == "rate" else "concurrency": load.amount,
        },
        "problem": rejection_words(illegal)
        if (illegal := why_illegal(replica))
        else _why_no_room(replica, memory),
        "warnings": [
            *cautions(replica),
            *image_cautions(replica, mix, "--images"),
            *_warm_up_warning(replica, memory),
        ],
        "memory": None if memory.outcome == "invalid_tp" else _memory_json(memory),
        "predicted": None,
        "capacity": None,
        "confidence": {
            "typicalErrorPercent": round(100 * error.typical),
            "p90ErrorPercent": round(100 * error.p90),
            "timeFactorLow": error.fast.time,
            "timeFactorHigh": error.slow.time,
            "speedExtrapolations": list(unlike_runs),
            "memoryExtrapolations": list(memory.extrapolations),
        },
    }
    if not found["problem"]:
        margin = margin_of(Correction(), replica, mix, slo, load.kind, 0.0)
        most, unit = margin.expected, "requestsPerSecond" if load.kind == "rate" else "concurrency"
        found["predicted"] = _prediction_json(predict(replica, mix, load, percentile=slo.percentile), slo)
        for name, end in (("low", error.fast), ("high", error.slow)):
            at_end = Correction().scaled(end).predict(replica, mix, load, slo.percentile)
            found["predicted"][name] = predicted_times(at_end).to_object()
        found["capacity"] = {
            unit: significant(most.load),
            "ifSlow": {unit: significant(margin.if_slow.load), "limitedBy": margin.if_slow.limit},
            "limitedBy": most.limit,
            "coversLoad": load.amount <= most.load,
            "predicted": _prediction_json(most.prediction, slo),
        }
    return found


def _model(name: str) -> ModelShape:
    if name.endswith(".json") or name.startswith((".", "/")) or os.path.exists(name):  # noqa: PTH110
        return shape_from_file(Path(name))
    return resolve_with_own_token(ModelQuery(name)).shape


def _load(question: Question) -> Load:
    if question.rate is None:
        return Load("concurrency", question.read("concurrency", parse_count) or 8)
    if question.concurrency is not None:
        raise PlimsollError("--concurrency and --rate are two kinds of load: give one of them")
    if not 0 < question.rate < math.inf:
        raise PlimsollError(f"--rate is {question.rate:g}: give requests a second, above 0")
    return Load("rate", question.rate)


def _slo(question: Question) -> SLO:
    if question.percentile not in _PERCENTILES:
        raise PlimsollError(f"--percentile is {question.percentile}: use 50, 90, 95 or 99")
    ttft, tpot, latency = (
        question.read(name, parse_duration_seconds) for name in ("ttft", "tpot", "latency")
    )
    return SLO(ttft, tpot, latency, question.percentile)


def _requests(question: Question, model: ModelShape) -> RequestClass:
    shares = {"spread": question.spread_percent, "shared-prefix": question.shared_prefix_percent}
    for name, percent in shares.items():
        if not 0 <= percent < 100:
            raise PlimsollError(f"--{name}-percent is {percent:g}: give a number from 0 to 99")
    output_tokens = question.read("output_tokens", parse_count) or 1
    text = RequestClass(
        question.read("input_tokens", parse_count) or min(1000, model.max_context // 2),
        output_tokens if model.task == "generate" else 0,
        spread=question.spread_percent / 100,
        shared_prefix=question.shared_prefix_percent / 100,
    )
    if (images := question.read("images", _parse_images)) is None:
        return text
    flags = read_flags(question.read("engine_args", split_args) or [])
    engine = engine_with_flags(unset_engine(model.max_context, DEFAULT_VLLM_VERSION), flags)
    if why := why_refused(images, model, engine):
        raise PlimsollError(f"--images: {why}")
    return with_image_tokens((replace(text, images=images),), model, engine.media)[0]


def _parse_images(text: str) -> Images:
    found = re.fullmatch(r"(?:([0-9]{1,6})[:x])?([0-9]{1,6})x([0-9]{1,6})", text.strip().lower())
    figures = [int(each) for each in found.groups("1")] if found else [0]
    if not all(0 < each <= MOST_EDGE_PIXELS for each in figures):
        raise PlimsollError(
            f"{text!r:.40} is not a count and a size in pixels: write 1024x768, or 2:1024x768"
        )
    return Images(*figures)


def _gpu(question: Question) -> GPU:
    gpu, gbit = find_gpu(question.gpu), question.network_gbit
    if gbit is None:
        return gpu
    if not _SLOWEST_NETWORK_GBIT <= gbit < math.inf:
        raise PlimsollError(f"--network-gbit is {gbit:g}: give a node's gigabits a second, such as 100")
    return replace(gpu, network_bytes_per_second=gbit * 1e9 / 8)


def _replica(question: Question, model: ModelShape, requests: RequestClass) -> Replica:
    gpu = _gpu(question)
    version = question.read("vllm_version", parse_version) or DEFAULT_VLLM_VERSION
    shape = question.read("weights", lambda dtype: with_weight_dtype(model, dtype.lower())) or model
    longest = math.ceil(requests.longest_tokens)
    # The last mention of a flag wins: our default, then the engine's arguments, then our options.
    args = ["--max-model-len", str(min(shape.max_context, max(DEFAULT_CONTEXT_CAP, longest)))]
    args += question.read("engine_args", split_args) or []
    for option, flag in _COUNT_FLAGS.items():
        if count := question.read(option, parse_count):
            args += [flag, str(count)]
    flags = read_flags(args)
    replica = replica_from_flags(shape, gpu, flags, version)
    if longest > replica.engine.max_context:
        raise PlimsollError(
            f"the longest request has {longest:,} tokens{images_in_length(requests)}, and the context holds"
            f" {replica.engine.max_context:,}: shorten the requests{fewer_image_tokens(requests)}"
            " or raise --max-context"
        )
    if question.kv_cache is not None:
        if question.kv_cache.lower() not in ("bf16", "fp16", "fp8"):
            raise PlimsollError(f"--kv-cache is {question.kv_cache!r}: use bf16 or fp8")
        replica = replace(replica, kv_dtype="fp8" if question.kv_cache.lower() == "fp8" else "bf16")
    as_planned = unset_engine(replica.engine.max_context, version)
    return with_settings(replace(replica, engine=engine_with_flags(as_planned, flags)))


def _why_no_room(replica: Replica, memory: Memory) -> str | None:
    more = "take a larger slice" if replica.gpu.mig else "raise --tp or --pp"
    if memory.outcome == "oom":
        return (
            f"weights and overheads need {gib(memory.budget_bytes - memory.kv_cache_bytes)} a GPU, and vLLM"
            f" may use {gib(memory.budget_bytes)}: {more}, lower --weights, or take a larger GPU"
        )
    if memory.outcome == "kv_too_small":
        return (
            f"{gib(memory.kv_cache_bytes)} is left for the KV cache, and starting safely with a context of"
            f" {replica.engine.max_context:,} and {replica.engine.max_num_seqs:,} sequences takes"
            f" {gib(memory.needed_kv_cache_bytes)}: lower --max-context or --max-num-seqs, or {more}"
        )
    return None


def _warm_up_warning(replica: Replica, memory: Memory) -> list[str]:
    if memory.outcome != "started" or not memory.warmup_risk:
        return []
    sequences = replica.engine.max_num_seqs
    return [f"warming up with {sequences:,} sequences may run out of memory: lower vLLM's --max-num-seqs"]


def _replica_json(replica: Replica) -> Answer:
    engine = replica.engine
    return {
        "gpu": replica.gpu.name,
        "tensorParallel": replica.tensor_parallel,
        "pipelineParallel": replica.pipeline_parallel,
        "dataParallel": replica.data_parallel,
        "nodes": replica.nodes,
        "weights": replica.model.weight_dtype,
        "kvCache": replica.kv_dtype,
        "maxContext": engine.max_context,
        "maxNumSeqs": engine.max_num_seqs,
        "maxNumBatchedTokens": engine.max_num_batched_tokens,
        "gpuMemoryUtilization": engine.gpu_memory_utilization,
        "vllmVersion": ".".join(map(str, engine.version)),
    }


def _memory_json(memory: Memory) -> Answer:
    plan = memory_plan(memory)
    return {
        "outcome": memory.outcome,
        **plan.to_object(),
        "kvCacheGiB": max(0.0, plan.kv_cache_gib),
        "uncertaintyGiB": round(memory.uncertainty_bytes / GIB, 2),
    }


def _prediction_json(prediction: Prediction, slo: SLO) -> Answer:
    found: Answer = {"percentile": slo.percentile}
    for field, value in asdict(prediction).items():
        first, *rest = field.replace("_seconds", "_ms").split("_")
        if not isinstance(value, bool | str):
            value = significant(value * 1000 if field.endswith("_seconds") else value)
        found[first + "".join(word.title() for word in rest)] = value
    return found
