"""Reading manifests: as kubectl reads them, and with the file and line of every fault."""

import copy
import json
import random
import re

import pytest
import yaml

from plimsoll.errors import ModelNotFoundError, PlimsollError
from plimsoll.manifests.inventory import take_inventory
from plimsoll.manifests.kubectl_yaml import as_yaml
from plimsoll.manifests.reading import read_manifests
from plimsoll.models.sources import resolve_locally
from plimsoll.preview import files as offline

CHAT = """\
apiVersion: plimsoll.dev/v1alpha1
kind: InferenceDeployment
metadata:
  name: chat
spec:
  model:
    id: meta-llama/Llama-3.1-8B-Instruct
    maxContext: 8K
"""
BODY = yaml.safe_load(CHAT)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content):
        (tmp_path / "m.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return ["m.yaml"]

    return write


def inventory(paths):
    return take_inventory(read_manifests(paths), "default")


@pytest.mark.parametrize(
    "content",
    [
        CHAT.replace("\n", "\r\n").encode("utf-8-sig"),
        CHAT.encode("utf-16"),
        f"# café\n{CHAT}".encode("cp1252"),
        f"---\n# nothing\n---\n{CHAT}---\napiVersion: other.io/v1\nkind: GPUPool\n",
        json.dumps(BODY, indent="\t"),
        json.dumps([BODY], indent="\t"),
        json.dumps({"kind": "List", "items": [BODY]}),
        CHAT.replace("name: chat", "{name: chat, creationTimestamp: 2026-01-01T00:00:00Z}") + "status: 1\n",
        CHAT.replace("maxContext: 8K", "<<: {maxContext: 8.192e3}"),
    ],
)
def test_the_same_resource_however_it_is_saved(file, content):
    ((resource, _),) = inventory(file(content)).resources.values()
    assert (resource.key, resource.spec.model.max_context) == (("default", "chat"), 8192)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CHAT.replace("maxContext", "maxContxt"),
            "8: spec.model.maxContxt: unknown field; did you mean maxContext",
        ),
        (CHAT.replace("8K", "'8.192'"), "8: spec.model.maxContext: '8.192' is not a count"),
        (CHAT.replace("8K", "1:30"), "8: spec.model.maxContext: '1:30' is not a count"),
        (CHAT.replace("8K", ".inf"), "8: not valid YAML (JSON has no value '.inf')"),
        (CHAT.replace("8K", "!!bool x"), "8: not valid YAML (JSON has no value 'x')"),
        (CHAT.replace("8K", "{{ .Values.context }}"), "render the template first"),
        (CHAT.replace("8K", "\x07"), "8: holds a control character"),
        (CHAT.replace("    maxC", "\tmaxC"), "indent with spaces"),
        (f"```yaml\n{CHAT}```", "remove the Markdown fence"),
        (CHAT + "slo: {}\n", "9: slo: unknown field; if it belongs to spec, indent it"),
        (CHAT + CHAT, "9: apiVersion is given twice"),
        (f"{CHAT}---\n{CHAT}", "13: metadata.name: there is another"),
        (CHAT.replace("chat", "chat\n  namespace: no"), "5: metadata.namespace: should be text: quote it"),
        (
            CHAT.replace("chat", "chat\n  namspace: a"),
            "5: metadata.namspace: unknown field; did you mean namespace",
        ),
        (CHAT.replace("chat", "Chat"), "4: metadata.name: 'Chat' should be"),
        (CHAT.replace("Deployment", "deployment"), "did you mean InferenceDeployment?"),
        (CHAT.replace("plimsoll.dev", "plimsol.dev"), "1: apiVersion: should be plimsoll.dev/v1alpha1"),
        (
            CHAT + "  podTemplate:\n    spec:\n      volumes:\n      - 1\n",
            "12: spec.podTemplate.spec.volumes[0]",
        ),
        ("[" * 5000, "nest"),
        ("a: &a [*a]", "aliases nest"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "aliases that expand",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_is_named_with_its_place(file, content, message):
    with pytest.raises(PlimsollError, match=rf"^m\.yaml:.*{re.escape(message)}"):
        inventory(file(content))


def test_nodes_straight_from_the_api_or_written_by_hand(file):
    text = "apiVersion: v1\nkind: NodeList\nitems:\n- metadata: {name: a, labels: {spot: true, gpus: 8}}\n"
    (node,) = inventory(file(text)).nodes
    assert (node.labels["spot"], node.labels["gpus"]) == ("true", "8")


def test_folders_and_missing_files(file, tmp_path):
    with pytest.raises(PlimsollError, match=r"holds no \.yaml"):
        read_manifests([str(tmp_path)])
    with pytest.raises(PlimsollError, match=r"cannot read gone\.yaml"):
        read_manifests(["gone.yaml"])
    file(CHAT)
    (tmp_path / "README.md").write_text("{{")
    assert len(read_manifests([str(tmp_path)])) == 1


@pytest.mark.parametrize("text", ["123e45", "012389", "0o17", "y", "N", "on", "1_000", ".5e3", "null"])
def test_text_that_kubectl_would_read_as_something_else_is_quoted(text):
    assert as_yaml({"a": text}) == f"a: '{text}'\n"


RICH = """\
- apiVersion: plimsoll.dev/v1alpha1
  kind: InferenceDeployment
  metadata: {name: chat, namespace: a, uid: u, generation: 1, annotations: {plimsoll.dev/replan: "1"}}
  spec:
    model:
      id: meta-llama/Llama-3.1-8B-Instruct
      source: {volume: {persistentVolumeClaim: {claimName: m}}, path: p}
    placement: {tensorParallel: 2}
    engine: {args: [--max-num-seqs, "8", -cc, "{}"], env: [{name: A, value: b}]}
    podTemplate: &template
      metadata: {labels: {a: b}, annotations: {a: b}}
      spec:
        priorityClassName: high
        securityContext: {runAsUser: 1}
        nodeSelector: {a: b}
        tolerations: [{key: a, operator: Equal, value: b}]
        volumes: [{name: shm, emptyDir: {}}]
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In, values: [b]}]}]
        initContainers: [{name: i, image: i, restartPolicy: Always, resources: {requests: {cpu: 1}}}]
        containers:
        - name: vllm
          env: [{name: B, value: c}]
          ports: [{containerPort: 1}]
          lifecycle: {preStop: {sleep: {seconds: 1}}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
          resources: {requests: {memory: 1Gi}, limits: {cpu: 2}}
- apiVersion: plimsoll.dev/v1alpha1
  kind: GPUPool
  metadata: {name: p}
  spec: {gpu: H100-SXM, nodeSelector: {a: b}, podTemplate: *template}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: a}, data: {a: b}}
- apiVersion: v1
  kind: Node
  metadata: {name: node, labels: {a: b}}
  spec: {taints: [{key: a, value: b, effect: NoSchedule}]}
  status: {allocatable: {nvidia.com/gpu: 8}}
- apiVersion: v1
  kind: Pod
  metadata: {name: waiting, uid: u, creationTimestamp: t}
  spec:
    priority: 5
    nodeSelector: {a: b}
    tolerations: [{key: a, value: b}]
    containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]
"""
JUNK = [None, "", "x", 0, -1, 1.5, 1e300, True, [], [None], ["x"], [{}], [[]], {}, {"x": None}, {"name": []}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.fixture
def plans_or_explains(file, monkeypatch):
    def resolve(query):
        if model := resolve_locally(query):
            return model
        raise ModelNotFoundError("not in the catalogue")

    def attempt(text):
        try:
            return offline.plan_offline(*offline.read_inputs(file(text), "default", None)).exit_code
        except PlimsollError as error:
            message = str(error)
        assert re.match(r"m\.yaml:\d+: |no InferenceDeployment", message), text
        return 2

    monkeypatch.setattr(offline, "resolve_with_own_token", resolve)
    return attempt


def test_mangled_fields_give_a_plan_or_a_located_message(plans_or_explains):
    original, chance = json.dumps(yaml.safe_load(RICH)), random.Random(1)
    assert plans_or_explains(original) == 0
    outcomes = set()
    for index in range(len(list(places(json.loads(original))))):
        for junk in chance.sample(JUNK, 3):
            body = json.loads(original)
            holder, key = list(places(body))[index]
            holder[key] = copy.deepcopy(junk)
            outcomes.add(plans_or_explains(json.dumps(body)))
    assert {0, 2} <= outcomes


def test_mangled_text_gives_a_plan_or_a_located_message(plans_or_explains):
    chance, outcomes = random.Random(2), set()
    pieces = [
        "",
        " ",
        "\n",
        "\t",
        ": ",
        "- ",
        "? ",
        "{",
        "]",
        "'",
        "&a ",
        "*template",
        "!!set ",
        "!x ",
        "<<: ",
        "\0",
    ]
    for _ in range(200):
        at = chance.randrange(2, len(RICH))
        outcomes.add(plans_or_explains(RICH[:at] + chance.choice(pieces) + RICH[at + chance.randrange(9) :]))
    assert {0, 2} <= outcomes
