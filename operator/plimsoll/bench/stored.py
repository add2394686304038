"""A stored run in one form, whether `plimsoll bench` or `vllm bench serve` wrote it. No I/O."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, Literal

from plimsoll.bench.result import (
    MOST_STAGES,
    Ceiling,
    Environment,
    Evidence,
    RequestKind,
    Result,
    Stage,
    Targets,
    result_of,
)
from plimsoll.bench.vllm_result import result_of_vllm
from plimsoll.errors import PlimsollError
from plimsoll.json_values import most_values, values_in

NOTABLE_ERROR_SHARE = 0.01
MOST_VALUES = 6_000_000  # --save-detailed keeps a time for each token

_MAKE_ONE = "make one with `plimsoll bench --output-file FILE` or `vllm bench serve --save-result`"


@dataclass(frozen=True, slots=True)
class Measurement:
    """One load, and what it gave. Latencies are by statistic (mean, p50, p95, p99)."""

    concurrency: int | None
    offered_requests_per_second: float | None
    requests: int
    failed: int
    requests_per_second: float
    output_tokens_per_second: float | None
    ttft_ms: Mapping[str, float]
    tpot_ms: Mapping[str, float]
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    role: str = "single"
    steady: bool = True  # not timed from an idle server to the last answer
    client_limited: bool = False
    decayed: bool = False
    evidence: Evidence = field(default_factory=Evidence)
    irregular: str = ""  # how the load was neither a fixed concurrency nor a Poisson rate
    latency_ms: Mapping[str, float] = field(default_factory=dict)
    staggered: bool = False  # without it, a steady closed loop may have been partly in step

    @property
    def error_share(self) -> float:
        """Of the requests."""
        return self.failed / self.requests if self.requests else 0.0

    @property
    def began_together(self) -> bool:
        """Several requests met an idle server at once, which moves time from TPOT into TTFT."""
        return not self.steady and (self.concurrency or 0) > 1

    @property
    def load(self) -> str:
        """In words. Two loads are the same if these are."""
        rate = self.offered_requests_per_second or 0
        words = f"concurrency {self.concurrency}" if self.concurrency else f"{rate:.4g} requests/s"
        return f"{words} ({self.irregular})" if self.irregular else words


@dataclass(frozen=True, slots=True)
class Run:
    """What a file holds. `mix` is empty where only the mean lengths are known."""

    name: str
    tool: Literal["plimsoll bench", "vllm bench serve"]
    model: str
    stages: tuple[Measurement, ...]
    started_at: datetime | None = None
    mix: tuple[RequestKind, ...] = ()
    slo: Targets | None = None
    round_trip_ms: float | None = None
    price_per_hour: float | None = None
    environment: Environment = field(default_factory=Environment)
    saturation: Ceiling | None = None
    highest_within_slo: Ceiling | None = None
    interrupted: bool = False
    speculative: bool = False


def read_run(text: str, name: str) -> Run:
    """Either format."""
    return run_of(read_either(text, name), name)


def read_either(text: str, name: str) -> Result:
    """The one reader. The runs that vLLM's `--append-result` or sweep puts in a file become its stages."""
    try:
        if most_values(text) > MOST_VALUES:
            raise PlimsollError(
                f"it holds more than {MOST_VALUES:,} values: save the run without --save-detailed, "
                "and with --metric-percentiles 90,95,99"
            )
        if len(documents := list(islice(_documents(text), MOST_STAGES + 1))) > MOST_STAGES:
            raise PlimsollError(f"it holds more than {MOST_STAGES:,} runs: split it")
        if documents and all(isinstance(each, dict) and "model_id" in each for each in documents):
            return result_of_vllm(documents)
        if len(documents) != 1 or not isinstance(documents[0], dict) or "stages" not in documents[0]:
            raise PlimsollError(f"not the result of one benchmark: {_MAKE_ONE}")
        return result_of(documents[0])
    except PlimsollError as error:
        raise PlimsollError(f"{name}: {error}") from None


def _documents(text: str) -> Iterator[Any]:
    try:
        for _, document in values_in(text, json.JSONDecoder()):
            yield from document if isinstance(document, list) else [document]
    except (ValueError, RecursionError) as error:
        raise PlimsollError(f"not JSON, or cut short ({error}): {_MAKE_ONE}") from None


def run_of(result: Result, name: str) -> Run:
    """What comparisons, profiles and curves need of it."""
    return Run(
        name=name,
        tool=result.tool or "plimsoll bench",
        model=result.model,
        stages=tuple(map(_of_stage, result.stages)),
        started_at=result.started_at,
        mix=tuple(result.mix),
        slo=result.slo,
        round_trip_ms=result.round_trip_ms,
        price_per_hour=result.price_per_hour,
        environment=result.environment,
        saturation=result.saturation,
        highest_within_slo=result.highest_within_slo,
        interrupted=result.interrupted,
        speculative=bool(result.speculative),
    )


def _of_stage(stage: Stage) -> Measurement:
    return Measurement(
        concurrency=stage.concurrency,
        offered_requests_per_second=stage.offered_requests_per_second,
        requests=stage.requests,
        failed=min(stage.requests, sum(stage.errors.values())),
        requests_per_second=stage.requests_per_second,
        output_tokens_per_second=stage.output_tokens_per_second,
        ttft_ms=stage.ttft_ms.to_object() if stage.ttft_ms else {},
        tpot_ms=stage.tpot_ms.to_object() if stage.tpot_ms else {},
        latency_ms=stage.latency_ms.to_object() if stage.latency_ms else {},
        mean_input_tokens=stage.mean_input_tokens,
        mean_output_tokens=stage.mean_output_tokens,
        role=stage.role,
        steady=not stage.from_idle,
        staggered=bool(stage.staggered),
        irregular=stage.irregular or "",
        client_limited=stage.client_limited,
        decayed=bool(stage.decay and stage.decay.decayed),
        evidence=stage.evidence or Evidence(),
    )
