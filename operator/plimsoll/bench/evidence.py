"""What vLLM's and DCGM's counters say about a stage. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median

from plimsoll.bench.result import Evidence
from plimsoll.bench.trace import Setting, Trace, fresh_gpu_samples, is_break, replicas_seen
from plimsoll.headroom.faults import SLOW_CLOCK_SHARE, THROTTLE_CAUSES, is_working
from plimsoll.headroom.hardware import DRAM_ACTIVE_CEILING, LINK_CEILING, TENSOR_ACTIVE_CEILING
from plimsoll.headroom.overload import BUSY_SUM, FULL_KV_CACHE_RATIO, NOTABLE_SHARE, SLACK_SUM
from plimsoll.headroom.readings import EngineSample, GPUReading
from plimsoll.sizing.hardware.gpus import known_gpu
from plimsoll.vllm.metrics import CounterName

QUEUED_PERCENT = 90.0  # of a stage's samples; a closed loop empties its queue now and then

_LEAST_SAMPLES = 3
_RAMP_SHARE = 0.1  # of a stage whose measured span is not given
_PINNED_SHARE = 0.8  # of samples at the very same batch size, which only a limit explains
_MISCOUNT_SHARE, _MISCOUNT_REQUESTS = 0.1, 3  # the two ends count a little apart
_ONE_OF_SEVERAL_SHARE = 0.6
_CLOCK_DROP_SHARE = 0.03
_WORDS = {"memory_bandwidth": "memory bandwidth", "compute": "tensor compute", "interconnect": "NVLink"}
_COUNTER_NAMES = {
    "memory_bandwidth": "memoryBandwidthPercent",
    "compute": "computePercent",
    "interconnect": "interconnectPercent",
}


def judge_stage(
    trace: Trace,
    setting: Setting,
    devices: frozenset[str],
    sent_requests: int | None = None,
    measured: tuple[float, float] | None = None,
) -> Evidence | None:
    """None when nothing was sampled. `measured` is the span without warm-up and drain."""
    if not trace.engines and not trace.gpus:
        return None
    steady = _steady(trace.engines, measured)
    readings = [
        [gpu for gpu in each.gpus if gpu.device in devices] for each in fresh_gpu_samples(trace, measured)
    ]
    readings = [each for each in readings if each]
    busy = _busy(readings)
    replicas = replicas_seen([*setting.before.engines, *trace.engines])
    # Counters of different processes cannot be subtracted.
    counted = trace.engines if not any(map(is_break, pairwise(trace.engines))) else []
    queued = 100 * fmean(each.waiting > 0 for each in steady) if len(steady) >= _LEAST_SAMPLES else None
    no_counters = _why_no_counters(trace, devices, readings)
    bottleneck, verdict = _verdict(queued, steady, _preempts(counted), busy, no_counters)
    throttling = list(_throttling(readings))
    strangers = _other_traffic(setting, counted, sent_requests)
    if queued is None and (failure := trace.failures.get("vllm")):
        verdict = f"cannot tell whether the queue stayed non-empty, as vLLM's metrics failed: {failure}"
    notes = [verdict, *throttling, strangers, *_identity_notes(trace, replicas, counted, sent_requests)]
    return Evidence(
        queue_non_empty_percent=None if queued is None else round(queued, 1),
        bottleneck=bottleneck,
        counters=_counters(steady, counted, busy, readings),
        notes=[note for note in notes if note],
        throttled=bool(throttling) or None,
        other_traffic=bool(strangers) or None,
    )


def _steady(samples: Sequence[EngineSample], measured: tuple[float, float] | None) -> list[EngineSample]:
    if not samples:
        return []
    first, last = samples[0].at_seconds, samples[-1].at_seconds
    start, end = measured or (first + _RAMP_SHARE * (last - first), last)
    return [each for each in samples if start <= each.at_seconds <= end]


def _busy(readings: Sequence[Sequence[GPUReading]]) -> dict[str, float]:
    """Each resource's use on the busiest GPU, as a share of what it can really reach."""
    gpu = known_gpu(readings[0][0].model_name or "") if readings else None
    ceilings = {
        "memory_bandwidth": ("dram_active", DRAM_ACTIVE_CEILING),
        "compute": ("tensor_active", TENSOR_ACTIVE_CEILING),
    }
    if gpu and gpu.nvlink_bytes_per_second and not readings[0][0].mig_instance:
        ceilings["interconnect"] = ("nvlink_bytes_per_second", gpu.nvlink_bytes_per_second * LINK_CEILING)
    busy = {}
    for resource, (name, ceiling) in ceilings.items():
        found = ([value for each in gpus if (value := getattr(each, name)) is not None] for gpus in readings)
        if highest := [max(values) for values in found if values]:
            busy[resource] = min(1.0, median(highest) / ceiling)
    return busy


