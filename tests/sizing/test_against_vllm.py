"""Our sizing beside vLLM's own answers. tools/README.md says how the table is refreshed."""

import json
import shlex

import pytest

from plimsoll.models.catalogue import lookup
from plimsoll.sizing.architecture.reading import shape_from_config
from plimsoll.sizing.hardware.gpus import find_gpu
from plimsoll.sizing.legality import why_illegal
from plimsoll.sizing.memory.kv_cache import block_tokens, cache_layout, reserved_bytes
from plimsoll.sizing.memory.spans import layer_spans
from plimsoll.sizing.memory.weights import draft_layers, stage_weight_bytes, stages
from plimsoll.vllm.engine_args import replica_from_flags
from plimsoll.vllm.flags import read_flags
from plimsoll.vllm.releases import parse_version
from tests.sizing.model_configs import SHARED, needs_shared
from tools.vllm_oracle import refresh
from tools.vllm_oracle.cases import Answer
from tools.vllm_oracle.table import CACHE_BYTES, COMMON_ARGS, Row, model_files, read_table, write_table

ROWS = read_table()
CONFIGS = SHARED / "model-configs"
TOLERANCE = 0.01

# All that misses the goals, by model and GPU: our verdict or block size, or our figure's excess in percent.
MISSES = {
    # The engine states its smallest block, of 4 tokens. Prompts share those of 256.
    "deepseek-ai--DeepSeek-V4-Flash H200-SXM": {"block_size": 256},
    "deepseek-ai--DeepSeek-V4-Pro H200-SXM": {"block_size": 256},
    # Its backend is for Hopper and Blackwell, but nothing checks that before a kernel runs.
    "deepseek-ai--DeepSeek-V4-Flash A100-80GB": {"verdict": "SPARSE_ATTENTION_CAPABILITY", "block_size": 256},
    # Stand-ins that name no unquantized modules, so vLLM splits a tower's or a gate's weights as FP8 blocks.
    "Qwen3-Next-80B-FP8 H200-SXM": {"verdict": "legal"},
    "Qwen3-VL-235B-FP8 H200-SXM": {"verdict": "legal"},
    "Qwen3.5-397B-FP8 H200-SXM": {"verdict": "legal"},
    "Qwen3.6-27B-FP8 H200-SXM": {"verdict": "legal"},
    # 30 to 100 MiB, mostly of rotary tables that logged start-ups of earlier releases hold.
    "meta-llama--Llama-3.2-3B-Instruct B200": {"weights_bytes": 1.0},
    "Qwen--Qwen3.5-9B B200": {"weights_bytes": 3.0},
    "Qwen2.5-1.5B A100-80GB": {"weights_bytes": 1.1},
    "Qwen2.5-1.5B-AWQ B200": {"weights_bytes": 7.6},
    "Qwen3.5-4B A100-80GB": {"weights_bytes": 1.2},
    # We keep the experts' latent projections 16-bit.
    "nvidia--NVIDIA-Nemotron-3-Super-120B-A12B-FP8 H200-SXM": {"weights_bytes": 1.4},
    "nvidia--NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16 B200": {"weights_bytes": 2.3},
    "nvidia--NVIDIA-Nemotron-3-Ultra-550B-A55B-NVFP4 A100-80GB": {"weights_bytes": 4.7},
    # We count key and value projections in the layers that read another's cache.
    "google--gemma-4-E4B-it B200": {"weights_bytes": 1.2},
    # Not traced.
    "mistralai--Devstral-Small-2-24B-Instruct-2512 H200-SXM": {"weights_bytes": 1.8},
}


@pytest.fixture
def no_rounding(monkeypatch):
    """We count the rounding of PyTorch's allocator, as logged start-ups do. The oracle has no allocator."""
    monkeypatch.setattr("plimsoll.sizing.memory.weights._allocated", lambda size: size)


def shape_of(row):
    if listed := lookup(row.model.replace("--", "/")):
        return listed
    files = {name: json.loads(path.read_text()) for name, path in model_files(row.model, CONFIGS).items()}
    if not files:
        pytest.skip("it is not in the catalogue, and the reference data in ../shared is absent")
    return shape_from_config(files["config.json"], quant_config=files.get("hf_quant_config.json"))


def cache_tokens(replica, stage):
    layout = cache_layout(replica, stage)
    usable = CACHE_BYTES // layout.block_bytes * layout.block_bytes
    return usable / reserved_bytes(replica, layout) * replica.engine.max_context


def misses(row):
    flags = read_flags([*COMMON_ARGS, *shlex.split(row.args)])
    replica = replica_from_flags(shape_of(row), find_gpu(row.gpu), flags, parse_version(row.vllm))
    fault, found = why_illegal(replica), {}
    if row.verdict == ("accepted" if fault else "refused"):
        found["verdict"] = fault.cause.name if fault else "legal"
    every = stages(replica.model, replica.pipeline_parallel)
    layers = (*every[-1].layers, *draft_layers(replica))
    ours = {
        "weights_bytes": lambda: stage_weight_bytes(replica, every[-1]),
        "cache_bytes_per_token": lambda: sum(
            count * span.token_bytes
            for group, count in layers
            if group.attention
            for span in layer_spans(replica, group.attention)
        ),
        "cache_tokens": lambda: min(cache_tokens(replica, stage) for stage in every),
    }
    for name, figure in ours.items():
        if (theirs := getattr(row, name)) and abs(error := figure() / theirs - 1) > TOLERANCE:
            found[name] = round(100 * error, 1)
    if row.block_size not in (0, block_tokens(replica)):
        found["block_size"] = block_tokens(replica)
    return found


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.question)
@pytest.mark.usefixtures("no_rounding")
def test_we_agree_with_vllm(row):
    assert misses(row) == MISSES.get(f"{row.model} {row.gpu}", {})


def test_every_listed_miss_has_a_row():
    assert MISSES.keys() <= {f"{row.model} {row.gpu}" for row in ROWS}


@needs_shared
def test_every_reference_config_has_a_row():
    configs = (*CONFIGS.glob("*.json"), *CONFIGS.glob("stand-ins/*.json"))
    assert {path.stem for path in configs} <= {row.model for row in ROWS}


def test_a_refresh_asks_only_what_is_due_and_says_what_moved(tmp_path, monkeypatch, capsys):
    for name in ("python", "a--done.json", "a--old.json", "a--new.json"):
        (tmp_path / name).write_text("{}")
    done = Row("a--done", "L4", "-tp 2", "0.36.0", "refused")
    table = tmp_path / "table.csv"
    write_table([done, Row("a--old", "L4", "", "0.35.0", "accepted", block_size=16)], table)

    def ask(cases, *_):
        return (Answer(case.id, "accepted", vllm_version="0.36.0", block_size=64) for case in cases)

    monkeypatch.setattr(refresh, "ask", ask)
    monkeypatch.setattr(refresh, "_release", lambda _: "0.36.0")
    monkeypatch.setattr("sys.argv", ["", str(tmp_path), f"--vllm={tmp_path}/vllm", f"--table={table}"])
    refresh.main()
    assert capsys.readouterr().out.splitlines() == [
        "a--old L4: block_size 16 → 64",
        "a--new H200-SXM: verdict - → accepted, block_size - → 64",
    ]
    assert read_table(table)[:2] == [done, Row("a--old", "L4", "", "0.36.0", "accepted", block_size=64)]
