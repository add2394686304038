"""Corrects the estimate for one model, GPU and layout by what a benchmark measured."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from plimsoll.api.profile import PerformanceProfileSpec, ProfileStage
from plimsoll.errors import PlimsollError
from plimsoll.planning.correction import Correction, layout_key
from plimsoll.planning.engine_settings import CHOOSE, with_batch_limits
from plimsoll.planning.sizing import Layout, build_replica
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.hardware.gpus import GPU, find_gpu
from plimsoll.sizing.legality import needs_expert_parallel, why_illegal
from plimsoll.sizing.memory.estimate import estimate_memory
from plimsoll.sizing.rejection import BadProfile, Rejection
from plimsoll.sizing.replica import DEFAULT_VLLM_VERSION, Engine, Replica, Version
from plimsoll.sizing.speed.serving import Prediction, predict
from plimsoll.sizing.traffic import Load
from plimsoll.vllm.engine_args import data_parallel, engine_with_flags
from plimsoll.vllm.flags import read_flags
from plimsoll.vllm.releases import parse_version

SUSPECTED_SLIPS = (BadProfile.FAR_FROM_ESTIMATE, BadProfile.AT_ODDS_WITH_LOAD)  # unlikely, not impossible

_FACTOR_RANGE = (1 / 64, 64.0)
_KEEPS_UP = 0.9  # a replica that serves less of an offered rate than this is saturated
_QUEUEING = 0.1  # waiting requests for each that runs; beyond it TTFT says little about prefill
_MOST_FACTOR = 3.0  # a figure further than this from what is expected, either way, is taken for a slip
_OVERLOADED_TTFT_MS = 1000  # at the least, on a replica that serves a small part of what it is offered
_USUAL_GPUS_PER_NODE = 8


@dataclass(frozen=True)
class Profile:
    """A PerformanceProfile. Its spec's JSON stands in for it as a cache key."""

    name: str
    spec_json: str

    @classmethod
    def of(cls, name: str, spec: PerformanceProfileSpec) -> "Profile":
        """From a parsed spec."""
        return cls(name, spec.model_dump_json(by_alias=True, exclude_defaults=True))

    @property
    def spec(self) -> PerformanceProfileSpec:
        """The parsed spec."""
        return _parsed(self.spec_json)


@lru_cache(maxsize=1024)
def _parsed(spec_json: str) -> PerformanceProfileSpec:
    return PerformanceProfileSpec.model_validate_json(spec_json)


class Corrections(NamedTuple):
    """The corrections that apply to one deployment, and the profiles that make none, by name."""

    corrections: tuple[Correction, ...] = ()
    unused: tuple[tuple[str, Rejection], ...] = ()


def profiles_of(model_id: str, profiles: Iterable[Profile]) -> list[Profile]:
    """Those that measured this model, the latest last."""
    matching = (each for each in profiles if each.spec.model.lower() == model_id.lower())
    return sorted(matching, key=lambda each: (each.spec.measured_at or "", each.name))


def calibrate(
    profiles: Iterable[Profile], model: ModelShape, version: Version, gpus: Mapping[str, GPU]
) -> Corrections:
    """`profiles` are those of this model. `gpus` are the pools', since some are not in the catalogue."""
    corrections, unused = {}, []
    for profile in profiles:
        found = _correction(profile, model, gpus.get(profile.spec.gpu), version)
        if isinstance(found, Rejection):
            unused.append((profile.name, found))
        else:
            corrections[found.layout] = found
    return Corrections(tuple(corrections.values()), tuple(unused))


def check_profile(
    spec: PerformanceProfileSpec, model: ModelShape, gpu: GPU | None = None
) -> Correction | Rejection:
    """The correction that it would make on the vLLM that it measured, or why it would make none."""
    version = parse_version(spec.vllm_version) if spec.vllm_version else DEFAULT_VLLM_VERSION
    return _correction(Profile.of("", spec), model, gpu, version)


