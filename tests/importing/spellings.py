"""Hand-written workloads, and what a real shell hands to vLLM when one starts."""

import os
import re
import subprocess

import yaml

from tests.command import plimsoll
from tests.manifests import LARGE, SMALL

IMAGE = "vllm/vllm-openai:v0.35.0"
MODULE = "vllm.entrypoints.openai.api_server"
CONFIG = (
    f"model: {SMALL}\nmax_model_len: 4096\nenable-prefix-caching: false\nserved-model-name: [a, b]\nseed: 7\n"
)
CONFIG_PATH = "/etc/vllm/config.yaml"


def pod(*, gpus=1, env=None, pod=None, **container):
    variables = [
        {"name": name, **({"value": each} if isinstance(each, str) else {"valueFrom": each})}
        for name, each in (env or {}).items()
    ]
    resources = {"limits": {"nvidia.com/gpu": gpus}}
    main = {"name": "server", "image": IMAGE, "env": variables, "resources": resources, **container}
    return {
        "metadata": {"labels": {"app": "llm", "team": "a"}},
        "spec": {"containers": [main], **(pod or {})},
    }


def resource(kind, spec, name="llm", api="v1"):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def deployment(name="llm", kind="Deployment", replicas=2, **container):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "llm"}}, "template": pod(**container)}
    return resource(kind, spec, name, "apps/v1")


def shell(script, *parameters, **container):
    return deployment(command=["bash", "-c"], args=[script, *parameters], **container)


def config_map(name, data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def mounted(path, volume, **mount):
    return {
        "volumeMounts": [{"name": "data", "mountPath": path, **mount}],
        "pod": {"volumes": [{"name": "data", **volume}]},
    }


def claim(name):
    return {"persistentVolumeClaim": {"claimName": name}}


def ray_group():
    leader = (
        "ray start --head --num-nodes=$(LWS_GROUP_SIZE); "
        f"python3 -m {MODULE} --model {LARGE} --tensor-parallel-size 8 --pipeline_parallel_size "
        "$(LWS_GROUP_SIZE)"
    )
    group = {
        "size": 2,
        "leaderTemplate": pod(command=["sh", "-c", leader], gpus=8),
        "workerTemplate": pod(command=["sh", "-c", "ray start --address=$(LWS_LEADER_ADDRESS):6379"], gpus=8),
    }
    return resource("LeaderWorkerSet", {"leaderWorkerTemplate": group}, api="leaderworkerset.x-k8s.io/v1")


SPELLINGS = {
    "args": [deployment(args=["--model", SMALL, "--max-model-len", 8192, "--dtype", "bfloat16"])],
    "positional": [deployment(args=[SMALL, "--gpu_memory_utilization=0.85", "-tp", "2", "-O2"], gpus=2)],
    "model last": [deployment(command=["vllm", "serve", "--seed", "3", "--enforce-eager", SMALL])],
    "module": [
        deployment(
            kind="StatefulSet",
            command=["python3", "-m", MODULE],
            args=[
                "--model=$(MODEL)",
                "--served_model_name",
                "a",
                "b",
                "--max-num-seqs=$(SEQS)",
                "--host=0.0.0.0",
            ],
            env={"ORG": "meta-llama", "MODEL": "$(ORG)/Llama-3.1-8B-Instruct", "SEQS": "64"},
        )
    ],
    "continued": [
        shell(
            'set -e # a "comment\ncd /tmp && exec vllm serve "$MODEL" \\\n  --max-model-len ${LEN:-16K} \\\n'
            "  $EXTRA $NOTHING --override-generation-config '{\"temperature\": 0.5}' \\\n"
            '  --structured-outputs-config.backend xgrammar --response-role "a\\$(b) c" 2>&1',
            env={"MODEL": SMALL, "EXTRA": "--kv-cache-dtype fp8  --trust-remote-code"},
        )
    ],
    "arrays": [
        shell(
            f'cat <<EOF >/dev/null\nvllm serve don\'t\nEOF\nARGS=(--revision abc\n --seed "$1")\n'
            f'ARGS+=(--no-enable-prefix-caching); export M={SMALL}; vllm serve $M "${{ARGS[@]}}" & wait',
            "name",
            "5",
        )
    ],
    "eval": [
        shell(f'eval "vllm serve {SMALL} $MORE $@"', "--", "--seed=1", env={"MORE": "--response-role 'a b'"})
    ],
    "config": [
        deployment(
            args=["--config", CONFIG_PATH, "--seed", "9"],
            **mounted("/etc/vllm", {"configMap": {"name": "c"}}),
        ),
        config_map("c", {"config.yaml": CONFIG}),
    ],
    "volume": [
        deployment(
            args=["/models/llama", "--served-model-name", SMALL], **mounted("/models", claim("weights"))
        )
    ],
    "unnamed path": [
        deployment(args=["/models/Llama-3.1-8B-Instruct"], **mounted("/models", claim("weights")))
    ],
    "experts": [deployment(args=["Qwen/Qwen3-30B-A3B", "-tp", "2", "--max-model-len=8k"], gpus=2)],
    "stages": [deployment(args=[LARGE, "-tp", "2", "-pp", "2", "--max-model-len=8192"], gpus=4)],
    "ray": [ray_group()],
}


def started_with(workload, folder):
    """The arguments after `vllm serve` or the module, from running the command with stand-ins on PATH."""
    spec = workload["spec"]
    container = (spec.get("template") or spec["leaderWorkerTemplate"]["leaderTemplate"])["spec"][
        "containers"
    ][0]
    variables = {"LWS_GROUP_SIZE": "2"}
    for each in container["env"]:
        variables[each["name"]] = as_the_kubelet(each["value"], variables)
    for name, body in (("vllm", "shift"), ("python3", "shift 2"), ("ray", "exit")):
        (folder / name).write_text(f"#!/bin/sh\n{body}\nprintf '%s\\0' \"$@\"\n")
        (folder / name).chmod(0o755)
    words = [*container.get("command", ["vllm", "serve"]), *container.get("args", ())]
    done = subprocess.run(
        [as_the_kubelet(str(each), variables) for each in words],
        env=variables | {"PATH": f"{folder}:{os.defpath}"},
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.split("\0")[:-1]


def as_the_kubelet(text, variables):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


def run_import(folder, objects, *options):
    (folder / "in.yaml").write_text(yaml.safe_dump_all(objects))
    done = plimsoll("import", "-f", folder / "in.yaml", *options)
    (folder / "out.yaml").write_text(done.out)
    return done


def rendered_pod(folder):
    """Of the last import into this folder."""
    done = plimsoll("render", "-f", folder / "out.yaml")
    assert done.code == 0, done.err
    spec = next(yaml.safe_load_all(done.out))["spec"]
    return (spec.get("template") or spec["leaderWorkerTemplate"]["leaderTemplate"])["spec"]
