"""The examples from real life, applied with kubectl. Their nodes are simulated."""

from plimsoll.preview.files import plan_offline, read_inputs
from tests.cluster.harness import REPOSITORY
from tests.cluster.scenario import ready, reconciling
from tests.manifests import POOL_LABEL

EXAMPLES = REPOSITORY / "examples"
STORAGE = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: example-models}
spec: {capacity: {storage: 2Ti}, accessModes: [ReadWriteMany], hostPath: {path: /simulated}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: models}
spec: {volumeName: example-models, accessModes: [ReadWriteMany], resources: {requests: {storage: 2Ti}}}
---
apiVersion: v1
kind: Secret
metadata: {name: support-bot}
stringData: {api-key: example}
"""


def test_every_scenario_serves(cluster, new_operator):
    cluster.sandbox.install_leader_worker_set()
    new_operator().start()
    cluster.add_nodes("h100", 4)
    cluster.add_nodes("h200", 4)
    cluster.add_nodes("h100", pool="spot", labels={"karpenter.sh/nodepool": "h100-spot"})
    cluster.add_nodes("h100", pool="h100-mig", gpus=1, mig={"1g.10gb": 7})
    for name in cluster.add_nodes("h100", 2, pool="p5", labels={"eks.amazonaws.com/nodegroup": "p5"}):
        devices = {"vpc.amazonaws.com/efa": "32"}
        cluster.patch(
            "node", name, {"status": {"capacity": devices, "allocatable": devices}}, subresource="status"
        )
    cluster.kubectl("apply", "-f", "-", stdin=STORAGE)

    # Each is applied with no pools but its own, as it is planned offline.
    for file, name, pool in (
        ("across-nodes", "r1", "p5"),
        ("mig", "triage", "h100-mig"),
        ("batch", "summaries", "h100-spot"),
        ("scale-from-zero", "assistant", "h100-single"),
    ):
        cluster.kubectl("apply", "-f", EXAMPLES / "scenarios" / f"{file}.yaml")
        if pool == "h100-single":
            reconciling(cluster, name, "WaitingForNodes")
            cluster.add_nodes("h100", pool=pool, gpus=1, labels={POOL_LABEL: pool})
        ready(cluster, name, pool=pool)
        cluster.delete("gpupool", pool)
    files = ("00-pools", "scenarios/moe", "scenarios/rag", "scenarios/private-model")
    cluster.kubectl("apply", *(f"--filename={EXAMPLES / file}.yaml" for file in files))
    offline = plan_offline(*read_inputs([f"{EXAMPLES / file}.yaml" for file in files], "default", None))
    assert len(offline.deployments) == 3
    for each in offline.deployments:
        ready(cluster, each.resource.name, pool=each.outcome.plan.pool, replicas=each.outcome.plan.replicas)
    cluster.delete("persistentvolume", "example-models")
