"""What `vllm bench serve` saves, as a result of ours. No I/O."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError

from plimsoll.bench.result import Distribution, Result, Stage
from plimsoll.bench.samples import distribution
from plimsoll.errors import PlimsollError

SEEDED_PROMPTS = (
    "`vllm bench serve` sends the same prompts in every run, which a server that has seen them takes from "
    "its prefix cache: trust only runs that had a --seed of their own or a fresh server"
)

_STATISTICS = {"mean": "mean", "p50": "median", "p90": "p90", "p95": "p95", "p99": "p99"}  # ours, and vLLM's
# Requests in flight, as a share of --max-concurrency, at which it did or did not set the load.
_CAP_BINDS, _CAP_IDLE = 0.85, 0.6

_Count = Annotated[int, Field(ge=0, le=10**15)]
_Amount = Annotated[float, Field(ge=0, le=1e15)]
_Amounts = Annotated[list[_Amount], FailFast()]  # or each of millions could be an error of its own


class _VllmRun(BaseModel):
    """Only keys that 0.10 to 0.35 share are required. An unlimited rate is `Infinity` or "inf"."""

    model_config = ConfigDict(protected_namespaces=())

    model_id: Annotated[str, Field(max_length=4096)]
    num_prompts: Annotated[int, Field(le=10**9)]  # as asked for: 0 or less is a whole data set
    request_rate: Annotated[float, Field(gt=0)] = math.inf
    burstiness: float = 1
    max_concurrency: _Count | None = None
    max_concurrent_requests: _Count | None = None  # as seen
    ramp_up_strategy: str | None = None
    completed: _Count
    failed: _Count | None = None
    total_input_tokens: _Count
    total_output_tokens: _Count
    request_throughput: _Amount
    output_throughput: _Amount
    duration: _Amount = 0
    # With --save-detailed, one of each for every request. One that failed has no tokens.
    output_lens: Annotated[list[_Count], FailFast()] = []
    ttfts: _Amounts = []
    itls: Annotated[list[_Amounts], FailFast()] = []

    @property
    def requests(self) -> int:
        return max(self.num_prompts, self.completed) if self.failed is None else self.completed + self.failed


def result_of_vllm(documents: Sequence[Mapping[str, Any]]) -> Result:
    """Each run becomes a stage. Raises PlimsollError."""
    stages = [_stage(each) for each in documents]
    if len(models := sorted({each["model_id"] for each in documents})) > 1:
        raise PlimsollError(f"it holds runs of {' and '.join(models)}: keep one model's lines in a file")
    date = None
    with suppress(ValueError):  # in the client's time zone, which it does not state
        date = datetime.strptime(str(documents[-1].get("date")), "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return Result(
        tool="vllm bench serve",
        model=models[0],
        started_at=date,
        mix=[],
        stages=stages,
        speculative=any("spec_decode_acceptance_rate" in each for each in documents) or None,
        warnings=[f"{SEEDED_PROMPTS}."],
    )


def _stage(document: Mapping[str, Any]) -> Stage:
    try:
        run = _VllmRun.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise PlimsollError(
            f"not a whole result of `vllm bench serve` on a model that generates text "
            f"({first['loc'][0]}: {first['msg']}): run it again with --save-result"
        ) from None
    ttft, tpot, latency = (_times(document, kind, seconds) for kind, seconds in _each_request(run).items())
    output_tokens = run.total_output_tokens / run.completed if run.completed else None
    latency_ms = (ttft.mean if ttft else 0) + (tpot.mean if tpot else 0) * max(0, (output_tokens or 0) - 1)
    in_flight = run.request_throughput * (latency.mean if latency else latency_ms) / 1000
    concurrency, irregular = _load(run, in_flight)
    failed = run.requests - run.completed
    return Stage(
        role="single",
        concurrency=concurrency,
        offered_requests_per_second=None if concurrency else run.request_rate,
        irregular=irregular or None,
        from_idle=True,
        seconds=run.duration,
        requests=run.requests,
        errors={"unspecified": failed} if failed else {},
        requests_per_second=run.request_throughput,
        output_tokens_per_second=run.output_throughput,
        ttft_ms=ttft,
        tpot_ms=tpot,
        latency_ms=latency,
        mean_input_tokens=run.total_input_tokens / run.completed if run.completed else None,
        mean_output_tokens=output_tokens,
    )


def _load(run: _VllmRun, in_flight: float) -> tuple[int | None, str]:
    cap = max(1, min(run.max_concurrency or run.requests, run.requests))
    ramp = "a rising rate" if run.ramp_up_strategy else ""
    if math.isinf(run.request_rate):
        # A trace that sets its own times is saved with an unlimited rate too.
        is_paced = (run.max_concurrent_requests or cap) < min(cap, run.completed) * _CAP_IDLE
        return cap, ramp or "never reached" * is_paced
    if cap < run.requests and in_flight >= _CAP_BINDS * cap:
        return cap, ramp
    if cap < run.requests and in_flight > _CAP_IDLE * cap:
        return None, f"held back at times by a concurrency of {cap}"
    return None, ramp or ("" if run.burstiness == 1 else f"burstiness {run.burstiness:g}")


def _each_request(run: _VllmRun) -> dict[str, list[float]]:
    """Seconds, under vLLM's names."""
    rows = zip(run.output_lens, run.ttfts, map(sum, run.itls), strict=False)
    succeeded = [(tokens, ttft, rest) for tokens, ttft, rest in rows if tokens]
    if len(succeeded) != run.completed:
        succeeded = []
    return {
        "ttft": [ttft for _, ttft, _ in succeeded],
        "tpot": [rest / (tokens - 1) for tokens, _, rest in succeeded if tokens > 1],
        "e2el": [ttft + rest for _, ttft, rest in succeeded],
    }


def _times(document: Mapping[str, Any], kind: str, seconds: Sequence[float]) -> Distribution | None:
    """Its own figures, and the others from each request's times. It writes 0 where it has no sample."""
    derived = distribution(seconds)
    known = derived.to_object() if derived else {}
    for ours, theirs in _STATISTICS.items():
        if ms := _milliseconds(document, f"{theirs}_{kind}_ms"):
            known[ours] = ms
    missing = [f"{_STATISTICS[ours]}_{kind}_ms" for ours in ("mean", "p50") if not known.get(ours)]
    if len(missing) == 1 and missing[0] not in document:
        raise PlimsollError(f"it has times of {kind}, but no {missing[0]}: run it again with --save-result")
    return None if missing else Distribution(**known)


def _milliseconds(document: Mapping[str, Any], key: str) -> float | None:
    value = document.get(key)
    with suppress(TypeError, ValueError, OverflowError):
        ms = 0.0 if value is None else float(value)
        if math.isnan(ms) or 0 <= ms < 1e15:
            return ms if ms > 0 else None
    raise PlimsollError(
        f"{key} is {value!r:.40}, which is not a time: write a number of milliseconds, like 12.5"
    )
