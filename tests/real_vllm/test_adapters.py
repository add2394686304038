"""Adapters that the test makes, on one real server."""

from tests.cluster.scenario import edit, status
from tests.in_pod.lora_files import write_adapter
from tests.real_vllm.servers import API_KEY, CHAT, claim_of, deploy, resource

WIDTH = 576
QUESTION = {"prompt": "The capital of France is", "max_tokens": 8, "temperature": 0}


def test_adapters_come_and_go_beside_broken_ones(cluster, tmp_path):
    for seed, name in enumerate(("first", "second", "cut")):
        write_adapter(tmp_path / name, WIDTH, module="o_proj", seed=seed)
    weights = tmp_path / "cut" / "adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    write_adapter(tmp_path / "misshapen", WIDTH, outputs=2 * WIDTH)  # it fails only as it enters a slot
    volume = claim_of(cluster, "adapters", tmp_path)

    def listed(**paths):
        return [{"name": name, "rank": 4, "source": volume | {"path": path}} for name, path in paths.items()]

    def reach(**wanted):
        def states():
            return {each["name"]: each["reason"] for each in status(cluster, "tuned").get("adapters", ())}

        cluster.wait_for(lambda: states() == wanted, f"adapters to be {wanted}", 120)

    def answer(model):
        response = server.request("/v1/completions", QUESTION | {"model": model})
        return response.json()["choices"][0]["text"] if response.status == 200 else response.status

    model = {"maxContext": 256, "adapters": listed(sql="first", cut="cut")}
    endpoint = {"apiKeyFrom": {"name": "key", "key": "key"}}
    (server,) = deploy(cluster, resource("tuned", CHAT, model, endpoint=endpoint))
    first, base = answer("sql"), answer(CHAT)  # at once: it was loaded before the pod got ready
    assert "Paris" in base
    assert isinstance(first, str)
    assert (first != base, answer("cut")) == (True, 404)
    reach(sql="Loaded", cut="Refused")

    own = {"lora_name": "sql", "lora_path": "/tmp", "name": "own", "src": "/tmp", "method": "remove_lora"}
    for path, refusal in (
        *((path, 404) for path in ("/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/adapters")),
        ("/collective_rpc", 403),
    ):
        assert [server.request(path, own, key=key).status for key in (API_KEY, None)] == [refusal, 401]

    edit(cluster, "tuned", model={"adapters": listed(sql="first", late="second", misshapen="misshapen")})
    reach(sql="Loaded", late="Loaded", misshapen="Refused")
    second = answer("late")
    assert isinstance(second, str)
    assert (second in (first, base), answer("sql"), answer(CHAT)) == (False, first, base)

    edit(cluster, "tuned", model={"adapters": listed(sql="second")})
    reach(sql="Loaded")
    assert (answer("sql"), answer("late")) == (second, 404)

    edit(cluster, "tuned", model={"adapters": []})
    cluster.wait_for(lambda: answer("sql") == 404, "the last one to go", 60)
    (pod,) = cluster.pods("tuned")
    restarts = pod["status"]["containerStatuses"][0]["restartCount"]
    assert (answer(CHAT), pod["metadata"]["name"], restarts) == (base, server.pod, 0)
    cluster.delete("infd", "tuned")
