"""`plimsoll import`. That vLLM reads both commands alike is tested in tests/real_vllm."""

import pytest
import yaml

from plimsoll.importing.convert import import_objects
from plimsoll.vllm.command import split_options
from tests.importing.spellings import (
    IMAGE,
    SPELLINGS,
    claim,
    config_map,
    deployment,
    mounted,
    pod,
    rendered_pod,
    resource,
    run_import,
    shell,
    started_with,
)
from tests.manifests import SMALL

KEY, TOKEN = "s3cr3t-value", "plain-hub-token"


@pytest.fixture
def imported(tmp_path):
    """The spec, the notes and the pod that Plimsoll renders."""

    def run(*objects):
        done = run_import(tmp_path, objects)
        assert done.code == 0, done.err
        return yaml.safe_load(done.out)["spec"], done.err, rendered_pod(tmp_path)

    return run


def variables(pod):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in pod["containers"][0]["env"]}


def mounts(pod, container=None):
    volumes = {each["name"]: {k: v for k, v in each.items() if k != "name"} for each in pod["volumes"]}
    return {
        each["mountPath"]: volumes[each["name"]]
        for each in (container or pod["containers"][0])["volumeMounts"]
    }


@pytest.mark.parametrize("name", [each for each in SPELLINGS if each != "config"])
def test_the_command_is_read_as_a_real_shell_reads_it(name, tmp_path, imported):
    (found,) = import_objects(SPELLINGS[name])
    positional, options = split_options(started_with(SPELLINGS[name][0], tmp_path))
    models = [*positional, *(each.values[0] for each in options if each.name == "model")]
    assert [found.launch.model] == models
    assert found.launch.options == [each for each in options if each.name != "model"]
    spec, _, pod = imported(*SPELLINGS[name])
    assert (spec["replicas"], pod["containers"][0]["image"]) == (1 if name == "ray" else 2, IMAGE)


def test_the_command_line_overrides_a_config_file(imported):
    spec, _, _ = imported(*SPELLINGS["config"])
    assert spec["model"] == {"id": SMALL, "servedNames": ["a", "b"], "maxContext": 4096}
    assert spec["engine"]["args"] == ["--seed", "7", "--seed", "9"]


def test_scripts_and_variables_come_from_config_maps(imported):
    workload = deployment(
        command=["/bin/bash", "/opt/start.sh", "4096"],
        envFrom=[{"configMapRef": {"name": "settings"}}],
        **mounted("/opt", {"configMap": {"name": "scripts"}}),
    )
    script = config_map("scripts", {"start.sh": "pip install x\nA=1 vllm serve $MODEL --max-model-len $1"})
    spec, notes, pod = imported(workload, script, config_map("settings", {"MODEL": SMALL}))
    assert (spec["model"], variables(pod)["A"]) == ({"id": SMALL, "maxContext": 4096}, "1")
    assert "left out: the script's other commands (pip)" in notes


def test_what_is_not_carried_is_named(imported):
    script = (
        'if [ -n "$X" ]; then MORE=--enforce-eager; fi; export PATH=/x:$PATH; LEN=$NOT_SET; echo; '
        f"vllm serve {SMALL} --cpu-offload-gb 4 --swap-space=8 --port 8080 --seed $(date +%s) $MORE "
        "-tp $(nvidia-smi -L | wc -l)"
    )
    host = mounted("/x", {"hostPath": {"path": "/x"}})
    host["pod"]["hostIPC"] = True
    context = {"capabilities": {"add": ["IPC_LOCK"]}}
    spec, notes, _ = imported(
        shell(script, gpus=2, env={"CUDA_VISIBLE_DEVICES": "0,1"}, securityContext=context, **host)
    )
    assert spec["placement"]["tensorParallel"] == 2
    assert spec["engine"] == {"image": IMAGE}
    for named in (
        *(
            "--cpu-offload-gb",
            "--swap-space",
            "not 8080",
            "--seed, whose value comes from the output of date",
        ),
        *("the variable PATH", "NOT_SET is empty"),
        *("any flags in MORE", "CUDA_VISIBLE_DEVICES", "hostIPC", "hostPath volume data", "IPC_LOCK"),
    ):
        assert named in notes


