"""What is asked of a server: request lengths, load and latency targets."""

import math
from dataclasses import dataclass
from typing import Literal

LoadKind = Literal["concurrency", "rate"]
TARGETS = ("ttft", "tpot", "latency")  # of an SLO, as the spec and a capacity's limit name them


@dataclass(frozen=True, slots=True)
class Images:
    """The images in one request. Their size is in pixels, as sent."""

    count: int
    width: int
    height: int
    tokens_each: int = 0  # 0 until they are counted for a model: see sizing/images.py


@dataclass(frozen=True, slots=True)
class Prefixes:
    """The prefixes of a class that has more than one. Those in use are equally popular."""

    distinct: float  # in use at one time
    uses: float = math.inf  # mean requests with one of them, before a new one takes its place
    name: str = ""  # classes with the same one draw on the same prefixes
    # The share of requests that find theirs cached. With it, `distinct` is as one engine sees this class.
    found: float | None = None  # None until it is worked out for a replica: see sizing/prefix_cache.py


@dataclass(frozen=True, slots=True)
class RequestClass:
    """Requests whose text is uniform in length within `spread` (0.5 is ±50%) of its mean."""

    input_tokens: int  # with those of its images, once they are counted
    output_tokens: int
    weight: float = 1.0
    spread: float = 0.0
    shared_prefix: float = 0.0  # the part of each prompt that is a shared prefix
    images: Images | None = None
    prefixes: Prefixes | None = None  # None: there is one, which is always cached

    @property
    def found(self) -> float:
        """The share of these requests whose prefix is cached."""
        return 1.0 if self.prefixes is None or self.prefixes.found is None else self.prefixes.found

    @property
    def image_tokens(self) -> int:
        """The part of the prompt that is images. An observed prompt may be too short for all of them."""
        return min(self.input_tokens, self.images.count * self.images.tokens_each) if self.images else 0

    @property
    def longest_tokens(self) -> float:
        """Prompt and answer together, at the top of the spread."""
        return (self.input_tokens + self.output_tokens) * (1 + self.spread) - self.image_tokens * self.spread


Mix = tuple[RequestClass, ...]


@dataclass(frozen=True, slots=True)
class Load:
    """Requests in flight (a closed loop), or Poisson arrivals per second (an open one)."""

    kind: LoadKind
    amount: float


@dataclass(frozen=True, slots=True)
class SLO:
    """Latency targets at one percentile. A target of None does not bind."""

    ttft_seconds: float | None = None
    tpot_seconds: float | None = None
    latency_seconds: float | None = None
    percentile: int = 95
