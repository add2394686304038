"""vLLM's own parser reads a hand-written command and the one rendered from its import alike."""

import json
import os
import subprocess

from tests.importing.spellings import (
    CONFIG,
    CONFIG_PATH,
    SPELLINGS,
    as_the_kubelet,
    rendered_pod,
    run_import,
    started_with,
)

PARSE = """
import json, sys
from vllm.entrypoints.cli import serve
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = FlexibleArgumentParser(prog="vllm")
serve.ServeSubcommand().subparser_init(parser.add_subparsers(dest="subparser"))

def parsed(args):
    found = vars(parser.parse_args(["serve", *args]))
    found["model"] = found.pop("model_tag") or found["model"]
    found["served_model_name"] = found["served_model_name"] or [found["model"]]
    return {name: repr(value) for name, value in found.items()}

print("\\n" + json.dumps([parsed(each) for each in json.load(sys.stdin)]))
"""
# Where the original leaves them to vLLM, the plan states these.
PLANNED = {"max_model_len", "max_num_seqs", "max_num_batched_tokens", "gpu_memory_utilization"}
OPERATIONAL = {
    "shutdown_timeout",
    "disable_access_log_for_endpoints",
    "enable_extensible_kv_cache",
    "middleware",
}
IN_PLACE_OF_RAY = {"nnodes", "master_addr", "distributed_timeout_seconds", "cpu_distributed_timeout_seconds"}


def test_the_rendered_command_is_the_original(vllm, tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    commands = [["some/model"]]
    for objects in SPELLINGS.values():
        original = started_with(objects[0], tmp_path)
        commands.append([each.replace(CONFIG_PATH, str(tmp_path / "config.yaml")) for each in original])
        assert run_import(tmp_path, objects).code == 0
        commands.append(
            [as_the_kubelet(each, {}) for each in rendered_pod(tmp_path)["containers"][0]["args"]]
        )
    done = subprocess.run(
        [vllm.with_name("python"), "-c", PARSE],
        input=json.dumps(commands),
        env=os.environ | {"VLLM_TARGET_DEVICE": "cpu"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    default, *parsed = json.loads(done.stdout.splitlines()[-1])
    differences = {}
    for name, before, after in zip(SPELLINGS, parsed[::2], parsed[1::2], strict=True):
        open_to_us = PLANNED | OPERATIONAL | (IN_PLACE_OF_RAY if name == "ray" else set())
        for key in before:
            is_stated_by_us = key in open_to_us and before[key] == default[key]
            is_every_address = (key, before[key], after[key]) == ("host", "'0.0.0.0'", "None")
            if before[key] != after[key] and not (is_stated_by_us or is_every_address):
                differences[name, key] = before[key], after[key]
    assert differences == {}