@pytest.mark.parametrize(
    "workload",
    [
        deployment(args=[SMALL, "--api-key", KEY, f"--hf_token={TOKEN}"]),
        deployment(args=[SMALL, f"--api-key {KEY}"], env={"HF_TOKEN": TOKEN}),
        deployment(args=[SMALL, "--api-key=$(K)"], env={"K": KEY, "HUGGING_FACE_HUB_TOKEN": TOKEN}),
        shell(
            f"hf auth login --token {TOKEN}; export HF_TOKEN={TOKEN}; VLLM_API_KEY={KEY} vllm serve {SMALL}"
        ),
    ],
)
def test_a_literal_credential_moves_to_a_secret_unprinted(workload, imported):
    spec, notes, pod = imported(workload)
    assert KEY not in f"{spec}{notes}"
    assert TOKEN not in f"{spec}{notes}"
    assert "kubectl create secret generic llm-credentials" in notes
    for name in ("VLLM_API_KEY", "HF_TOKEN"):
        assert variables(pod)[name]["secretKeyRef"]["name"] == "llm-credentials"


def test_an_init_containers_token_moves_too(imported):
    download = {"name": "get", "image": "hf", "env": [{"name": "HF_TOKEN", "value": TOKEN}]}
    spec, notes, _ = imported(deployment(args=[SMALL], pod={"initContainers": [download]}))
    assert TOKEN not in f"{spec}{notes}"
    assert "llm-get-credentials --from-literal=HF_TOKEN=..." in notes


def test_a_secrets_key_stays_a_reference(imported):
    secret = {"secretKeyRef": {"name": "keys", "key": "chat"}}
    spec, notes, _ = imported(shell(f'vllm serve {SMALL} --api-key "$K"', env={"K": secret}))
    assert spec["endpoint"] == {"apiKeyFrom": secret["secretKeyRef"]}
    assert "to do" not in notes
    spec, _, pod = imported(deployment(args=[SMALL, "--api-key", "$(K)", KEY], env={"K": secret}))
    assert spec["engine"]["args"] == ["--api-key", "$(CLIENT_1_API_KEY)", "$(CLIENT_2_API_KEY)"]
    assert variables(pod)["CLIENT_1_API_KEY"] == secret
    spec, notes, _ = imported(shell(f"vllm serve {SMALL} --api-key $(cat /key)"))
    assert spec["endpoint"]["apiKeyFrom"]["name"] == "llm-credentials"


def test_files_are_found_where_they_were(imported):
    spec, _, pod = imported(deployment(args=[SMALL], **mounted("/root/.cache/huggingface", claim("hub"))))
    assert mounts(pod)[variables(pod)["HF_HOME"]] == claim("hub")
    assert spec["model"]["cache"] == {"claimName": "hub"}

    args = ["/data/Llama-3.1-8B-Instruct", "--chat-template", "/data/chat.jinja"]
    spec, _, pod = imported(deployment(args=args, **mounted("/data", claim("w"), subPath="all")))
    assert pod["containers"][0]["args"][:3] == [
        "/models/all/Llama-3.1-8B-Instruct",
        "--served-model-name",
        args[0],
    ]
    assert mounts(pod)["/data"] == mounts(pod)["/models"]

    filled = mounted("/data", {"emptyDir": {}})
    filled["pod"]["initContainers"] = [{"name": "get", "image": "cp", "volumeMounts": filled["volumeMounts"]}]
    _, _, pod = imported(deployment(args=["/data", "--served-model-name", SMALL], **filled))
    weights = next(each for each in pod["containers"][0]["volumeMounts"] if each["mountPath"] == "/models")
    assert pod["initContainers"][0]["volumeMounts"] == [{"name": weights["name"], "mountPath": "/data"}]


