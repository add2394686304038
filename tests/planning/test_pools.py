"""Pools from node labels."""

import pytest

from plimsoll.cluster.labels import PRODUCT_NAMES, identify
from plimsoll.cluster.nodes import node_from_object
from plimsoll.cluster.pools import discovered_pools
from plimsoll.sizing.hardware.gpus import GPUS
from tests.planning.scenes import node

PRODUCT, TYPE = "nvidia.com/gpu.product", "node.kubernetes.io/instance-type"
GKE, EKS, AKS = "cloud.google.com/", "eks.amazonaws.com/", "kubernetes.azure.com/"


def pools_of(*nodes):
    return discovered_pools(map(node_from_object, nodes))


@pytest.mark.parametrize("name", GPUS)
def test_gpu_feature_discovery_names_every_catalogue_gpu(name):
    assert identify({PRODUCT: PRODUCT_NAMES[name]}).gpu.name == name


@pytest.mark.parametrize(
    ("labels", "gpu", "spot"),
    [
        ({f"{GKE}gke-nodepool": "p", f"{GKE}gke-accelerator": "nvidia-h100-mega-80gb"}, "H100-SXM", False),
        ({f"{GKE}gke-nodepool": "p", f"{GKE}gke-accelerator": "nvidia-h200-141gb"}, "H200-SXM", False),
        ({f"{GKE}gke-nodepool": "p", f"{GKE}gke-accelerator": "nvidia-tesla-a100"}, "A100-40GB", False),
        (
            {f"{GKE}gke-nodepool": "p", f"{GKE}gke-accelerator": "nvidia-l4", f"{GKE}gke-spot": "true"},
            "L4",
            True,
        ),
        (
            {f"{EKS}nodegroup": "p", TYPE: "p5en.48xlarge", f"{EKS}capacityType": "ON_DEMAND"},
            "H200-SXM",
            False,
        ),
        ({f"{EKS}nodegroup": "p", TYPE: "g6e.12xlarge", f"{EKS}capacityType": "SPOT"}, "L40S", True),
        ({f"{AKS}agentpool": "p", TYPE: "Standard_NC80adis_H100_v5"}, "H100-NVL", False),
        (
            {f"{AKS}agentpool": "p", TYPE: "Standard_ND96isr_H200_v5", f"{AKS}scalesetpriority": "spot"},
            "H200-SXM",
            True,
        ),
        (
            {"karpenter.sh/nodepool": "p", TYPE: "p4de.24xlarge", "karpenter.sh/capacity-type": "spot"},
            "A100-80GB",
            True,
        ),
        ({"karpenter.sh/nodepool": "p", "karpenter.k8s.aws/instance-gpu-name": "h100"}, "H100-SXM", False),
    ],
)
def test_a_cloud_pool_selects_on_labels_that_its_autoscaler_knows(labels, gpu, spot):
    for product in (None, gpu):
        (pool,) = pools_of(node("a", product, 4, labels | {"kubernetes.io/hostname": "a"}))
        assert (pool.name, pool.gpu.name, pool.spec.spot, pool.spec.gpus_per_node) == ("p", gpu, spot, 4)
        assert pool.node_selector == labels


def test_the_drivers_word_beats_the_clouds():
    labels = {"karpenter.azure.com/sku-gpu-name": "H100", PRODUCT: "NVIDIA-H100-NVL"}
    assert identify(labels).gpu.name == "H100-NVL"


@pytest.mark.parametrize(
    "labels",
    [
        {},
        {PRODUCT: "Tesla-T4"},
        {PRODUCT: "NVIDIA-L4-SHARED"},
        {"karpenter.k8s.aws/instance-gpu-name": "a100"},
        {"karpenter.k8s.aws/instance-gpu-name": "l4", TYPE: "g6f.xlarge"},
    ],
)
def test_unknown_ambiguous_and_partial_gpus_form_no_pool(labels):
    assert pools_of(node("a", labels=labels)) == []


def test_a_karpenter_pool_of_several_shapes_is_several_pools_in_any_order():
    def launched(kind, gpus, capacity):
        labels = {"karpenter.sh/nodepool": "gpu", TYPE: kind, "karpenter.sh/capacity-type": capacity}
        return node(f"{kind}-{capacity}", None, gpus, labels)

    nodes = [
        launched("p5.48xlarge", 8, "on-demand"),
        launched("p5.48xlarge", 8, "reserved"),
        launched("p5.48xlarge", 8, "spot"),
        launched("p5.4xlarge", 1, "on-demand"),
    ]
    pools = pools_of(*nodes)
    assert pools == pools_of(*reversed(nodes))
    assert {"gpu-h100-sxm-x1", "gpu-h100-sxm-x8", "gpu-h100-sxm-x8-spot"} < {pool.name for pool in pools}
    for each in nodes:
        assert sum(pool.membership.select(each["metadata"]["labels"]) for pool in pools) == 1