def _why_no_counters(trace: Trace, devices: frozenset[str], readings: Sequence[object]) -> str:
    if not trace.gpus:
        failure = trace.failures.get("dcgm")
        return f"DCGM's metrics failed ({failure})" if failure else "there are no DCGM metrics"
    if not devices:
        return "DCGM shows no GPU that is this server's"
    if not readings:
        return "DCGM did not refresh often enough: run the stage for 90 s or more"
    return "DCGM lacks DCGM_FI_PROF_DRAM_ACTIVE or DCGM_FI_PROF_PIPE_TENSOR_ACTIVE"


def _verdict(
    queued: float | None,
    steady: Sequence[EngineSample],
    preempts: bool,
    busy: Mapping[str, float],
    no_counters: str,
) -> tuple[str | None, str]:
    if queued is None:
        return None, "cannot tell whether the queue stayed non-empty: too few samples of vLLM's metrics"
    if queued < QUEUED_PERCENT:
        return None, f"requests waited in only {queued:.0f}% of the samples, so the server may carry more"
    stayed = "the queue stayed non-empty"
    usage = [each.kv_cache_usage for each in steady if each.kv_cache_usage is not None]
    if usage and median(usage) >= 1 - FULL_KV_CACHE_RATIO:
        return "kv_cache", f"{stayed}, and the KV cache was at its limit ({median(usage):.0%} used)"
    if preempts:
        return "kv_cache", f"{stayed}, and the KV cache was at its limit: requests were preempted"
    shares = ", ".join(f"{_WORDS[name]} {share:.0%}" for name, share in busy.items()) + " of the reachable"
    # Prefill, decode and all-reduce take turns, so together they are at the limit before any one is.
    if sum(busy.values()) >= BUSY_SUM:
        busiest = max(busy, key=busy.__getitem__)
        return busiest, f"{stayed}, and the GPU was at its limit, most of all in {_WORDS[busiest]} ({shares})"
    batch = max(each.running for each in steady)
    if batch and fmean(each.running == batch for each in steady) >= _PINNED_SHARE:
        return "max_num_seqs", f"{stayed} while the batch stood at {batch:.0f}: check --max-num-seqs"
    if not {"memory_bandwidth", "compute"} <= busy.keys():
        return None, f"{stayed}, but cannot tell what ran out, as {no_counters}"
    if sum(busy.values()) < SLACK_SUM:
        return "software", (
            f"{stayed} and no counter was near its limit ({shares}), so the bottleneck is software: "
            "check the server's CPU, --enforce-eager and --max-num-batched-tokens. "
            "With pipeline stages this proves nothing, as they wait for one another"
        )
    return (
        None,
        f"{stayed}, but cannot tell slow kernels from software: no counter was at its limit ({shares})",
    )


def _grown(samples: Sequence[EngineSample], counter: CounterName) -> float | None:
    if len(samples) < 2 or counter not in samples[0].counters or counter not in samples[-1].counters:
        return None
    return samples[-1].counters[counter] - samples[0].counters[counter]


def _preempts(samples: Sequence[EngineSample]) -> bool:
    return (_grown(samples, "preemptions") or 0) > max(1, NOTABLE_SHARE * (_grown(samples, "finished") or 0))


