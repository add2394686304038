"""What control-plane tests drive: the cluster as its administrator, and the operator as the chart runs it."""

import json
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from plimsoll.api.names import API_VERSION
from plimsoll.sandbox.binaries import find_binary
from plimsoll.sandbox.control_plane import PARTS
from plimsoll.sandbox.controls import DCGM_NAMESPACE
from plimsoll.sandbox.nodes import simulated_node
from tests.cluster.forked import start_by_forking
from tests.kstatus import kstatus

REPOSITORY = Path(__file__).parents[2]
CHART = REPOSITORY / "charts" / "plimsoll"
REAL_LEADER_WORKER_SET_CRD = REPOSITORY.parent / "shared" / "peer-crds" / "leaderworkersets.yaml"
OPERATOR_NAMESPACE = "plimsoll-system"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
EVERYWHERE = ""  # as a namespace for `Cluster.list`

_KEPT_NAMESPACES = {
    "default",
    "kube-node-lease",
    "kube-public",
    "kube-system",
    DCGM_NAMESPACE,
    OPERATOR_NAMESPACE,
}


def condition(item, kind):
    """An object's condition of this type, or {} if it or the object is absent."""
    conditions = (item or {}).get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind), {})


def is_ready(item):
    """Whether a Pod, Node or InferenceDeployment is Ready, for its latest spec if it says which it saw."""
    if condition(item, "Ready").get("status") != "True":
        return False
    generation = item["metadata"].get("generation")
    return item["status"].get("observedGeneration", generation) == generation


def http_get(url):
    """One GET, with no retry."""
    return urllib3.request("GET", url, timeout=10, retries=False)


def scrape(url):
    """The samples at a metrics URL."""
    response = http_get(url)
    assert response.status == 200
    families = text_string_to_metric_families(response.data.decode())
    return [sample for family in families for sample in family.samples]


def values(samples, name, **labels):
    """The values of the samples with this name and these labels."""
    return [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]


def _documents(manifests):
    for manifest in manifests:
        text = manifest.read_text() if isinstance(manifest, Path) else manifest
        yield from filter(None, yaml.safe_load_all(text)) if isinstance(text, str) else [text]


