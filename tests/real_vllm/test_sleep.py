"""The `openai` client, with no retries, wakes the real vLLM."""

import json
import subprocess

from tests.cluster.test_sleep import phase
from tests.real_vllm.servers import API_KEY, CHAT, START_SECONDS, deploy, resource
from tests.real_vllm.service import service

# It runs in vLLM's environment, which has the package.
CLIENT = """
import json, sys, time
import openai

url, key, model = sys.argv[1:]
client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=1200)
question = {"model": model, "max_tokens": 12, "temperature": 0}
question["messages"] = [{"role": "user", "content": "What is the capital of France?"}]
try:
    client.with_options(api_key="wrong").chat.completions.create(**question)
except openai.AuthenticationError:
    print(json.dumps([each.id for each in client.models.list()]), flush=True)
input()
began = time.monotonic()
chunks = list(client.chat.completions.create(**question, stream=True))
answers, seconds = ["".join(each.choices[0].delta.content or "" for each in chunks)], time.monotonic() - began
while time.monotonic() < began + seconds + 10:
    answers.append(client.chat.completions.create(**question).choices[0].message.content)
print(json.dumps([seconds, answers]))
"""


def test_a_stream_wakes_it_and_no_request_is_lost_as_the_wakers_step_aside(cluster, vllm):
    scaling = {"minReplicas": 0, "scaleDownAfter": "5s", "wake": {"timeout": "20m"}}
    endpoint = {"apiKeyFrom": {"name": "key", "key": "key"}}
    deploy(cluster, resource("sleeper", CHAT, {"maxContext": 1024}, scaling=scaling, endpoint=endpoint))
    cluster.wait_for(lambda: not cluster.list("pods", labels="plimsoll.dev/deployment=sleeper"), "sleep", 300)
    with service(cluster, "sleeper") as (url, used):
        command = [vllm.with_name("python"), "-c", CLIENT, f"{url}/v1", API_KEY, CHAT]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={}
        ) as client:
            assert json.loads(client.stdout.readline()) == [CHAT]
            cluster.holds_for(2, lambda: phase(cluster, "sleeper") == "Asleep", "its sleep")
            seconds, answers = json.loads(client.communicate("\n", START_SECONDS)[0])
        (pod,) = cluster.pods("sleeper")
    assert len(answers) > 1
    assert all("Paris" in each for each in answers)
    assert pod["status"]["podIP"] in used
    starts = cluster.get("infd", "sleeper")["status"]["recentStarts"]
    print(f"answered in {seconds:.1f} s, of which the pod's start took {starts[-1]['seconds']} s")
    cluster.delete("infd", "sleeper")
