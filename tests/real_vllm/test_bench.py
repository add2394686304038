"""bench, profile and plan on what the real vLLM did, by our client and by its own.

The profiles name a GPU only because one is required: these figures are a CPU's, and say nothing of it.
"""

import json
import os
import subprocess

import pytest
import yaml

from tests.command import plimsoll

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A stage has at least as many requests as its concurrency, however slow the machine, and a profile needs 3.
CONCURRENCY, REQUESTS, INPUT_TOKENS, OUTPUT_TOKENS = 3, 6, 24, 4


def succeeded(*arguments, **environment):
    done = plimsoll(*arguments, **environment)
    assert done.code == 0, done.err + done.out
    return done.out


def by_plimsoll(chat, stored, _):
    succeeded(
        *("bench", "--url", chat.url, "--concurrency", CONCURRENCY, "--duration", "4s"),
        *("--input-tokens", INPUT_TOKENS, "--output-tokens", OUTPUT_TOKENS, "--stall-timeout", "2m"),
        *("--output-file", stored),
        OPENAI_API_KEY=chat.api_key,
    )


def by_vllm(chat, stored, vllm):
    options = {
        "base-url": chat.url,
        "model": WEIGHTS,
        "served-model-name": chat.model,
        "dataset-name": "random",
        "random-input-len": INPUT_TOKENS,
        "random-output-len": OUTPUT_TOKENS,
        "num-prompts": REQUESTS,
        "max-concurrency": CONCURRENCY,
        "result-filename": stored,
    }
    words = [f"--{name}={value}" for name, value in options.items()]
    quiet = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
    done = subprocess.run(
        [vllm, "bench", "serve", *words, "--save-result", "--save-detailed"],
        env=os.environ | quiet | {"OPENAI_API_KEY": chat.api_key},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("measure", [by_plimsoll, by_vllm])
def test_a_result_becomes_a_profile_that_the_plan_finds_too_slow_for_a_gpu(chat, vllm, tmp_path, measure):
    stored, profile, manifest = (tmp_path / name for name in ("result.json", "profile.yaml", "chat.yaml"))
    measure(chat, stored, vllm)

    (stage,) = json.loads(succeeded("report", stored, "-o", "json"))["stages"]
    assert (stage["concurrency"], stage["errors"]) == (CONCURRENCY, {})
    assert stage["meanInputTokens"] == pytest.approx(INPUT_TOKENS, rel=0.1)
    assert stage["meanOutputTokens"] == OUTPUT_TOKENS

    profile.write_text(succeeded("profile", stored, "--model", WEIGHTS, "--gpu", "h100", "--tp", 1))
    (kept,) = yaml.safe_load(profile.read_text())["spec"]["stages"]
    assert kept["outputTokensPerSecond"] == pytest.approx(stage["outputTokensPerSecond"], rel=0.001)
    lengths = {"inputTokens": round(stage["meanInputTokens"]), "outputTokens": OUTPUT_TOKENS}
    spec = {
        "model": {"id": WEIGHTS},
        "traffic": {"concurrency": CONCURRENCY, "requests": [lengths]},
        "placement": {"gpus": ["h100"], "tensorParallel": 1, "allowMIG": False},
        "replicas": 1,
    }
    manifest.write_text(yaml.safe_dump(chat.manifest | {"metadata": {"name": "chat"}, "spec": spec}))

    def planned(*files):
        return json.loads(succeeded("plan", "-f", manifest, *files, "-o", "json"))["deployments"][0]["plan"]

    estimated, measured = planned(), planned("-f", profile)
    assert (measured["confidence"]["basis"], measured["predicted"]) == ("estimated", estimated["predicted"])
    assert any("times as long as we estimate" in each for each in measured["warnings"])
