"""What changed in which release of vLLM. tools/check_vllm_flags.py reads the flags from the wheels."""

import re

from plimsoll.errors import PlimsollError
from plimsoll.sizing.replica import Version

OLDEST_VERSION = (0, 6, 0)
TASK_SINCE = (0, 6, 6)
RUNNER_SINCE = (0, 10, 1)
ALWAYS_CHUNKED_SINCE = (0, 11, 0)  # the first without the V0 engine
ALLOW_DEPRECATED_SINCE = (0, 15, 1)
QUIET_PROBES_SINCE = (0, 16, 0)
BINDS_OWN_ADDRESS_SINCE = (0, 17, 0)  # before it, a leader binds --master-addr, and does not retry the name
GROUP_TIMEOUT_SINCE = (0, 18, 0)
DRAIN_SINCE = (0, 18, 0)
CUDA_13_SINCE = (0, 20, 0)
HIGHER_UTILIZATION_SINCE = (0, 20, 0)
CPU_GROUP_TIMEOUT_SINCE = (0, 22, 0)
LARGEST_BATCHES_SINCE = (0, 28, 0)
FP8_PER_TENSOR_SINCE = (0, 33, 0)  # from here fp8 is a deprecated name for it
SCALE_OUT_SINCE = (0, 33, 0)  # /render, by which vllm-router reads a prompt, needs --enable-scale-out
EXTENSIBLE_CACHE_SINCE = (0, 34, 0)
ADAPTERS_SINCE = (0, 35, 0)  # the one whose insides in_pod/plimsoll_adapters.py is checked against
BUCKETS_SINCE = {"s3": (0, 6, 6), "gs": (0, 10, 2), "az": (0, 18, 0)}

# Flags that older guides still show: a release known to lack each, and what to do.
REMOVED_FLAGS = {
    "disable-log-requests": ((0, 17, 0), "remove it; requests are logged only on request"),
    "guided-decoding-backend": ((0, 12, 0), "use --structured-outputs-config.backend"),
    "rope-scaling": ((0, 11, 1), "use --hf-overrides"),
    "swap-space": ((0, 18, 0), "remove it"),
}


def has_large_a100_batches(version: Version) -> bool:
    """Whether an 80 GB A100 gets the batch limits of an H100."""
    return (0, 8, 5) <= version < (0, 9, 0)


def parse_version(text: str) -> Version:
    """`0.19.0`, `v0.10.1.1` and `0.11` as three numbers."""
    match = re.match(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?!\d)", text.strip())
    if not match:
        raise PlimsollError(f"{text!r} is not a vLLM version: write it like 0.19.0")
    return int(match[1]), int(match[2]), int(match[3] or 0)
