"""What `plimsoll bench` stores. Users keep these files, so fields are only ever added, as optional ones."""

import json
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, ValidationError

from plimsoll.api.base import Output
from plimsoll.errors import PlimsollError
from plimsoll.json_values import excess

FORMAT = 1
MOST_STAGES = 2000
_MOST_RESULT_BYTES = 4 * 2**20
_MAKE_ONE = "make one with `plimsoll bench --output-file FILE`"

Role = Literal["single", "saturation", "search", "soak"]
_Amount = Annotated[float, Field(ge=0)]
_Whole = Annotated[int, Field(ge=0)]


class Distribution(Output):
    """Milliseconds, over the requests that succeeded."""

    mean: _Amount
    p50: _Amount
    p90: _Amount | None = None
    p95: _Amount | None = None
    """Always there in our own runs, as is `p99`. vLLM saves only those that it was asked for."""
    p99: _Amount | None = None


class Evidence(Output):
    """What the server's own counters said during a stage."""

    queue_non_empty_percent: Annotated[float, Field(ge=0, le=100)] | None = None
    bottleneck: str | None = None
    counters: dict[str, float] = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    throttled: bool | None = None
    other_traffic: bool | None = None
    """The server also worked for someone else."""


class Environment(Output):
    """What served the requests, as far as its metrics tell."""

    gpu: str | None = None
    gpus: int | None = None
    tensor_parallel: int | None = None
    driver_version: str | None = None
    vllm_version: str | None = None
    kv_cache: str | None = None
    hardware_verified: bool = False
    replicas: Annotated[int, Field(ge=1)] | None = None
    """At least this many answered behind the URL. Absent when only one was seen."""
    notes: list[str] | None = None
    """Why the hardware is unverified, and the like."""


class Decay(Output):
    """The last third of a soak against its first; a positive change is a rise."""

    tpot_change_percent: float | None = None
    ttft_change_percent: float | None = None
    throughput_change_percent: float | None = None
    decayed: bool = False


class Stage(Output):
    """One load, without its warm-up."""

    role: Role
    concurrency: Annotated[int, Field(ge=1)] | None = None
    """Requests kept in flight, in a closed loop."""
    offered_requests_per_second: _Amount | None = None
    """The Poisson rate, in an open loop."""
    irregular: str | None = None
    """How the load was neither of those."""
    from_idle: bool | None = None
    """Timed from an idle server to the last answer, and not in a steady state."""
    staggered: bool | None = None
    """Its first answers were cut to different lengths, which keeps concurrent requests out of step."""
    seconds: _Amount
    requests: _Whole
    """Those that the figures rest on, the failed ones included."""
    errors: dict[str, _Whole] = Field(default_factory=dict)
    requests_per_second: _Amount
    """Of those that succeeded."""
    output_tokens_per_second: _Amount | None = None
    """Absent when the server sends no `usage`."""
    ttft_ms: Distribution | None = None
    tpot_ms: Distribution | None = None
    latency_ms: Distribution | None = None
    mean_input_tokens: _Amount | None = None
    mean_output_tokens: _Amount | None = None
    cost_per_million_output_tokens: _Amount | None = None
    within_slo: bool | None = None
    client_cpu_percent: _Amount | None = None
    """Of the one core that the client can use."""
    client_lag_ms: _Amount | None = None
    """How late the client was to notice events, at the 95th percentile."""
    client_limited: bool = False
    """The client, not the server, may have set these figures."""
    decay: Decay | None = None
    evidence: Evidence | None = None

    @property
    def succeeded(self) -> int:
        """Requests that ran to their end."""
        return self.requests - sum(self.errors.values())


class RequestKind(Output):
    """One entry of the mix that was asked for, named as in an InferenceDeployment."""

    weight: Annotated[float, Field(gt=0)] = 1
    input_tokens: _Whole
    output_tokens: _Whole
    spread_percent: _Whole = 0
    shared_prefix_percent: _Whole = 0


class Targets(Output):
    """The SLO that the stages were held to."""

    ttft_ms: _Amount | None = None
    tpot_ms: _Amount | None = None
    latency_ms: _Amount | None = None
    percentile: Literal[50, 90, 95, 99] = 95


class Ceiling(Output):
    """A headline figure, and where it came from."""

    stage: _Whole
    """Its index in `stages`."""
    requests_per_second: _Amount
    output_tokens_per_second: _Amount | None = None
    cost_per_million_output_tokens: _Amount | None = None
    lower_bound: bool = False
    """The search stopped before the server did, which may carry more."""


class Result(Output):
    """One run."""

    format: Literal[1] = 1
    plimsoll_version: str | None = None
    tool: Literal["vllm bench serve"] | None = None
    """What measured it, if not `plimsoll bench`."""
    model: str
    url: str | None = None
    """Without credentials or a query. Always there in our own runs, as is `startedAt`."""
    api: str | None = None
    """completions or chat."""
    started_at: AwareDatetime | None = None
    mix: Annotated[list[RequestKind], Field(fail_fast=True)]
    """Empty where only the stages' mean lengths are known."""
    slo: Targets | None = None
    round_trip_ms: _Amount | None = None
    """Of a request that runs no model. It is part of every TTFT."""
    price_per_hour: _Amount | None = None
    """Of everything behind the URL."""
    environment: Environment = Field(default_factory=Environment)
    saturation: Ceiling | None = None
    highest_within_slo: Ceiling | None = None
    stages: list[Stage]
    warnings: list[str] = Field(default_factory=list)
    interrupted: bool = False
    speculative: bool | None = None
    """The server was seen to decode speculatively."""


def read_result(text: str) -> Result:
    """A stored run. Raises PlimsollError for anything else."""
    try:
        return result_of(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise PlimsollError(f"not JSON ({error}), so not a bench result: {_MAKE_ONE}") from None


def result_of(data: object) -> Result:
    """The same, from its JSON."""
    if not isinstance(data, dict) or "format" not in data or "stages" not in data:
        raise PlimsollError(f"not a bench result, which has `format` and `stages`: {_MAKE_ONE}")
    if type(data["format"]) is int and data["format"] > FORMAT:
        raise PlimsollError(
            f"a bench result of format {data['format']!r}, and this release reads {FORMAT}: upgrade Plimsoll"
        )
    if isinstance(data["stages"], list) and len(data["stages"]) > MOST_STAGES:
        raise PlimsollError(f"a bench result of more than {MOST_STAGES:,} stages: split it")
    if problem := excess(data, _MOST_RESULT_BYTES):
        raise PlimsollError(f"{problem}, so it is not a bench result: {_MAKE_ONE}")
    try:
        result = Result.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"])
        raise PlimsollError(f"a damaged bench result ({where}: {first['msg']}): {_MAKE_ONE}") from None
    for ceiling in (result.saturation, result.highest_within_slo):
        if ceiling and ceiling.stage >= len(result.stages):
            raise PlimsollError(f"a damaged bench result (it has no stage {ceiling.stage}): {_MAKE_ONE}")
    return result
