"""Which changes ask for a reconcile, and which pods are exporters."""

import asyncio

import pytest

from plimsoll.api.kinds import CLAIM_TEMPLATE, DRA_KINDS, GPU_POOL, INFERENCE_DEPLOYMENT, POD
from plimsoll.controller.cache.cluster import Cache
from plimsoll.headroom.fleet import Exporter
from plimsoll.kube.client import ApiError

KEY = ("team", "chat")


def fed_cache():
    asked = []
    cache = Cache(None, concerns=asked.extend)
    versions = iter(range(1, 100))

    def reconciles_on(status, generation=1):
        metadata = {"namespace": KEY[0], "name": KEY[1], "uid": "u", "generation": generation}
        asked.clear()
        cache.mirrors[INFERENCE_DEPLOYMENT].observe(
            {"metadata": metadata | {"resourceVersion": str(next(versions))}, "spec": {}, "status": status}
        )
        return KEY in asked

    assert reconciles_on({})
    return cache, reconciles_on


def test_our_own_status_is_kept_and_asks_for_nothing():
    cache, reconciles_on = fed_cache()
    cache.expect_status(KEY, {"replicas": 1})
    assert not reconciles_on({"replicas": 1})
    assert cache.resources[KEY].status == {"replicas": 1}


def test_a_status_that_is_lost_edited_or_restored_by_others_is_looked_at():
    cache, reconciles_on = fed_cache()
    cache.expect_status(KEY, {"replicas": 1})
    assert reconciles_on({"replicas": 7})
    assert not reconciles_on({"replicas": 1})
    assert reconciles_on({})
    assert reconciles_on({"replicas": 1})


def test_an_edit_that_arrives_with_our_status_is_not_missed():
    cache, reconciles_on = fed_cache()
    cache.expect_status(KEY, {"replicas": 1})
    assert reconciles_on({"replicas": 1}, generation=2)


@pytest.mark.parametrize(
    ("namespace", "labels", "is_found"),
    [
        ("gpus", {"app": "nvidia-dcgm-exporter"}, True),
        ("gpus", {"app.kubernetes.io/name": "dcgm-exporter"}, True),
        ("gpus", {"app.kubernetes.io/name": "gke-managed-dcgm-exporter"}, True),
        ("gpus", {"app.kubernetes.io/name": "node-exporter"}, False),
        ("team", {"app": "nvidia-dcgm-exporter"}, False),
    ],
)
def test_exporters_are_found_by_label_in_their_namespace(namespace, labels, is_found):
    cache = Cache(None, "gpus")
    cache.mirrors[POD].observe(
        {
            "metadata": {
                "namespace": namespace,
                "name": "x",
                "uid": "u",
                "resourceVersion": "1",
                "labels": labels,
            },
            "spec": {
                "nodeName": "node",
                "containers": [{"ports": [{"name": "metrics", "containerPort": 9401}]}],
            },
            "status": {"podIP": "127.0.0.2"},
        }
    )
    assert list(cache.exporters.values()) == [Exporter("node", "127.0.0.2", 9401)] * is_found


def test_a_cluster_without_dra_is_current_and_uses_no_pool_that_needs_it():
    class Older:
        async def request(self, *_, **__):
            raise ApiError(404, "the server could not find the requested resource")

    cache = Cache(Older())
    for name in ("DRA", "DevicePlugin"):
        metadata = {"name": name, "uid": name, "generation": 1, "resourceVersion": "1"}
        cache.mirrors[GPU_POOL].observe(
            {"metadata": metadata, "spec": {"gpu": "h100", "gpuAllocation": name}}
        )
    assert len(cache.pools.current()) == 2
    for kind in (*DRA_KINDS, CLAIM_TEMPLATE):
        asyncio.run(cache.mirrors[kind].relist())
        assert cache.mirrors[kind].problem is None
    assert [pool.name for pool in cache.pools.current()] == ["DevicePlugin"]
    assert "upgrade to Kubernetes 1.34" in cache.pools.declared["DRA"].problem
