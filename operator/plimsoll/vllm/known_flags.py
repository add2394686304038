"""Every flag of `vllm serve` that we read, by its long name. Any other is passed on unread."""

from plimsoll.vllm.releases import REMOVED_FLAGS

# Taken into account by `engine_with_flags`.
_ENGINE = (
    "async-scheduling",
    "attention-backend",
    "attention-config",
    "block-size",
    "compilation-config",
    "disable-chunked-mm-input",
    "enable-expert-parallel",
    "enable-lora",
    "enable-prefix-caching",
    "enforce-eager",
    "gpu-memory-utilization",
    "language-model-only",
    "limit-mm-per-prompt",
    "max-lora-rank",
    "max-loras",
    "max-num-batched-tokens",
    "max-num-seqs",
    "mm-processor-kwargs",
    "optimization-level",
    "spec-method",
    "spec-model",
    "spec-tokens",
    "speculative-config",
)
# And, with those, by `replica_from_flags`.
_LAYOUT = (
    "dtype",
    "kv-cache-dtype",
    "max-model-len",
    "nnodes",
    "pipeline-parallel-size",
    "quantization",
    "tensor-parallel-size",
)
# Read by `host_memory`.
_HOST_MEMORY = (
    "kv-offloading-backend",
    "kv-offloading-size",
    "kv-transfer-config",
    "mm-processor-cache-gb",
    "mm-processor-cache-type",
)
# They change memory or speed in ways that we cannot size.
UNSIZED = (
    "cpu-offload-gb",
    "decode-context-parallel-size",
    "device-ids",
    "diffusion-config",
    "disable-hybrid-kv-cache-manager",
    "disable-sliding-window",
    "enable-dbo",
    "enable-elastic-ep",
    "enable-eplb",
    "encoder-cache-size",
    "kv-cache-dtype-skip-layers",
    "mamba-block-size",
    "mamba-cache-dtype",
    "mamba-ssm-cache-dtype",
    "max-num-active-seqs",
    "max-num-scheduled-tokens",
    "mm-encoder-only",
    "mm-ipc-gpu-memory-gb",
    "offload-group-size",
    "prefill-context-parallel-size",
    "skip-mm-profiling",
    "ubatch-size",
    "use-replayssm",
    "watermark",
)
DATA_PARALLEL = (
    "data-parallel-external-lb",
    "data-parallel-hybrid-lb",
    "data-parallel-multi-port-external-lb",
    "data-parallel-rank",
    "data-parallel-size",
    "data-parallel-size-local",
    "data-parallel-start-rank",
)
ADDRESS = ("host", "port", "uds", "grpc", "headless", "ssl-keyfile", "ssl-certfile")
CACHE_SIZE = ("kv-cache-memory-bytes", "num-gpu-blocks-override")
TASK = ("runner", "convert", "task")
_OTHERS = (
    "api-key",
    "api-server-count",
    "config",
    "cpu-distributed-timeout-seconds",
    "disable-log-stats",
    "distributed-executor-backend",
    "distributed-timeout-seconds",
    "enable-chunked-prefill",
    "enable-extensible-kv-cache",
    "hf-config-path",
    "hf-overrides",
    "hf-token",
    "load-format",
    "master-addr",
    "master-port",
    "model",
    "node-rank",
    "quantization-config",
    "revision",
    "served-model-name",
    "shutdown-timeout",
    "speculative-model",
    "trust-remote-code",
)

SHORT_NAMES = {
    "-ac": "attention-config",
    "-asc": "api-server-count",
    "-cc": "compilation-config",
    "-dc": "diffusion-config",
    "-dcp": "decode-context-parallel-size",
    "-dp": "data-parallel-size",
    "-dpe": "data-parallel-external-lb",
    "-dph": "data-parallel-hybrid-lb",
    "-dpl": "data-parallel-size-local",
    "-dpm": "data-parallel-multi-port-external-lb",
    "-dpn": "data-parallel-rank",
    "-dpr": "data-parallel-start-rank",
    "-ep": "enable-expert-parallel",
    "-n": "nnodes",
    "-O": "optimization-level",
    "-pcp": "prefill-context-parallel-size",
    "-pp": "pipeline-parallel-size",
    "-q": "quantization",
    "-r": "node-rank",
    "-sc": "speculative-config",
    "-tp": "tensor-parallel-size",
}
ALIASES = {"device-memory-utilization": "gpu-memory-utilization"}
NOT_ABBREVIATIONS = {"device"}  # whole flags that begin like one that we know
TAKE_SEVERAL_VALUES = {"served-model-name"}

KNOWN_FLAGS = frozenset().union(
    _ENGINE,
    _LAYOUT,
    _HOST_MEMORY,
    UNSIZED,
    DATA_PARALLEL,
    ADDRESS,
    CACHE_SIZE,
    TASK,
    _OTHERS,
    ALIASES,
    REMOVED_FLAGS,
)