@lru_cache(maxsize=1024)
def _correction(
    profile: Profile, model: ModelShape, gpu: GPU | None, version: Version
) -> Correction | Rejection:
    spec = profile.spec
    try:
        if spec.vllm_version and parse_version(spec.vllm_version)[:2] != version[:2]:
            return Rejection(BadProfile.OTHER_VLLM, measured=spec.vllm_version, running=version)
        if model.task != "generate":
            return Rejection(BadProfile.NOT_GENERATING)
        replica = _measured_replica(spec, model, gpu or find_gpu(spec.gpu), version)
        return _why_it_cannot_have_run(replica) or _fitted(profile, replica)
    except PlimsollError as error:
        return Rejection(BadProfile.UNREADABLE, error=str(error))


def _fitted(profile: Profile, replica: Replica) -> Correction | Rejection:
    spec, fits, by_stage = profile.spec, [], {}
    for index, stage in enumerate(spec.stages):
        if isinstance(fit := _fit(replica, stage), Rejection):
            return fit
        if at_odds := _why_at_odds(index, stage):
            return at_odds
        if fit:
            fits.append((fit, stage.output_tokens_per_second))
            by_stage[index] = fit
    if not fits:
        return Rejection(BadProfile.NO_TIMES)

    def mean(factors: list[tuple[float, float]]) -> float:
        # Plans are made near capacity, so the busier stages count for more.
        return math.exp(fmean([math.log(each) for each, _ in factors], [weight for _, weight in factors]))

    time = mean([(fit.time, weight) for fit, weight in fits])

    def skewed(skews: list[tuple[float, float]]) -> float:
        return round(time * (mean(skews) if skews else 1.0), 3)

    correction = Correction(
        profile=profile.name,
        layout=layout_key(replica),
        time=round(time, 3),
        ttft=skewed([(fit.ttft_skew, weight) for fit, weight in fits if fit.ttft_skew]),
        tpot=skewed([(fit.tpot_skew, weight) for fit, weight in fits if fit.tpot_skew]),
        hardware_verified=spec.hardware_verified,
        vllm_known=bool(spec.vllm_version),
    )
    return _why_far_off(by_stage, correction) or correction


def _measured_replica(spec: PerformanceProfileSpec, model: ModelShape, gpu: GPU, version: Version) -> Replica:
    lengths = (each.longest_tokens for stage in spec.stages for each in stage.mix())
    context = min(model.max_context, math.ceil(max(lengths)))
    flags = read_flags(spec.engine_args)
    engine = engine_with_flags(Engine(context, CHOOSE, CHOOSE, version), flags)
    layout = Layout(
        spec.tensor_parallel,
        model.weight_dtype if spec.weights == "native" else spec.weights,
        model.kv_dtype if spec.kv_cache == "native" else spec.kv_cache,
    )
    replica = replace(
        build_replica(model, engine, gpu, layout),
        pipeline_parallel=spec.pipeline_parallel,
        data_parallel=data_parallel(flags, model),
        nodes=spec.nodes or _fewest_nodes(spec.tensor_parallel * spec.pipeline_parallel),
    )
    if "enable-expert-parallel" not in flags and needs_expert_parallel(replica):  # as a plan would run it
        replica = replace(replica, engine=replace(replica.engine, expert_parallel=True))
    return with_batch_limits(replica)


def _why_it_cannot_have_run(replica: Replica) -> Rejection | None:
    if illegal := why_illegal(replica):
        return Rejection(BadProfile.ILLEGAL, replica=replica, why=illegal)
    if estimate_memory(replica).max_concurrency < 1:
        return Rejection(BadProfile.DOES_NOT_FIT, replica=replica)
    return None


def _fewest_nodes(gpus: int) -> int:
    return next(
        nodes for nodes in range(math.ceil(gpus / _USUAL_GPUS_PER_NODE), gpus + 1) if gpus % nodes == 0
    )


class _Fit(NamedTuple):
    time: float  # measured over predicted
    ttft_skew: float | None  # what is left of each once `time` is applied
    tpot_skew: float | None
    time_field: str  # the stage's figure that `time` mostly follows from