def test_a_private_model_asks_for_its_config(tmp_path):
    done = run_import(
        tmp_path, [deployment(args=["/m/ours", "--served-model-name=x"], **mounted("/m", claim("w")))]
    )
    assert yaml.safe_load(done.out)["spec"]["model"]["configFrom"] == {"name": "llm-config"}
    assert "to do: sizing needs the config.json of /m/ours" in done.err


def test_the_name_and_labels_leave_the_running_objects_alone(tmp_path):
    def metadata(*objects):
        return [each["metadata"]["name"] for each in yaml.safe_load_all(run_import(tmp_path, objects).out)]

    old = deployment(args=[SMALL])
    live = old | {"metadata": {"name": "llm", "uid": "1"}}
    service = resource("Service", {"selector": {"app": "llm"}, "ports": [{"port": 8000}]})
    assert metadata(old) == metadata(live, service | {"metadata": {"name": "front"}}) == ["llm"]
    assert metadata(old, service) == metadata(live) == metadata(*SPELLINGS["ray"]) == ["llm-plimsoll"]
    assert metadata(old, old | {"kind": "StatefulSet"}) == ["llm", "llm-plimsoll"]
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "llm"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    done = run_import(tmp_path, [deployment(args=[SMALL], pod={"affinity": affinity})])
    assert yaml.safe_load(done.out)["spec"]["podTemplate"]["metadata"] == {"labels": {"team": "a"}}
    assert "plimsoll.dev/deployment: llm" in done.out


def test_tensor_parallelism_across_nodes_becomes_stages(imported):
    group = {
        "size": 2,
        "workerTemplate": pod(args=["deepseek-ai/DeepSeek-R1", "-tp=16", "--nnodes=2"], gpus=8),
    }
    spec, notes, _ = imported(resource("LeaderWorkerSet", {"leaderWorkerTemplate": group}))
    assert (spec["placement"]["tensorParallel"], spec["placement"]["pipelineParallel"]) == (8, 2)
    assert "changed: TP 16 becomes TP 8 × PP 2" in notes


def test_platforms_resources(imported):
    gpus = {"limits": {"nvidia.com/gpu": "2"}}
    model = {"modelFormat": {"name": "huggingface"}, "storageUri": f"hf://{SMALL}:abc", "resources": gpus}
    predictor = {"minReplicas": 3, "maxReplicas": 5, "model": model | {"args": ["--tensor_parallel_size=2"]}}
    spec, notes, _ = imported(resource("InferenceService", {"predictor": predictor}))
    assert spec["model"] == {"id": SMALL, "revision": "abc", "servedNames": ["llm"], "maxContext": 131072}
    assert (spec["replicas"], spec["placement"]["tensorParallel"]) == (3, 2)
    assert "spec.predictor.maxReplicas" in notes

    main = {"name": "main", "resources": gpus, "env": [{"name": "VLLM_ADDITIONAL_ARGS", "value": "--seed 1"}]}
    fields = {"parallelism": {"tensor": 2}, "router": {"route": {}}, "template": {"containers": [main]}}
    spec, notes, _ = imported(
        resource("LLMInferenceService", {"model": {"uri": "pvc://w/l", "name": SMALL}} | fields)
    )
    assert spec["model"]["source"] == {"volume": claim("w"), "path": "l"}
    assert (spec["engine"], spec["placement"]["tensorParallel"]) == ({"args": ["--seed", "1"]}, 2)
    assert "spec.router" in notes

    runtime = {
        "model": {"modelURL": SMALL, "maxModelLen": 4096, "hfTokenSecret": {"name": "hub"}},
        "vllmConfig": {"enableChunkedPrefill": True, "gpuMemoryUtilization": "0.8"},
        "lmCacheConfig": {"enabled": True},
        "deploymentConfig": {"replicas": 2, "resources": {"gpu": "1"}, "image": {"name": IMAGE}},
    }
    spec, notes, _ = imported(resource("VLLMRuntime", runtime))
    assert spec["model"] == {"id": SMALL, "maxContext": 4096, "tokenFrom": {"name": "hub", "key": "token"}}
    assert "--no-enable-prefix-caching" in spec["engine"]["args"]
    assert "spec.lmCacheConfig" in notes


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        (deployment(args=["--config", "/c.yaml"]), "add the ConfigMap that holds the file"),
        (deployment(command=["/start.sh"]), "shows no `vllm serve`"),
        (shell("vllm serve $M", envFrom=[{"configMapRef": {"name": "c"}}]), "its model comes from M"),
        (shell(f"vllm serve '{SMALL}"), "lacks a closing '"),
        (shell("A=x;" + "A=$A$A;" * 30 + "vllm serve $A"), "million characters"),
        (shell("A=('');" + 'A+=("${A[@]}");' * 40 + "vllm serve a/b"), "million characters"),
        (
            deployment(args=[SMALL], env={f"A{n + 1}": f"$(A{n})$(A{n})" for n in range(40)}),
            "million characters",
        ),
        (shell("vllm serve " + "${A:-" * 1000 + "}" * 1000), "too deeply nested"),
        (deployment(args=["/baked/in"]), "put it on a PersistentVolumeClaim"),
        (deployment(args=f"--model {SMALL}"), "args: should be a list"),
        (deployment(args=[SMALL], replicas="two"), "replicas: should be a whole number"),
        (deployment(args=[SMALL], resources={"limits": {"amd.com/gpu": 1}}), "amd.com/gpu"),
        (
            deployment(args=[SMALL, '--kv-transfer-config={"kv_connector":"NixlConnector"}']),
            "prefill and decode",
        ),
    ],
)
def test_one_that_cannot_be_imported_says_why_and_stops_no_other(workload, cause, tmp_path):
    done = run_import(tmp_path, [workload, deployment("good", args=[SMALL])])
    assert (done.code, yaml.safe_load(done.out)["metadata"]["name"]) == (1, "good")
    assert cause in done.err.partition("\n")[0]


