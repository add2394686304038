"""Whatever happens to the operator, running models keep serving and nothing is placed twice.

PLIMSOLL_OUTAGE_SECONDS=60 keeps the API server away for a full minute.
"""

import json
import os
import signal
import socket
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import pytest

from tests.cluster.fault_proxy import Refuse
from tests.cluster.faults import exported, gauge, history, owners, probe
from tests.cluster.harness import OPERATOR_NAMESPACE, is_ready
from tests.cluster.scenario import edit, pod_uids, ready, reconciling, stalled, status, workloads
from tests.cluster.test_lifecycle import TINY_CONFIG, config_map
from tests.manifests import LLAMA_2_70B, gpu_pod, infd, pool

CHILDREN = ("deployments", "services", "pdb")


def children(cluster):
    return [owners(each["metadata"]["name"] for each in cluster.list(kind)) for kind in CHILDREN]


def test_a_kill_after_every_write_of_a_start_and_a_move_places_nothing_twice(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    operator = new_operator(environment=proxy.environment).start()
    cluster.apply(infd("bystander", tp=4))
    ready(cluster, "bystander")
    pods, deployments, fatal = history(cluster, "pods"), history(cluster, "deployments"), []

    def kill_as_it_is_stored(call):
        if call.is_write and not call.path.endswith(("/status", "/events")):
            fatal.append(call)
            operator.process.send_signal(signal.SIGSTOP)  # so that it never hears the reply

    def keep_killing_until_ready(tensor_parallel):
        def is_done():
            if len(fatal) > kills[0] and fatal[-1].status:
                kills[0] = len(fatal)
                operator.kill()
                operator.process.start()
            resource = cluster.get("infd", "chat")
            return is_ready(resource) and resource["status"]["plan"]["tensorParallel"] == tensor_parallel

        cluster.wait_for(is_done, "chat to be Ready", timeout=90)

    kills, proxy.refuse = [0], kill_as_it_is_stored
    cluster.apply(infd("chat", tp=4))
    keep_killing_until_ready(4)
    edit(cluster, "chat", placement={"tensorParallel": 2}, replicas=2, rollout={"allowDowntime": True})
    keep_killing_until_ready(2)

    print([(call.method, call.path) for call in fatal])
    assert kills[0] >= 5
    assert "DELETE" in {call.method for call in fatal}
    assert children(cluster) == [["bystander", "chat"]] * 3
    assert (owners(deployments()), owners(pods())) == (["chat"] * 2, ["chat"] * 3)


def test_an_api_server_that_goes_away_is_waited_for(cluster, new_operator):
    cluster.add_nodes("h100")
    seconds = int(os.environ.get("PLIMSOLL_OUTAGE_SECONDS", "5"))
    flags = ["--lease-duration=4s"] if seconds < 15 else []  # either way, the Lease runs out
    running = new_operator(*flags).start()
    cluster.apply(infd("chat"), infd("doomed"))
    for name in ("chat", "doomed"):
        ready(cluster, name)
    pods, (workload,) = pod_uids(cluster, "chat"), workloads(cluster, "chat")

    cluster.control_plane.stop_part("kube-apiserver")
    back_at = time.monotonic() + seconds
    starting = new_operator(*flags)
    starting.process.start()
    while time.monotonic() < back_at or "waiting for the API server" not in starting.log():
        starting.process.check()
        assert probe(running, "healthz") is None
        time.sleep(0.5)
    assert probe(starting, "healthz") is None
    assert all(probe(each, "readyz") for each in (running, starting))
    assert (gauge(running, "leader"), exported(running)) == (0, set())

    # Kubernetes' own controllers back off for up to a minute, which is not what is under test.
    for part in ("kube-controller-manager", "kube-scheduler"):
        cluster.control_plane.stop_part(part)
    for part in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        cluster.control_plane.start_part(part)
    cluster.delete("infd", "doomed")
    cluster.apply(infd("new"))
    ready(cluster, "new", timeout=60)
    cluster.wait_for(lambda: children(cluster) == [["chat", "new"]] * 3, "no orphan")
    cluster.wait_for(lambda: exported(running) | exported(starting) == {"chat", "new"}, "no ghost")
    assert gauge(running, "leader") + gauge(starting, "leader") == 1
    assert pod_uids(cluster, "chat") == pods
    assert workloads(cluster, "chat")[0]["metadata"]["generation"] == workload["metadata"]["generation"]


def test_deletions_missed_by_expired_watches_leave_no_ghost_or_orphan(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    operator = new_operator(environment=proxy.environment).start()
    cluster.apply(infd("chat", tp=4), infd("doomed", tp=4), infd("childless", tp=3))
    for name in ("chat", "doomed"):
        ready(cluster, name)
    cluster.apply(infd("waiting", tp=4))
    stalled(cluster, "waiting", "NoRoom")
    pods, deployments = history(cluster, "pods"), history(cluster, "deployments")

    proxy.mutes = lambda call: True
    cluster.delete("infd", "doomed")
    cluster.delete("infd", "childless")
    cluster.delete("service", "chat")
    cluster.wait_for(lambda: not cluster.list("pods", labels="plimsoll.dev/deployment=doomed"))
    assert {"doomed", "childless"} <= exported(operator), "the deletions were not missed"
    proxy.expire_watches()
    proxy.mutes = lambda call: call.by_kopf  # whose watch stays deaf, and does not say so

    ready(cluster, "waiting")
    cluster.wait_for(lambda: exported(operator) == {"chat", "waiting"}, "no ghost", timeout=10)
    cluster.wait_for(lambda: children(cluster) == [["chat", "waiting"]] * 3, "no orphan")
    edit(cluster, "chat", paused=True)
    cluster.wait_for(lambda: status(cluster, "chat")["observedGeneration"] == 2, "an edit that kopf missed")
    assert owners(deployments()) == owners(pods()) == ["waiting"]


def test_conflicts_throttling_and_server_errors_only_slow_it_down(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    refusals = cycle([Refuse(409), Refuse(429), Refuse(500), Refuse(504, carried_out=True), Refuse(503)])
    attempts, refused = Counter(), set()

    def refuse_the_first_and_every_other_attempt(call):
        what = (call.method, call.path, str(call.query.get("fieldSelector")), call.is_watch, call.by_kopf)
        attempts[what] += 1
        if not call.is_write:
            return Refuse(503) if attempts[what] == 1 and not call.by_kopf else None
        refusal = next(refusals) if attempts[what] % 2 else None
        refused.add(refusal and refusal.status)
        return refusal

    proxy.refuse = refuse_the_first_and_every_other_attempt
    operator = new_operator(environment=proxy.environment).start()
    pods = history(cluster, "pods")
    cluster.apply(*(infd(name, tp=2) for name in "abc"))
    for name in "abc":
        ready(cluster, name)
    edit(cluster, "a", placement={"tensorParallel": 1})
    ready(cluster, "a", tensorParallel=1)
    assert refused == {None, 409, 429, 500, 503, 504}
    assert children(cluster) == [["a", "b", "c"]] * 3
    assert owners(pods()) == ["a", "a", "b", "c"]

    once = iter([Refuse(429, retry_after=2)])
    proxy.refuse = lambda call: next(once, None) if call.is_write and "/deployments/" in call.path else None
    edited_at = time.monotonic()
    edit(cluster, "b", replicas=2)
    ready(cluster, "b", replicas=2)
    throttled, retried, *_ = (call for call in proxy.writes(edited_at) if "/deployments/" in call.path)
    assert retried.at - throttled.at >= 2
    assert "Traceback" not in operator.log()


def test_nothing_is_decided_before_the_caches_have_loaded(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    cluster.apply(gpu_pod("job", 8), infd("chat"))
    cluster.wait_until_ready("job", "pod")
    proxy.holds = lambda call: call.path == "/api/v1/pods"
    operator = new_operator(environment=proxy.environment)
    cluster.delete("lease", "plimsoll", OPERATOR_NAMESPACE)  # an earlier test's
    operator.process.start()
    cluster.wait_for(
        lambda: any(map(proxy.holds, proxy.calls)) and "pods are loading" in probe(operator, "readyz")
    )
    cluster.holds_for(1, lambda: not proxy.writes(), "no write")
    proxy.holds = lambda call: False
    stalled(cluster, "chat", "NoRoom")
    assert not workloads(cluster, "chat")


class HangingHub(BaseHTTPRequestHandler):
    """Knows one model, until it is told to hang."""

    def do_GET(self):
        if self.server.hangs:
            self.server.hung.append(self.path)
            self.server.ended.wait()
            return
        is_known = self.path == "/acme/tiny/resolve/main/config.json"
        body = json.dumps(TINY_CONFIG).encode() if is_known else b""
        self.send_response(200 if is_known else 404)
        self.send_header("X-Error-Code", "" if is_known else "EntryNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    server = ThreadingHTTPServer(("127.0.0.1", 0), HangingHub)
    server.socket.listen(socket.SOMAXCONN)
    server.hangs, server.hung, server.ended = False, [], threading.Event()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.ended.set()
    server.shutdown()
    server.server_close()


PLANNER_WITH_A_BUG = """
from plimsoll.fleet import plan as module

sound = module.reconcile


def reconcile(snapshot, *rest, **options):
    if snapshot.resource.name == "cursed":
        raise ZeroDivisionError
    return sound(snapshot, *rest, **options)


module.reconcile = reconcile
"""


def test_a_hanging_hub_a_broken_config_map_and_a_planner_bug_delay_nobody_else(
    cluster, new_operator, hub, tmp_path
):
    cluster.add_nodes("h100")
    (tmp_path / "sitecustomize.py").write_text(PLANNER_WITH_A_BUG)
    environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "PYTHONPATH": str(tmp_path)}
    first = new_operator(environment=environment).start()
    cluster.apply(infd("running", "acme/tiny"))
    ready(cluster, "running", modelSource="Hub")
    pods = pod_uids(cluster, "running")

    hub.hangs = True
    first.kill()
    operator = new_operator(environment=environment).start()  # with nothing of the Hub's on its disk
    cluster.apply(
        config_map("{not json"), infd("broken", {"id": "acme/x", "configFrom": {"name": "private"}})
    )
    cluster.apply(infd("cursed"), *(infd(f"hung{number}", f"acme/{number}") for number in range(20)))
    cluster.wait_for(lambda: len(hub.hung) >= 16, "as many hung lookups as there are workers")
    cluster.apply(infd("chat"))
    edit(cluster, "running", replicas=2, traffic={"concurrency": 9})

    ready(cluster, "chat")
    ready(cluster, "running", replicas=2)
    reconciling(cluster, "hung19", "ResolvingModel", timeout=1)  # so nobody waited for a lookup to time out
    assert "ZeroDivisionError" in stalled(cluster, "cursed", "InternalError")
    assert "not valid JSON" in stalled(cluster, "broken", "UnsupportedModel")
    assert pods < pod_uids(cluster, "running")
    assert not [path for path in hub.hung if "tiny" in path]
    assert probe(operator, "healthz") is None


def test_a_lost_status_and_adoption_restart_no_model(cluster, operator):
    cluster.add_nodes("h100")
    cluster.apply(infd("long", **LLAMA_2_70B))
    ready(cluster, "long", pool="h100")
    cluster.add_nodes("h200")  # where a plan made afresh would go
    pods, deployments = history(cluster, "pods"), history(cluster, "deployments")

    cluster.patch("infd", "long", {"status": None}, subresource="status")
    ready(cluster, "long", pool="h100")

    cluster.kubectl("delete", "infd", "long", "--cascade=orphan")
    cluster.apply(infd("rival", tp=8, pools=["h100"]))
    stalled(cluster, "rival", "NoRoom")
    uid = cluster.apply(infd("long", **LLAMA_2_70B))["metadata"]["uid"]
    ready(cluster, "long", pool="h100")
    owned_by = [each["metadata"]["ownerReferences"] for kind in CHILDREN for each in cluster.list(kind)]
    assert [[owner["uid"] for owner in each] for each in owned_by] == [[uid]] * 3
    assert pods() == deployments() == []


def test_a_pool_applied_just_before_a_resource_counts_though_its_watch_lags(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    new_operator(environment=proxy.environment).start()
    proxy.mutes = lambda call: call.path.endswith("/gpupools")
    cluster.apply(pool("h100", podTemplate={"metadata": {"labels": {"from": "pool"}}}), infd("chat"))
    ready(cluster, "chat")
    assert [pod["metadata"]["labels"].get("from") for pod in cluster.pods("chat")] == ["pool"]


def test_an_event_is_not_lost_to_a_conflict_in_a_later_write(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    new_operator(environment=proxy.environment).start()
    conflicts = iter([Refuse(409)])
    proxy.refuse = lambda call: next(conflicts, None) if call.is_write and "/services/" in call.path else None
    cluster.apply(infd("chat"))
    ready(cluster, "chat")
    assert next(conflicts, None) is None
    assert [each["reason"] for each in cluster.events("chat")].count("Planned") == 1
