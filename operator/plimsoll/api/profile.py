"""The spec of a PerformanceProfile: what a benchmark measured on one replica."""

from typing import Annotated, Literal

from pydantic import Field

from plimsoll.api.base import Input, Rule
from plimsoll.api.deployment import TextRequest, VllmVersion
from plimsoll.sizing.traffic import Load, Mix

_Positive = Annotated[float, Field(gt=0, le=1e9)]
_Text = Annotated[str, Field(min_length=1, max_length=253)]


class ProfileStage(Input):
    """One load, and what one replica did under it."""

    concurrency: _Positive | None = None
    """Requests kept in flight."""
    requests_per_second: _Positive | None = None
    """The rate of random arrivals that was offered."""
    requests: Annotated[list[TextRequest], Field(min_length=1, max_length=32)]
    """The lengths of the requests."""
    request_count: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """Requests in a run that was timed from an idle server to the last answer. Default: a steady state."""
    output_tokens_per_second: _Positive
    """Tokens generated."""
    ttft_mean_ms: _Positive | None = None
    """Mean time to the first token, less the network's round trip."""
    tpot_mean_ms: _Positive | None = None
    """Mean time per output token after the first."""

    rules = (
        Rule(
            "has(self.concurrency) != has(self.requestsPerSecond)",
            lambda self: (self.concurrency is None) != (self.requests_per_second is None),
            "set either concurrency or requestsPerSecond",
        ),
    )

    def load(self) -> Load:
        """The load, in the sizing engine's terms."""
        if self.concurrency:
            return Load("concurrency", self.concurrency)
        return Load("rate", self.requests_per_second or 0.0)

    def mix(self) -> Mix:
        """The requests, likewise."""
        return tuple(each.request_class() for each in self.requests)


class PerformanceProfileSpec(Input):
    """What one replica of a model did on one GPU and layout."""

    model: _Text
    """The model.id of the deployments, in this namespace, whose plans it corrects."""
    gpu: _Text
    """A catalogue name, a slice's (H100-SXM-MIG-1g.10gb), or the name of a GPU in a GPUPool's gpuSpec."""
    tensor_parallel: Annotated[int, Field(ge=1, le=128)] = 1
    """GPUs that shared each layer."""
    pipeline_parallel: Annotated[int, Field(ge=1, le=128)] = 1
    """Stages that the layers were split into."""
    nodes: Annotated[int, Field(ge=1, le=128)] | None = None
    """Nodes that the replica ran on. Default: as few as hold it, at eight GPUs each."""
    weights: Literal["native", "bf16", "fp8", "int8", "int4", "mxfp4", "nvfp4"] = "native"
    """The precision of the weights as loaded."""
    kv_cache: Literal["native", "bf16", "fp8"] = "native"
    """The precision of the KV cache."""
    vllm_version: VllmVersion | None = None
    """The vLLM release. A profile is not used for a deployment on another minor release."""
    engine_args: Annotated[list[Annotated[str, Field(max_length=65_536)]], Field(max_length=256)] = []
    """The server's flags that change speed, where they differ from those of a plan."""
    driver_version: _Text | None = None
    """The NVIDIA driver, for the record."""
    hardware_verified: bool = False
    """Whether DCGM confirmed the GPU during the run."""
    measured_at: Annotated[str, Field(max_length=40)] | None = None
    """When, in UTC (2026-01-31T12:00:00Z). Of two profiles for one layout, the later wins."""
    stages: Annotated[list[ProfileStage], Field(min_length=1, max_length=64)]
    """The loads that were measured."""
