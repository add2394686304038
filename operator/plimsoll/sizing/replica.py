"""One vLLM server: the thing that every estimate is about."""

from dataclasses import dataclass, field
from typing import Literal

from plimsoll.sizing.architecture.layers import Tower
from plimsoll.sizing.architecture.model import ModelShape
from plimsoll.sizing.hardware.gpus import GPU
from plimsoll.sizing.media import Media, towers_in_use

Version = tuple[int, int, int]
KVDtype = Literal["fp32", "bf16", "fp8"]

DEFAULT_VLLM_VERSION: Version = (0, 35, 0)
ASYNC_PIPELINES_SINCE: Version = (0, 15, 0)  # before, pipeline stages rule out asynchronous scheduling
_LARGER_BLOCKS_SINCE: Version = (0, 34, 0)


@dataclass(frozen=True, slots=True)
class Lora:
    """Room that vLLM reserves for adapters, loaded or not."""

    max_adapters: int = 1
    max_rank: int = 16


@dataclass(frozen=True, slots=True)
class Speculation:
    """Speculative decoding. `draft` is None where there is no separate checkpoint, or it was not read."""

    method: str
    tokens: int
    draft: ModelShape | None = None
    names_checkpoint: bool = False

    @property
    def is_lookup(self) -> bool:
        """Whether drafts are looked up in earlier text, with no model to run."""
        return self.method.startswith(("ngram", "suffix"))


@dataclass(frozen=True, slots=True)
class Engine:
    """The vLLM settings that change memory or speed."""

    max_context: int
    max_num_seqs: int
    max_num_batched_tokens: int
    version: Version = DEFAULT_VLLM_VERSION
    gpu_memory_utilization: float = 0.90
    enforce_eager: bool = False
    async_scheduling: bool | None = None  # None: the version's default
    prefix_caching: bool = True
    expert_parallel: bool = False
    stated_block_size: int | None = None
    text_only: bool = False  # a multimodal model served without its towers
    media: Media = field(default_factory=Media)
    context_parallel: int = 1  # GPUs of a TP group that a request's cache is dealt to
    graph_sizes: tuple[int, ...] = ()  # of the steps that CUDA graphs are captured for; empty: vLLM's own
    unmeasured_flags: tuple[str, ...] = ()
    attention_backend: str | None = None  # None: vLLM chooses
    lora: Lora | None = None
    speculation: Speculation | None = None

    @property
    def block_size(self) -> int:
        """What vLLM starts from. A model may need larger blocks: see kv_cache.block_tokens."""
        return self.stated_block_size or (64 if self.version >= _LARGER_BLOCKS_SINCE else 16)


@dataclass(frozen=True, slots=True)
class Replica:
    """A model, in the precision it is loaded in, on `gpus` GPUs. Hashable, so results can be cached."""

    model: ModelShape
    gpu: GPU
    engine: Engine
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    kv_dtype: KVDtype = "bf16"
    nodes: int = 1  # that the GPUs are spread over, evenly and in rank order
    data_parallel: int = (
        1  # engines, each with its own requests, cache and batch limits; they share the experts
    )

    def __hash__(self) -> int:
        """Of what tells candidates apart. Caches ask thousands of times in a decision."""
        engine = self.engine
        limits = engine.max_context, engine.max_num_seqs, engine.max_num_batched_tokens
        layout = self.tensor_parallel, self.pipeline_parallel, self.data_parallel, self.kv_dtype
        return hash((self.model.weight_bytes, self.gpu.name, engine.gpu_memory_utilization, limits, layout))

    @property
    def gpus(self) -> int:
        """GPUs that one replica takes."""
        return self.tensor_parallel * self.pipeline_parallel * self.data_parallel

    @property
    def most_running(self) -> int:
        """Requests that all its engines together may run at once."""
        return self.engine.max_num_seqs * self.data_parallel

    @property
    def expert_gpus(self) -> int:
        """GPUs that a layer's routed experts are divided among."""
        return self.tensor_parallel * self.data_parallel

    @property
    def towers(self) -> tuple[Tower, ...]:
        """The encoders that are loaded, each with the largest input that the flags leave it."""
        engine = self.engine
        return () if engine.text_only else towers_in_use(self.model, engine.media, engine.version)

    @property
    def whole_gpus(self) -> float:
        """Its size in a unit that holds across shapes: a slice counts as its share of the price."""
        return self.gpus * (self.gpu.mig.price_share if self.gpu.mig else 1)
