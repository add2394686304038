import pytest

from plimsoll.errors import PlimsollError
from plimsoll.sizing.architecture.model import shape_from_json
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.sizing.replica import Lora, Speculation
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import read_flags, split_args
from plimsoll.vllm.releases import parse_version
from tests.workload.rendering import RECORD


def replica(line="", gpu="H100-SXM", version="0.35.0"):
    model = shape_from_json(RECORD.model_shape)
    return replica_from_flags(model, find_gpu(gpu), read_flags(split_args(line)), parse_version(version))


@pytest.mark.parametrize(
    ("gpu", "version", "defaults"),
    [
        ("B200", "0.28.0", (1024, 16_384, 0.92)),
        ("B200", "0.27.1", (1024, 8192, 0.92)),
        ("H200-SXM", "0.20.0", (1024, 8192, 0.92)),
        ("H100-SXM", "0.19.0", (1024, 8192, 0.9)),
        ("A100-80GB", "0.9.0", (256, 2048, 0.9)),
        ("A100-80GB", "0.8.5", (1024, 8192, 0.9)),
        ("A100-80GB", "0.8.0", (256, 2048, 0.9)),
        ("L4", "0.19.0", (256, 2048, 0.9)),
    ],
)
def test_vllms_defaults_as_its_sources_give_them(gpu, version, defaults):
    engine = replica(gpu=gpu, version=version).engine
    assert (engine.max_num_seqs, engine.max_num_batched_tokens, engine.gpu_memory_utilization) == defaults


def test_layout():
    made = replica("-tp 4 -pp 2 -q fp8 --kv-cache-dtype fp8_e5m2 --max-model-len 8K")
    assert (made.gpus, made.model.weight_dtype, made.kv_dtype, made.engine.max_context) == (
        8,
        "fp8",
        "fp8",
        8192,
    )
    assert replica("--max-model-len -1").engine.max_context == 131_072


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("--gpu-memory-utilization 0.7 --device-memory-utilization 0.8", "gpu_memory_utilization", 0.8),
        ("-O0", "enforce_eager", True),
        ("-cc.cudagraph_mode=NONE", "enforce_eager", True),
        ('-cc {"cudagraph_mode":"FULL"}', "enforce_eager", False),
        ("--no-enable-prefix-caching", "prefix_caching", False),
        ("--no-async-scheduling", "async_scheduling", False),
        ("-ep", "expert_parallel", True),
        ("--max-loras 4", "lora", None),
        ("--enable-lora --max-loras 4", "lora", Lora(4, 16)),
        ('-sc {"method":"mtp","num-speculative-tokens":3}', "speculation", Speculation("mtp", 3)),
        ("--spec-model org/draft --spec-tokens 2", "speculation", Speculation("draft_model", 2, None, True)),
    ],
)
def test_counted_flags(line, field, value):
    assert getattr(replica(line).engine, field) == value


def test_a_cache_format_that_we_cannot_size():
    with pytest.raises(PlimsollError, match="cannot size --kv-cache-dtype nvfp4"):
        replica("--kv-cache-dtype nvfp4")