def _counters(
    steady: Sequence[EngineSample],
    counted: Sequence[EngineSample],
    busy: Mapping[str, float],
    readings: Sequence[Sequence[GPUReading]],
) -> dict[str, float]:
    def mean(values: Iterable[float | None], factor: float = 1) -> float | None:
        known = [value for value in values if value is not None]
        return factor * fmean(known) if known else None

    queries, hits = _grown(counted, "prefix_queries"), _grown(counted, "prefix_hits")
    figures = {
        "runningRequests": mean(each.running for each in steady),
        "waitingRequests": mean(each.waiting for each in steady),
        "kvCachePercent": mean((each.kv_cache_usage for each in steady), 100),
        "preemptions": _grown(counted, "preemptions"),
        "prefixCacheHitPercent": 100 * hits / queries if queries and hits is not None else None,
        **{_COUNTER_NAMES[resource]: 100 * share for resource, share in busy.items()},
        "smClockMhz": mean(gpu.sm_clock_mhz for gpus in readings for gpu in gpus),
    }
    return {name: round(value, 1) for name, value in figures.items() if value is not None}


def _throttling(readings: Sequence[Sequence[GPUReading]]) -> Iterator[str]:
    causes: dict[str, str] = {}
    clocks: dict[str, list[float]] = {}
    for gpu in (gpu for gpus in readings for gpu in gpus):
        name = gpu.index or gpu.uuid
        for bits, cause in THROTTLE_CAUSES.items():
            if (gpu.clock_events or 0) & bits:
                causes.setdefault(name, cause)
        if gpu.sm_clock_mhz and is_working(gpu):
            clocks.setdefault(name, []).append(gpu.sm_clock_mhz)
    for name, cause in causes.items():
        yield f"GPU {name} was throttled by {cause}: check the node's cooling and power"
    for name, series in clocks.items():
        peers = [median(others) for other, others in clocks.items() if other != name]
        third = len(series) // 3
        if name in causes:
            continue
        if peers and median(series) < SLOW_CLOCK_SHARE * median(peers):
            yield f"GPU {name} ran at {median(series):,.0f} MHz, the others at {median(peers):,.0f}"
        elif third >= _LEAST_SAMPLES and max(series[-third:]) <= (1 - _CLOCK_DROP_SHARE) * min(
            series[:third]
        ):
            early, late = median(series[:third]), median(series[-third:])
            yield f"the clock of GPU {name} fell from {early:,.0f} to {late:,.0f} MHz: check its cooling"


def _was_serving(before: Trace) -> bool:
    """One request in flight may be what is left of our own probe."""
    return bool(before.engines) and all(each.running + each.waiting > 1 for each in before.engines)


def _other_traffic(setting: Setting, counted: Sequence[EngineSample], sent_requests: int | None) -> str:
    harm = "so these figures understate it: measure a replica that takes no other traffic"
    if _was_serving(setting.before):
        return f"the server was already handling other traffic before the run, {harm}"
    finished = _grown(counted, "finished")
    if finished is None or sent_requests is None:
        return ""
    surplus = finished - sent_requests - counted[0].running - counted[0].waiting
    if surplus > max(_MISCOUNT_REQUESTS, _MISCOUNT_SHARE * sent_requests):
        return f"the server finished {finished:,.0f} requests where we sent {sent_requests:,}, {harm}"
    return ""


def _identity_notes(
    trace: Trace, replicas: int, counted: Sequence[EngineSample], sent_requests: int | None
) -> Iterator[str]:
    if replicas > 1:
        yield f"the metrics URL balances over at least {replicas} replicas, whose samples are mixed here"
    elif trace.engines and not counted:
        yield "the server restarted during the stage, or another replica answered for it"
    elif (
        sent_requests
        and "vllm" not in trace.failures
        and (finished := _grown(counted, "finished")) is not None
    ):
        # Requests that are cut off at the end of a stage never finish.
        seen = finished + max(each.running + each.waiting for each in counted)
        if seen + _MISCOUNT_REQUESTS < _ONE_OF_SEVERAL_SHARE * sent_requests:
            yield (
                f"this server finished {finished:,.0f} of the {sent_requests:,} requests sent: "
                "the others failed, or the URL balances over several replicas"
            )
