"""The questions and answers, which cross between our Python environment and vLLM's as JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

Verdict = Literal["accepted", "refused", "unjudged"]


@dataclass(frozen=True)
class Gpu:
    """What CUDA would report."""

    name: str
    memory_bytes: int
    compute_capability: float


@dataclass(frozen=True)
class Case:
    """One `vllm serve` on one node. The layout is in its arguments."""

    id: str
    model: str  # a folder with config.json and any sidecar; it takes the place of args[0]
    gpu: Gpu
    args: list[str]  # all that follows `vllm serve`
    gpus: int = 8  # that the pod sees
    env: dict[str, str] = field(default_factory=dict)
    overhead_bytes: int = 0  # what profiling would find beside the weights, which takes a GPU to measure

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises TypeError or KeyError for a missing or unknown key."""
        return cls(**data | {"gpu": Gpu(**data["gpu"])})


@dataclass(frozen=True)
class Stage:
    """The first rank of one pipeline stage."""

    parameter_bytes: int  # after quantizing and repacking
    weights_bytes: int  # with the buffers and other tensors that the layers keep
    attention_backends: list[str]
    kernels: list[str]  # of the linear and expert layers
    cache_bytes_per_token: float  # summed over the attention layers, windowed or not
    state_bytes: int  # of one sequence, summed over the recurrent layers


@dataclass(frozen=True)
class Answer:
    """The figures are there as far as vLLM got, whatever the verdict."""

    id: str
    verdict: Verdict
    step: str = ""  # where it stopped: arguments, model, weights, cache or scheduler
    reason: str = ""
    raised_at: str = ""
    vllm_version: str = ""
    stages: list[Stage] = field(default_factory=list)
    block_size: int | None = None
    cache_tokens: int | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return cls(**data | {"stages": [Stage(**each) for each in data.get("stages", ())]})