def test_vllm_in_another_kind_is_named(tmp_path):
    done = run_import(tmp_path, [deployment(kind="Rollout", args=[SMALL])])
    assert (done.code, done.out) == (1, "")
    assert done.err.startswith("Rollout llm: not imported: its kind must be one of Deployment, ")


def test_other_workloads_are_passed_over(tmp_path):
    router = deployment(image="lmcache/vllm-router", args=["--port", "80"], resources={})
    done = run_import(tmp_path, [router, deployment("web", image="nginx", command=["nginx"])])
    assert (done.code, done.out) == (2, "")
    assert "nothing in the input runs a vLLM server" in done.err


def test_kserves_scale_to_zero_becomes_sleep(imported):
    model = {"modelFormat": {"name": "huggingface"}, "storageUri": f"hf://{SMALL}"}
    spec, notes, _ = imported(resource("InferenceService", {"predictor": {"minReplicas": 0, "model": model}}))
    assert (spec["scaling"], "replicas" in spec, "sleeps" in notes) == ({"minReplicas": 0}, False, True)


@pytest.mark.parametrize(
    "command",
    [
        ["ship", "--api-token", KEY, "--port", "9000"],
        ["ship", f"--password={KEY}", "--token-file=/run/token", "--secret", "$(OTHER)"],
        ["sh", "-c", f"HF_TOKEN='{KEY}' fetch --token $HF_TOKEN"],
        ["sh", "-c", f"ship -v --api-key {KEY}; sleep 1"],
        ["curl", "-H", f"Authorization: Bearer {KEY}"],
        ["git", "clone", f"https://{KEY}@example.com/weights"],
    ],
)
def test_a_credential_in_a_sidecars_command_moves_to_a_secret(imported, command):
    workload = deployment(args=["--model", SMALL])
    workload["spec"]["template"]["spec"]["containers"].append(
        {"name": "logs", "image": "x", "command": command}
    )
    spec, notes, pod = imported(workload)
    sidecar = pod["containers"][1]
    (variable,) = sidecar["env"]
    assert KEY not in f"{spec}{notes}"
    assert [each.replace(f"$({variable['name']})", KEY) for each in sidecar["command"]] == command
    assert f"create secret generic {variable['valueFrom']['secretKeyRef']['name']}" in notes
