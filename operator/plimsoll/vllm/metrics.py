"""vLLM's metric names. Of several, the best is first; some releases export two, which must not be added."""

from collections.abc import Mapping
from typing import Literal

from plimsoll.in_pod import ADAPTER_METRIC

CounterName = Literal[
    "finished",  # requests
    "rejected",
    "preemptions",
    "input_tokens",  # as they are processed
    "output_tokens",
    "sized",  # finished requests, and their lengths summed
    "sized_input_tokens",
    "sized_output_tokens",
    "prefix_queries",  # tokens
    "prefix_hits",
    "answered",  # HTTP requests, but for probes and scrapes
    "failed",
]

RUNNING = "vllm:num_requests_running"
WAITING = "vllm:num_requests_waiting"
WAITING_BY_REASON = "vllm:num_requests_waiting_by_reason"
STARTED = "process_start_time_seconds"
CACHE_CONFIG = "vllm:cache_config_info"
KV_CACHE_USAGE = ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc")

COUNTERS: Mapping[CounterName, tuple[str, ...]] = {
    "finished": ("vllm:request_success_total",),
    "rejected": ("vllm:admission_rejections_total",),
    "preemptions": ("vllm:num_preemptions_total",),
    "input_tokens": ("vllm:prompt_tokens_total",),
    "output_tokens": ("vllm:generation_tokens_total",),
    "sized": ("vllm:request_prompt_tokens_count",),
    "sized_input_tokens": ("vllm:request_prompt_tokens_sum",),
    "sized_output_tokens": ("vllm:request_generation_tokens_sum",),
    "prefix_queries": ("vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"),
    "prefix_hits": ("vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"),
    "answered": ("http_requests_total",),
}

# A TPOT target is about each request's mean. The other two count single tokens.
TPOT = (
    "vllm:request_time_per_output_token_seconds",
    "vllm:inter_token_latency_seconds",
    "vllm:time_per_output_token_seconds",
)
TTFT = ("vllm:time_to_first_token_seconds",)
E2E = ("vllm:e2e_request_latency_seconds",)

# Every series that we read.
VLLM_METRICS = (
    *(RUNNING, WAITING, WAITING_BY_REASON, ADAPTER_METRIC, STARTED, CACHE_CONFIG, *KV_CACHE_USAGE),
    *(name for names in COUNTERS.values() for name in names),
    *(name + part for name in (*TTFT, *TPOT, *E2E) for part in ("_bucket", "_sum")),
)
TPOT_FALLBACKS = tuple(name for name in VLLM_METRICS if name.startswith(TPOT[1:]))
