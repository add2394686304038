"""The real vllm-router before two real replicas, by the servers' own count of prefix hits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import urllib3

from plimsoll.sandbox import controls
from tests.cluster.callers import ask, client_of, endpoints, url_of
from tests.cluster.harness import scrape, values
from tests.real_vllm.servers import API_KEY, CHAT, deploy, resource

PREFIXES, REQUESTS = 8, 100
KV_CACHE_BYTES = 14 * 128 * 768  # 14 blocks, so a replica cannot keep every prefix
WORDS = [
    "red",
    "green",
    "blue",
    "black",
    "white",
    "river",
    "stone",
    "cloud",
    "apple",
    "horse",
    "table",
    "house",
    "light",
    "water",
    "sound",
    "paper",
]
# The chat model cut to one layer, as a CPU takes ten seconds for each of these prompts with all thirty.
ONE_LAYER = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]


def hit_rate(servers, clients, seed):
    """Each request goes to a client at random, as a Service sends it. A prefix is two 128-token blocks."""

    def counts():
        samples = [each for pod in servers for each in scrape(f"{url_of(pod)}/metrics")]
        return [sum(values(samples, f"vllm:prefix_cache_{name}_total")) for name in ("hits", "queries")]

    words, turns, before = random.Random(seed), random.Random(0), counts()
    prefixes = [" ".join(words.choices(WORDS, k=240)) for _ in range(PREFIXES)]
    asked = [(turns.choice(prefixes), turns.random(), f"Question {each}?") for each in range(REQUESTS)]

    def send(prefix, lot, question):
        ask(clients[int(lot * len(clients))], CHAT, prefix, question, tools=TOOLS, tool_choice="none")

    with ThreadPoolExecutor(2) as callers:  # with one request at a time, a router would use one replica
        list(callers.map(send, *zip(*asked, strict=True)))
    hits, queries = (new - old for old, new in zip(before, counts(), strict=True))
    return hits / queries


def test_routing_raises_the_servers_own_prefix_hit_rate(cluster):
    endpoint = {"routing": "CacheAware", "apiKeyFrom": {"name": "key", "key": "key"}}
    small = {"metadata": {"annotations": {controls.KV_CACHE_BYTES: str(KV_CACHE_BYTES)}}}
    engine = {"args": ["--load-format", "dummy", "--hf-overrides", '{"num_hidden_layers": 1}']}
    model = {"maxContext": 512, "configFrom": {"name": "one-layer"}}
    data = {"config.json": json.dumps(ONE_LAYER)}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one-layer"}, "data": data})
    deploy(
        cluster,
        resource("routed", CHAT, model, replicas=2, endpoint=endpoint, podTemplate=small, engine=engine),
    )
    try:
        servers = cluster.pods("routed")

        def routers():
            pods = [each for each in endpoints(cluster, "routed") if "router" in each["metadata"]["name"]]
            found = [urllib3.request("GET", f"{url_of(each)}/readiness").json() for each in pods]
            return [each["healthy_workers"] for each in found] == [2, 2] and pods

        one, other = (client_of(each, API_KEY) for each in cluster.wait_for(routers, "both routers", 60))
        unrouted = hit_rate(servers, [client_of(each, API_KEY) for each in servers], seed=1)
        routed, by_one = hit_rate(servers, [one, other], seed=2), hit_rate(servers, [one], seed=3)
        print(f"prefix hit rate: {unrouted:.0%} unrouted, {routed:.0%} routed, {by_one:.0%} by one router")
        assert by_one > unrouted + 0.1
        assert routed > unrouted - 0.05  # two routers may give a prefix both of two replicas
        abort = {"json": {"request_ids": []}, "headers": {"Authorization": f"Bearer {API_KEY}"}}
        paths = [f"{url_of(pod)}/inference/v1/abort_requests" for pod in (servers[0], routers()[0])]
        assert [urllib3.request("POST", each, **abort).status == 404 for each in paths] == [False, True]
    finally:
        cluster.delete("infd", "routed")
