import pytest

from plimsoll.vllm.image import read_image
from tests.workload.rendering import MODEL, container, official, render


def line(version="0.35.0", record=None, **fields):
    return " ".join(container(render({"image": official(version), **(record or {})}, **fields))["args"])


def test_the_flags_match_the_plan():
    assert line() == (
        f"{MODEL} --served-model-name {MODEL} --port 8000 --tensor-parallel-size 2 --max-model-len 8192 "
        "--gpu-memory-utilization 0.9 --max-num-seqs 512 --max-num-batched-tokens 8192 "
        "--no-enable-extensible-kv-cache --shutdown-timeout 120 "
        "--disable-access-log-for-endpoints /health,/metrics"
    )


@pytest.mark.parametrize(("version", "name"), [("0.35.0", "fp8_per_tensor"), ("0.19.0", "fp8")])
def test_fp8_by_version(version, name):
    written = line(version, {"weights": "fp8", "kv_cache": "fp8"})
    assert f"--quantization {name} --kv-cache-dtype fp8" in written


def test_the_old_engine_is_told_to_split_prompts():
    assert "--enable-chunked-prefill" in line("0.7.3")
    assert "--enable-chunked-prefill" not in line("0.7.3", model={"task": "embed"})
    assert "--enable-chunked-prefill" not in line("0.11.0")


@pytest.mark.parametrize(
    ("version", "task", "flags"),
    [
        ("0.35.0", "embed", "--runner pooling --convert embed"),
        ("0.35.0", "score", "--runner pooling --convert classify"),
        ("0.35.0", "generate", "--runner generate"),
        ("0.10.0", "score", "--task score"),
    ],
)
def test_tasks(version, task, flags):
    assert flags in line(version, model={"task": task})


def test_weights_from_elsewhere_keep_the_served_name_and_drop_the_revision():
    bucket = line(model={"source": {"uri": "s3://b/m"}, "revision": "v2"})
    assert bucket.startswith(f"s3://b/m --served-model-name {MODEL} ")
    assert "--load-format runai_streamer" in bucket
    assert "--revision" not in bucket
    assert "--revision v2" in line(model={"revision": "v2"})
    assert line(model={"source": {"volume": {"emptyDir": {}}, "path": "/a/b/"}}).startswith("/models/a/b ")


def test_users_flags_follow_ours_and_restated_ones_appear_once():
    given = ["--max_num_seqs=64", "--tool-call-parser", "hermes", "--device-memory-util", "0.8", "-O3"]
    written = line(record={"max_num_seqs": 64, "gpu_memory_utilization": 0.8}, engine={"args": given})
    assert written.endswith("/health,/metrics --tool-call-parser hermes -O3")
    assert "--gpu-memory-utilization 0.8 --max-num-seqs 64" in written


@pytest.mark.parametrize(
    ("name", "version", "driver"),
    [
        ("vllm/vllm-openai:v0.35.0", (0, 35, 0), 580),
        ("vllm/vllm-openai:v0.35.0-cu129", (0, 35, 0), 525),
        ("vllm/vllm-openai:v0.19.0", (0, 19, 0), 525),
        ("vllm/vllm-openai:v0.19.0-cu130", (0, 19, 0), 580),
        ("vllm/vllm-openai:v0.8.5.post1", (0, 8, 5), 525),
        ("vllm/vllm-openai:v1.2.0", (1, 2, 0), 580),
        ("mirror.example:5000/vllm-openai:v0.20.0@sha256:0a1", (0, 20, 0), 580),
        ("team/server:vllm-0.11.0", (0, 11, 0), 525),
        ("vllm/vllm-openai:latest", None, 580),
        ("vllm/vllm-openai@sha256:0a1", None, 525),
        ("mirror.example/nvidia/vllm:25.09-py3", None, 525),
        ("mirror.example/llm-d/llm-d-cuda:v0.8.0", None, 525),
        ("team/vllm:0.1.3", None, 525),
    ],
)
def test_images(name, version, driver):
    image = read_image(name)
    assert (image.version, image.min_driver_major) == (version, driver)


def test_a_stated_version_beats_the_tag():
    assert read_image("team/vllm:0.9.0", "v0.21").version == (0, 21, 0)


def test_a_group_waits_as_long_on_its_cpus_as_on_its_gpus():
    group, flag = {"pipeline_parallel": 2, "nodes": 2, "pod_version": 2}, "--cpu-distributed-timeout-seconds"
    assert f"--distributed-timeout-seconds 3600 {flag} 3600" in line("0.22.0", group)
    assert flag not in line("0.21.0", group) + line(record={"pod_version": 2})
    own = line(record=group, engine={"args": [f"{flag}=60"]})
    assert own.count(flag) == 1
    assert f"{flag}=60" in own