def _fit(replica: Replica, stage: ProfileStage) -> _Fit | Rejection | None:
    mix, load, output_tokens = stage.mix(), stage.load(), _output_tokens(stage)

    def at(factor: float) -> Prediction:
        # A replica that is twice as slow behaves as a normal one does at twice the rate.
        offered = Load("rate", load.amount * factor) if load.kind == "rate" else load
        return predict(replica, mix, offered, requests=stage.request_count)

    if load.kind == "concurrency" or stage.output_tokens_per_second < _KEEPS_UP * load.amount * output_tokens:
        seen = at(_FACTOR_RANGE[1])
        factor = seen.output_tokens_per_second / stage.output_tokens_per_second
        time_field = "outputTokensPerSecond"
    elif latency_seconds := _latency_seconds(stage):
        low, high = _FACTOR_RANGE
        for _ in range(16):
            factor = math.sqrt(low * high)
            seen = at(factor)
            is_slower = seen.saturated or seen.latency_mean_seconds * factor > latency_seconds
            low, high = (low, factor) if is_slower else (factor, high)
        seen, factor, time_field = at(low), low, "tpotMeanMs"
    else:
        return None
    if impossible := _why_impossible(replica, stage, seen):
        return impossible
    is_queueing = seen.saturated or seen.waiting_requests > max(0.5, _QUEUEING * seen.running_requests)
    ttft, tpot = (
        (None if is_queueing else stage.ttft_mean_ms),
        (None if seen.saturated else stage.tpot_mean_ms),
    )
    return _Fit(
        factor,
        ttft and ttft / 1000 / (seen.ttft_mean_seconds * factor),
        tpot / 1000 / (seen.tpot_mean_seconds * factor) if tpot and seen.tpot_mean_seconds else None,
        time_field,
    )


def _output_tokens(stage: ProfileStage) -> float:
    mix = stage.mix()
    return fmean([each.output_tokens for each in mix], [each.weight for each in mix])


def _latency_seconds(stage: ProfileStage) -> float | None:
    if not (stage.ttft_mean_ms and stage.tpot_mean_ms):
        return None
    return (stage.ttft_mean_ms + stage.tpot_mean_ms * (_output_tokens(stage) - 1)) / 1000


def _why_far_off(by_stage: Mapping[int, _Fit], whole: Correction) -> Rejection | None:
    """Stage by stage, since a mean would hide one slip among sound figures."""
    # One real stage in fifty has a TTFT that far off, so it gets more rope while the whole is sound.
    most_ttft = _MOST_FACTOR * (2 if 1 / _MOST_FACTOR <= whole.ttft <= _MOST_FACTOR else 1)
    for index, fit in by_stage.items():
        for field, skew, most in (
            (fit.time_field, 1.0, _MOST_FACTOR),
            ("ttftMeanMs", fit.ttft_skew, most_ttft),
            ("tpotMeanMs", fit.tpot_skew, _MOST_FACTOR),
        ):
            if skew and not 1 / most <= (factor := fit.time * skew) <= most:
                return Rejection(
                    BadProfile.FAR_FROM_ESTIMATE, stage=index, field=field, factor=factor, most=most
                )
    return None


def _why_at_odds(index: int, stage: ProfileStage) -> Rejection | None:
    """A load ten times too high reads as a full replica, which the estimate alone may not show up."""
    stated, implied = stage.load().amount, stage.output_tokens_per_second / _output_tokens(stage)
    may_fall_short = stage.request_count is not None  # such a run ends with the server nearly idle
    if stage.requests_per_second:
        field = "requestsPerSecond"
        may_fall_short |= (stage.ttft_mean_ms or math.inf) >= _OVERLOADED_TTFT_MS
    elif latency_seconds := _latency_seconds(stage):
        field, implied = "concurrency", implied * latency_seconds  # Little's law
    else:
        return None
    if implied > stated * _MOST_FACTOR or (implied < stated / _MOST_FACTOR and not may_fall_short):
        return Rejection(
            BadProfile.AT_ODDS_WITH_LOAD, stage=index, field=field, stated=stated, implied=implied
        )
    return None


def _why_impossible(replica: Replica, stage: ProfileStage, seen: Prediction) -> Rejection | None:
    """The bytes and arithmetic of each token are known, whatever kernels did the work."""
    speedup = stage.output_tokens_per_second / seen.output_tokens_per_second
    usage = speedup * max(seen.bandwidth_usage, seen.compute_usage)
    if usage <= 1:
        return None
    by_bandwidth = seen.bandwidth_usage >= seen.compute_usage
    cause = BadProfile.BEATS_BANDWIDTH if by_bandwidth else BadProfile.BEATS_ARITHMETIC
    return Rejection(cause, tokens_per_second=stage.output_tokens_per_second, usage=usage, replica=replica)
