"""Causes in crashed pods' logs. The phrases were checked against vLLM 0.10, 0.19 and 0.35."""

import pytest

from plimsoll.rollout.diagnosis import _OF_CAUSE, diagnose, read_log
from plimsoll.vllm.logs import Cause
from plimsoll.workload.observed import EnginePod

# vLLM logs its settings at every start, and ends by pointing further up.
START = "Initializing a V1 LLM engine with config: model='m', trust_remote_code=True, dtype=torch.bfloat16"
END = "RuntimeError: Engine core initialization failed. See root cause above."


@pytest.mark.parametrize(
    ("phrase", "reason"),
    [
        ("No available memory for the cache blocks.", "KVCacheTooSmall"),
        ("which is larger than the available KV cache memory (1.2 GiB)", "KVCacheTooSmall"),
        ("max_num_seqs (256) exceeds available Mamba cache blocks", "KVCacheTooSmall"),
        ("Cannot auto-fit max_model_len: not enough GPU memory", "KVCacheTooSmall"),
        ("CUDA out of memory occurred when warming up sampler", "CUDAOutOfMemory"),
        ("is less than desired GPU memory utilization (0.9, 71 GiB)", "GPUInUse"),
        ("AssertionError: Error in memory profiling.", "GPUInUse"),
        ("Invalid repository ID or local directory specified: 'm'", "WeightsNotFound"),
        ("ValueError: GPT2LMHeadModel does not support LoRA yet.", "AdaptersUnsupported"),
        ("consider setting `trust_remote_code=True` in LLM", "RemoteCodeNeeded"),
        ("User-specified max_model_len (9000) is greater than", "ContextTooLong"),
        ("vllm: error: unrecognized arguments: --fast", "BadArguments"),
        ("RuntimeError: Failed to infer device type, please set", "NoGPU"),
        ("safetensors._safetensors_rust.SafetensorError: Error while deserializing", "WeightsUnreadable"),
        ("RuntimeError: Cannot find any model weights with `/models`", "WeightsNotFound"),
        ("ValueError: The API key is empty, or has white space around it", "BadAPIKey"),
        ("Insufficient space in /dev/shm for", "SharedMemoryFull"),
        ("Segmentation fault", "Crashing"),
    ],
)
def test_the_cause_is_found_between_the_settings_and_the_last_traceback(phrase, reason):
    diagnosis = read_log("\n".join((START, phrase, END)))
    assert diagnosis.reason == reason
    assert diagnosis.of_sizing == (reason in ("KVCacheTooSmall", "CUDAOutOfMemory"))


def test_every_cause_has_a_diagnosis():
    assert set(_OF_CAUSE) == set(Cause)


def crashed(**state):
    return EnginePod("pod", "uid", "shape", "hash", **{"exit_reason": "Error", "restarts": 1} | state)


def test_one_out_of_memory_crash_moves_nothing_and_a_second_does():
    cause = read_log("torch.OutOfMemoryError: CUDA out of memory.")
    assert diagnose(crashed(), cause) is None
    assert diagnose(crashed(restarts=2), cause).of_sizing
    assert diagnose(crashed(restarts=2, ready=True), cause) is None


def test_the_kernels_kill_is_host_memory_whatever_the_log_says():
    pod = crashed(exit_reason="OOMKilled", restarts=2)
    assert diagnose(pod, read_log("CUDA out of memory")).reason == "HostOutOfMemory"


def test_nothing_of_the_log_reaches_the_message():
    assert "hf_secret" not in read_log("401 Client Error: Invalid user token hf_secret").message


def test_a_container_that_never_started_is_explained_by_its_termination_message():
    refusal = "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0, please update"
    empty_log = read_log("")
    old_driver = crashed(exit_reason="StartError", exit_message=refusal)
    assert diagnose(old_driver, empty_log).reason == "DriverTooOld"
    other = crashed(exit_reason="StartError", exit_message="executable file not found", restarts=2)
    assert "kubectl describe" in diagnose(other, empty_log).message
