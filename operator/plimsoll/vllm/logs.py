"""Why vLLM exited, as the end of its log shows it."""

import re
from enum import Enum


class Cause(Enum):
    """Each with the lines that show it. The first match wins, so causes come before their symptoms."""

    GPU_IN_USE = (
        r"is less than desired GPU memory utilization|CUDA-capable device\(s\) is/are busy"
        r"|Error in memory profiling"
    )
    ACCESS_DENIED = r"gated repo|GatedRepoError|401 Client Error|401 Unauthorized|Invalid user token"
    WEIGHTS_NOT_FOUND = (
        r"RepositoryNotFoundError|RevisionNotFoundError|Invalid repository ID or local directory"
        r"|Cannot find any model weights|Repo id must be in the form"
        r"|HfHubHTTPError: Client error '404 Not Found'"
    )
    WEIGHTS_UNREADABLE = (
        r"SafetensorError|(PermissionError|FileNotFoundError): .*\.(safetensors|bin|json)\b"
        r"|Value error, (Unterminated string|Expecting value)"  # the header of a file of weights
    )
    HUB_UNREACHABLE = r"We couldn't connect to '"
    CONTEXT_TOO_LONG = r"User-specified max_model_len"
    NO_GPU = r"Failed to infer device type|No CUDA GPUs are available|Found no NVIDIA driver"
    BAD_API_KEY = r"ValueError: The API key is empty"
    NO_LORA = r"does not support LoRA yet"
    REMOTE_CODE_NEEDED = r"`trust_remote_code=True`"  # every start logs it without the quotes
    DRIVER_TOO_OLD = (
        r"driver on your system is too old|CUDA driver version is insufficient|unsupported display driver"
        r"|unsatisfied condition: cuda>="  # the container toolkit's words, before vLLM is started
    )
    BAD_ARGUMENTS = r"error: (unrecognized arguments|argument -|ambiguous option)"
    SHARED_MEMORY_FULL = r"Insufficient space in /dev/shm"
    DISK_FULL = r"No space left on device"
    KV_CACHE_TOO_SMALL = (
        r"No available memory for the cache blocks|larger than the available KV cache memory"
        r"|larger than the maximum number of tokens that can be stored|exceeds available Mamba cache"
        r"|Cannot auto-fit max_model_len"
    )
    CUDA_OUT_OF_MEMORY = (
        r"CUDA out of memory|torch\.(cuda\.)?OutOfMemoryError|CUDA error: out of memory"
        r"|NVML_SUCCESS == r INTERNAL ASSERT FAILED"  # on a MIG slice, PyTorch fails to describe it
    )


def cause_in(log: str) -> Cause | None:
    """None for a log that we do not recognise."""
    return next((cause for cause in Cause if re.search(cause.value, log)), None)