class Cluster:
    """The sandbox as one test sees it. Calls default to its namespace; kinds are named as for kubectl."""

    def __init__(self, sandbox, namespace):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.control_plane = sandbox.control_plane
        self.namespace = namespace
        self.operators = []
        self._apiserver_pid = self.control_plane.parts["kube-apiserver"].pid
        self._kubelet_log_start = len(sandbox.kubelet.log())
        sandbox.create_namespace(namespace)

    def kubectl(self, *arguments, stdin="", check=True):
        """Run the real kubectl. `stdin` is text, or a manifest."""
        text = stdin if isinstance(stdin, str) else json.dumps(stdin)
        done = self.sandbox.kubectl(f"--namespace={self.namespace}", *arguments, stdin=text)
        assert not check or done.returncode == 0, f"kubectl {arguments} failed:\n{done.stderr}"
        return done

    def get(self, kind, name, namespace=None):
        """The object, or None."""
        return self.api.get(kind, name, namespace or self.namespace)

    def list(self, kind, namespace=None, labels=""):
        """The objects that match a label selector."""
        return self.api.list(kind, self.namespace if namespace is None else namespace, labels)

    def apply(self, *manifests, namespace=None):
        """Server-side apply of dictionaries, YAML texts or paths. Returns the last object, as stored."""
        return [self.api.apply(each, namespace or self.namespace) for each in _documents(manifests)][-1]

    def patch(self, kind, name, patch, namespace=None, **options):
        """A merge patch, unless `patch_type` says otherwise; `subresource="status"` patches the status."""
        return self.api.patch(kind, name, patch, namespace or self.namespace, **options)

    def annotate(self, kind, name, annotations, namespace=None):
        """Set annotations; a value of None removes one."""
        return self.patch(kind, name, {"metadata": {"annotations": annotations}}, namespace)

    def delete(self, kind, name, namespace=None, **options):
        """Ask for a deletion, without waiting for it."""
        self.api.delete(kind, name, namespace or self.namespace, **options)

    def pods(self, deployment, namespace=None):
        """An InferenceDeployment's pods, leaving out those being deleted."""
        pods = self.list("pods", namespace, f"plimsoll.dev/deployment={deployment}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def events(self, name, namespace=None):
        """The Events about objects of this name."""
        return [event for event in self.list("events", namespace) if event["involvedObject"]["name"] == name]

    def leader(self):
        """The name of the operator that the Lease names, if any."""
        lease = self.get("lease", "plimsoll", OPERATOR_NAMESPACE)
        return lease and lease["spec"].get("holderIdentity")

    def replay(self, path, since_version):
        """Every change to a list of objects since a resource version, in order."""
        url = f"{path}?watch=1&timeoutSeconds=1&resourceVersion={since_version}"
        return [json.loads(line) for line in self.kubectl("get", "--raw", url).stdout.splitlines()]

    def add_namespace(self, suffix, labels=None):
        """Another namespace for this test. Returns its name."""
        name = f"{self.namespace}-{suffix}"
        self.sandbox.create_namespace(name, labels or {})
        return name

    def add_nodes(self, gpu, count=1, **options):
        """Add simulated nodes, with the options of `simulated_node`. Returns their names."""
        taken = {node["metadata"]["name"] for node in self.list("nodes")}
        candidates = (simulated_node(gpu, index, **options) for index in range(len(taken) + count))
        nodes = [node for node in candidates if node["metadata"]["name"] not in taken][:count]
        self.sandbox.add_nodes(nodes)
        return [node["metadata"]["name"] for node in nodes]

    def install_leader_worker_set(self):
        """The real CRD where it is at hand, else the minimal one. The controller is the stand-in."""
        real = REAL_LEADER_WORKER_SET_CRD
        self.sandbox.install_leader_worker_set(real if real.exists() else None)

    def remove_node(self, name):
        """Delete a node, and wait until its pods have gone with it."""
        self.delete("node", name)
        self.wait_for(
            lambda: all(pod["spec"].get("nodeName") != name for pod in self.list("pods", EVERYWHERE)),
            f"the pods of {name} to go",
        )

    def wait_for(self, check, what="the condition", timeout=30):
        """Poll until `check()` is true, and return its value.

        A failed assertion or a missing field inside `check` counts as not yet.
        """
        deadline = time.monotonic() + timeout
        while True:
            try:
                if outcome := check():
                    return outcome
            except (AssertionError, LookupError, TypeError) as error:
                outcome = error
            if time.monotonic() > deadline:
                pytest.fail(f"waited {timeout} s for {what}; last saw {outcome!r}\n{self.describe()}")
            time.sleep(0.1)

    def wait_until_ready(self, name, kind="InferenceDeployment", namespace=None, timeout=30):
        """Wait until the object is Ready, and return it."""

        def ready():
            item = self.get(kind, name, namespace)
            if item and item["apiVersion"] == API_VERSION:
                return kstatus(item) == "Current" and item
            return is_ready(item) and item

        return self.wait_for(ready, f"{kind} {name} to be Ready", timeout)

    def holds_for(self, seconds, check, what="the condition"):
        """Fail if `check()` is false at any poll in this time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if not check():
                pytest.fail(f"{what} stopped holding\n{self.describe()}")
            time.sleep(0.1)

    def describe(self):
        """What a failure message needs: the objects, their conditions and the ends of the logs."""
        tables = self.kubectl("get", "nodes,infd,deployments,pods", "--output=wide", check=False)
        sections = {"cluster": tables.stdout + tables.stderr}
        if tables.returncode == 0:
            for item in self.list("infd"):
                sections[item["metadata"]["name"]] = yaml.safe_dump(item.get("status", {}).get("conditions"))
            if self.sandbox.has_leader_worker_set():
                for item in self.list("leaderworkersets"):
                    title = f"LeaderWorkerSet {item['metadata']['name']}"
                    sections[title] = yaml.safe_dump(item.get("status"))
        sections["simulated kubelet"] = self.kubelet_log()[-3000:]
        for operator in self.operators:
            state = "running" if operator.process.running else "not running"
            sections[f"{operator.process.name} ({state})"] = operator.log(40)
        return "\n".join(f"--- {title}\n{text}" for title, text in sections.items() if text)

    def kubelet_log(self):
        """What the stand-in kubelet has logged during this test."""
        return self.sandbox.kubelet.log()[self._kubelet_log_start :]

    def apiserver_was_stopped(self):
        """During this test."""
        apiserver = self.control_plane.parts["kube-apiserver"]
        return apiserver.pid != self._apiserver_pid or not apiserver.running

    def clean_up(self):
        """Leave no node, pool, resource, pod or LeaderWorkerSet CRD. Namespaces go in the background."""
        parts = self.control_plane.parts
        if self.apiserver_was_stopped():
            # After an outage these back off for up to a minute, which the next test would pay for.
            for part in ("kube-controller-manager", "kube-scheduler"):
                self.control_plane.stop_part(part)
        for part in PARTS:
            parts[part].send_signal(signal.SIGCONT)
            self.control_plane.start_part(part)
        self.sandbox.uninstall_leader_worker_set()
        live = {each["metadata"]["name"] for each in self.list("ns") if each["status"]["phase"] == "Active"}
        for namespace in live - _KEPT_NAMESPACES:
            self.api.delete("namespace", namespace)  # from here on it admits no new pod
        self.api.delete("gpupools", None)
        for kind in ("nodes", "resourceslices", "deviceclasses"):
            self.api.delete(kind, None)
        for namespace in (live - _KEPT_NAMESPACES) | {"default"}:
            for kind in ("inferencedeployments", "deployments", "replicasets"):
                self.api.delete(kind, None, namespace)

        def no_pods_left():
            namespaces = {pod["metadata"]["namespace"] for pod in self.list("pods", EVERYWHERE)}
            for namespace in namespaces - {OPERATOR_NAMESPACE}:
                self.api.delete("pods", None, namespace, gracePeriodSeconds=0)
            return namespaces <= {OPERATOR_NAMESPACE}

        self.wait_for(no_pods_left, "the test's pods to go")
        self.sandbox.kubelet.check()
        assert "Traceback" not in self.kubelet_log(), f"the simulation failed:\n{self.kubelet_log()}"


def helm(sandbox, *arguments, check=True):
    """Run the real helm against the sandbox."""
    command = [find_binary("helm"), *arguments]
    done = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True, timeout=120)
    assert not check or done.returncode == 0, f"helm {arguments} failed:\n{done.stdout}{done.stderr}"
    return done


@dataclass(frozen=True)
class Release:
    """The installed chart: its pod's spec, and a kubeconfig that holds its ServiceAccount's token."""

    pod_spec: dict
    kubeconfig: Path


def install_chart(sandbox):
    """`helm install` with default values, into a namespace that admits only restricted pods."""
    sandbox.create_namespace(OPERATOR_NAMESPACE, RESTRICTED)
    helm(sandbox, "install", "plimsoll", CHART, f"--namespace={OPERATOR_NAMESPACE}")
    pod_spec = sandbox.api.get("deployment", "plimsoll", OPERATOR_NAMESPACE)["spec"]["template"]["spec"]
    account = sandbox.api.path("serviceaccount", pod_spec["serviceAccountName"], OPERATOR_NAMESPACE)
    issued = sandbox.api.request("POST", f"{account}/token", {"spec": {"expirationSeconds": 86_400}})
    kubeconfig = sandbox.workspace.folder / "operator.kubeconfig"
    sandbox.control_plane.write_kubeconfig(kubeconfig, issued["status"]["token"], OPERATOR_NAMESPACE)
    return Release(pod_spec, kubeconfig)


class Operator:
    """`python -m plimsoll` with the chart's arguments and environment; only its address and port differ."""

    def __init__(self, cluster, release, flags, environment):
        name = f"operator-{cluster.namespace}-{len(cluster.operators)}"
        (container,) = release.pod_spec["containers"]
        volumes = cluster.sandbox.workspace.folder / f"{name}-volumes"
        self._operator = cluster.sandbox.operator(
            [*container["args"], *flags],
            name=name,
            kubeconfig=release.kubeconfig,
            environment={**_container_environment(container, name, volumes), **environment},
        )
        self._cluster = cluster
        self.process = self._operator.process
        if "PYTHONPATH" not in environment:
            start_by_forking(self.process)
        self.url = self._operator.url
        self.metrics_url = f"{self.url}/metrics"
        cluster.operators.append(self)

    def start(self):
        """Start it, on the same port each time, and wait for /readyz."""
        cluster = self._cluster
        is_alone = not any(each.process.running for each in cluster.operators)
        if is_alone and cluster.leader() != self.process.name:  # it would wait out a killed operator's Lease
            cluster.delete("lease", "plimsoll", OPERATOR_NAMESPACE)
        self._operator.start()
        return self

    def kill(self):
        """kill -9."""
        self.process.stop()

    def stop(self):
        """SIGTERM, as a kubelet sends it. Returns the exit status."""
        return self.process.stop(grace_seconds=30)

    def restart(self):
        """kill -9, then start."""
        self.kill()
        return self.start()

    def log(self, last_lines=None):
        """What it has printed, over all its runs."""
        return self.process.log(last_lines)

    def metrics(self):
        """The samples of one scrape; see `values`."""
        return scrape(self.metrics_url)

    def assert_nothing_was_forbidden(self):
        """A refusal that the operator survives, such as of an Event, is still missing RBAC."""
        if self._cluster.apiserver_was_stopped():
            return  # as it starts, it refuses everybody for a moment
        refusals = re.findall(r".*system:serviceaccount:\S+ cannot .*", self.log())
        assert not refusals, f"the chart's RBAC refused the operator:\n{refusals[0]}"


def _container_environment(container, pod_name, volumes):
    """The container's variables, with paths under its mounts moved into the folder `volumes`."""
    mounts = tuple(mount["mountPath"] for mount in container["volumeMounts"])
    for mount in mounts:
        Path(f"{volumes}{mount}").mkdir(parents=True)
    fields = {"metadata.name": pod_name, "metadata.namespace": OPERATOR_NAMESPACE}
    environment = {}
    for entry in container["env"]:
        value = (
            fields[entry["valueFrom"]["fieldRef"]["fieldPath"]] if "valueFrom" in entry else entry["value"]
        )
        environment[entry["name"]] = f"{volumes}{value}" if value.startswith(mounts) else value
    return environment
