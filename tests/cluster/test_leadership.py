"""Replicas, their Lease, their probes, and the chart's comings and goings."""

import signal
import time

import pytest

from tests.cluster.fault_proxy import Refuse
from tests.cluster.faults import exported, gauge, history, owners, probe
from tests.cluster.harness import OPERATOR_NAMESPACE, helm, install_chart, scrape, values
from tests.cluster.scenario import edit, pod_uids, ready, stalled, versions, workloads
from tests.manifests import infd

SHORT_LEASE = "--lease-duration=4s"


def test_a_standby_is_silent_and_takes_over_within_20_seconds_of_a_kill(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    first = new_operator().start()
    second = new_operator(environment=proxy.environment).start()
    cluster.apply(infd("chat", tp=4))
    ready(cluster, "chat")
    pods = history(cluster, "pods")
    cluster.wait_for(lambda: exported(first) == {"chat"})
    assert [(gauge(each, "leader"), gauge(each, "ready")) for each in (first, second)] == [(1, 1), (0, 1)]
    assert not exported(second)
    assert not values(second.metrics(), "plimsoll_pool_gpus")
    assert {call.method for call in proxy.calls} == {"GET"}

    first.kill()
    killed_at = time.monotonic()
    cluster.apply(infd("fits", tp=4), infd("large", tp=8))
    cluster.wait_for(lambda: workloads(cluster, "fits"), "the standby to act", timeout=20)
    seconds = proxy.writes()[0].at - killed_at
    print(f"first write {seconds:.1f} s after the kill")
    assert 10 < seconds < 20, "for 10 s, a leader that was only cut off could still be writing"
    stalled(cluster, "large", "NoRoom")
    ready(cluster, "fits")
    cluster.wait_for(lambda: exported(second) == {"chat", "fits", "large"})
    assert owners(pods()) == ["fits"]

    first.start()
    assert gauge(first, "leader") == 0
    stopped_at = time.monotonic()
    assert second.stop() == 0
    cluster.wait_for(
        lambda: gauge(first, "leader"), "a hand-over that does not wait out the Lease", timeout=5
    )
    print(f"handed over {time.monotonic() - stopped_at:.1f} s after SIGTERM")
    assert "Traceback" not in first.log() + second.log()


def test_a_frozen_leader_that_wakes_writes_nothing(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    frozen = new_operator(SHORT_LEASE, environment=proxy.environment).start()
    other = new_operator(SHORT_LEASE).start()
    cluster.apply(infd("chat", tp=4))
    ready(cluster, "chat")

    # It is stopped having decided on the last GPUs, between its last read and its first write.
    def is_last_read(call):
        return call.method == "GET" and call.path.endswith("/inferencedeployments/late")

    proxy.holds = is_last_read
    cluster.apply(infd("late", tp=4))
    cluster.wait_for(lambda: any(map(is_last_read, proxy.calls)))
    frozen.process.send_signal(signal.SIGSTOP)
    proxy.holds = lambda call: False
    edit(cluster, "late", placement={"tensorParallel": 2})
    ready(cluster, "late", tensorParallel=2)
    assert cluster.leader() == other.process.name

    woken_at = time.monotonic()
    frozen.process.send_signal(signal.SIGCONT)
    cluster.wait_for(lambda: "standing by" in frozen.log() and not exported(frozen))
    edit(cluster, "late", replicas=2)
    ready(cluster, "late", replicas=2)
    assert proxy.writes(since=woken_at) == []
    assert (gauge(frozen, "leader"), len(workloads(cluster, "late"))) == (0, 1)

    # Leading again, it knows of all that happened meanwhile.
    other.stop()
    cluster.apply(infd("extra"))
    stalled(cluster, "extra", "NoRoom")


def test_a_write_that_arrives_late_fails_its_precondition(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    slow = new_operator(environment=proxy.environment).start()
    cluster.apply(infd("chat"))
    ready(cluster, "chat")
    proxy.holds = lambda call: call.is_write and "/deployments/" in call.path
    edit(cluster, "chat", replicas=3)
    (held,) = cluster.wait_for(
        lambda: [each for each in proxy.calls if proxy.holds(each) and not each.status]
    )
    slow.process.send_signal(signal.SIGSTOP)
    edit(cluster, "chat", replicas=2)
    cluster.delete("lease", "plimsoll", OPERATOR_NAMESPACE)
    new_operator().start()
    ready(cluster, "chat", replicas=2)

    proxy.holds = lambda call: False
    assert cluster.wait_for(lambda: held.status) == 409
    assert [each["spec"]["replicas"] for each in workloads(cluster, "chat")] == [2]


def test_a_plain_run_takes_a_dead_process_s_lease_at_once(cluster):
    plain = cluster.sandbox.operator(["run", f"--lease-namespace={cluster.namespace}", "--lease-duration=1h"])
    try:
        for _ in range(2):
            plain.start()
            assert values(scrape(f"{plain.url}/metrics"), "plimsoll_leader") == [1]
            assert cluster.get("lease", "plimsoll")["spec"]["holderIdentity"].endswith(
                f"_{plain.process.pid}"
            )
            plain.process.stop()
    finally:
        plain.process.stop()


@pytest.mark.parametrize(
    ("path", "status", "advice"),
    [("/gpupools", 404, "kubectl apply -f crds/"), ("/leases", 403, "--lease-namespace")],
)
def test_missing_crds_or_rights_end_it_with_the_fix(cluster, new_operator, proxy, path, status, advice):
    proxy.refuse = lambda call: Refuse(status) if path in call.path else None
    operator = new_operator(environment=proxy.environment)
    operator.process.start()
    cluster.wait_for(lambda: not operator.process.running)
    assert operator.stop() == 2
    assert advice in operator.log()
    assert "Traceback" not in operator.log()


def test_probes_show_a_broken_watch_and_a_stuck_worker(cluster, new_operator, proxy):
    cluster.add_nodes("h100")
    operator = new_operator("--unhealthy-after=2s", environment=proxy.environment).start()
    cluster.wait_for(
        lambda: any(
            call.is_watch and call.status == 200 and not call.by_kopf
            for call in proxy.calls
            if call.path == "/api/v1/nodes"
        ),
        "a watch to break",
    )
    proxy.refuse = lambda call: Refuse(500) if call.path == "/api/v1/nodes" else None
    proxy.expire_watches()
    cluster.wait_for(lambda: "cannot watch nodes" in probe(operator, "readyz"))
    assert gauge(operator, "ready") == 0
    cluster.apply(infd("chat"))
    cluster.wait_for(lambda: "cannot watch nodes" in probe(operator, "healthz"))
    assert not [call for call in proxy.writes() if "chat" in call.path], "decided from a stale cache"

    proxy.holds = lambda call: call.is_write and "/deployments/" in call.path
    proxy.refuse = lambda call: None
    cluster.wait_for(lambda: f"stuck on {cluster.namespace}/chat" in probe(operator, "healthz"))
    proxy.holds = lambda call: False
    ready(cluster, "chat")
    assert (probe(operator, "healthz"), probe(operator, "readyz")) == (None, None)


def test_uninstalling_and_reinstalling_the_chart_restarts_no_model(cluster, release, new_operator):
    operator = new_operator().start()
    cluster.add_nodes("h100")
    cluster.apply(infd("chat"))
    ready(cluster, "chat")
    pods, before = pod_uids(cluster, "chat"), versions(cluster, "deployments", "services")

    operator.stop()
    try:
        helm(cluster.sandbox, "uninstall", "plimsoll", f"--namespace={OPERATOR_NAMESPACE}")
        assert cluster.get("deployment", "plimsoll", OPERATOR_NAMESPACE) is None
        cluster.holds_for(1, lambda: cluster.get("infd", "chat") and pod_uids(cluster, "chat") == pods)
    finally:
        assert install_chart(cluster.sandbox) == release  # and the kubeconfig holds the new account's token
    again = new_operator().start()
    cluster.wait_for(lambda: gauge(again, "reconciles_total") and exported(again) == {"chat"})
    assert versions(cluster, "deployments", "services") == before
    edit(cluster, "chat", replicas=2)
    ready(cluster, "chat", replicas=2)
    assert pods < pod_uids(cluster, "chat")
