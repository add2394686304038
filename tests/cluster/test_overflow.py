"""One resource over reserved, spot and on-demand nodes, with the real scheduler and Deployment controller."""

from collections import Counter

from tests.cluster.harness import values
from tests.cluster.scenario import edit, event, pod_uids, ready, serving, status, workloads
from tests.manifests import POOL_LABEL, infd, pool

# Its weights and one context take four H100s, or two H200s.
MODEL = {"id": "meta-llama/Llama-3.3-70B-Instruct", "maxContext": 100_000}


def runs_as(cluster, **expected):
    """Waits until status and the serving pods both show these replicas and GPUs for each, by pool."""

    def agree():
        pool_of = {each["metadata"]["name"]: each["metadata"]["labels"] for each in cluster.list("nodes")}
        found = Counter(
            (
                pool_of[pod["spec"]["nodeName"]][POOL_LABEL],
                int(pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]),
            )
            for pod in serving(cluster, "chat")
        )
        assert {name: (count, gpus) for (name, gpus), count in found.items()} == expected
        groups = status(cluster, "chat")["plan"]["groups"]
        assert {each["pool"]: (each["replicas"], each["tensorParallel"]) for each in groups} == expected
        return len(workloads(cluster, "chat")) == len(expected)

    cluster.wait_for(agree, f"chat to run as {expected}")
    ready(cluster, "chat")


def test_reserved_nodes_fill_first_overflow_covers_a_lost_spot_node_and_the_dearest_goes_first(
    cluster, operator
):
    cluster.add_nodes("h100", pool="ours")
    (spot_node,) = cluster.add_nodes("h200", pool="spot", gpus=4)
    cluster.add_nodes("h200", pool="cloud")
    cluster.apply(
        pool("ours", "h100", pricePerGPUHour=4, reservedNodes=1),
        pool("spot", "h200", pricePerGPUHour=1, spot=True, gpusPerNode=4),
        pool("cloud", "h200", pricePerGPUHour=3),
    )
    cluster.wait_for(lambda: [each["status"]["nodes"] for each in cluster.list("gpupools")] == [1, 1, 1])
    cluster.apply(infd("chat", MODEL, replicas=2, placement={"allowSpot": True}))
    runs_as(cluster, ours=(2, 4))
    reserved = pod_uids(cluster, "chat")

    edit(cluster, "chat", replicas=5)
    runs_as(cluster, ours=(2, 4), spot=(2, 2), cloud=(1, 2))
    event(cluster, "chat", "Overflow")
    (service,) = cluster.list("services")
    selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
    assert len(cluster.list("pods", labels=selector)) == 5

    edit(cluster, "chat", replicas=4)
    runs_as(cluster, ours=(2, 4), spot=(2, 2))

    cluster.remove_node(spot_node)
    runs_as(cluster, ours=(2, 4), cloud=(2, 2))

    edit(cluster, "chat", replicas=2)
    runs_as(cluster, ours=(2, 4))
    assert pod_uids(cluster, "chat") == reserved
    # Both nodes are paid for, though one is empty.
    cluster.wait_for(lambda: sum(values(operator.metrics(), "plimsoll_pool_bill_per_hour")) == 8 * 4 + 8 * 3)
