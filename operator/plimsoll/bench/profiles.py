"""Turns stored runs into a PerformanceProfile. No I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from statistics import fmean
from typing import TypeVar

from plimsoll.api.base import DNS_NAME_PATTERN, Object
from plimsoll.api.names import API_VERSION
from plimsoll.api.profile import PerformanceProfileSpec
from plimsoll.api.units import significant
from plimsoll.api.validation import parse_spec
from plimsoll.bench.differences import IN_STEP
from plimsoll.bench.result import RequestKind
from plimsoll.bench.stored import NOTABLE_ERROR_SHARE, Measurement, Run
from plimsoll.bench.vllm_result import SEEDED_PROMPTS
from plimsoll.errors import PlimsollError
from plimsoll.sizing.hardware.gpus import known_gpu
from plimsoll.vllm.flags import count_flag, read_flags

_T = TypeVar("_T")

_MOST_STAGES = 64  # the resource's limit
_LEAST_REQUESTS = 3
_STRAY_PREFIX_HIT_PERCENT = 10  # a chat template alone gives a few
_RELEASE = re.compile(r"v?(\d{1,4}\.\d{1,4}(?:\.\d{1,4})?)")


@dataclass(frozen=True, slots=True)
class Stated:
    """What the user says of the server. None leaves it to the runs."""

    model: str | None = None
    gpu: str | None = None
    tensor_parallel: int | None = None
    pipeline_parallel: int = 1
    weights: str | None = None
    kv_cache: str | None = None
    vllm_version: str | None = None
    replicas: int | None = None
    engine_args: tuple[str, ...] = ()
    nodes: int | None = None


@dataclass(frozen=True, slots=True)
class Draft:
    """A profile not yet checked against physics, and what was assumed or left out for it."""

    spec: PerformanceProfileSpec
    notes: tuple[str, ...]


def draft_profile(runs: Sequence[Run], stated: Stated) -> Draft:
    """Raises PlimsollError, naming the options, for what neither the runs nor the user say."""
    if stated.vllm_version and not _release(stated.vllm_version):
        raise PlimsollError(f"--vllm-version {stated.vllm_version!r} is not a release: write it like 0.35.0")
    seen = [run.environment for run in runs]
    model = stated.model or _agreed("models", (run.model for run in runs))
    gpu = _settled("--gpu", _gpu(stated.gpu), (_gpu(each.gpu) for each in seen if each.hardware_verified))
    gpu = gpu or _agreed("GPUs", (_gpu(each.gpu) for each in seen))
    version = _settled(
        "--vllm-version", _release(stated.vllm_version), (_release(e.vllm_version) for e in seen)
    )
    kv_cache = _kv_cache(stated.kv_cache, _agreed("KV cache types", (each.kv_cache for each in seen)))
    replicas = _replicas(runs, stated)
    tensor_parallel = _tensor_parallel(runs, stated)
    wanted = {"--gpu": gpu, "--tp": tensor_parallel, "--replicas": replicas}
    if missing := [option for option, value in wanted.items() if value is None]:
        raise PlimsollError(f"the result does not say all that a profile needs: give {' and '.join(missing)}")
    nodes = _nodes(runs, stated, tensor_parallel or 1, replicas or 1)
    stages, notes = _stages(runs, replicas or 1, stated.pipeline_parallel > 1)
    is_verified = all(each.hardware_verified for each in seen)
    latest = max((run.started_at for run in runs if run.started_at), default=None)
    spec = {
        "model": model,
        "gpu": gpu,
        "tensorParallel": tensor_parallel,
        "pipelineParallel": stated.pipeline_parallel,
        "nodes": nodes,
        "weights": stated.weights,
        "kvCache": kv_cache,
        "vllmVersion": version,
        "engineArgs": list(stated.engine_args) or None,
        "driverVersion": ", ".join(sorted({e.driver_version for e in seen if e.driver_version})) or None,
        "hardwareVerified": is_verified,
        "measuredAt": latest and latest.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "stages": stages,
    }
    doubts = {
        "assuming the weights as stored: give --weights if vLLM quantized them": not stated.weights,
        "assuming a native KV cache: give --kv-cache if vLLM ran with --kv-cache-dtype": not kv_cache,
        "the vLLM release is unknown, so this profile will still be used after an upgrade: give "
        "--vllm-version": not version,
        "the hardware is unverified, and plans will say so": not is_verified,
        f"DCGM showed one of the {nodes} nodes: the others are assumed to have the same GPUs": (
            is_verified and (nodes or 1) > 1
        ),
        SEEDED_PROMPTS: any(run.tool == "vllm bench serve" for run in runs),
        "the server decoded speculatively: use this only for deployments that do the same": any(
            run.speculative for run in runs
        ),
    }
    notes += [doubt for doubt, holds in doubts.items() if holds]
    return Draft(parse_spec(PerformanceProfileSpec, spec), tuple(notes))


def profile_object(spec: PerformanceProfileSpec, name: str | None, namespace: str | None) -> Object:
    """The resource. Its default name tells one layout from another."""
    if name is None:
        layout = [
            spec.gpu[:30],
            f"tp{spec.tensor_parallel}",
            f"pp{spec.pipeline_parallel}" * (spec.pipeline_parallel > 1),
            spec.weights * (spec.weights != "native"),
            f"kv-{spec.kv_cache}" * (spec.kv_cache != "native"),
        ]
        words = "-".join([spec.model.rstrip("/").rpartition("/")[2][:100], *layout])
        name = re.sub(r"[^a-z0-9]+", "-", words.lower()).strip("-")
    if len(name) > 253 or not re.fullmatch(DNS_NAME_PATTERN, name):
        raise PlimsollError(
            f"--name {name!r} is not a valid Kubernetes name: use lower case, digits and dashes"
        )
    return {
        "apiVersion": API_VERSION,
        "kind": "PerformanceProfile",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        "spec": spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True),
    }


def _agreed(what: str, values: Iterable[_T | None]) -> _T | None:
    known = list(dict.fromkeys(value for value in values if value is not None))
    if len(known) > 1:
        raise PlimsollError(
            f"the results differ in their {what} ({known[0]}, {known[1]}): make a profile of each"
        )
    return known[0] if known else None


def _settled(option: str, stated: _T | None, recorded: Iterable[_T | None]) -> _T | None:
    """What the server said of itself is not overruled."""
    seen = _agreed(option, recorded)
    if stated is not None and seen is not None and stated != seen:
        raise PlimsollError(f"{option} says {stated}, but the run recorded {seen}: leave {option} out")
    return stated if seen is None else seen


def _gpu(name: str | None) -> str | None:
    return known.name if name and (known := known_gpu(name)) else name


def _release(version: str | None) -> str | None:
    """0.11.1 of 0.11.1rc2.dev5+cu129."""
    match = _RELEASE.match(version or "")
    return match and match[1] + ".0" * (match[1].count(".") == 1)


def _kv_cache(stated: str | None, recorded: str | None) -> str | None:
    # vLLM's `auto` is the model's own type, which the user may know better.
    return stated or recorded if recorded == "native" else _settled("--kv-cache", stated, [recorded])


def _replicas(runs: Sequence[Run], stated: Stated) -> int | None:
    least = max(run.environment.replicas or 1 for run in runs)
    if stated.replicas and stated.replicas < least:
        raise PlimsollError(f"--replicas says {stated.replicas}, but at least {least} answered: correct it")
    return stated.replicas or (1 if least == 1 else None)


def _tensor_parallel(runs: Sequence[Run], stated: Stated) -> int | None:
    recorded = _agreed("--tp", (run.environment.tensor_parallel for run in runs))
    gpus = _agreed("GPU counts", (run.environment.gpus for run in runs))
    # Several GPUs may be one replica's, or those of data-parallel engines.
    return stated.tensor_parallel or recorded or (1 if gpus == 1 else None)


def _nodes(runs: Sequence[Run], stated: Stated, tensor_parallel: int, replicas: int) -> int | None:
    """Raises PlimsollError if the layout is at odds with the GPUs that were seen."""
    flags = read_flags(stated.engine_args)
    engines = count_flag(flags, "data-parallel-size", 1) if flags.get("enable-expert-parallel") else 1
    of_one = (
        tensor_parallel * stated.pipeline_parallel * engines
    )  # engines that share experts are one replica
    gpus = _agreed("GPU counts", (run.environment.gpus for run in runs))
    if stated.nodes and of_one % stated.nodes:
        raise PlimsollError(f"{stated.nodes} nodes cannot share {of_one} GPUs: correct --tp, --pp or --nodes")
    if not gpus:
        return stated.nodes
    # An exporter sees one node: one replica, all of them, or some whole stages of a pipeline.
    if stated.nodes:
        if gpus in (of_one // stated.nodes, of_one // stated.nodes * replicas):
            return stated.nodes
    elif gpus in (of_one, of_one * replicas):
        return None
    elif of_one % gpus == 0 and gpus % tensor_parallel == 0:
        return of_one // gpus
    raise PlimsollError(
        f"the run recorded {gpus} GPUs, but {replicas} × {of_one} are stated: "
        "correct --tp, --pp, --nodes or --replicas"
    )


def _stages(runs: Sequence[Run], replicas: int, is_pipeline: bool) -> tuple[list[Object], list[str]]:
    # Stages that wait for one another look like slow software to a run that does not know of them.
    not_the_gpu = ("max_num_seqs",) if is_pipeline else ("max_num_seqs", "software")
    kept, left_out, notes = [], [], []
    for run in runs:
        for stage in run.stages:
            where = f"{run.name} at {stage.load}"
            if flaw := next(_flaws(run, stage, replicas), None):
                left_out.append(f"left out {where}: {flaw}")
                notes.append(left_out[-1])
                continue
            kept.append(_stage(run, stage, replicas))
            if _is_in_step(stage):
                notes.append(
                    f"took only the throughput of {where}, which sent its first requests together: "
                    f"{IN_STEP}. To correct those two as well, add a run at a Poisson rate"
                )
            if stage.evidence.throttled or stage.decayed:
                notes.append(f"{where} was throttled or slowed down, so healthy GPUs may do better")
            if stage.evidence.bottleneck in not_the_gpu:
                notes.append(
                    f"{where} was limited by {stage.evidence.bottleneck}, not the GPU: "
                    "give any flag that caused it with --engine-arg, or plans will blame the GPU"
                )
        if run.round_trip_ms is None:
            notes.append(f"{run.name} has no round trip, so its TTFT includes the network")
    if not kept:
        reasons = "; ".join(left_out) or "there is none"
        raise PlimsollError(f"no stage can be trusted ({reasons}): measure again")
    if len(kept) > _MOST_STAGES:
        notes.append(f"kept the {_MOST_STAGES} busiest of {len(kept)} stages")
        kept = sorted(kept, key=lambda each: each["outputTokensPerSecond"])[-_MOST_STAGES:]
    return kept, notes


def _flaws(run: Run, stage: Measurement, replicas: int) -> Iterator[str]:
    if stage.error_share > NOTABLE_ERROR_SHARE:
        yield f"{stage.failed:,} of its {stage.requests:,} requests ended in errors"
    if stage.client_limited:
        yield "the client was the limit, not the server"
    if stage.evidence.other_traffic:
        yield "the server had other traffic"
    if stage.requests < _LEAST_REQUESTS:
        yield f"it has fewer than {_LEAST_REQUESTS} requests"
    if not (stage.output_tokens_per_second and stage.mean_input_tokens and stage.mean_output_tokens):
        yield "the server did not count its tokens"
    if stage.irregular or not (stage.concurrency or stage.offered_requests_per_second):
        yield "its load was neither a fixed concurrency nor a Poisson rate"
    if stage.concurrency and stage.concurrency < replicas:
        yield "some replicas were idle"
    hits = stage.evidence.counters.get("prefixCacheHitPercent", 0)
    if hits > _STRAY_PREFIX_HIT_PERCENT + max((each.shared_prefix_percent for each in run.mix), default=0):
        yield f"{hits:.0f}% of its prompt tokens came from the prefix cache"


def _stage(run: Run, stage: Measurement, replicas: int) -> Object:
    def share(amount: float | None) -> float | None:
        return _rounded(amount and amount / replicas)

    times = {
        "ttftMeanMs": _rounded(stage.ttft_ms.get("mean", 0) - (run.round_trip_ms or 0)),
        "tpotMeanMs": _rounded(stage.tpot_ms.get("mean")),
    }
    return {
        "concurrency": share(stage.concurrency),
        "requestsPerSecond": None if stage.concurrency else share(stage.offered_requests_per_second),
        "requests": _requests(run.mix, stage),
        "requestCount": None if stage.steady else max(1, round(stage.requests / replicas)),
        "outputTokensPerSecond": share(stage.output_tokens_per_second),
        **({} if _is_in_step(stage) else times),
    }


def _is_in_step(stage: Measurement) -> bool:
    """Answers of varied lengths drift apart, and their mean is seldom a whole number."""
    return stage.began_together and float(stage.mean_output_tokens or 0).is_integer()


def _rounded(amount: float | None) -> float | None:
    return significant(amount, 5) if amount and amount > 0 else None


def _requests(mix: Sequence[RequestKind], stage: Measurement) -> list[Object]:
    """The mix that was asked for, scaled to the lengths that the server counted."""
    mix = mix or [RequestKind(input_tokens=1, output_tokens=1)]
    weights = [each.weight for each in mix]
    inputs = _scaled([each.input_tokens for each in mix], weights, stage.mean_input_tokens or 0)
    outputs = _scaled([each.output_tokens for each in mix], weights, stage.mean_output_tokens or 0)
    return [
        {
            "weight": each.weight if len(mix) > 1 else None,
            "inputTokens": input_tokens,
            "outputTokens": output_tokens,
            "spreadPercent": each.spread_percent or None,
            "sharedPrefixPercent": each.shared_prefix_percent or None,
        }
        for each, input_tokens, output_tokens in zip(mix, inputs, outputs, strict=True)
    ]


def _scaled(lengths: Sequence[int], weights: Sequence[float], mean: float) -> list[int]:
    asked = [max(1, each) for each in lengths]
    return [max(1, round(each * mean / fmean(asked, weights))) for each in asked]
